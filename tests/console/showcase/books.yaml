apiVersion: gateway.kusk.io/v1alpha1
kind: API
metadata: { name: books, namespace: shop }
spec:
  fleet: { name: public, namespace: default }
  spec: |
    openapi: 3.0.3
    info: {title: Books, version: "1.0"}
    x-kusk:
      hosts: [api.example.com]
      upstream:
        service: {name: books, namespace: shop, port: 80}
    paths:
      /books:
        post:
          x-kusk: {rate_limit: {requests_per_unit: 10, unit: minute}}
          responses: {201: {description: Added.}}
      /books/{id}:
        get:
          x-kusk: {cache: {enabled: true, max_age: 30}}
          parameters: [{name: id, in: path, required: true, schema: {type: integer}}]
          responses: {200: {description: One book.}}
