# What the platform team applies, after installing the chart into fleetgate-system.
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: public, namespace: fleetgate-system}
spec:
  # Only namespaces that the platform team has labelled may face the internet, and only under this domain.
  namespaceSelector:
    matchLabels: {exposure: public}
  domains: [example.com]
  hostOwnership: Namespace
  size: 2
  service:
    type: LoadBalancer
    ports:
      - {name: http, port: 80, targetPort: 8080}
---
apiVersion: gateway.kusk.io/v1alpha1
kind: EnvoyFleet
metadata: {name: internal, namespace: fleetgate-system}
spec:
  domains: [corp.internal]
  hostOwnership: Namespace
  service:
    type: ClusterIP
    ports:
      - {name: http, port: 80, targetPort: 8081}
---
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels: {exposure: public}
---
apiVersion: v1
kind: Namespace
metadata: {name: billing}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: routes, namespace: shop}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fleetgate-fleetgate-system-edit-routes}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: team-shop}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: routes, namespace: billing}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fleetgate-fleetgate-system-edit-routes}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: team-billing}
