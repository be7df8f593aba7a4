# Each route has one kind of guard.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: edge}
spec:
  managed: false
  rateLimitService: {host: {hostname: limits.internal, port: 8081}}
---
apiVersion: v1
kind: Secret
metadata: {name: staff}
stringData: {auth: "ann:{SHA}qvTGHdzF6KLavt4PO0gs2a6pQ00="}
---
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {client_secret: hunter2}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: office}
spec:
  hosts: [office.example.com]
  paths: {/: {get: {route: {upstream: {host: {hostname: office.internal, port: 80}}}}}}
---
apiVersion: fleetgate.dev/v1alpha1
kind: RoutePolicy
metadata: {name: office}
spec:
  targetRefs: [{kind: StaticRoute, name: office}]
  ipFilter: {allow: [10.0.0.0/8, "2001:db8::/32"], deny: [10.9.0.0/16]}
  exemptPaths: [/healthz, /public/]
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: staff}
spec:
  hosts: [staff.example.com]
  paths: {/: {get: {route: {upstream: {host: {hostname: staff.internal, port: 80}}}}}}
---
apiVersion: fleetgate.dev/v1alpha1
kind: RoutePolicy
metadata: {name: staff}
spec:
  targetRefs: [{kind: StaticRoute, name: staff}]
  basicAuth: {secretRef: {name: staff}, realm: Staff}
  rateLimits: [{requests: 100, per: 1m, by: Client}]
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: tokens}
spec:
  hosts: [tokens.example.com]
  paths: {/: {get: {route: {upstream: {host: {hostname: tokens.internal, port: 80}}}}}}
---
apiVersion: fleetgate.dev/v1alpha1
kind: RoutePolicy
metadata: {name: tokens}
spec:
  targetRefs: [{kind: StaticRoute, name: tokens}]
  jwt:
    providers: [{issuer: "https://id.example.com", jwksURL: "https://id.example.com/keys", caSecretRef: {name: authority}}]
    requireClaims: {groups: [admin]}
    claimsToHeaders: {sub: x-user}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: sso}
spec:
  hosts: [sso.example.com]
  paths: {/: {get: {route: {upstream: {host: {hostname: sso.internal, port: 80}}}}}}
---
apiVersion: fleetgate.dev/v1alpha1
kind: RoutePolicy
metadata: {name: sso}
spec:
  targetRefs: [{kind: StaticRoute, name: sso}]
  forwardAuth: {url: "http://sso.internal:4180/oauth2/auth", responseHeaders: [x-user], signInURL: "https://sso.example.com/start"}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: shared}
spec:
  hosts: [shared.example.com]
  paths: {/: {get: {route: {upstream: {host: {hostname: shared.internal, port: 80}}}}}}
---
apiVersion: fleetgate.dev/v1alpha1
kind: RoutePolicy
metadata: {name: shared}
spec:
  targetRefs: [{kind: StaticRoute, name: shared}]
  rateLimits: [{requests: 5000, per: 1h, by: {header: x-tenant}, scope: Fleet, onFailure: Deny}]
