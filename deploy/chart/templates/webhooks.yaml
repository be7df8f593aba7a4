{{- $own := dict "versions" "v1alpha1" "failurePolicy" "Fail" "timeout" 10
  "condition" "spec-is-new" "expression" "oldObject == null || object.?spec != oldObject.?spec"
}}
{{- $fleet := merge (dict "name" "fleet" "path" "/mutate" "groups" "gateway.kusk.io" "resources" "apis, staticroutes") $own }}
{{- $check := merge (dict "name" "check" "path" "/validate" "groups" "fleetgate.dev, gateway.kusk.io"
  "resources" "envoyfleet, customdomains, apis, staticroutes, routepolicies, backendpolicies") $own
}}
{{- /* Other controllers use these kinds too, so this webhook must not block them while fleetgate is down. */}}
{{- $shared := dict "name" "shared" "path" "/validate" "groups" "gateway.networking.k8s.io, networking.k8s.io"
  "resources" "gateways, listenersets, httproutes, grpcroutes, tlsroutes, backendtlspolicies, tcproutes, udproutes, ingressclasses, ingresses"
  "versions" "v1" "failurePolicy" "Ignore" "timeout" 3 "condition" "spec-or-annotations-are-new"
  "expression" "oldObject == null || object.?spec != oldObject.?spec || object.metadata.?annotations != oldObject.metadata.?annotations"
}}
{{- range list (dict "kind" "Mutating" "webhooks" (list $fleet)) (dict "kind" "Validating" "webhooks" (list $check $shared)) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ .kind }}WebhookConfiguration
metadata: {name: {{ include "fleetgate.clusterName" $ }}, labels: {{ include "fleetgate.labels" $ }}}
webhooks:
  {{- range .webhooks }}
  - name: {{ .name }}.fleetgate.dev
    # fleetgate fills in the caBundle.
    clientConfig:
      service: {name: fleetgate, namespace: {{ $.Release.Namespace | quote }}, port: 9443, path: {{ .path }}}
    rules:
      - apiGroups: [{{ .groups }}]
        apiVersions: [{{ .versions }}]
        operations: [CREATE, UPDATE]
        resources: [{{ .resources }}]
        scope: "*"
    matchConditions:
      - name: {{ .condition }}
        expression: {{ .expression }}
    {{- with $.Values.watchNamespaces }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
    {{- end }}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: {{ .failurePolicy }}
    timeoutSeconds: {{ .timeout }}
  {{- end }}
{{- end }}
