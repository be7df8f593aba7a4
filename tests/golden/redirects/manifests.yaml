# A redirect that names no port uses the fleet's public one.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: edge}
spec:
  managed: false
  external: {hostname: www.example.com, httpPort: 8080, httpsPort: 8443}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: moved}
spec:
  paths:
    /secure: {post: {redirect: {scheme_redirect: https}}}
    /old: {post: {redirect: {host_redirect: new.example.com, path_redirect: /new, response_code: 308, strip_query: true}}}
    /v1/: {post: {redirect: {rewrite_regex: {pattern: '^/v1/(.*)', substitution: '/v2/\1'}}}}
