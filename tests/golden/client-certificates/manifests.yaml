# Every request must come over a connection that showed a client certificate.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: edge}
spec:
  managed: false
  tls:
    tlsSecrets: [{secretRef: shop-certificate, namespace: default}]
    clientValidation:
      caSecret: {name: authority, namespace: default}
      allowedSubjectAltNames: [billing.example.com, 'spiffe://example.com/batch']
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: shop}
spec:
  hosts: [shop.example.com]
  paths:
    /: {post: {route: {upstream: {host: {hostname: shop, port: 80}}}}}
