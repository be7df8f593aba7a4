{{- $any := ternary "[::]" "0.0.0.0" .Values.ipv6 -}}
{{- $selector := include "fleetgate.selector" . | fromJson -}}
{{- $image := include "fleetgate.image" (list .Values.image .Values.images.fleetgate) -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{ include "fleetgate.metadata" (list . "fleetgate") }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{ toJson $selector }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {{ include "fleetgate.labelsWith" (list . (merge (dict) $selector .Values.podLabels)) }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: fleetgate
      # A Service named fleetgate would otherwise set FLEETGATE_* variables, which are read as flags.
      enableServiceLinks: false
      {{- with include "fleetgate.placement" . | trim }}
      {{- . | nindent 6 }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      topologySpreadConstraints:
        {{- range .Values.topologySpreadConstraints | default (list (dict "topologyKey" "topology.kubernetes.io/zone") (dict "topologyKey" "kubernetes.io/hostname")) }}
        {{- $defaults := dict "maxSkew" 1 "whenUnsatisfiable" "ScheduleAnyway" "labelSelector" (dict "matchLabels" $selector) }}
        - {{ merge (dict) . (omit $defaults (ternary "labelSelector" "" (hasKey . "labelSelector"))) | toJson }}
        {{- end }}
      {{- with .Values.extraVolumes }}
      volumes: {{ toJson . }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: fleetgate
          image: {{ quote $image }}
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
            - --validator-image={{ $image }}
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
            {{- if or .Values.envoyImage .Values.images.envoy }}
            - --envoy-image={{ include "fleetgate.image" (list (.Values.envoyImage | default .Chart.Annotations.envoyImage) .Values.images.envoy) }}
            {{- end }}
          {{- with .Values.extraEnv }}
          env: {{ toJson . }}
          {{- end }}
          {{- with .Values.extraVolumeMounts }}
          volumeMounts: {{ toJson . }}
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
metadata: {{ include "fleetgate.metadata" (list . "fleetgate") }}
spec:
  selector: {{ toJson $selector }}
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
metadata: {{ include "fleetgate.metadata" (list . "fleetgate") }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{ toJson $selector }}
{{- end }}
