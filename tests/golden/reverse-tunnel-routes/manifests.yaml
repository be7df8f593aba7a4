# This fleet is the hub.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: hub}
spec:
  managed: false
  default: true
  tunnel: {acceptPort: 9443}
---
# This site admits only routes with the label `site: a`.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: a}
spec:
  managed: false
  tunnel: {hub: {name: hub, namespace: default}, host: 'hub.test', port: 1}
  routeSelector: {matchLabels: {site: a}}
---
# This fleet has no tunnel.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: other}
spec:
  managed: false
---
# A route on the hub that matches the site's selector is accepted.
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: admitted, labels: {site: a}}
spec:
  fleet: {name: hub, namespace: default}
  hosts: [admitted.test]
  upstream: {host: {hostname: 127.0.0.1, port: 1}, via: {name: a, namespace: default}}
---
# The site does not admit a route without the label.
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: unlabelled}
spec:
  fleet: {name: hub, namespace: default}
  hosts: [unlabelled.test]
  upstream: {host: {hostname: 127.0.0.1, port: 1}, via: {name: a, namespace: default}}
---
# A route must be on the site's hub.
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: not-on-the-hub, labels: {site: a}}
spec:
  fleet: {name: other, namespace: default}
  hosts: [not-on-the-hub.test]
  upstream: {host: {hostname: 127.0.0.1, port: 1}, via: {name: a, namespace: default}}
---
# The fleet in `via` must be a site.
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: not-a-site, labels: {site: a}}
spec:
  fleet: {name: hub, namespace: default}
  hosts: [not-a-site.test]
  upstream: {host: {hostname: 127.0.0.1, port: 1}, via: {name: other, namespace: default}}
