# An operation opens what its route guards.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: edge}
spec: {managed: false}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: shop}
spec:
  auth:
    jwt:
      providers:
        - {name: staff, issuer: 'https://id.example.com', jwks: 'http://id.internal/keys', audiences: [shop], forwardJWT: true}
  paths:
    /: {post: {route: {upstream: {host: {hostname: shop, port: 80}}}}}
    /open: {post: {auth: {enabled: false}, route: {upstream: {host: {hostname: shop, port: 80}}}}}
