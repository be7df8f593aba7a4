# Every resource gets an edit that is refused. Its last good form goes on serving, unless the edit asks for auth.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: edge}
spec: {managed: false, tls: {tlsSecrets: [{secretRef: shop-certificate, namespace: default}]}}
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
  hosts: [admin.example.com]
  paths:
    /: {post: {route: {upstream: {host: {hostname: admin, port: 80}}}}}
