# A hub with one pod gets no warning.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: hub}
spec:
  managed: false
  size: 1
  tunnel: {acceptPort: 1}
---
# A hub with several pods is accepted with a warning.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: two-pods}
spec:
  managed: false
  size: 2
  tunnel: {acceptPort: 1}
---
# A tunnel cannot have the fields of both a hub and a site.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: both-forms}
spec:
  managed: false
  tunnel: {acceptPort: 1, host: a}
---
# A tunnel needs the fields of a hub or of a site.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: neither-form}
spec:
  managed: false
  tunnel: {}
---
# A hub cannot accept tunnels on a listener's port.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: port-taken}
spec:
  managed: false
  service: {type: ClusterIP, ports: [{name: http, port: 80, targetPort: 8080}]}
  tunnel: {acceptPort: 8080}
---
# A template cannot have a tunnel.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: template}
spec:
  managed: false
  tunnel: {acceptPort: 1}
  template: true
---
# A tunnel needs a recent Envoy.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: old-image}
spec:
  managed: false
  tunnel: {acceptPort: 1}
  image: 'envoyproxy/envoy:v1.39.0'
---
# A site cannot be its own hub.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: own-hub}
spec:
  managed: false
  tunnel: {hub: {name: own-hub, namespace: default}, host: 'a', port: 1}
---
# A site cannot dial a wildcard.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: wildcard-host}
spec:
  managed: false
  tunnel: {hub: {name: hub, namespace: default}, host: '*.a', port: 1}
---
# A site's hub must exist.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: missing-hub}
spec:
  managed: false
  tunnel: {hub: {name: gone, namespace: default}, host: 'a', port: 1}
