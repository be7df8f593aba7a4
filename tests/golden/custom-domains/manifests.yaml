# One CustomDomain joins a fleet, one gets a dedicated fleet, and one claims a domain that is taken.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: edge}
spec: {managed: false}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: CustomDomain
metadata: {name: shop}
spec:
  domain: shop.example.com
  fleet: {name: edge, namespace: default}
  certificate: {name: shop-certificate, namespace: default}
  httpsRedirect: true
---
apiVersion: gateway.kusk.io/v1alpha1
kind: CustomDomain
metadata: {name: pay}
spec:
  domain: pay.example.com
  certificate: {name: wildcard-certificate, namespace: default}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: CustomDomain
metadata: {name: taken}
spec:
  domain: shop.example.com
  certificate: {name: shop-certificate, namespace: default}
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
metadata: {name: pay}
spec:
  hosts: [pay.example.com]
  paths:
    /: {post: {route: {upstream: {host: {hostname: pay, port: 80}}}}}
