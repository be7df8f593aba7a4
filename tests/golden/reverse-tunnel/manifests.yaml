# A hub reaches an upstream through a site.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: hub}
spec: {managed: false, tunnel: {acceptPort: 9443}}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: site}
spec:
  managed: false
  tunnel: {hub: {name: hub, namespace: default}, host: hub.example.com, port: 9443}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: press}
spec:
  fleet: {name: hub, namespace: default}
  paths:
    /:
      post:
        route:
          upstream: {host: {hostname: press.lan, port: 8000}, via: {name: site, namespace: default}}
