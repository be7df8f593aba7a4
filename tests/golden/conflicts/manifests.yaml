# The older route wins a match. An `any` that loses one method still serves the others.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: edge}
spec: {managed: false}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: older, creationTimestamp: "2026-01-01T00:00:00Z"}
spec:
  paths:
    /cart: {post: {route: {upstream: {host: {hostname: older, port: 80}}}}}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: newer, creationTimestamp: "2026-02-01T00:00:00Z"}
spec:
  paths:
    /cart: {any: {route: {upstream: {host: {hostname: newer, port: 80}}}}}
