# Every field of `connections` differs from its default.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: edge}
spec:
  managed: false
  connections:
    requestHeadersTimeout: 5s
    tlsHandshakeTimeout: 3s
    idleTimeout: 2m
    streamIdleTimeout: 1h
    maxHeadersKiB: 64
    maxHeaders: 200
    bufferLimitKiB: 256
    http2MaxConcurrentStreams: 50
    http2StreamWindowKiB: 1024
    tcpKeepalive: {idleSeconds: 30, intervalSeconds: 5, probes: 2}
    upstream:
      connectTimeout: 1s
      responseTimeout: 1m
      idleTimeout: 50s
      retries: 3
      retryBudgetPercent: 20
      minRetryConcurrency: 10
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: shop}
spec:
  hosts: [shop.example.com]
  paths:
    /: {post: {route: {upstream: {host: {hostname: shop, port: 80}}}}}
