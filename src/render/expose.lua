-- Lists a response's headers in `Access-Control-Expose-Headers`. With credentials, a browser takes `*` there for the
-- name of a header. This text is appended to each of the other scripts, since a route can run only one.

local own_on_response = envoy_on_response

function envoy_on_response(handle)
  if handle:metadata():get("expose") then
    local names, is_listed = {}, {[":status"] = true, ["set-cookie"] = true, ["access-control-expose-headers"] = true}
    for name in pairs(handle:headers()) do
      if not is_listed[name] then names[#names + 1], is_listed[name] = name, true end
    end
    handle:headers():replace("access-control-expose-headers", table.concat(names, ","))
  end
  if own_on_response then own_on_response(handle) end
end
