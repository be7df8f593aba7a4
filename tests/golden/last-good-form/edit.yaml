apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: edge}
spec: {managed: false, ipFamily: IPv5}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: shop}
spec:
  hosts: [shop.example.com]
  paths:
    /: {psot: {route: {upstream: {host: {hostname: shop, port: 80}}}}}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: admin}
spec:
  auth: {custom: {host: {hostname: authz.internal}, prefix: /check}}
  hosts: [admin.example.com]
  paths:
    /: {post: {route: {upstream: {host: {hostname: admin, port: 80}}}}}
---
apiVersion: v1
kind: Secret
metadata: {name: shop-certificate}
stringData: {tls.crt: cut short, tls.key: cut short}
