# Envoy answers a preflight by the policy of the method that it asks about.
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
    /cart:
      put:
        route:
          upstream: {host: {hostname: shop, port: 80}}
          cors: {origins: ['https://app.example.com'], methods: [PUT], headers: [x-cart], max_age: 600}
      post:
        route:
          upstream: {host: {hostname: shop, port: 80}}
          cors: {origins: ['*'], expose_headers: ['*'], credentials: true}
