# Neither fleet has a selector and neither is the default, so every route must name its fleet.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata:
  name: public
spec:
  managed: false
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
  service:
    type: ClusterIP
    ports:
      - {name: http, port: 80, targetPort: 8081}
