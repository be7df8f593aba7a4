apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata:
  name: billing
spec:
  fleet: {name: internal, namespace: default}
  paths:
    /billing/:
      any:
        route:
          upstream:
            service: {name: billing, namespace: default, port: 80}
            rewrite: {pattern: "^/billing", substitution: ""}
          qos: {retries: 2, request_timeout: 5}
---
# With these two documents, Envoy gets the backend's addresses by EDS.
apiVersion: v1
kind: Service
metadata:
  name: billing
spec:
  ports:
    - {name: http, port: 80}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: billing
  labels:
    kubernetes.io/service-name: billing
addressType: IPv4
ports:
  - {name: http, port: 9002}
endpoints:
  - addresses: [127.0.0.1]
