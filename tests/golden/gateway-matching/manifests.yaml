# Matches are in the specification's order, and a host falls through to the routes of a wildcard that covers it.
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: fleetgate}
spec: {controllerName: fleetgate.dev/gateway-controller}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: web}
spec:
  gatewayClassName: fleetgate
  listeners:
    - {name: http, port: 80, protocol: HTTP}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: shop}
spec:
  parentRefs: [{name: web}]
  hostnames: [shop.example.com]
  rules:
    - matches: [{method: POST, path: {type: PathPrefix, value: /cart}}]
      backendRefs: [{name: cart, port: 80}]
    - matches:
        - method: POST
          path: {type: PathPrefix, value: /cart}
          headers: [{name: x-canary, value: "true"}]
          queryParams: [{name: page, type: RegularExpression, value: '[0-9]+'}]
        - {method: POST, path: {type: Exact, value: /cart/new}}
      backendRefs: [{name: canary, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: all}
spec:
  parentRefs: [{name: web}]
  hostnames: ['*.example.com']
  rules:
    - backendRefs: [{name: pages, port: 80}]
