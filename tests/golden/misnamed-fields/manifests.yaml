# A route that writes its hosts or its fleet under another gateway's name is served nowhere. Otherwise it would claim
# every host of the default fleet, and win the conflict with `site` by its name.
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: fleetgate}
spec: {controllerName: fleetgate.dev/gateway-controller}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: web}
spec: {gatewayClassName: fleetgate, listeners: [{name: http, port: 81, protocol: HTTP}]}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: edge}
spec: {managed: false}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: site}
spec:
  paths:
    /: {post: {route: {upstream: {host: {hostname: site, port: 80}}}}}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: hostnames}
spec: {hostnames: [shop.example.com], upstream: {host: {hostname: shop, port: 80}}}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: domain}
spec: {domain: shop.example.com, upstream: {host: {hostname: shop, port: 80}}}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: parent-refs}
spec: {parentRefs: [{name: web}], upstream: {host: {hostname: shop, port: 80}}}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: API
metadata: {name: hostname}
spec:
  spec: |
    openapi: 3.0.3
    x-kusk: {hostname: shop.example.com, upstream: {host: {hostname: shop, port: 80}}}
    paths: {/: {post: {}}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: hosts}
spec:
  parentRefs: [{name: web}]
  hosts: [shop.example.com]
  rules: [{backendRefs: [{name: shop, port: 80}]}]
