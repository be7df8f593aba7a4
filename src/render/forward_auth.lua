-- Adapts the calls of Envoy's external authorization filter to a service that follows the convention of nginx and
-- Traefik. The filter keeps the request's method, admits only a 200, and cannot redirect a 401.
local NAMESPACE = "fleetgate.forward_auth"

function envoy_on_request(handle)
  local request = handle:headers()
  local location, sign_in = take_url(request, "x-fleetgate-location"), take(request, "x-fleetgate-sign-in")
  if not aim(request) then return end
  request:replace(":method", take(request, "x-fleetgate-method") or "GET")
  if sign_in then
    location = sign_in .. (sign_in:find("?", 1, true) and "&" or "?") .. "rd=" .. escaped(request:get("x-original-url"))
  end
  if location then handle:streamInfo():dynamicMetadata():set(NAMESPACE, "location", location) end
end

function envoy_on_response(handle)
  local response = handle:headers()
  local status, location = response:get(":status"), (handle:streamInfo():dynamicMetadata():get(NAMESPACE) or {}).location
  if status:sub(1, 1) == "2" then
    response:replace(":status", "200")
  elseif status == "401" and location then
    response:replace(":status", "302")
    response:replace("location", location)
  end
end
