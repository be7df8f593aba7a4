# Each rule has one kind of filter.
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
  rules:
    - matches: [{method: POST, path: {value: /headers}}]
      filters:
        - type: RequestHeaderModifier
          requestHeaderModifier: {set: [{name: x-share, value: 100%}], add: [{name: x-via, value: edge}], remove: [cookie]}
        - type: ResponseHeaderModifier
          responseHeaderModifier: {remove: [server]}
      backendRefs: [{name: shop, port: 80}]
    - matches: [{method: POST, path: {value: /rewritten}}]
      filters:
        - type: URLRewrite
          urlRewrite: {hostname: shop.internal, path: {type: ReplacePrefixMatch, replacePrefixMatch: /}}
      backendRefs: [{name: shop, port: 80}]
    - matches: [{method: POST, path: {value: /moved}}]
      filters:
        - type: RequestRedirect
          requestRedirect: {scheme: https, statusCode: 308, path: {type: ReplaceFullPath, replaceFullPath: /new}}
    - matches: [{method: POST, path: {value: /mirrored}}]
      filters:
        - type: RequestMirror
          requestMirror: {backendRef: {name: mirror, port: 80}, percent: 10}
      backendRefs: [{name: shop, port: 80}]
    - matches: [{method: POST, path: {value: /cors}}]
      filters:
        - type: CORS
          cors: {allowOrigins: ['https://*.example.com'], allowMethods: [POST], allowCredentials: true}
      backendRefs: [{name: shop, port: 80}]
