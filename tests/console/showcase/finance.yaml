apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: { name: billing, namespace: finance }
spec:
  fleet: { name: internal, namespace: default }
  hosts: [billing.corp.example]
  upstream:
    service: { name: billing, namespace: finance, port: 80 }
---
# It names no fleet, and so is refused.
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: { name: reports, namespace: finance }
spec:
  hosts: [reports.corp.example]
  upstream:
    service: { name: reports, namespace: finance, port: 80 }
