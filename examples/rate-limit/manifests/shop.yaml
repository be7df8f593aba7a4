apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: public}
spec:
  managed: false
  rateLimitService:
    host: {hostname: rate-limit, port: 8081}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: shop}
spec:
  upstream:
    host: {hostname: shop, port: 9001}
---
apiVersion: fleetgate.dev/v1alpha1
kind: RoutePolicy
metadata: {name: shop}
spec:
  targetRefs: [{kind: StaticRoute, name: shop}]
  rateLimits:
    - {requests: 5, per: 24h, by: {header: x-tenant}, scope: Fleet, onFailure: Deny}
