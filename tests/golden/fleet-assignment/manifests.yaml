# Each route has another outcome of the fleet rule.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: public}
spec: {managed: false, domains: [example.com]}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: internal}
spec: {managed: false, routeSelector: {matchLabels: {exposure: internal}}}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: named}
spec:
  fleet: {name: public, namespace: default}
  hosts: [named.example.com]
  paths:
    /: {post: {route: {upstream: {host: {hostname: named, port: 80}}}}}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: selected, labels: {exposure: internal}}
spec:
  hosts: [selected.internal]
  paths:
    /: {post: {route: {upstream: {host: {hostname: selected, port: 80}}}}}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: ambiguous, labels: {exposure: internal}}
spec:
  hosts: [ambiguous.example.com]
  paths:
    /: {post: {route: {upstream: {host: {hostname: ambiguous, port: 80}}}}}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: not-allowed}
spec:
  fleet: {name: public, namespace: default}
  hosts: [shop.example.net]
  paths:
    /: {post: {route: {upstream: {host: {hostname: not-allowed, port: 80}}}}}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: misspelt}
spec:
  fleet: {name: pubilc, namespace: default}
  hosts: [misspelt.example.com]
  paths:
    /: {post: {route: {upstream: {host: {hostname: misspelt, port: 80}}}}}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: no-fleet}
spec:
  hosts: [shop.example.org]
  paths:
    /: {post: {route: {upstream: {host: {hostname: no-fleet, port: 80}}}}}
