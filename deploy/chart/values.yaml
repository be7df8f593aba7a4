# Built from the repository's Dockerfile. It also runs as a sidecar in the fleets' pods.
image: fleetgate:0.2.0
imagePullSecrets: []
# Each entry replaces the registry of one image, or pins its digest, as in `{registry: mirror.example.com, digest: "sha256:…"}`.
images:
  fleetgate: {}
  envoy: {}
  rateLimit: {}
  rateLimitStore: {}

# Every replica serves xDS and admission. One of them writes status and workloads.
replicas: 2

# Trusted besides the release's own namespace. Only the fleets of trusted namespaces take other
# namespaces' routes that name no fleet.
operatorNamespaces: []
# Watch, and have rights in, only these namespaces. Empty means all.
watchNamespaces: []
# The domains that ExternalName Services may point into.
allowExternalNames: []
# The image of a fleet that names none. Empty means a current official Envoy.
envoyImage: ""
# `tls`, or `both` while Envoys move over from plaintext. See docs/security.md.
xdsSecurity: tls
# With `both`, plaintext Envoys get keys too. So does any pod that asks.
insecureXds: false
# Such as `ReverseTunnel: true`. See docs/tunnels.md.
featureGates: {}
# Read the discovery documents of `oidc` issuers that have private addresses.
allowPrivateIssuers: false
# Envoy's rate limit service, for limits with `scope: Fleet`. See docs/guides/rate-limits.md.
rateLimit:
  enabled: false
  # The project tags its images by commit.
  image: envoyproxy/ratelimit:3fb70258
  replicas: 2
  # The `HOST:PORT` of your own Valkey or Redis. Empty means one Valkey that keeps its counts in memory.
  store: ""
  storeImage: valkey/valkey:9-alpine
  # Further environment variables of the service, such as REDIS_AUTH and REDIS_TLS.
  env: []
# After an upgrade, so many managed fleets replace their pods at the same time. See docs/install.md.
upgradeFleetsAtOnce: 1
# Listen on IPv6 too. Needed in an IPv6-only cluster.
ipv6: false

logFormat: json
logLevel: info
resources:
  requests: {cpu: 50m, memory: 128Mi}
nodeSelector: {}
tolerations: []
podAnnotations: {}
podLabels: {}
# These labels go on every object of the chart except the CRDs.
commonLabels: {}
affinity: {}
# An empty list prefers different zones and different nodes. A constraint without a selector gets that of fleetgate's pods.
topologySpreadConstraints: []
priorityClassName: ""
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

# The first three need the Prometheus Operator's CRDs. Their `labels` let your Prometheus select them. See docs/monitoring.md.
monitoring:
  # The ServiceMonitor scrapes fleetgate.
  serviceMonitor: {enabled: false, labels: {}, interval: 30s}
  # The PodMonitor scrapes the Envoys of the managed fleets that set `telemetry.metricsPort`.
  podMonitor: {enabled: false, labels: {}, interval: 30s}
  prometheusRule: {enabled: false, labels: {}}
  # The dashboard is a ConfigMap for Grafana's sidecar.
  dashboard: {enabled: false, labels: {grafana_dashboard: "1"}}

# The policy limits who may connect to fleetgate. Each list holds NetworkPolicy peers, and an empty one admits everyone.
networkPolicy:
  enabled: false
  xdsFrom: []
  # The API server calls the webhooks, and is usually no pod.
  webhookFrom: []
  metricsFrom: []
