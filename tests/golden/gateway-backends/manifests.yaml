# A rule splits its requests by weight, and sets its own timeouts and retries.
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
    - matches: [{method: POST, path: {value: /split}}]
      backendRefs:
        - {name: stable, port: 80, weight: 9}
        - name: canary
          port: 80
          weight: 1
          filters: [{type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: x-canary, value: "true"}]}}]
        - {name: idle, port: 80, weight: 0}
    - matches: [{method: POST, path: {value: /retried}}]
      timeouts: {request: 10s, backendRequest: 2s}
      retry: {attempts: 3, codes: [502, 503], backoff: 100ms}
      backendRefs: [{name: stable, port: 80}]
    - matches: [{method: POST, path: {value: /unlimited}}]
      timeouts: {request: 0s}
      backendRefs: [{name: stable, port: 80}]
