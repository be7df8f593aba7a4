{{- define "fleetgate.selector" -}}
{"app.kubernetes.io/name": "fleetgate"}
{{- end }}

{{/* Takes the root and further labels. No label holds the chart's version, so a new chart alone replaces no pod. */}}
{{- define "fleetgate.labelsWith" -}}
{{- merge (dict) (index . 1) (index . 0).Values.commonLabels | toJson -}}
{{- end }}

{{- define "fleetgate.labels" -}}
{{- include "fleetgate.labelsWith" (list . (include "fleetgate.selector" . | fromJson)) -}}
{{- end }}

{{/* Takes the root and a name, and returns the metadata of an object in the release's namespace. */}}
{{- define "fleetgate.metadata" -}}
{{- $root := index . 0 -}}
{name: {{ index . 1 }}, namespace: {{ $root.Release.Namespace | quote }}, labels: {{ include "fleetgate.labels" $root }}}
{{- end }}

{{/* Takes an image and its entry of `images`. A first segment is a registry if it has a dot or a port, or is `localhost`. */}}
{{- define "fleetgate.image" -}}
{{- $image := index . 0 -}}
{{- with (index . 1).registry -}}
{{- $image = printf "%s/%s" (trimSuffix "/" .) (regexReplaceAll "^([^/]*[.:][^/]*|localhost)/" $image "") -}}
{{- end -}}
{{- with (index . 1).digest -}}
{{- $image = printf "%s@%s" (splitList "@" $image | first) . -}}
{{- end -}}
{{- $image -}}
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
  resources: [deployments, daemonsets]
  # `delete` is for a fleet that changes from one of these kinds to the other.
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [events]
  verbs: [create]
{{- end }}

{{/* An empty value is left out, since the API server would drop it and the manifest would then differ from the object. */}}
{{- define "fleetgate.placement" }}
{{- range $field, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
{{- with $value }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{/* What the pods of the rate limit service and of its store have in common. */}}
{{- define "fleetgate.helperPod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
{{- include "fleetgate.placement" . }}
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
