# The fleet writes an access log, counts the requests of each route, and sends traces.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: edge}
spec:
  managed: false
  accesslog:
    format: json
    json_template: {status: '%RESPONSE_CODE%', path: '%REQ(:PATH)%'}
  telemetry:
    routeStats: true
    tracing: {collector: {host: {hostname: collector.internal, port: 4317}}, samplingPercent: 1}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: shop}
spec:
  hosts: [shop.example.com]
  paths:
    /: {post: {route: {upstream: {host: {hostname: shop, port: 80}}}}}
