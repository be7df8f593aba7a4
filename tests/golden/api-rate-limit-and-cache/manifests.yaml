# A rate limit has a bucket for each operation, and the cache applies to GET.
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
    paths:
      /books:
        get: {x-kusk: {cache: {enabled: true, max_age: 30}}}
        post: {x-kusk: {rate_limit: {requests_per_unit: 10, unit: minute, response_code: 503}}}
