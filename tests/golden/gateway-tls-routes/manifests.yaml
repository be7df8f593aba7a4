# One TLS listener passes TLS through, and the other ends it.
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
    - {name: through, port: 8443, protocol: TLS, hostname: db.example.com, tls: {mode: Passthrough}}
    - {name: ended, port: 8443, protocol: TLS, hostname: shop.example.com, tls: {mode: Terminate, certificateRefs: [{name: shop-certificate}]}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: TLSRoute
metadata: {name: db}
spec:
  parentRefs: [{name: web}]
  hostnames: [db.example.com]
  rules:
    - backendRefs: [{name: primary, port: 5432, weight: 3}, {name: replica, port: 5432, weight: 1}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: TLSRoute
metadata: {name: shop}
spec:
  parentRefs: [{name: web}]
  hostnames: [shop.example.com]
  rules:
    - backendRefs: [{name: shop, port: 80}]
