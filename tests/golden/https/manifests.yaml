# SNI picks a certificate, and plain HTTP is redirected, except for the challenges of ACME.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: edge}
spec:
  managed: false
  tls:
    tlsSecrets: [{secretRef: shop-certificate, namespace: default}, {secretRef: missing, namespace: default}]
    defaultCertificate: {name: wildcard-certificate, namespace: default}
    tlsMinimumProtocolVersion: TLSv1_3
    httpsRedirect: true
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: shop}
spec:
  hosts: [shop.example.com]
  paths:
    /: {post: {route: {upstream: {host: {hostname: shop, port: 80}}}}}
