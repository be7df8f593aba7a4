{{- define "fleetgate.labels" -}}
app.kubernetes.io/name: fleetgate
{{- end }}

{{/* Cluster-wide names hold the namespace, so that several releases can stand side by side. */}}
{{- define "fleetgate.clusterName" -}}
fleetgate-{{ .Release.Namespace }}
{{- end }}

{{- define "fleetgate.subjects" -}}
subjects:
  - {kind: ServiceAccount, name: fleetgate, namespace: {{ .Release.Namespace | quote }}}
{{- end }}

{{/* The rights needed in every watched namespace. */}}
{{- define "fleetgate.watchedRules" -}}
# `patch` is for removing Kusk's finalizers.
- apiGroups: [gateway.kusk.io]
  resources: [envoyfleet, customdomains, apis, staticroutes]
  verbs: [list, watch, patch]
# For the dedicated fleets of CustomDomains.
- apiGroups: [gateway.kusk.io]
  resources: [envoyfleet]
  verbs: [get, create, delete]
- apiGroups: [gateway.kusk.io]
  resources: [envoyfleet/status, customdomains/status, apis/status, staticroutes/status]
  verbs: [patch]
- apiGroups: [fleetgate.dev]
  resources: [routepolicies, backendpolicies]
  verbs: [list, watch]
- apiGroups: [fleetgate.dev]
  resources: [routepolicies/status, backendpolicies/status]
  verbs: [patch]
# Only the Secrets that resources name are read, and only the fleets' identities are written.
- apiGroups: [""]
  resources: [secrets, serviceaccounts]
  verbs: [get, list, watch, create, patch]
- apiGroups: [gateway.networking.k8s.io]
  resources: [referencegrants, gateways, listenersets, httproutes, grpcroutes, tlsroutes, tcproutes, udproutes, backendtlspolicies]
  verbs: [list, watch]
- apiGroups: [gateway.networking.k8s.io]
  resources: [gateways/status, listenersets/status, httproutes/status, grpcroutes/status, tlsroutes/status, tcproutes/status, udproutes/status, backendtlspolicies/status]
  verbs: [patch]
- apiGroups: [networking.k8s.io]
  resources: [ingresses]
  verbs: [list, watch]
- apiGroups: [networking.k8s.io]
  resources: [ingresses/status]
  verbs: [patch]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [services, configmaps]
  verbs: [get, list, watch, create, patch]
- apiGroups: [apps]
  resources: [deployments]
  verbs: [get, list, watch, create, patch]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [events]
  verbs: [create]
{{- end }}

{{/* What the pods of the rate limit service and of its store have in common. */}}
{{- define "fleetgate.helperPod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65534
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "fleetgate.helperContainer" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}
