# This class makes the Gateway a fleet.
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: fleetgate}
spec:
  controllerName: fleetgate.dev/gateway-controller
---
# This Gateway serves the routes below.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: gw}
spec:
  gatewayClassName: fleetgate
  listeners: [{name: http, port: 80, protocol: HTTP}]
---
# This Service has one named port.
apiVersion: v1
kind: Service
metadata: {name: books}
spec:
  ports: [{name: http, port: 80}]
---
# This route uses the Service.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: books}
spec:
  parentRefs: [{name: gw}]
  hostnames: [books.test]
  rules: [{backendRefs: [{name: books, port: 80}]}]
---
# This route uses a backend that no manifest defines, which is found in DNS.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: indns}
spec:
  parentRefs: [{name: gw}]
  hostnames: [indns.test]
  rules: [{backendRefs: [{name: indns, port: 80}]}]
---
# A policy may target a Service's port by its name.
apiVersion: gateway.networking.k8s.io/v1
kind: BackendTLSPolicy
metadata: {name: port}
spec:
  targetRefs: [{group: '', kind: Service, name: books, sectionName: http}]
  validation: {hostname: a.test, caCertificateRefs: [{group: '', kind: Secret, name: authority}]}
---
# A policy may target a backend that only a route names.
apiVersion: gateway.networking.k8s.io/v1
kind: BackendTLSPolicy
metadata: {name: in-dns}
spec:
  targetRefs: [{group: '', kind: Service, name: indns}]
  validation: {hostname: a.test, caCertificateRefs: [{group: '', kind: Secret, name: authority}]}
---
# A misspelt name is refused with a suggestion.
apiVersion: gateway.networking.k8s.io/v1
kind: BackendTLSPolicy
metadata: {name: misspelt-name}
spec:
  targetRefs: [{group: '', kind: Service, name: boks}]
  validation: {hostname: a.test, caCertificateRefs: [{group: '', kind: Secret, name: authority}]}
---
# A misspelt port is refused with the Service's ports.
apiVersion: gateway.networking.k8s.io/v1
kind: BackendTLSPolicy
metadata: {name: misspelt-port}
spec:
  targetRefs: [{group: '', kind: Service, name: books, sectionName: htp}]
  validation: {hostname: a.test, caCertificateRefs: [{group: '', kind: Secret, name: authority}]}
---
# A misspelt kind is refused.
apiVersion: gateway.networking.k8s.io/v1
kind: BackendTLSPolicy
metadata: {name: misspelt-kind}
spec:
  targetRefs: [{group: '', kind: Servce, name: books}]
  validation: {hostname: a.test, caCertificateRefs: [{group: '', kind: Secret, name: authority}]}
