# A BackendPolicy targets a Service, or a route for the backends that it names by host.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: edge}
spec:
  managed: false
---
apiVersion: v1
kind: Service
metadata: {name: cart}
spec:
  ports: [{name: http, port: 80}]
---
apiVersion: v1
kind: Service
metadata: {name: affine}
spec:
  ports: [{name: http, port: 80}]
  sessionAffinity: ClientIP
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: cart}
spec:
  hosts: [cart.example.com]
  upstreams:
    - service: {name: cart, namespace: default, port: 80, weight: 100}
    - service: {name: affine, namespace: default, port: 80, weight: 0}
---
apiVersion: fleetgate.dev/v1alpha1
kind: BackendPolicy
metadata: {name: cart}
spec:
  targetRefs: [{kind: Service, name: cart, sectionName: http}]
  loadBalancer: {type: LeastRequest, slowStart: 30s}
  stickyCookie: {name: cart-pod, maxAge: 1h}
  healthCheck: {path: /healthz, interval: 2s}
  outlierDetection: {}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: legacy}
spec:
  hosts: [legacy.example.com]
  paths: {/: {get: {route: {upstream: {host: {hostname: legacy.internal, port: 80}}}}}}
---
apiVersion: fleetgate.dev/v1alpha1
kind: BackendPolicy
metadata: {name: legacy}
spec:
  targetRefs: [{kind: StaticRoute, name: legacy}]
  limits: {connections: 10, pendingRequests: 20, requests: 30}
  connection: {connectTimeout: 1s, idleTimeout: 4s, maxRequests: 1000, proxyProtocol: V2}
