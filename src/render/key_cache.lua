-- Keeps each JSON Web Key Set that this cluster has fetched. A JWT filter loses its keys at every change of its route
-- table, and drops them when they expire, but this script lasts as long as its cluster. So the provider is asked once
-- for all routes, and its keys outlast its outage. `CLUSTER` is the name of this cluster.
local REFRESH_AFTER_MS = 4 * 60 * 1000
local RETRY_AFTER_MS = 10 * 1000
-- A key that the provider has withdrawn must not stay valid for ever just because the provider is out of reach.
local KEEP_FOR_MS = 24 * 60 * 60 * 1000
local FIRST_FETCH_MS = 1000
local FETCH_TIMEOUT_MS = 5000
local MAX_BYTES = 1024 * 1024
local REFRESH_HEADER = "x-fleetgate-refresh"
local NAMESPACE = "fleetgate.keys"

local entries = {}

-- Each thread has its own copy of this script. The main thread fetches for every filter as soon as that filter exists.
-- A worker fetches only for a request that cannot wait for the next such round, so its fetch is never held back.
local function is_main_thread()
  local file = io.open("/proc/thread-self/comm")
  local name = file and file:read("*a")
  if file then file:close() end
  return name ~= nil and not name:find("^wrk:")
end

function envoy_on_request(handle)
  local request, now, notes = handle:headers(), handle:timestamp(), handle:streamInfo():dynamicMetadata()
  local host, path = request:get(":authority"), request:get(":path")
  local entry = entries[host .. path] or {due = 0}
  entries[host .. path] = entry
  notes:set(NAMESPACE, "fetching", "")

  if request:get(REFRESH_HEADER) then
    request:remove(REFRESH_HEADER)
  elseif entry.keys and now - entry.fetched < KEEP_FOR_MS then
    -- The refresh runs in the background, so that no filter waits for a provider that hangs.
    if now >= entry.due then
      entry.due = now + RETRY_AFTER_MS
      local refresh = {[":method"] = "GET", [":authority"] = host, [":path"] = path, [REFRESH_HEADER] = "true"}
      refresh["user-agent"] = request:get("user-agent")
      handle:httpCall(CLUSTER, refresh, nil, FETCH_TIMEOUT_MS, true)
    end
    handle:respond({[":status"] = "200"}, entry.keys)
  elseif now < entry.due and is_main_thread() then
    handle:respond({[":status"] = "503"}, "")
  else
    entry.due = now + FIRST_FETCH_MS
  end
  notes:set(NAMESPACE, "fetching", host .. path)
end

function envoy_on_response(handle)
  local entry = entries[(handle:streamInfo():dynamicMetadata():get(NAMESPACE) or {}).fetching or ""]
  if not entry or handle:headers():get(":status") ~= "200" then return end
  local chunks, bytes = {}, 0
  for chunk in handle:bodyChunks() do
    bytes = bytes + chunk:length()
    if bytes > MAX_BYTES then return end
    chunks[#chunks + 1] = chunk:getBytes(0, chunk:length())
  end
  -- A maintenance page or an empty set must not replace the keys.
  local body, now = table.concat(chunks), handle:timestamp()
  if body:find('^%s*{') and body:find('"keys"%s*:%s*%[%s*{') and body:find('}%s*$') then
    entry.keys, entry.fetched, entry.due = body, now, now + REFRESH_AFTER_MS
  end
end
