# One fleet on port 8080, with one route to a Service. The guides to policies start from these manifests.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: public}
spec: {managed: false}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: StaticRoute
metadata: {name: shop}
spec:
  upstream:
    service: {name: shop, namespace: default, port: 80}
---
apiVersion: v1
kind: Service
metadata: {name: shop}
spec: {ports: [{name: http, port: 80}]}
---
# In a cluster, Kubernetes writes the EndpointSlices.
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: shop-1, labels: {kubernetes.io/service-name: shop}}
addressType: IPv4
ports: [{name: http, port: 9001}]
endpoints: [{addresses: [127.0.0.1]}]
