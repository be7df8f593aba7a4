{{- range list
  (dict "kind" "Mutating" "name" "fleet" "path" "/mutate" "groups" "gateway.kusk.io" "resources" "apis, staticroutes")
  (dict "kind" "Validating" "name" "check" "path" "/validate" "groups" "fleetgate.dev, gateway.kusk.io"
    "resources" "envoyfleet, customdomains, apis, staticroutes, routepolicies, backendpolicies")
}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ .kind }}WebhookConfiguration
metadata: {name: {{ include "fleetgate.clusterName" $ }}}
webhooks:
  - name: {{ .name }}.fleetgate.dev
    # fleetgate fills in the caBundle.
    clientConfig:
      service: {name: fleetgate, namespace: {{ $.Release.Namespace | quote }}, port: 9443, path: {{ .path }}}
    rules:
      - apiGroups: [{{ .groups }}]
        apiVersions: [v1alpha1]
        operations: [CREATE, UPDATE]
        resources: [{{ .resources }}]
        scope: "*"
    matchConditions:
      - name: spec-is-new
        expression: oldObject == null || object.?spec != oldObject.?spec
    {{- with $.Values.watchNamespaces }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
    {{- end }}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 10
{{- end }}
