# This team's namespace is not labelled for the public fleet, so a host under example.com would be refused.
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: invoices, namespace: billing}
spec:
  hosts: [billing.corp.internal]
  upstream:
    service: {name: invoices, namespace: billing, port: 80}
