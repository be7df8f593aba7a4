# A BackendTLSPolicy turns on TLS to a Service, with the Gateway's client certificate. A policy with a misspelt target
# is refused.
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
  tls: {backend: {clientCertificateRef: {name: wildcard-certificate}}}
  listeners:
    - {name: http, port: 80, protocol: HTTP}
---
apiVersion: v1
kind: Service
metadata: {name: shop}
spec: {ports: [{port: 80}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: shop}
spec:
  parentRefs: [{name: web}]
  rules:
    - matches: [{method: POST, path: {value: /}}]
      backendRefs: [{name: shop, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: BackendTLSPolicy
metadata: {name: shop}
spec:
  targetRefs: [{group: '', kind: Service, name: shop}]
  validation:
    hostname: shop.internal
    caCertificateRefs: [{group: '', kind: Secret, name: authority}]
    subjectAltNames: [{type: URI, uri: 'spiffe://example.com/shop'}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: BackendTLSPolicy
metadata: {name: misspelt}
spec:
  targetRefs: [{group: '', kind: Service, name: shpo}]
  validation:
    hostname: shop.internal
    caCertificateRefs: [{group: '', kind: Secret, name: authority}]
    subjectAltNames: [{type: URI, uri: 'spiffe://example.com/shop'}]
