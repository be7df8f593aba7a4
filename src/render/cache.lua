-- A cache for each of Envoy's workers. It runs after auth, and an answer is reused only for the same caller.

local MAX_BODY_BYTES = 1024 * 1024
local MAX_GENERATION_BYTES = 16 * 1024 * 1024
local ENTRY_OVERHEAD_BYTES = 512
local NAMESPACE = "fleetgate.cache"

local function set_of(words)
  local set = {}
  for word in words:gmatch("%S+") do set[word] = true end
  return set
end

local KEY_HEADERS = {
  "x-forwarded-proto", ":authority", ":path", "accept", "accept-encoding", "accept-language", "origin", "authorization",
}
local IS_IN_KEY = set_of(table.concat(KEY_HEADERS, " "))
local IS_CACHEABLE = set_of("200 203 204 301 308 404 410")
local IS_OF_ONE_EXCHANGE = set_of("age connection content-length keep-alive transfer-encoding x-envoy-upstream-service-time")

-- When the young generation is full it replaces the old one, so what was not asked for meanwhile goes.
local young, old, young_bytes = {}, {}, 0

local function keep(key, entry)
  if young_bytes + entry.bytes > MAX_GENERATION_BYTES then
    young, old, young_bytes = {}, young, 0
  end
  young[key], young_bytes = entry, young_bytes + entry.bytes
end

local function key_of(handle)
  local request, notes, found = handle:headers(), handle:metadata(), handle:streamInfo():dynamicMetadata()
  local parts = {
    notes:get("route"),
    (found:get("envoy.filters.http.ext_authz") or {})["x-current-user"] or "",
    -- The token itself is gone by now.
    request:get("x-fleetgate-claims") or "",
    notes:get("cache-control"):find("private") and request:get("cookie") or "",
  }
  for _, name in ipairs(KEY_HEADERS) do parts[#parts + 1] = request:get(name) or "" end
  return table.concat(parts, "\n")
end

function envoy_on_request(handle)
  local request = handle:headers()
  local method, wishes = request:get(":method"), (request:get("cache-control") or ""):lower()
  if method ~= "GET" and method ~= "HEAD" then return end
  local may_store = method == "GET" and not (request:get("range") or request:get("upgrade") or wishes:find("no%-store"))
  local key = may_store and key_of(handle) or ""
  local entry = not wishes:find("no%-cache") and (young[key] or old[key])
  local age = entry and (handle:timestamp() - entry.stored_at) / 1000
  if entry and age >= 0 and age < math.min(entry.max_age, tonumber(wishes:match("max%-age=(%d+)")) or math.huge) then
    if not young[key] then keep(key, entry) end
    entry.headers.age = tostring(math.floor(age))
    handle:respond(entry.headers, entry.body)
  end
  handle:streamInfo():dynamicMetadata():set(NAMESPACE, "key", key)
end

local function is_reusable(response)
  for name in (response:get("vary") or ""):lower():gmatch("[^,%s]+") do
    if not IS_IN_KEY[name] then return false end
  end
  return true
end

function envoy_on_response(handle)
  -- Without a key, this is a hit, or the refusal of an earlier filter.
  local key = (handle:streamInfo():dynamicMetadata():get(NAMESPACE) or {}).key
  local response, cache_control = handle:headers(), handle:metadata():get("cache-control")
  if not key or not IS_CACHEABLE[response:get(":status")] then return end
  -- An upstream that knows its callers by a cookie or a key of its own says so in this way.
  local own = (response:get("cache-control") or ""):lower()
  if own:find("private") or own:find("no%-store") then return end
  if response:get("set-cookie") then
    response:replace("cache-control", "private, " .. cache_control:match("max.*"))
    return
  end
  response:replace("cache-control", cache_control)
  if key == "" or not is_reusable(response) then return end

  local entry = {headers = {}, bytes = ENTRY_OVERHEAD_BYTES + #key, stored_at = handle:timestamp()}
  entry.max_age = tonumber(cache_control:match("%d+"))
  for name, value in pairs(response) do
    if not IS_OF_ONE_EXCHANGE[name] then
      entry.headers[name] = entry.headers[name] and entry.headers[name] .. ", " .. value or value
      entry.bytes = entry.bytes + #name + #value
    end
  end
  local chunks, body_bytes = {}, 0
  for chunk in handle:bodyChunks() do
    body_bytes = body_bytes + chunk:length()
    if body_bytes > MAX_BODY_BYTES then return end
    chunks[#chunks + 1] = chunk:getBytes(0, chunk:length())
  end
  if handle:trailers() then return end
  entry.body, entry.bytes = table.concat(chunks), entry.bytes + body_bytes
  keep(key, entry)
end
