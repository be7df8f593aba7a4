# Neither route names a fleet. Admission finds each one's by its host, and writes it in.
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: storefront, namespace: shop}
spec:
  hosts: [shop.example.com]
  upstream:
    service: {name: storefront, namespace: shop, port: 80}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: back-office, namespace: shop}
spec:
  hosts: [shop.corp.internal]
  upstream:
    service: {name: back-office, namespace: shop, port: 80}
