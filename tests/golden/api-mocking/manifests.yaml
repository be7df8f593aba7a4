# A mock answers from an example, or else from a value made from the schema.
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
    x-kusk: {mocking: {enabled: true}}
    paths:
      /books:
        post:
          responses:
            201:
              description: The book was added.
              content:
                application/json: {example: {id: 7}}
                text/plain: {example: added}
            409:
              description: The book exists.
              content:
                application/json:
                  schema: {type: object, properties: {id: {type: integer, minimum: 1}}}
