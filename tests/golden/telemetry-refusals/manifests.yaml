# The metrics port is taken by a listener, and the sampling rate is above 100. Both fields are named.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: edge}
spec:
  managed: false
  service: {type: ClusterIP, ports: [{name: http, port: 80, targetPort: 8080}]}
  telemetry:
    metricsPort: 8080
    tracing: {collector: {host: {hostname: 127.0.0.1, port: 1}}, samplingPercent: 101}
---
# The fleet's route is accepted all the same.
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: a}
spec:
  upstream: {host: {hostname: 127.0.0.1, port: 1}}
