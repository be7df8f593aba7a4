# This project runs fleetgate, two fleets of one Envoy each, and two backends. docs/compose.md has its commands.
services:
  fleetgate:
    build: .
    # xDS is not published, so only this project's network reaches it. Elsewhere, see docs/security.md.
    command: [serve, --dir, /manifests, --xds-addr, "0.0.0.0:18000", --insecure-xds]
    volumes: ["./examples/compose/manifests:/manifests:ro"]

  envoy-public:
    image: &envoy envoyproxy/envoy:v1.40.2
    command: [--config-path, /config/envoy.yaml, --disable-hot-restart, --log-level, warn]
    volumes: ["./examples/compose/public:/config:ro"]
    ports: ["127.0.0.1:8080:8080"]
    depends_on: [fleetgate, shop]

  envoy-internal:
    image: *envoy
    command: [--config-path, /config/envoy.yaml, --disable-hot-restart, --log-level, warn]
    volumes: ["./examples/compose/internal:/config:ro"]
    ports: ["127.0.0.1:8081:8081"]
    depends_on: [fleetgate, billing]

  shop:
    image: &python python:3-alpine
    init: true
    command: [python3, -m, http.server, --directory, /site, "9001"]
    volumes: ["./examples/backends/shop:/site:ro"]

  billing:
    image: *python
    init: true
    command: [python3, -m, http.server, --directory, /site, "9002"]
    volumes: ["./examples/backends/billing:/site:ro"]
