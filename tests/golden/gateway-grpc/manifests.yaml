# A GRPCRoute matches by service and method. It takes a hostname from a newer HTTPRoute.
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
kind: GRPCRoute
metadata: {name: orders, creationTimestamp: "2026-01-01T00:00:00Z"}
spec:
  parentRefs: [{name: web}]
  hostnames: [orders.example.com]
  rules:
    - matches: [{method: {service: shop.Orders, method: Place}}, {method: {service: shop.Stock}}]
      backendRefs: [{name: orders, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: pages}
spec:
  parentRefs: [{name: web}]
  hostnames: [orders.example.com]
  rules:
    - backendRefs: [{name: pages, port: 80}]
