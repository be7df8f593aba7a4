# The nearest `x-kusk` block wins. Exact paths come before templates, and narrower parameters before broader ones.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: edge}
spec: {managed: false}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: API
metadata: {name: books}
spec:
  spec: |
    openapi: 3.0.3
    info: {title: books, version: "1"}
    x-kusk:
      hosts: [books.example.com]
      path: {prefix: /library}
      public_api_path: /openapi.json
      upstream: {service: {name: books}, rewrite: {pattern: ^/library, substitution: ''}}
    paths:
      /books/new: {post: {}}
      /books/{id}:
        post:
          parameters: [{name: id, in: path, required: true, schema: {type: integer}}]
      /books/{title}/loans:
        post:
          parameters: [{name: title, in: path, required: true, schema: {type: string}}]
          x-kusk:
            upstreams:
              - {host: {hostname: loans-v1, port: 80, weight: 90}}
              - {host: {hostname: loans-v2, port: 80, weight: 10}}
      /debug:
        post: {x-kusk: {disabled: true}}
