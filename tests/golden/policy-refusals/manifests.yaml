# Each policy has one kind of mistake.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: edge}
spec:
  managed: false
---
apiVersion: v1
kind: Secret
metadata: {name: plain}
stringData: {auth: "ann:hunter2"}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: shop}
spec:
  hosts: [shop.example.com]
  paths: {/: {get: {route: {upstream: {host: {hostname: shop.internal, port: 80}}}}}}
---
apiVersion: v1
kind: Service
metadata: {name: cart}
spec:
  ports: [{name: http, port: 80}]
---
apiVersion: fleetgate.dev/v1alpha1
kind: RoutePolicy
metadata: {name: cidr}
spec:
  targetRefs: [{kind: StaticRoute, name: shop}]
  ipFilter: {allow: [10.0.0.0/33, 10.0.0.1/8, office]}
---
apiVersion: fleetgate.dev/v1alpha1
kind: RoutePolicy
metadata: {name: empty}
spec:
  targetRefs: [{kind: StaticRoute, name: shop}]
  ipFilter: {allow: []}
---
apiVersion: fleetgate.dev/v1alpha1
kind: RoutePolicy
metadata: {name: duration}
spec:
  targetRefs: [{kind: StaticRoute, name: shop}]
  timeouts: {request: 30, idle: 1 minute}
---
apiVersion: fleetgate.dev/v1alpha1
kind: RoutePolicy
metadata: {name: header}
spec:
  targetRefs: [{kind: StaticRoute, name: shop}]
  requestHeaders: {set: {"x y": a, host: b, x-a: "a\nb"}}
---
apiVersion: fleetgate.dev/v1alpha1
kind: RoutePolicy
metadata: {name: htpasswd}
spec:
  targetRefs: [{kind: StaticRoute, name: shop}]
  basicAuth: {secretRef: {name: plain}}
---
apiVersion: fleetgate.dev/v1alpha1
kind: RoutePolicy
metadata: {name: secret}
spec:
  targetRefs: [{kind: StaticRoute, name: shop}]
  apiKey: {secretRef: {name: missing}}
---
apiVersion: fleetgate.dev/v1alpha1
kind: RoutePolicy
metadata: {name: rate}
spec:
  targetRefs: [{kind: StaticRoute, name: shop}]
  rateLimits: [{requests: 0, per: 1m}, {requests: 1, per: 5m, scope: Fleet}, {requests: 1, per: 1s, by: User}]
---
apiVersion: fleetgate.dev/v1alpha1
kind: RoutePolicy
metadata: {name: service}
spec:
  targetRefs: [{kind: StaticRoute, name: shop}]
  rateLimits: [{requests: 1, per: 1m, scope: Fleet}]
---
apiVersion: fleetgate.dev/v1alpha1
kind: RoutePolicy
metadata: {name: page}
spec:
  targetRefs: [{kind: StaticRoute, name: shop}]
  errorPages: [{status: [200], body: a}, {status: [404], configMapRef: {name: missing}}]
---
apiVersion: fleetgate.dev/v1alpha1
kind: RoutePolicy
metadata: {name: url}
spec:
  targetRefs: [{kind: StaticRoute, name: shop}]
  forwardAuth: {url: sso.internal/auth}
---
apiVersion: fleetgate.dev/v1alpha1
kind: RoutePolicy
metadata: {name: issuer}
spec:
  targetRefs: [{kind: StaticRoute, name: shop}]
  oidc: {issuer: "http://id.example.com", clientID: a, clientSecretRef: {name: plain}}
---
apiVersion: fleetgate.dev/v1alpha1
kind: RoutePolicy
metadata: {name: misspelt}
spec:
  targetRefs: [{kind: StaticRoute, name: shop}]
  ipFiltre: {allow: [10.0.0.0/8]}
---
apiVersion: fleetgate.dev/v1alpha1
kind: RoutePolicy
metadata: {name: size}
spec:
  targetRefs: [{kind: StaticRoute, name: shop}]
  maxRequestBody: 10m
---
apiVersion: fleetgate.dev/v1alpha1
kind: RoutePolicy
metadata: {name: target}
spec:
  targetRefs: [{kind: StaticRoute, name: shpo}, {kind: StaticRoute, name: shop, sectionName: /x}, {kind: Service, name: cart}]
  compression: [gzip]
---
apiVersion: fleetgate.dev/v1alpha1
kind: BackendPolicy
metadata: {name: backend}
spec:
  targetRefs: [{kind: Service, name: cart}]
  loadBalancer: {type: Random, slowStart: 1s}
  healthCheck: {path: /, tcp: {}}
  stickyCookie: {name: "a b"}
