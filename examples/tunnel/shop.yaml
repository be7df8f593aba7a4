apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata:
  name: shop
  labels: {site: branch}
spec:
  fleet: {name: hub, namespace: default}
  upstream:
    # As the branch's Envoys see it.
    host: {hostname: 127.0.0.1, port: 9001}
    via: {name: branch, namespace: default}
