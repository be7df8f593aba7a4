-- Does for an Ingress what Envoy has no setting for: it computes two of nginx's variables, and rewrites `Location`,
-- `Refresh` and cookies in a response. This text is appended to location.lua.

local location_on_request, location_on_response = envoy_on_request, envoy_on_response

function envoy_on_request(handle)
  if handle:metadata():get("variables") then
    local metadata, tls = handle:streamInfo():dynamicMetadata(), handle:streamInfo():downstreamSslConnection()
    local uri = handle:headers():get("x-envoy-original-path") or handle:headers():get(":path")
    local escaped = uri:gsub("[^%w._~-]", function(it) return ("%%%02X"):format(it:byte()) end)
    local verification = "NONE"
    if tls and tls:peerCertificatePresented() then verification = tls:peerCertificateValidated() and "SUCCESS" or "FAILED" end
    metadata:set("fleetgate.variables", "escaped_uri", escaped)
    metadata:set("fleetgate.variables", "verification", verification)
  end
  location_on_request(handle)
end

local function with_start(text, from, to)
  return text:sub(1, #from) == from and to .. text:sub(#from + 1) or text
end

local function rewritten_cookie(cookie, notes)
  return (cookie:gsub("(;%s*)(%a+)=([^;]*)", function(start, name, value)
    local domain, path = notes:get("cookieDomain"), notes:get("cookiePath")
    if domain and name:lower() == "domain" and value:lower():gsub("^%.", "") == domain then
      value = notes:get("cookieDomainTo")
    elseif path and name:lower() == "path" then
      value = with_start(value, path, notes:get("cookiePathTo"))
    end
    return start .. name .. "=" .. value
  end))
end

function envoy_on_response(handle)
  local notes, headers = handle:metadata(), handle:headers()
  local from, to = notes:get("location"), notes:get("locationTo")
  if from and headers:get("location") then headers:replace("location", with_start(headers:get("location"), from, to)) end
  local delay, url = (from and headers:get("refresh") or ""):match("^(.-[Uu][Rr][Ll]=)(.*)$")
  if url then headers:replace("refresh", delay .. with_start(url, from, to)) end
  if notes:get("cookieDomain") or notes:get("cookiePath") then
    local cookies = {}
    for index = 1, headers:getNumValues("set-cookie") do cookies[index] = headers:getAtIndex("set-cookie", index - 1) end
    headers:remove("set-cookie")
    for _, cookie in ipairs(cookies) do headers:add("set-cookie", rewritten_cookie(cookie, notes)) end
  end
  location_on_response(handle)
end
