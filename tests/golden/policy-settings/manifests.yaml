# The fleet's policy gives defaults, and the route's policy overrides some of them.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: edge}
spec:
  managed: false
---
apiVersion: fleetgate.dev/v1alpha1
kind: RoutePolicy
metadata: {name: platform}
spec:
  targetRefs: [{kind: EnvoyFleet, name: edge}]
  timeouts: {request: 30s, idle: 10m}
  compression: [zstd, gzip]
  responseHeaders: {set: {strict-transport-security: max-age=31536000}, remove: [server]}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: shop}
spec:
  hosts: [shop.example.com]
  paths: {/: {get: {route: {upstream: {host: {hostname: shop.internal, port: 80}}}}}}
---
apiVersion: fleetgate.dev/v1alpha1
kind: RoutePolicy
metadata: {name: shop}
spec:
  targetRefs: [{kind: StaticRoute, name: shop}]
  timeouts: {request: 0s}
  retry: {attempts: 3, when: [Reset, "503"], perTry: 2s, backoff: 50ms}
  maxRequestBody: 100Mi
  cors: {allowOrigins: ["https://*.example.com"]}
  errorPages: [{status: [502, 503], contentType: text/html, body: "<h1>100% back soon</h1>"}]
  fault: {delay: 200ms, percent: 0.5}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: closed}
spec:
  hosts: [closed.example.com]
  paths: {/: {get: {route: {upstream: {host: {hostname: closed.internal, port: 80}}}}}}
---
apiVersion: fleetgate.dev/v1alpha1
kind: RoutePolicy
metadata: {name: closed}
spec:
  targetRefs: [{kind: StaticRoute, name: closed}]
  respond: {status: 503, body: Closed for maintenance}
  compression: []
