# A match that cannot be built answers 500, so that no broader route gets its requests.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: edge}
spec: {managed: false}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: one-operation}
spec:
  hosts: [shop.example.com]
  paths:
    /: {post: {route: {upstream: {host: {hostname: shop, port: 80}}}}}
    /admin: {post: {route: {upstream: {host: {hostname: admin, port: 70000}}}}}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: unknown-field}
spec:
  hosts: [pay.example.com]
  paths:
    /: {post: {route: {upstream: {host: {hostname: pay, port: 80}}, websockets: true}}}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: unreadable-host}
spec:
  hosts: ['shop example']
  paths:
    /: {post: {route: {upstream: {host: {hostname: unreadable-host, port: 80}}}}}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: unreadable}
spec: {managed: false, domains: [example.net], service: {type: ClusterIP, ports: [{port: eighty}]}}
