{{- with .Values.monitoring.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {name: fleetgate, namespace: {{ $.Release.Namespace | quote }}, labels: {{ include "fleetgate.labelsWith" (list $ .labels) }}}
spec:
  selector:
    matchLabels: {{ include "fleetgate.selector" $ }}
  endpoints:
    - {port: metrics, interval: {{ .interval }}}
{{- end }}
{{- end }}
{{- with .Values.monitoring.podMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {name: fleetgate-envoys, namespace: {{ $.Release.Namespace | quote }}, labels: {{ include "fleetgate.labelsWith" (list $ .labels) }}}
spec:
  # Envoy's metrics do not name its fleet, so each fleet gets a job of its own.
  jobLabel: fleet
  namespaceSelector: {{ ternary (dict "any" true) (dict "matchNames" $.Values.watchNamespaces) (empty $.Values.watchNamespaces) | toJson }}
  selector:
    matchLabels: {app.kubernetes.io/name: kusk-gateway-envoy-fleet}
  podMetricsEndpoints:
    - {port: metrics, interval: {{ .interval }}}
{{- end }}
{{- end }}
{{- with .Values.monitoring.prometheusRule }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: fleetgate, namespace: {{ $.Release.Namespace | quote }}, labels: {{ include "fleetgate.labelsWith" (list $ .labels) }}}
spec:
  {{- $.Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- end }}
{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: fleetgate-dashboard, namespace: {{ $.Release.Namespace | quote }}, labels: {{ include "fleetgate.labelsWith" (list $ .labels) }}}
data:
  fleetgate.json: {{ $.Files.Get "files/dashboard.json" | toJson }}
{{- end }}
{{- end }}
