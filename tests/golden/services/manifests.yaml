# A Service with EndpointSlices goes by EDS, and any other by DNS. Terminating endpoints serve only while none is ready.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: edge}
spec: {managed: false}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: shop}
spec:
  paths:
    /ready: {post: {route: {upstream: {service: {name: ready, namespace: default, port: 80}}}}}
    /terminating: {post: {route: {upstream: {service: {name: terminating, namespace: default, port: 80}}}}}
    /external: {post: {route: {upstream: {service: {name: external, namespace: default, port: 80}}}}}
    /undefined: {post: {route: {upstream: {service: {name: undefined, namespace: default, port: 80}}}}}
---
apiVersion: v1
kind: Service
metadata: {name: ready}
spec: {ports: [{name: web, port: 80, appProtocol: kubernetes.io/h2c}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: ready-1, labels: {kubernetes.io/service-name: ready}}
addressType: IPv4
ports: [{name: web, port: 8080}]
endpoints:
  - {addresses: [10.0.0.2]}
  - {addresses: [10.0.0.1], conditions: {ready: true}}
  - {addresses: [10.0.0.3], conditions: {ready: false}}
---
apiVersion: v1
kind: Service
metadata: {name: terminating}
spec: {ports: [{port: 80}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: terminating-1, labels: {kubernetes.io/service-name: terminating}}
addressType: IPv4
ports: [{port: 8080}]
endpoints:
  - {addresses: [10.0.1.1], conditions: {ready: false, serving: true, terminating: true}}
---
apiVersion: v1
kind: Service
metadata: {name: external}
spec: {type: ExternalName, externalName: shop.example.net}
