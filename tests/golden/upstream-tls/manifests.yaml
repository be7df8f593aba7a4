# An upstream chooses its protocol, and the authority and the name that its certificate must have.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: edge}
spec: {managed: false}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: shop}
spec:
  paths:
    /grpc: {post: {route: {upstream: {host: {hostname: 10.0.0.1, port: 9000}, protocol: grpc}}}}
    /tls:
      post:
        route:
          upstream:
            host: {hostname: shop.internal, port: 443}
            protocol: http2
            tls: {server_name: shop.example.com, ca_secret: {name: authority, namespace: default}}
