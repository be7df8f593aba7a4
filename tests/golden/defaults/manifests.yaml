# A fleet and a route set nothing that is optional. The listeners and clusters of the other cases are shown as
# differences from these.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: edge}
spec: {managed: false}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: shop}
spec:
  upstream: {host: {hostname: shop.internal, port: 80}}
