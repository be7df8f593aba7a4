# A Gateway takes its settings from a template, and serves a StaticRoute beside an HTTPRoute.
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: fleetgate}
spec: {controllerName: fleetgate.dev/gateway-controller}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: settings}
spec: {template: true, routeTables: Shared, paths: {mergeSlashes: false}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: web}
spec:
  gatewayClassName: fleetgate
  infrastructure: {parametersRef: {group: gateway.kusk.io, kind: EnvoyFleet, name: settings}}
  listeners:
    - {name: http, port: 80, protocol: HTTP}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: shop}
spec:
  fleet: {name: web, namespace: default}
  hosts: [shop.example.com]
  paths:
    /: {post: {route: {upstream: {host: {hostname: shop, port: 80}}}}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: cart}
spec:
  parentRefs: [{name: web}]
  hostnames: [shop.example.com]
  rules:
    - matches: [{method: POST, path: {value: /cart}}]
      backendRefs: [{name: cart, port: 80}]
