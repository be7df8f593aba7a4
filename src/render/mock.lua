-- Answers with one of a route's examples. The metadata `answers` has a line for each, the default first:
-- its status, media type and name. Its body is under its line's number. The metadata `real` marks a policy's
-- `respond`, which is no mock.

local function filtered(answers, is_wanted)
  local kept = {}
  for _, answer in ipairs(answers) do
    if is_wanted(answer) then kept[#kept + 1] = answer end
  end
  return kept
end

local function preference(prefer, name)
  return prefer:match("[,;%s]" .. name .. '%s*=%s*"([^"]*)"') or prefer:match("[,;%s]" .. name .. "%s*=%s*([^,;%s]+)")
end

-- The weight of the most specific range that covers the type (RFC 9110, 12.5.1), and how specific that is.
local function weigh(media_type, accept)
  local essence = media_type:lower():match("^[^;%s]*")
  local specificity = {[essence] = 3, [essence:match("^[^/]*") .. "/*"] = 2, ["*/*"] = 1}
  local weight, best = 0, 0
  for range in accept:lower():gmatch("[^,]+") do
    local rank = specificity[range:match("^%s*([^;%s]*)")] or 0
    if rank > best then
      weight, best = tonumber(range:match(";%s?q=([%d.]+)") or "1") or 0, rank
    end
  end
  return weight, best
end

local function negotiate(answers, accept)
  local chosen, best_weight, best_rank = answers[1], 0, 0
  for _, answer in ipairs(answers) do
    local weight, rank = weigh(answer.media_type, accept)
    if weight > best_weight or (weight > 0 and weight == best_weight and rank > best_rank) then
      chosen, best_weight, best_rank = answer, weight, rank
    end
  end
  return chosen
end

function envoy_on_request(handle)
  local notes, request = handle:metadata(), handle:headers()
  local answers = {}
  for code, media_type, example in notes:get("answers"):gmatch("(%d+)\t([^\t]*)\t([^\n]*)\n") do
    answers[#answers + 1] = {number = #answers + 1, code = code, media_type = media_type, example = example}
  end
  local response = {vary = #answers > 1 and "accept, prefer" or nil}
  response["x-kusk-mocked"] = not notes:get("real") and "true" or nil

  local prefer, applied = "," .. (request:get("prefer") or ""):sub(1, 1024), {}
  for _, name in ipairs({"code", "example"}) do
    local wish = preference(prefer, name)
    local fitting = filtered(answers, function(answer) return answer[name] == wish end)
    if #fitting > 0 then
      answers = fitting
      applied[#applied + 1] = name .. '="' .. wish .. '"'
    end
  end
  local code = answers[1].code
  answers = filtered(answers, function(answer) return answer.code == code end)
  local answer = negotiate(answers, (request:get("accept") or "*/*"):sub(1, 1024))

  response[":status"] = code
  response["content-type"] = answer.media_type ~= "" and answer.media_type or nil
  response["preference-applied"] = #applied > 0 and table.concat(applied, ", ") or nil
  response["cache-control"] = tonumber(code) < 300 and notes:get("cache-control") or nil
  handle:respond(response, notes:get(tostring(answer.number)))
end
