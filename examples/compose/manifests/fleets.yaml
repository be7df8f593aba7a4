# Routes find their fleet by host: those under internal.test go to `internal`, the rest to `public`.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata:
  name: public
spec:
  managed: false
  default: true
  controlPlane: {host: fleetgate, port: 18000}
  accesslog: {format: text}
  service:
    type: ClusterIP
    ports:
      - {name: http, port: 80, targetPort: 8080}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata:
  name: internal
spec:
  managed: false
  domains: [internal.test]
  controlPlane: {host: fleetgate, port: 18000}
  accesslog: {format: json}
  service:
    type: ClusterIP
    ports:
      - {name: http, port: 80, targetPort: 8081}
