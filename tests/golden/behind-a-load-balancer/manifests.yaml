# The fleet trusts what stands in front of it, and listens on both IP families.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: edge}
spec:
  managed: false
  ipFamily: DualStack
  service:
    type: LoadBalancer
    ports: [{name: http, port: 80, targetPort: 8080}, {name: https, port: 443, targetPort: 8443}]
  front: {trustedHops: 1, trustsCurrentUser: true, proxyProtocol: true, endsTlsOn: [8443]}
  paths: {mergeSlashes: false, escapedSlashes: Reject}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: shop}
spec:
  hosts: [shop.example.com]
  paths:
    /: {post: {route: {upstream: {host: {hostname: shop, port: 80}}}}}
