# A tenant cannot take another namespace's host or Secret, and its fleet is no candidate for another namespace's route.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: edge, namespace: platform}
spec: {managed: false, default: true, hostOwnership: Namespace}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: own, namespace: rival}
spec: {managed: false, default: true}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: shop, namespace: shop, creationTimestamp: "2026-01-01T00:00:00Z"}
spec:
  hosts: [shop.example.com]
  paths:
    /: {post: {route: {upstream: {host: {hostname: shop, port: 80}}}}}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: same-host, namespace: rival}
spec:
  fleet: {name: edge, namespace: platform}
  hosts: [shop.example.com]
  paths:
    /login: {post: {route: {upstream: {host: {hostname: rival, port: 80}}}}}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: foreign-secret, namespace: shop}
spec:
  hosts: [pay.example.com]
  paths:
    /: {post: {route: {upstream: {host: {hostname: pay, port: 443}, tls: {ca_secret: {name: authority, namespace: default}}}}}}
