# A validated route carries its operation's rules.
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
