{{- if .Values.rateLimit.enabled }}
{{- $any := ternary "::" "0.0.0.0" .Values.ipv6 }}
apiVersion: apps/v1
kind: Deployment
metadata: {name: fleetgate-rate-limit, namespace: {{ .Release.Namespace | quote }}, labels: {{ include "fleetgate.labelsWith" (list . (dict "app.kubernetes.io/name" "fleetgate-rate-limit")) }}}
spec:
  replicas: {{ .Values.rateLimit.replicas }}
  selector:
    matchLabels: {app.kubernetes.io/name: fleetgate-rate-limit}
  template:
    metadata:
      labels: {{ include "fleetgate.labelsWith" (list . (dict "app.kubernetes.io/name" "fleetgate-rate-limit")) }}
    spec:
      {{- include "fleetgate.helperPod" . | nindent 6 }}
      containers:
        - name: rate-limit
          image: {{ include "fleetgate.image" (list .Values.rateLimit.image .Values.images.rateLimit) | quote }}
          command: [/bin/ratelimit]
          env:
            - {name: CONFIG_TYPE, value: GRPC_XDS_SOTW}
            - {name: CONFIG_GRPC_XDS_SERVER_URL, value: "fleetgate.{{ .Release.Namespace }}.svc:18003"}
            - {name: XDS_CLIENT_BACKOFF_INITIAL_INTERVAL, value: 500ms}
            - {name: XDS_CLIENT_BACKOFF_MAX_INTERVAL, value: 5s}
            # A service without its configuration would allow every request.
            - {name: HEALTHY_WITH_AT_LEAST_ONE_CONFIG_LOADED, value: "true"}
            - {name: REDIS_SOCKET_TYPE, value: tcp}
            - {name: REDIS_URL, value: {{ .Values.rateLimit.store | default "fleetgate-rate-limit-store:6379" | quote }}}
            - {name: USE_STATSD, value: "false"}
            - {name: HOST, value: {{ quote $any }}}
            - {name: GRPC_HOST, value: {{ quote $any }}}
            - {name: DEBUG_HOST, value: 127.0.0.1}
            {{- range .Values.rateLimit.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 8081}
          readinessProbe:
            httpGet: {path: /healthcheck, port: 8080}
            periodSeconds: 2
          # The Envoys go on calling until they learn that the pod is stopping.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: 50m, memory: 64Mi}
          {{- include "fleetgate.helperContainer" . | nindent 10 }}
---
apiVersion: v1
kind: Service
metadata: {name: fleetgate-rate-limit, namespace: {{ .Release.Namespace | quote }}, labels: {{ include "fleetgate.labelsWith" (list . (dict "app.kubernetes.io/name" "fleetgate-rate-limit")) }}}
spec:
  selector: {app.kubernetes.io/name: fleetgate-rate-limit}
  ports:
    - {name: grpc, port: 8081}
{{- if not .Values.rateLimit.store }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: fleetgate-rate-limit-store, namespace: {{ .Release.Namespace | quote }}, labels: {{ include "fleetgate.labelsWith" (list . (dict "app.kubernetes.io/name" "fleetgate-rate-limit-store")) }}}
spec:
  # Two stores would each have their own counts.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: fleetgate-rate-limit-store}
  template:
    metadata:
      labels: {{ include "fleetgate.labelsWith" (list . (dict "app.kubernetes.io/name" "fleetgate-rate-limit-store")) }}
    spec:
      {{- include "fleetgate.helperPod" . | nindent 6 }}
      containers:
        - name: valkey
          image: {{ include "fleetgate.image" (list .Values.rateLimit.storeImage .Values.images.rateLimitStore) | quote }}
          command: [valkey-server]
          args: [--save, "", --protected-mode, "no", --maxmemory, 192mb, --maxmemory-policy, volatile-ttl]
          ports:
            - {name: valkey, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: valkey}
            periodSeconds: 2
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 256Mi}
          {{- include "fleetgate.helperContainer" . | nindent 10 }}
---
apiVersion: v1
kind: Service
metadata: {name: fleetgate-rate-limit-store, namespace: {{ .Release.Namespace | quote }}, labels: {{ include "fleetgate.labelsWith" (list . (dict "app.kubernetes.io/name" "fleetgate-rate-limit-store")) }}}
spec:
  selector: {app.kubernetes.io/name: fleetgate-rate-limit-store}
  ports:
    - {name: valkey, port: 6379}
---
# The store has no password, so only the rate limit service may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: fleetgate-rate-limit-store, namespace: {{ .Release.Namespace | quote }}, labels: {{ include "fleetgate.labelsWith" (list . (dict "app.kubernetes.io/name" "fleetgate-rate-limit-store")) }}}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: fleetgate-rate-limit-store}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: fleetgate-rate-limit}
{{- end }}
{{- end }}
