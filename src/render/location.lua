-- Gives the route's own redirect the public address. Envoy alone would keep the port of `Host`, or spell out a
-- default one. The metadata has the port of each scheme as a URL has it, and may have a host and a scheme.

local NAMESPACE = "fleetgate.location"

function envoy_on_request(handle)
  -- A route that is no redirect runs this script only to list the exposed headers.
  if not handle:metadata():get("http") then return end
  local scheme = handle:headers():get("x-forwarded-proto") == "https" and "https" or "http"
  handle:streamInfo():dynamicMetadata():set(NAMESPACE, "scheme", scheme)
end

function envoy_on_response(handle)
  -- Without this, the redirect is that of an earlier filter, to a login.
  local asked = (handle:streamInfo():dynamicMetadata():get(NAMESPACE) or {}).scheme
  local authority, rest = (handle:headers():get("location") or ""):match("^%a+://([^/?]*)(.*)$")
  if not asked or not authority then return end
  local notes = handle:metadata()
  local scheme, host = notes:get("scheme") or asked, authority:match("^%[.*%]") or authority:match("^[^:]*")
  local port = (notes:get("always") or scheme ~= asked) and notes:get(scheme) or authority:sub(#host + 1)
  handle:headers():replace("location", scheme .. "://" .. (notes:get("host") or host) .. port .. rest)
end
