# In a cluster a Service must exist, some upstreams are refused, and a managed fleet validates in its sidecar.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: edge}
spec: {service: {type: LoadBalancer, ports: [{name: http, port: 80}]}}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: API
metadata: {name: books}
spec:
  spec: |
    openapi: 3.0.3
    info: {title: books, version: "1"}
    x-kusk:
      upstream: {host: {hostname: books, port: 80}}
      validation: {request: {enabled: true}}
    paths:
      /books:
        post:
          parameters: [{name: shelf, in: query, schema: {type: string, pattern: '^[A-Z]$'}}]
          requestBody:
            required: true
            content:
              application/json:
                schema: {type: object, required: [title], properties: {title: {type: string}}}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: missing-service}
spec:
  hosts: [shop.example.com]
  paths:
    /: {post: {route: {upstream: {service: {name: shop, namespace: default, port: 80}}}}}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: loopback}
spec:
  hosts: [admin.example.com]
  paths:
    /: {post: {route: {upstream: {host: {hostname: 127.0.0.1, port: 80}}}}}
