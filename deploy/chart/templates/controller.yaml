{{- $any := ternary "[::]" "0.0.0.0" .Values.ipv6 -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: fleetgate
  namespace: {{ .Release.Namespace | quote }}
  labels: { {{- include "fleetgate.labels" . -}} }
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: { {{- include "fleetgate.labels" . -}} }
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: { {{- include "fleetgate.labels" . -}} }
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      serviceAccountName: fleetgate
      # A Service named fleetgate would otherwise set FLEETGATE_* variables, which are read as flags.
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { {{- include "fleetgate.labels" . -}} }
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: fleetgate
          image: {{ .Values.image | quote }}
          args:
            - serve
            - --kube
            - --namespace={{ .Release.Namespace }}
            - --xds-addr={{ $any }}:18000
            - --xds-security={{ .Values.xdsSecurity }}
            {{- if .Values.insecureXds }}
            - --insecure-xds
            {{- end }}
            - --webhook-addr={{ $any }}:9443
            - --metrics-addr={{ $any }}:18002
            - --validator-image={{ .Values.image }}
            - --operator-namespaces={{ prepend .Values.operatorNamespaces .Release.Namespace | uniq | join "," }}
            - --upgrade-fleets-at-once={{ .Values.upgradeFleetsAtOnce }}
            - --log-format={{ .Values.logFormat }}
            - --log-level={{ .Values.logLevel }}
            {{- with .Values.watchNamespaces }}
            - --watch-namespaces={{ join "," . }}
            {{- end }}
            {{- with .Values.allowExternalNames }}
            - --allow-external-names={{ join "," . }}
            {{- end }}
            {{- range $name, $isOn := .Values.featureGates }}
            - --feature-gates={{ $name }}={{ $isOn }}
            {{- end }}
            {{- if .Values.allowPrivateIssuers }}
            - --allow-private-issuers
            {{- end }}
            {{- if .Values.rateLimit.enabled }}
            - --rate-limit-xds-addr={{ $any }}:18003
            {{- end }}
            {{- with .Values.envoyImage }}
            - --envoy-image={{ . }}
            {{- end }}
          ports:
            - {name: xds, containerPort: 18000}
            - {name: webhook, containerPort: 9443}
            - {name: metrics, containerPort: 18002}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          # The API server goes on sending reviews until it learns that the pod is stopping.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: fleetgate
  namespace: {{ .Release.Namespace | quote }}
  labels: { {{- include "fleetgate.labels" . -}} }
spec:
  selector: { {{- include "fleetgate.labels" . -}} }
  ports:
    - {name: xds, port: 18000}
    - {name: webhook, port: 9443}
    - {name: metrics, port: 18002}
    {{- if .Values.rateLimit.enabled }}
    - {name: rate-limit-xds, port: 18003}
    {{- end }}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: fleetgate, namespace: {{ .Release.Namespace | quote }}}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { {{- include "fleetgate.labels" . -}} }
{{- end }}
