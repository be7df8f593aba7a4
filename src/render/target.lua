-- The start of the scripts through which a filter's calls pass. Envoy keeps the host and the path of the client's request
-- in such a call, so the route passes the URL in a header, which the server does not get.

local function take(headers, name)
  local value = headers:get(name)
  headers:remove(name)
  return value
end

local function escaped(text)
  return (text:gsub("[^%w._~-]", function(it) return ("%%%02X"):format(it:byte()) end))
end

-- Takes a URL from a header. No URL holds `<`, so `<uri>` can stand for the escaped path and query of the request.
local function take_url(headers, name)
  local url = take(headers, name)
  return url and (url:gsub("<uri>", function() return escaped(headers:get("x-envoy-original-path") or headers:get(":path")) end))
end

-- Returns false for a retry, which has the headers as the first try left them.
local function aim(headers)
  local host, target = (take_url(headers, "x-fleetgate-url") or ""):match("^%a+://([^/?]*)(.*)$")
  if not host then return false end
  headers:replace(":authority", host)
  headers:replace(":path", target:sub(1, 1) == "/" and target or "/" .. target)
  return true
end

