apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata:
  name: shop
spec:
  upstream:
    host: {hostname: shop, port: 9001}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata:
  name: billing
spec:
  hosts: [billing.internal.test]
  upstream:
    host: {hostname: billing, port: 9002}
