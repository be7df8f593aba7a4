# With `PerHost`, each exact host has a scope and a route table, and the wildcard hosts share one table.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: edge}
spec: {managed: false, routeTables: PerHost}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: shop}
spec:
  hosts: [shop.example.com]
  paths:
    /: {get: {route: {upstream: {host: {hostname: pages, port: 80}}}}}
    /cart: {post: {route: {upstream: {host: {hostname: cart, port: 80}}}}}
    /caf%C3%A9: {head: {route: {upstream: {host: {hostname: pages, port: 80}}}}}
    /files/: {any: {route: {upstream: {host: {hostname: files, port: 80}}}}}
    '/orders/[0-9]{4}': {delete: {route: {upstream: {host: {hostname: cart, port: 80}}}}}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: wildcards}
spec:
  hosts: ['*.example.com', 'shop.*']
  paths:
    /health: {put: {route: {upstream: {host: {hostname: pages, port: 80}}}}}
