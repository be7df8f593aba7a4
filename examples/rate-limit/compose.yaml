# Two Envoys that share one rate limit, through Envoy's rate limit service and Valkey. See docs/guides/rate-limits.md.
services:
  fleetgate:
    build: ../..
    # Neither port is published, so only this project's network reaches them.
    command: [serve, --dir, /manifests, --xds-addr, "0.0.0.0:18000", --insecure-xds, --rate-limit-xds-addr, "0.0.0.0:18003"]
    volumes: ["./manifests:/manifests:ro"]

  envoy-1: &envoy
    image: envoyproxy/envoy:v1.40.2
    command: [--config-path, /config/envoy.yaml, --disable-hot-restart, --log-level, warn]
    volumes: ["../compose/public:/config:ro"]
    ports: ["127.0.0.1:8080:8080"]
    depends_on: [fleetgate, rate-limit, shop]

  envoy-2:
    <<: *envoy
    ports: ["127.0.0.1:8081:8080"]

  rate-limit:
    image: envoyproxy/ratelimit:3fb70258
    command: [/bin/ratelimit]
    environment:
      CONFIG_TYPE: GRPC_XDS_SOTW
      CONFIG_GRPC_XDS_SERVER_URL: fleetgate:18003
      XDS_CLIENT_BACKOFF_INITIAL_INTERVAL: 500ms
      XDS_CLIENT_BACKOFF_MAX_INTERVAL: 5s
      REDIS_SOCKET_TYPE: tcp
      REDIS_URL: valkey:6379
      USE_STATSD: "false"
      PORT: "8090"
    # The service exits if its store is not up yet.
    restart: on-failure
    depends_on: [fleetgate, valkey]

  valkey:
    image: valkey/valkey:9-alpine
    command: [valkey-server, --save, ""]

  shop:
    image: python:3-alpine
    init: true
    command: [python3, -m, http.server, --directory, /site, "9001"]
    volumes: ["../backends/shop:/site:ro"]
