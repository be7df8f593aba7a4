# Each operation sets one option of a StaticRoute.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: edge}
spec: {managed: false}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: shop}
spec:
  hosts: [shop.example.com]
  paths:
    /rewritten/:
      post:
        route:
          upstream: {host: {hostname: shop, port: 80}, rewrite: {pattern: ^/rewritten, substitution: ''}}
    /retried:
      post: {route: {upstream: {host: {hostname: shop, port: 80}}, qos: {retries: 3, request_timeout: 600, idle_timeout: 30}}}
    /socket:
      get: {route: {upstream: {host: {hostname: shop, port: 80}}, websocket: true}}
