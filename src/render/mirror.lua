-- Sends a mirrored request to its URL, and drops its body if the route asks for that.

function envoy_on_request(handle)
  local request = handle:headers()
  aim(request)
  if take(request, "x-fleetgate-no-body") then
    request:replace("content-length", "0")
    for chunk in handle:bodyChunks() do chunk:setBytes("") end
  end
end
