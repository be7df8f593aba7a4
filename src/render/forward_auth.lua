-- Adapts the calls of Envoy's external authorization filter to a service that follows the convention of nginx and
-- Traefik. The filter keeps the request's method, host and path, admits only a 200, and cannot redirect a 401. The route
-- passes what differs in headers, which the service does not get.
local NAMESPACE = "fleetgate.forward_auth"

local function take(headers, name)
  local value = headers:get(name)
  headers:remove(name)
  return value
end

function envoy_on_request(handle)
  local request = handle:headers()
  -- A retry has the headers as the first try left them.
  local host, target = (take(request, "x-fleetgate-url") or ""):match("^%a+://([^/?]*)(.*)$")
  if not host then return end
  request:replace(":method", "GET")
  request:replace(":authority", host)
  request:replace(":path", target:sub(1, 1) == "/" and target or "/" .. target)

  local sign_in = take(request, "x-fleetgate-sign-in")
  if sign_in then
    local back = request:get("x-original-url"):gsub("[^%w._~-]", function(it) return ("%%%02X"):format(it:byte()) end)
    local location = sign_in .. (sign_in:find("?", 1, true) and "&" or "?") .. "rd=" .. back
    handle:streamInfo():dynamicMetadata():set(NAMESPACE, "location", location)
  end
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
