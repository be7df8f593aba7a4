# Needs `--feature-gates ReverseTunnel=true`. docs/tunnels.md runs it.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata:
  name: hub
spec:
  managed: false
  tunnel: {acceptPort: 9443}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata:
  name: branch
spec:
  managed: false
  service:
    ports:
      - {name: http, port: 80, targetPort: 8081}
  # Only the routes with this label may use its tunnel.
  routeSelector:
    matchLabels: {site: branch}
  tunnel:
    hub: {name: hub, namespace: default}
    host: 127.0.0.1
    port: 9443
