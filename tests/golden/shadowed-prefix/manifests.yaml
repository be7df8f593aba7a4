# This fleet serves the route below.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: edge}
spec:
  managed: false
---
# The regex matches every path and comes first, so the prefix gets a warning.
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: shadowed}
spec:
  paths:
    /a/: {get: {redirect: {path_redirect: /b}}}
    '/.{0,}': {get: {redirect: {path_redirect: /c}}}
