{{- with .Values.networkPolicy }}
{{- if .enabled }}
# Egress stays open, since the address of the API server is not known here.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{ include "fleetgate.metadata" (list $ "fleetgate") }}
spec:
  podSelector:
    matchLabels: {{ include "fleetgate.selector" $ }}
  policyTypes: [Ingress]
  ingress:
    {{- range $port, $peers := dict "xds" .xdsFrom "webhook" .webhookFrom "metrics" .metricsFrom }}
    - ports: [{port: {{ $port }}, protocol: TCP}]
      {{- with $peers }}
      from: {{ toJson . }}
      {{- end }}
    {{- end }}
    {{- if $.Values.rateLimit.enabled }}
    - ports: [{port: 18003, protocol: TCP}]
      from: [{podSelector: {matchLabels: {app.kubernetes.io/name: fleetgate-rate-limit}}}]
    {{- end }}
{{- end }}
{{- end }}
