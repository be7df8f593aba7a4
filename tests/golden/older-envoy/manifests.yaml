# Envoy 1.36, on a bootstrap of the last release, gets adapted listeners, and a route with JWT answers 500.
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
    /: {post: {route: {upstream: {host: {hostname: shop, port: 80}}}}}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: admin}
spec:
  auth:
    jwt:
      providers:
        - {name: staff, issuer: 'https://id.example.com', jwks: 'http://id.internal/keys', audiences: [shop], forwardJWT: true}
  hosts: [admin.example.com]
  paths:
    /: {post: {route: {upstream: {host: {hostname: admin, port: 80}}}}}
