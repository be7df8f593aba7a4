# Each rule and each listener but the first has a mistake, which concerns it alone.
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
    - {name: udp, port: 53, protocol: UDP}
    - {name: https, port: 443, protocol: HTTPS, tls: {certificateRefs: [{name: missing}]}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: shop}
spec:
  parentRefs: [{name: web, sectionName: http}, {name: web, sectionName: htpp}]
  rules:
    - matches: [{method: POST, path: {value: /sound}}]
      backendRefs: [{name: shop, port: 80}]
    - matches: [{method: POST, path: {value: /other-namespace}}]
      backendRefs: [{name: shop, port: 80}, {name: pay, namespace: pay, port: 80}]
    - matches: [{method: POST, path: {value: /other-kind}}]
      backendRefs: [{group: example.com, kind: Bucket, name: files}]
    - matches: [{method: POST, path: {value: /unsupported-filter}}]
      filters: [{type: ExtensionRef, extensionRef: {group: example.com, kind: Guard, name: staff}}]
      backendRefs: [{name: shop, port: 80}]
    - matches: [{path: {type: RegularExpression, value: '/(unclosed'}}]
      backendRefs: [{name: shop, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: outsider, namespace: pay}
spec:
  parentRefs: [{name: web, namespace: default}]
  rules:
    - matches: [{method: POST, path: {value: /}}]
      backendRefs: [{name: shop, port: 80}]
