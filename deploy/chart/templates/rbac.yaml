{{- $name := include "fleetgate.clusterName" . -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{ include "fleetgate.metadata" (list . "fleetgate") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ $name }}, labels: {{ include "fleetgate.labels" $ }}}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [get, patch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses]
    verbs: [list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses/status]
    verbs: [patch]
  - apiGroups: [networking.k8s.io]
    resources: [ingressclasses]
    verbs: [list, watch]
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  {{- if .Values.watchNamespaces }}
    resourceNames: {{ toJson .Values.watchNamespaces }}
  {{- else }}
  {{- include "fleetgate.watchedRules" . | nindent 2 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ $name }}, labels: {{ include "fleetgate.labels" $ }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
{{ include "fleetgate.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{ include "fleetgate.metadata" (list . "fleetgate") }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, patch, delete]
  # The store of revisions has objects with generated names. Its Secrets hold the last good certificates.
  - apiGroups: [apps]
    resources: [controllerrevisions]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [fleetgate-webhook]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [fleetgate-keys, fleetgate-xds-ca]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{ include "fleetgate.metadata" (list . "fleetgate") }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fleetgate}
{{ include "fleetgate.subjects" . }}
{{- range .Values.watchNamespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: {{ $name }}, namespace: {{ quote . }}, labels: {{ include "fleetgate.labels" $ }}}
rules:
  {{- include "fleetgate.watchedRules" $ | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: {{ $name }}, namespace: {{ quote . }}, labels: {{ include "fleetgate.labels" $ }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
{{ include "fleetgate.subjects" $ }}
{{- end }}
---
# Gives whoever may edit a namespace the right to write its routes and policies, but not its fleets.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-edit-routes
  labels: {{ include "fleetgate.labelsWith" (list . (dict "rbac.authorization.k8s.io/aggregate-to-admin" "true" "rbac.authorization.k8s.io/aggregate-to-edit" "true")) }}
rules:
  - apiGroups: [gateway.kusk.io]
    resources: [apis, staticroutes]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [fleetgate.dev]
    resources: [routepolicies, backendpolicies]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [gateway.kusk.io]
    resources: [envoyfleet, customdomains]
    verbs: [get, list, watch]
