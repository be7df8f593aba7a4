apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: envoyfleet.gateway.kusk.io
spec:
  group: gateway.kusk.io
  names:
    categories:
    - fleetgate
    kind: EnvoyFleet
    listKind: EnvoyFleetList
    plural: envoyfleet
    shortNames:
    - envoyfleets
    singular: envoyfleet
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.size
      name: Size
      type: integer
    - jsonPath: .status.addresses[0].value
      name: Address
      type: string
    - jsonPath: .status.attachedRoutes
      name: Routes
      type: integer
    - jsonPath: .status.connectedEnvoys
      name: Envoys
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .status.conditions[?(@.type=="Programmed")].status
      name: Programmed
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: An EnvoyFleet is a set of Envoys that share one configuration.
        properties:
          spec:
            description: An EnvoyFleet is a set of Envoys that share one configuration.
            properties:
              accesslog:
                description: "`accesslog` turns on an access log on Envoy's stdout. By default, no access log is written."
                properties:
                  format:
                    description: "`format` is `text` or `json`, and selects `text_template` or `json_template` accordingly."
                    enum:
                    - text
                    - json
                    type: string
                  json_template:
                    additionalProperties:
                      type: string
                    description: "`json_template` maps each key of a JSON log entry to an Envoy format string. It replaces the whole default, which has the same 24 values as the text log."
                    type: object
                  text_template:
                    description: "`text_template` is the Envoy format string of a text log. It is used as is, so end it with a newline. The default is one line of 24 values."
                    type: string
                required:
                - format
                type: object
                x-kubernetes-preserve-unknown-fields: true
              affinity:
                description: "`affinity` holds Kubernetes affinity rules, which are copied to the pods of a managed fleet."
                properties:
                  nodeAffinity:
                    properties:
                      preferredDuringSchedulingIgnoredDuringExecution:
                        items:
                          properties:
                            preference:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                matchFields:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            weight:
                              format: int32
                              type: integer
                          required:
                          - preference
                          - weight
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      requiredDuringSchedulingIgnoredDuringExecution:
                        properties:
                          nodeSelectorTerms:
                            items:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                matchFields:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                        required:
                        - nodeSelectorTerms
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  podAffinity:
                    properties:
                      preferredDuringSchedulingIgnoredDuringExecution:
                        items:
                          properties:
                            podAffinityTerm:
                              properties:
                                labelSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                matchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                mismatchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                namespaceSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                namespaces:
                                  items:
                                    type: string
                                  type: array
                                topologyKey:
                                  type: string
                              required:
                              - topologyKey
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            weight:
                              format: int32
                              type: integer
                          required:
                          - podAffinityTerm
                          - weight
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      requiredDuringSchedulingIgnoredDuringExecution:
                        items:
                          properties:
                            labelSelector:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            matchLabelKeys:
                              items:
                                type: string
                              type: array
                            mismatchLabelKeys:
                              items:
                                type: string
                              type: array
                            namespaceSelector:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            namespaces:
                              items:
                                type: string
                              type: array
                            topologyKey:
                              type: string
                          required:
                          - topologyKey
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  podAntiAffinity:
                    properties:
                      preferredDuringSchedulingIgnoredDuringExecution:
                        items:
                          properties:
                            podAffinityTerm:
                              properties:
                                labelSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                matchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                mismatchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                namespaceSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                namespaces:
                                  items:
                                    type: string
                                  type: array
                                topologyKey:
                                  type: string
                              required:
                              - topologyKey
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            weight:
                              format: int32
                              type: integer
                          required:
                          - podAffinityTerm
                          - weight
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      requiredDuringSchedulingIgnoredDuringExecution:
                        items:
                          properties:
                            labelSelector:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            matchLabelKeys:
                              items:
                                type: string
                              type: array
                            mismatchLabelKeys:
                              items:
                                type: string
                              type: array
                            namespaceSelector:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            namespaces:
                              items:
                                type: string
                              type: array
                            topologyKey:
                              type: string
                          required:
                          - topologyKey
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              agent:
                description: "`agent` configured the mocking sidecar of Kusk 1.0. It has no effect, and causes a warning."
                type: object
                x-kubernetes-preserve-unknown-fields: true
              annotations:
                additionalProperties:
                  type: string
                description: "`annotations` are added to the pods of a managed fleet."
                type: object
              autoscaling:
                description: "`autoscaling` gives a managed fleet a HorizontalPodAutoscaler, in place of `size`. It needs a CPU request in `resources`."
                properties:
                  maxReplicas:
                    description: "`maxReplicas` is the greatest number of pods."
                    format: int32
                    minimum: 1
                    type: integer
                  minReplicas:
                    description: "`minReplicas` is the least number of pods, at least 1. The default is 2, or 1 if `maxReplicas` is 1."
                    format: int32
                    minimum: 1
                    type: integer
                  targetCPUPercent:
                    description: "`targetCPUPercent` is the average CPU use of the Envoys to aim for, as a percentage of their CPU request. The default is 70."
                    format: int32
                    minimum: 1
                    type: integer
                required:
                - maxReplicas
                type: object
                x-kubernetes-preserve-unknown-fields: true
              connections:
                description: "`connections` sets the timeouts, limits and retries of connections from clients and to backends. A duration is written like `500ms`, `30s` or `1h30m`."
                properties:
                  bufferLimitKiB:
                    description: "`bufferLimitKiB` is how much Envoy buffers for a connection before it stops reading from the other side, from 16 to 65536 KiB. The default is 32."
                    format: int64
                    maximum: 65536
                    minimum: 16
                    type: integer
                  http2MaxConcurrentStreams:
                    description: "`http2MaxConcurrentStreams` is how many requests a client may have open on one HTTP/2 connection, from 1 to 100000. The default is 100."
                    format: int64
                    maximum: 100000
                    minimum: 1
                    type: integer
                  http2StreamWindowKiB:
                    description: "`http2StreamWindowKiB` is the flow-control window of each HTTP/2 stream, from 64 to 65536 KiB. The default is 64."
                    format: int64
                    maximum: 65536
                    minimum: 64
                    type: integer
                  idleTimeout:
                    description: "`idleTimeout` is how long a client's connection stays open without a request. The default is `620s`, and `0s` means no limit."
                    type: string
                  maxConnections:
                    description: "`maxConnections` is how many client connections one Envoy accepts, from 1 to 100000000. The default is 250000. A change needs a new bootstrap."
                    format: int64
                    maximum: 100000000
                    minimum: 1
                    type: integer
                  maxHeaders:
                    description: "`maxHeaders` limits the number of headers in a request or a response, from 32 to 5000. The default is 1000."
                    format: int64
                    maximum: 5000
                    minimum: 32
                    type: integer
                  maxHeadersKiB:
                    description: "`maxHeadersKiB` limits the total size of the headers of a request or a response, from 8 to 240 KiB. The default is 128."
                    format: int64
                    maximum: 240
                    minimum: 8
                    type: integer
                  memoryLimit:
                    description: "`memoryLimit` is the memory that one Envoy may use, as a Kubernetes quantity of at least `32Mi`. It sizes Envoy's overload manager. The default is `resources.limits.memory`, and without either the heap is not watched. A change needs a new bootstrap."
                    x-kubernetes-int-or-string: true
                  requestHeadersTimeout:
                    description: "`requestHeadersTimeout` is how long a client may take to send a request's headers. The default is `30s`, and `0s` means no limit."
                    type: string
                  streamIdleTimeout:
                    description: "`streamIdleTimeout` is how long a request or a WebSocket may pass no data. The default is `5m`, and `0s` means no limit."
                    type: string
                  tcpKeepalive:
                    description: "`tcpKeepalive` configures the probes that detect clients and backends that vanished without closing their connections. Keepalive is on by default."
                    properties:
                      idleSeconds:
                        description: "`idleSeconds` is how long a connection is silent before the first probe, up to 32767. The default is 60, and 0 turns keepalive off."
                        format: int64
                        maximum: 32767
                        minimum: 0
                        type: integer
                      intervalSeconds:
                        description: "`intervalSeconds` is the time between two probes, from 1 to 32767. The default is 10."
                        format: int64
                        maximum: 32767
                        minimum: 1
                        type: integer
                      probes:
                        description: "`probes` is how many unanswered probes close the connection, from 1 to 127. The default is 3."
                        format: int64
                        maximum: 127
                        minimum: 1
                        type: integer
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  tlsHandshakeTimeout:
                    description: "`tlsHandshakeTimeout` is how long a client may take to finish a TLS handshake. The default is `10s`, and `0s` means no limit."
                    type: string
                  upstream:
                    description: "`upstream` sets the timeouts and retries between Envoy and the backends."
                    properties:
                      connectTimeout:
                        description: "`connectTimeout` is how long connecting to an endpoint may take, including the TLS handshake. The default is `5s`, and `0s` is not allowed."
                        type: string
                      idleTimeout:
                        description: "`idleTimeout` is how long an unused HTTP/1.1 connection to a backend is kept for another request. The default is `4s`, and `0s` means no limit."
                        type: string
                      minRetryConcurrency:
                        description: "`minRetryConcurrency` is how many concurrent retries to a backend are allowed regardless of `retryBudgetPercent`, from 0 to 1000000. The default is 1000."
                        format: int64
                        maximum: 1000000
                        minimum: 0
                        type: integer
                      responseTimeout:
                        description: "`responseTimeout` is how long a route without its own timeout waits for a response to begin. The default is `15s`, and `0s` means no limit."
                        type: string
                      retries:
                        description: "`retries` is how many times, from 0 to 10, Envoy retries a failure that is safe to retry, on a route that sets no retries. The default is 2."
                        format: int64
                        maximum: 10
                        minimum: 0
                        type: integer
                      retryBudgetPercent:
                        description: "`retryBudgetPercent` limits the concurrent retries to a backend to this percentage of its open requests, from 0 to 100. The default is 50."
                        format: int64
                        maximum: 100
                        minimum: 0
                        type: integer
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              controlPlane:
                description: "`controlPlane` sets how the fleet's Envoys reach fleetgate and authenticate to it."
                properties:
                  authentications:
                    description: "`authentications` lists the methods by which an Envoy may prove that it belongs to the fleet: `mtls`, `token` or both. The default is `mtls`. Tokens work only in a cluster."
                    items:
                      description: An Envoy authenticates with a client certificate (`mtls`) or with a token (`token`).
                      enum:
                      - mtls
                      - token
                      type: string
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: set
                  caBundle:
                    description: "`caBundle` holds the certificate authorities that the fleet's Envoys trust for xDS, as PEM or as base64-encoded PEM. The default is fleetgate's own authority."
                    type: string
                  host:
                    description: "`host` is the DNS name or IP address of fleetgate in this fleet's bootstrap. The default is the xDS host that other fleets use."
                    maxLength: 253
                    minLength: 1
                    pattern: ^([A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*\.?|\[?[0-9A-Fa-f.]*:[0-9A-Fa-f.]*:[0-9A-Fa-f:.]*\]?)$
                    type: string
                  port:
                    description: "`port` is fleetgate's xDS port in this fleet's bootstrap, from 1 to 65535. The default is the xDS port that other fleets use."
                    format: int64
                    maximum: 65535
                    minimum: 1
                    type: integer
                type: object
                x-kubernetes-preserve-unknown-fields: true
              daemonSet:
                description: "`daemonSet` runs one pod of a managed fleet on each node, in place of a Deployment. Only a fleet in a namespace that `--operator-namespaces` lists may set it, so without that flag none may."
                properties:
                  hostPorts:
                    description: When `hostPorts` is true, each node takes connections on the ports of the fleet's Service, and passes them to its own pod. A node then has no pod for a moment whenever the pods are replaced. The default is false.
                    type: boolean
                type: object
                x-kubernetes-preserve-unknown-fields: true
              default:
                description: When `default` is true, this fleet takes a route that names no fleet and has several candidate fleets, including this one. The default is false.
                type: boolean
              domains:
                description: "`domains` restricts the fleet to routes whose every host is one of these DNS names or a subdomain of one. By default, a route may have any host."
                items:
                  type: string
                type: array
                x-kubernetes-list-type: set
              external:
                description: "`external` declares the address that clients use when an Ingress, a CDN or a load balancer that remaps ports is in front of the fleet. Redirects and the URLs in the status use that address."
                properties:
                  hostname:
                    description: "`hostname` is the DNS name or IP address in the status's URLs, and in the redirects of routes for the host `*`. The default is the Service's address."
                    type: string
                  httpPort:
                    description: "`httpPort` is the port that clients use for HTTP, from 1 to 65535. The default is 80 for a `ClusterIP` Service, and otherwise the Service's own HTTP port."
                    format: int64
                    maximum: 65535
                    minimum: 1
                    type: integer
                  httpsPort:
                    description: "`httpsPort` is the port that clients use for HTTPS, from 1 to 65535. The default is 443 for a `ClusterIP` Service, and otherwise the Service's own HTTPS port."
                    format: int64
                    maximum: 65535
                    minimum: 1
                    type: integer
                type: object
                x-kubernetes-preserve-unknown-fields: true
              front:
                description: "`front` describes the proxies or the load balancer in front of the fleet, so that Envoy learns the client's address and scheme from them. By default, Envoy trusts no proxy."
                properties:
                  endsTlsOn:
                    description: "`endsTlsOn` lists the `targetPort`s to which a load balancer forwards in plaintext after terminating TLS. Requests on these ports count as HTTPS."
                    items:
                      format: int64
                      type: integer
                    type: array
                  proxyProtocol:
                    description: When `proxyProtocol` is true, every connection must start with a PROXY protocol header of version 1 or 2. The default is false.
                    type: boolean
                  trustedCIDRs:
                    description: "`trustedCIDRs` lists the addresses of the proxies in front of the fleet, in place of `trustedHops`. Envoy reads `X-Forwarded-For` only on a connection from one of them, and takes its last address that is not one of theirs as the client's."
                    items:
                      type: string
                    type: array
                  trustedHops:
                    description: "`trustedHops` is the number of HTTP proxies in front of the fleet, from 0 to 255. Above 0, Envoy trusts their `X-Forwarded-*`, `Forwarded` and `X-Real-IP` headers. With 0, the default, it removes those headers."
                    maximum: 255
                    minimum: 0
                    type: integer
                  trustsCurrentUser:
                    description: Set `trustsCurrentUser` to true if the proxy in front authenticates users, so that its `x-current-user` header reaches the backends. By default, Envoy removes that header.
                    type: boolean
                type: object
                x-kubernetes-preserve-unknown-fields: true
              hostOwnership:
                description: "`hostOwnership` decides whether routes of different namespaces may share a host. With `Shared`, the default, they may. With `Namespace`, a host belongs to the namespace of its oldest route."
                enum:
                - Shared
                - Namespace
                type: string
              image:
                description: "`image` is the Envoy image of a managed fleet, of version 1.36 or later. The default is the value of fleetgate's `--envoy-image` flag."
                type: string
              ingressClasses:
                description: "`ingressClasses` lists the IngressClasses that the fleet adopts, whatever their controller and whether or not they exist. Their Ingresses are served as ingress-nginx would serve them. By default, the fleet adopts none."
                items:
                  type: string
                type: array
                x-kubernetes-list-type: set
              ingressNginxConfigMap:
                description: "`ingressNginxConfigMap` names the ConfigMap of ingress-nginx, whose guards and defaults then apply to the fleet's Ingresses. Write `{}` if there is none."
                properties:
                  name:
                    description: "`name` is the name of the ConfigMap."
                    type: string
                  namespace:
                    description: "`namespace` is the namespace of the ConfigMap. The default is the fleet's own."
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              ipFamily:
                description: "`ipFamily` sets the IP version of the fleet's listeners, probes, Service, DNS lookups and endpoints. It is `IPv4` (the default), `IPv6` or `DualStack`, which prefers IPv4 backends."
                enum:
                - IPv4
                - IPv6
                - DualStack
                type: string
              managed:
                description: When `managed` is true, the default, fleetgate creates the fleet's Service and its Deployment or DaemonSet. Set it to false to run the Envoys yourself. A fleet that is served from files is never managed.
                type: boolean
              namespaceSelector:
                description: "`namespaceSelector` is a Kubernetes label selector. The fleet admits only routes from namespaces whose labels match it. By default, a namespace may have any labels."
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
                x-kubernetes-preserve-unknown-fields: true
              nodeSelector:
                additionalProperties:
                  type: string
                description: "`nodeSelector` is copied to the pods of a managed fleet."
                type: object
              paths:
                description: "`paths` controls how Envoy normalises a request's path before matching it."
                properties:
                  escapedSlashes:
                    description: "`escapedSlashes` decides what happens to `%2F` in a path. `Keep`, the default, leaves it as it is, `Reject` answers 400, and `Unescape` turns it into `/`."
                    enum:
                    - Keep
                    - Reject
                    - Unescape
                    type: string
                  mergeSlashes:
                    description: When `mergeSlashes` is true, the default, Envoy turns `//` in a path into `/`.
                    type: boolean
                type: object
                x-kubernetes-preserve-unknown-fields: true
              podPatch:
                description: "`podPatch` has the `metadata` and the `spec` of a pod, and is merged into the pods of a managed fleet as by `kubectl patch`. Unless `--operator-namespaces` lists the fleet's namespace, the patch may only have fields that grant no rights."
                type: object
                x-kubernetes-preserve-unknown-fields: true
              publishIngressStatus:
                description: When `publishIngressStatus` is true, fleetgate writes the fleet's address into the status of the Ingresses of its adopted classes, and admission refuses a faulty one. Set it once the old controller has stopped. The default is false.
                type: boolean
              rateLimitService:
                description: "`rateLimitService` locates Envoy's rate limit service, which counts the requests of rate limits with `scope: Fleet`. It speaks plaintext gRPC, usually on port 8081. The field has exactly one of `service` and `host`. By default, the fleet has no such service."
                properties:
                  host:
                    description: "`host` gives the rate limit service's DNS name or IP address, and its port."
                    properties:
                      hostname:
                        description: "`hostname` is the DNS name or IP address to connect to."
                        type: string
                      port:
                        description: "`port` is the TCP port to connect to, from 1 to 65535."
                        format: int64
                        maximum: 65535
                        minimum: 1
                        type: integer
                      weight:
                        description: "`weight` is this backend's share of the requests, from 0 to 100. Each entry of `upstreams` needs one, and anywhere else it has no effect."
                        minimum: 0
                        type: integer
                    required:
                    - hostname
                    - port
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  service:
                    description: "`service` names the rate limit service's Kubernetes Service."
                    properties:
                      name:
                        description: "`name` is the name of the Service."
                        type: string
                      namespace:
                        description: "`namespace` is the namespace of the Service."
                        type: string
                      port:
                        description: "`port` is a `port` of the Service, not a `targetPort`, from 1 to 65535."
                        format: int64
                        maximum: 65535
                        minimum: 1
                        type: integer
                      weight:
                        description: "`weight` is this backend's share of the requests, from 0 to 100. Each entry of `upstreams` needs one, and anywhere else it has no effect."
                        minimum: 0
                        type: integer
                    required:
                    - name
                    - namespace
                    - port
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  timeout:
                    description: "`timeout` is how long a request waits for the service before its limit's `onFailure` applies, up to `10s`. The default is `250ms`."
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              resources:
                description: "`resources` holds the Kubernetes resource requests and limits of a managed fleet's Envoy container. With a CPU limit, Envoy runs one worker for each CPU of it, rounded up."
                properties:
                  claims:
                    items:
                      properties:
                        name:
                          type: string
                        request:
                          type: string
                      required:
                      - name
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  limits:
                    additionalProperties:
                      x-kubernetes-int-or-string: true
                    type: object
                  requests:
                    additionalProperties:
                      x-kubernetes-int-or-string: true
                    type: object
                type: object
                x-kubernetes-preserve-unknown-fields: true
              rollout:
                description: "`rollout` gives each edit of a route, a policy or the fleet's settings to a few Envoys first, and rolls it back if it harms requests. By default, every Envoy gets an edit at once."
                properties:
                  bake:
                    description: "`bake` is how long each step lasts, from `1s` to `24h`. The default is `60s`."
                    type: string
                  canary:
                    description: "`canary` is how many Envoys get an edit first: a number, or a share such as `10%`. A list of up to 3 makes several steps. The default is 1."
                    title: integer, string or list
                    x-kubernetes-preserve-unknown-fields: true
                  maxErrorIncrease:
                    description: "`maxErrorIncrease` is by how many percentage points more of a route's requests may get a 5xx, or match no route, on the canaries than on the other Envoys. The default is 5."
                    type: number
                  minRequests:
                    description: "`minRequests` is how many requests of a route the canaries must get before its errors count. The default is 20."
                    format: int64
                    type: integer
                type: object
                x-kubernetes-preserve-unknown-fields: true
              routeSelector:
                description: "`routeSelector` is a Kubernetes label selector. The fleet admits only routes whose labels match it. By default, a route may have any labels."
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
                x-kubernetes-preserve-unknown-fields: true
              routeTables:
                description: "`routeTables` chooses the layout of Envoy's route configuration. `Shared` serves one route table for all hosts. `PerHost` serves one for each host, which makes a route change cheaper for Envoy but takes more memory. Without this field, a fleet switches to `PerHost` at 200 hosts, on each Envoy that supports the switch."
                enum:
                - Shared
                - PerHost
                type: string
              service:
                description: "`service` describes the fleet's Kubernetes Service and the ports on which its Envoys listen. A managed fleet needs it."
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: "`annotations` are added to the Service of a managed fleet."
                    type: object
                  externalTrafficPolicy:
                    description: "`externalTrafficPolicy` is copied to a Service of the type `NodePort` or `LoadBalancer`. It is `Cluster` (Kubernetes' default) or `Local`."
                    enum:
                    - Cluster
                    - Local
                    type: string
                  loadBalancerIP:
                    description: "`loadBalancerIP` requests a static address for the Service. It applies only to the type `LoadBalancer`."
                    type: string
                  ports:
                    description: "`ports` lists the Service's ports, as in a Kubernetes Service. Envoy listens on each distinct numeric `targetPort`, and on 8080 for a named or absent one. A managed fleet needs at least one port. Any other fleet listens on 8080 by default."
                    items:
                      properties:
                        appProtocol:
                          type: string
                        name:
                          type: string
                        nodePort:
                          format: int32
                          type: integer
                        port:
                          format: int32
                          type: integer
                        protocol:
                          type: string
                        targetPort:
                          x-kubernetes-int-or-string: true
                      required:
                      - port
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  type:
                    description: "`type` is the type of a managed fleet's Service: `ClusterIP` (the default), `NodePort` or `LoadBalancer`."
                    enum:
                    - ClusterIP
                    - NodePort
                    - LoadBalancer
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              servicePatch:
                description: "`servicePatch` has the `metadata` and the `spec` of a Service, and is merged into the Service of a managed fleet. Unless `--operator-namespaces` lists the fleet's namespace, the patch may only have fields that grant no rights."
                type: object
                x-kubernetes-preserve-unknown-fields: true
              sidecar:
                description: "`sidecar` configures fleetgate's own container in the pods of a managed fleet. The pods have that container only if fleetgate runs with `--validator-image`, which the chart sets."
                properties:
                  resources:
                    description: "`resources` holds the sidecar's Kubernetes resource requests and limits. By default it requests 10m of CPU and 32Mi of memory, is limited to 512Mi, and has the CPU limit of the Envoy container, if that has one."
                    properties:
                      claims:
                        items:
                          properties:
                            name:
                              type: string
                            request:
                              type: string
                          required:
                          - name
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      limits:
                        additionalProperties:
                          x-kubernetes-int-or-string: true
                        type: object
                      requests:
                        additionalProperties:
                          x-kubernetes-int-or-string: true
                        type: object
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              size:
                description: "`size` is the number of Envoy pods of a managed fleet, at least 1. It excludes `autoscaling` and `daemonSet`. Without any of the three, a new fleet has one pod, and an autoscaler of your own may change that number."
                format: int32
                minimum: 1
                type: integer
              telemetry:
                description: "`telemetry` configures the metrics and traces of the fleet's Envoys."
                properties:
                  metricsPort:
                    description: "`metricsPort` is a port, from 1 to 65535, on which each Envoy serves only its Prometheus metrics. The port is set in the bootstrap, so a change needs a restart. By default, no metrics are served."
                    format: int64
                    maximum: 65535
                    minimum: 1
                    type: integer
                  reports:
                    description: When `reports` is true, each Envoy tells fleetgate about its requests and the health of its endpoints, which `status`, `explain`, `tail` and the console show. A fleet with a `rollout` reports its requests in any case. A change drains the fleet's connections, and changes the bootstrap. The default is true.
                    type: boolean
                  routeStats:
                    description: When `routeStats` is true, Envoy counts and times the requests of each route. Each route then costs every Envoy memory, and a change of this field drains connections. The default is false.
                    type: boolean
                  tracing:
                    description: "`tracing` sends traces to an OpenTelemetry collector. A change drains the fleet's connections. By default, tracing is off."
                    properties:
                      collector:
                        description: "`collector` is the collector's OTLP endpoint for plaintext gRPC, usually on port 4317. It has exactly one of `service` and `host`."
                        properties:
                          host:
                            description: "`host` gives the collector's DNS name or IP address, and its port."
                            properties:
                              hostname:
                                description: "`hostname` is the DNS name or IP address to connect to."
                                type: string
                              port:
                                description: "`port` is the TCP port to connect to, from 1 to 65535."
                                format: int64
                                maximum: 65535
                                minimum: 1
                                type: integer
                              weight:
                                description: "`weight` is this backend's share of the requests, from 0 to 100. Each entry of `upstreams` needs one, and anywhere else it has no effect."
                                minimum: 0
                                type: integer
                            required:
                            - hostname
                            - port
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          service:
                            description: "`service` names the collector's Kubernetes Service."
                            properties:
                              name:
                                description: "`name` is the name of the Service."
                                type: string
                              namespace:
                                description: "`namespace` is the namespace of the Service."
                                type: string
                              port:
                                description: "`port` is a `port` of the Service, not a `targetPort`, from 1 to 65535."
                                format: int64
                                maximum: 65535
                                minimum: 1
                                type: integer
                              weight:
                                description: "`weight` is this backend's share of the requests, from 0 to 100. Each entry of `upstreams` needs one, and anywhere else it has no effect."
                                minimum: 0
                                type: integer
                            required:
                            - name
                            - namespace
                            - port
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-validations:
                        - message: give exactly one of `service` and `host`
                          optionalOldSelf: true
                          rule: oldSelf.hasValue() || (has(self.service) != has(self.host))
                      samplingPercent:
                        description: "`samplingPercent` is the percentage of requests to trace, from 0 to 100, among those whose `traceparent` header carries no sampling decision. The default is 100."
                        maximum: 100
                        minimum: 0
                        type: number
                      serviceName:
                        description: "`serviceName` is the service name in the traces. The default is the fleet's id, `<name>.<namespace>`."
                        type: string
                    required:
                    - collector
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              template:
                description: When `template` is true, this resource is not a fleet. It only holds settings for the Gateways whose `parametersRef` names it. The default is false.
                type: boolean
              terminationGracePeriodSeconds:
                description: "`terminationGracePeriodSeconds` is how long a pod of a managed fleet may take to stop. Envoy drains for all but the last 5 seconds of that time. The default is 30."
                format: int64
                minimum: 0
                type: integer
              tls:
                description: "`tls` sets the fleet's certificates, TLS parameters, HTTPS redirects and client certificate validation. Every port carries both HTTP and HTTPS."
                properties:
                  cipherSuites:
                    description: "`cipherSuites` lists the cipher suites for TLS 1.2 and older by Envoy's names, such as `ECDHE-RSA-AES128-GCM-SHA256`. The default is Envoy's own list."
                    items:
                      type: string
                    type: array
                  clientValidation:
                    description: "`clientValidation` makes Envoy verify client certificates on every host of the fleet. By default, Envoy asks for none."
                    properties:
                      allowedSubjectAltNames:
                        description: "`allowedSubjectAltNames` lists DNS names, URIs, e-mail addresses or IP addresses, one of which a client's certificate must have. By default, any name is accepted."
                        items:
                          type: string
                        type: array
                      caSecret:
                        description: "`caSecret` names a Secret whose entry `ca.crt` holds the authorities that may issue client certificates."
                        properties:
                          name:
                            description: "`name` is the name of the referenced object."
                            maxLength: 253
                            minLength: 1
                            type: string
                          namespace:
                            description: "`namespace` is the namespace of the referenced object."
                            maxLength: 63
                            minLength: 1
                            type: string
                        required:
                        - name
                        - namespace
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      required:
                        description: When `required` is true, the default, every client must present a certificate. When it is false, a client may connect without one.
                        type: boolean
                    required:
                    - caSecret
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  defaultCertificate:
                    description: "`defaultCertificate` names the Secret whose certificate serves clients that send no SNI, or a name that no other certificate has. By default, Envoy closes their connections."
                    properties:
                      name:
                        description: "`name` is the name of the referenced object."
                        maxLength: 253
                        minLength: 1
                        type: string
                      namespace:
                        description: "`namespace` is the namespace of the referenced object."
                        maxLength: 63
                        minLength: 1
                        type: string
                    required:
                    - name
                    - namespace
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  httpsRedirect:
                    description: When `httpsRedirect` is true, plain HTTP requests get a 301 to HTTPS on every host that has a route. The default is false.
                    type: boolean
                  https_redirect_hosts:
                    description: "`https_redirect_hosts` lists the hosts whose plain HTTP requests are redirected to HTTPS. Each is an entry of a route's `hosts` as it is written there, or an exact name that a route's wildcard serves."
                    items:
                      type: string
                    type: array
                  tlsMaximumProtocolVersion:
                    description: "`tlsMaximumProtocolVersion` is the newest TLS version that clients may use: `TLSv1_0`, `TLSv1_1`, `TLSv1_2` or `TLSv1_3`. The default, also written `TLS_AUTO`, is `TLSv1_3`."
                    type: string
                  tlsMinimumProtocolVersion:
                    description: "`tlsMinimumProtocolVersion` is the oldest TLS version that clients may use: `TLSv1_0`, `TLSv1_1`, `TLSv1_2` or `TLSv1_3`. The default, also written `TLS_AUTO`, is `TLSv1_2`."
                    type: string
                  tlsSecrets:
                    description: "`tlsSecrets` lists Secrets with the entries `tls.crt` and `tls.key`. Each Secret serves the DNS names of its certificate, and SNI chooses among them."
                    items:
                      description: Each entry names a Secret that holds a certificate and its key.
                      properties:
                        namespace:
                          description: "`namespace` is the namespace of the Secret."
                          type: string
                        secretRef:
                          description: "`secretRef` is the name of the Secret."
                          type: string
                      required:
                      - secretRef
                      - namespace
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
                x-kubernetes-preserve-unknown-fields: true
              tolerations:
                description: "`tolerations` lists Kubernetes tolerations, which are copied to the pods of a managed fleet."
                items:
                  properties:
                    effect:
                      type: string
                    key:
                      type: string
                    operator:
                      type: string
                    tolerationSeconds:
                      format: int64
                      type: integer
                    value:
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              tunnel:
                description: "`tunnel` makes the fleet a hub or a site of reverse tunnels. A hub sets only `acceptPort`, and a site sets `hub`, `host` and `port`. Tunnels need the feature gate `ReverseTunnel` and Envoy 1.40 or later."
                properties:
                  acceptPort:
                    description: "`acceptPort` makes the fleet a hub, whose Envoys accept the sites' tunnels on this port, from 1 to 65535. The port is added to a managed fleet's Service."
                    format: int64
                    maximum: 65535
                    minimum: 1
                    type: integer
                  host:
                    description: "`host` is the DNS name or IP address at which a site reaches its hub."
                    maxLength: 253
                    minLength: 1
                    type: string
                  hub:
                    description: "`hub` makes the fleet a site, and names the EnvoyFleet to which it opens tunnels."
                    properties:
                      name:
                        description: "`name` is the name of the referenced object."
                        maxLength: 253
                        minLength: 1
                        type: string
                      namespace:
                        description: "`namespace` is the namespace of the referenced object."
                        maxLength: 63
                        minLength: 1
                        type: string
                    required:
                    - name
                    - namespace
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  port:
                    description: "`port` is the port that a site dials, from 1 to 65535. It must lead to the hub's `acceptPort`."
                    format: int64
                    maximum: 65535
                    minimum: 1
                    type: integer
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - message: a hub has only `acceptPort`, and a site has `hub`, `host` and `port`
                  optionalOldSelf: true
                  rule: "oldSelf.hasValue() || (has(self.acceptPort) ? !(has(self.hub) || has(self.host) || has(self.port)) : has(self.hub) && has(self.host) && has(self.port))"
              upgradeOrder:
                description: "`upgradeOrder` places a managed fleet in the order in which an upgrade of fleetgate replaces pods. A fleet waits until all fleets with a lower number are ready. The default is 0."
                format: int64
                type: integer
            type: object
            x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-validations:
            - message: "a managed fleet needs `service`; add it, or set `managed: false`"
              optionalOldSelf: true
              rule: oldSelf.hasValue() || (has(self.service) || (has(self.managed) && !self.managed) || (has(self.template) && self.template))
          status:
            description: The status reports the fleet's addresses, routes and Envoys. fleetgate writes it.
            properties:
              addresses:
                description: "`addresses` lists the addresses of the fleet's Service: those of its load balancer, or its cluster IPs if it is of another type."
                items:
                  description: Each entry is an address of the fleet's Service.
                  properties:
                    type:
                      description: "`type` tells whether `value` is an `IPAddress` or a `Hostname`."
                      enum:
                      - IPAddress
                      - Hostname
                      type: string
                    value:
                      description: "`value` is the IP address or the hostname."
                      type: string
                  required:
                  - type
                  - value
                  type: object
                type: array
              attachedRoutes:
                description: "`attachedRoutes` is the number of route resources that are assigned to the fleet."
                minimum: 0
                type: integer
              certificates:
                description: "`certificates` lists the certificates that the fleet serves, including those of its CustomDomains."
                items:
                  description: Each entry describes a certificate that the fleet serves.
                  properties:
                    expires:
                      description: "`expires` is the time at which the certificate expires, in RFC 3339 form."
                      type: string
                    secret:
                      description: "`secret` names the certificate's Secret, as `<namespace>/<name>`."
                      type: string
                  required:
                  - secret
                  - expires
                  type: object
                type: array
              conditions:
                description: "`conditions` holds the Kubernetes conditions `Accepted`, `ResolvedRefs`, `Deployed` and `Programmed`."
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              connectedEnvoys:
                description: "`connectedEnvoys` is the number of the fleet's Envoys that are connected to any replica of fleetgate."
                minimum: 0
                type: integer
              hint:
                description: "`hint` gives advice about the fleet's settings, if there is any."
                type: string
              state:
                description: "`state` is `Deployed` or `Failed`, as in Kusk. The conditions give the details."
                type: string
              syncedEnvoys:
                description: "`syncedEnvoys` is the number of connected Envoys that have acknowledged the fleet's current listeners, routes and clusters."
                minimum: 0
                type: integer
              urls:
                description: "`urls` lists the URLs at which clients reach the fleet."
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: apis.gateway.kusk.io
spec:
  group: gateway.kusk.io
  names:
    categories:
    - fleetgate
    kind: API
    listKind: APIList
    plural: apis
    singular: api
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.fleet
      name: Fleet
      type: string
    - jsonPath: .status.conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .status.conditions[?(@.type=="Programmed")].status
      name: Programmed
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: An API serves the routes that an OpenAPI document describes.
        properties:
          spec:
            description: An API serves the routes that an OpenAPI document describes.
            properties:
              fleet:
                description: "`fleet` names the EnvoyFleet or the Gateway that serves this API. By default, fleetgate chooses among the EnvoyFleets that admit the API, and in a cluster the admission webhook writes that choice here."
                properties:
                  name:
                    description: "`name` is the name of the referenced object."
                    maxLength: 253
                    minLength: 1
                    type: string
                  namespace:
                    description: "`namespace` is the namespace of the referenced object."
                    maxLength: 63
                    minLength: 1
                    type: string
                required:
                - name
                - namespace
                type: object
                x-kubernetes-preserve-unknown-fields: true
              spec:
                description: "`spec` holds the OpenAPI document as YAML or JSON text. The `x-kusk` blocks in the document configure the routes."
                type: string
            required:
            - spec
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: The status reports whether the route is served, and by which fleet. fleetgate writes it.
            properties:
              conditions:
                description: "`conditions` holds the Kubernetes conditions `Accepted`, `ResolvedRefs` and `Programmed`."
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              fleet:
                description: "`fleet` is the id of the fleet that serves the route, as `<name>.<namespace>`."
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: staticroutes.gateway.kusk.io
spec:
  group: gateway.kusk.io
  names:
    categories:
    - fleetgate
    kind: StaticRoute
    listKind: StaticRouteList
    plural: staticroutes
    singular: staticroute
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.fleet
      name: Fleet
      type: string
    - jsonPath: .status.conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .status.conditions[?(@.type=="Programmed")].status
      name: Programmed
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A StaticRoute serves routes that are written by hand. It has either `paths`, or one `upstream` for every path.
        properties:
          spec:
            description: A StaticRoute serves routes that are written by hand. It has either `paths`, or one `upstream` for every path.
            properties:
              auth:
                description: "`auth` requires authentication for every operation that has no `auth` of its own. By default, the route is open."
                properties:
                  auth-upstream:
                    description: "`auth-upstream` is the older spelling of `custom`."
                    properties:
                      host:
                        description: "`host` is the address of the authorisation service, which Envoy calls by plain HTTP. This field is required."
                        properties:
                          hostname:
                            description: "`hostname` is the DNS name or IP address of the authorisation service. This field is required."
                            type: string
                          path:
                            description: "`path` has no effect, as in Kusk. Use `path_prefix` instead."
                            type: string
                          port:
                            description: "`port` is the TCP port of the authorisation service, from 1 to 65535. This field is required."
                            format: int64
                            type: integer
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      path_prefix:
                        description: "`path_prefix` is put before the request's path in the call to the authorisation service. By default, the path is unchanged."
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  cloudentity:
                    description: "`cloudentity` is not supported, and a resource that sets it is refused. Point `custom` at the Cloudentity authorizer instead."
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  custom:
                    description: "`custom` makes Envoy ask your authorisation service about each request, and a 200 admits the request. It cannot be combined with `oauth2`."
                    properties:
                      host:
                        description: "`host` is the address of the authorisation service, which Envoy calls by plain HTTP. This field is required."
                        properties:
                          hostname:
                            description: "`hostname` is the DNS name or IP address of the authorisation service. This field is required."
                            type: string
                          path:
                            description: "`path` has no effect, as in Kusk. Use `path_prefix` instead."
                            type: string
                          port:
                            description: "`port` is the TCP port of the authorisation service, from 1 to 65535. This field is required."
                            format: int64
                            type: integer
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      path_prefix:
                        description: "`path_prefix` is put before the request's path in the call to the authorisation service. By default, the path is unchanged."
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  enabled:
                    description: Set `enabled` to false, with no other field, to turn off the `auth` of an outer level. The default is true.
                    type: boolean
                  jwt:
                    description: "`jwt` requires a JSON Web Token. It may be combined with `custom` or `oauth2`, and a request must then pass both. It needs Envoy 1.40 or later."
                    properties:
                      providers:
                        description: "`providers` lists one or more token issuers. A request passes with a valid token from any of them, in `Authorization: Bearer` or in the query parameter `access_token`. This field is required."
                        items:
                          description: A provider issues JSON Web Tokens and publishes the keys that verify them.
                          properties:
                            audiences:
                              description: "`audiences` lists values, one of which the token's `aud` claim must have. By default, the audience is not checked."
                              items:
                                type: string
                              type: array
                            ca_secret:
                              description: "`ca_secret` names a Secret whose entry `ca.crt` verifies the certificate of the `jwks` server. The default is the system's root certificates where fleetgate runs."
                              properties:
                                name:
                                  description: "`name` is the name of the referenced object."
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                namespace:
                                  description: "`namespace` is the namespace of the referenced object."
                                  maxLength: 63
                                  minLength: 1
                                  type: string
                              required:
                              - name
                              - namespace
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            default:
                              description: "`default` has no effect, because every provider is tried."
                              type: boolean
                            forwardJWT:
                              description: When `forwardJWT` is true, the token is forwarded to the backend. The default is false.
                              type: boolean
                            issuer:
                              description: "`issuer` is the value that the token's `iss` claim must have. By default, the issuer is not checked."
                              type: string
                            jwks:
                              description: "`jwks` is the `http` or `https` URL of the provider's JSON Web Key Set. This field is required."
                              type: string
                            name:
                              description: "`name` identifies the provider. This field is required."
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  oauth2:
                    description: "`oauth2` sends browsers to an OAuth2 provider to log in. It cannot be combined with `custom`, and needs Envoy 1.40 or later."
                    properties:
                      auth_scopes:
                        description: "`auth_scopes` lists the scopes to request from the provider. The default is the single scope `user`."
                        items:
                          type: string
                        type: array
                      authorization_endpoint:
                        description: "`authorization_endpoint` is the provider's URL to which browsers are sent to log in. This field is required."
                        type: string
                      ca_secret:
                        description: "`ca_secret` names a Secret whose entry `ca.crt` verifies the certificate of `token_endpoint`. The default is the system's root certificates where fleetgate runs."
                        properties:
                          name:
                            description: "`name` is the name of the referenced object."
                            maxLength: 253
                            minLength: 1
                            type: string
                          namespace:
                            description: "`namespace` is the namespace of the referenced object."
                            maxLength: 63
                            minLength: 1
                            type: string
                        required:
                        - name
                        - namespace
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      credentials:
                        description: "`credentials` identifies the OAuth2 client and configures its cookies. It needs exactly one of `client_secret_ref` and `client_secret`. This field is required."
                        properties:
                          client_id:
                            description: "`client_id` is the client's id at the provider. This field is required."
                            type: string
                          client_secret:
                            description: "`client_secret` is the client's secret in plain text, visible to anyone who can read this resource. Prefer `client_secret_ref`."
                            type: string
                          client_secret_ref:
                            description: "`client_secret_ref` names a Secret whose entry `client_secret` holds the client's secret."
                            properties:
                              name:
                                description: "`name` is the name of the referenced object."
                                maxLength: 253
                                minLength: 1
                                type: string
                              namespace:
                                description: "`namespace` is the namespace of the referenced object."
                                maxLength: 63
                                minLength: 1
                                type: string
                            required:
                            - name
                            - namespace
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          cookie_names:
                            description: "`cookie_names` renames the login's cookies, so that two logins can share a host."
                            properties:
                              bearer_token:
                                description: "`bearer_token` is the name of the cookie that holds the access token. The default is `BearerToken`."
                                type: string
                              oauth_expires:
                                description: "`oauth_expires` is the name of the cookie that holds the expiry time. The default is `OauthExpires`."
                                type: string
                              oauth_hmac:
                                description: "`oauth_hmac` is the name of the cookie that holds the signature. The default is `OauthHMAC`."
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          hmac_secret:
                            description: "`hmac_secret` is mixed into the key that signs the cookies, so changing it logs everyone out. It is optional, because fleetgate derives that key from its own root key."
                            type: string
                          token_secret:
                            description: "`token_secret` existed in Kusk 1.2 and 1.3. It has no effect, and causes a warning."
                            type: string
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      forward_bearer_token:
                        description: "When `forward_bearer_token` is true, the backend gets the token as `Authorization: Bearer`. The default is false."
                        type: boolean
                      pass_through_matcher:
                        description: "`pass_through_matcher` lists the request targets, each a path with its query, that need no login. By default, every request needs one."
                        items:
                          type: string
                        type: array
                      redirect_path_matcher:
                        description: "`redirect_path_matcher` is the path of `redirect_uri` as it arrives at Envoy. This field is required."
                        type: string
                      redirect_uri:
                        description: "`redirect_uri` is where the provider sends the browser after the login: a path on the request's host, or a URL. This field is required."
                        type: string
                      resources:
                        description: "`resources` lists values that are sent to the provider as `resource` parameters. By default, none is sent."
                        items:
                          type: string
                        type: array
                      signout_path:
                        description: "`signout_path` is the path that logs the user out. It must differ from `redirect_path_matcher`. This field is required."
                        type: string
                      token_cookies:
                        description: "`token_cookies` sets how the browser's cookies hold the tokens. `Plain`, the default, fits tokens of up to 4,000 bytes, and `Encrypted` fits 3,000. `None` stores no token, so any size works, but Envoy can neither forward nor refresh the token."
                        enum:
                        - Plain
                        - Encrypted
                        - None
                        type: string
                      token_endpoint:
                        description: "`token_endpoint` is the provider's URL at which Envoy exchanges the authorization code for a token. This field is required."
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  path_prefix:
                    description: "`path_prefix` is the older spelling of `custom.path_prefix`."
                    type: string
                  scheme:
                    description: "`scheme` selected the kind of auth up to Kusk 1.3, and is no longer needed. It is `basic` beside `auth-upstream` or `custom`, or `oauth2` beside `oauth2`."
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              fleet:
                description: "`fleet` names the EnvoyFleet or the Gateway that serves this route. By default, fleetgate chooses among the EnvoyFleets that admit the route, and in a cluster the admission webhook writes that choice here."
                properties:
                  name:
                    description: "`name` is the name of the referenced object."
                    maxLength: 253
                    minLength: 1
                    type: string
                  namespace:
                    description: "`namespace` is the namespace of the referenced object."
                    maxLength: 63
                    minLength: 1
                    type: string
                required:
                - name
                - namespace
                type: object
                x-kubernetes-preserve-unknown-fields: true
              hosts:
                description: "`hosts` lists the hosts that the route serves: DNS names, IP addresses, or names with `*` at one end, all without a port. The default is `*`, which matches any host."
                items:
                  type: string
                type: array
                x-kubernetes-list-type: set
              paths:
                additionalProperties:
                  additionalProperties:
                    description: An operation handles the requests of one path and method. It needs `route` or `redirect`.
                    properties:
                      auth:
                        description: "`auth` replaces `spec.auth` for this operation. With `enabled: false`, the operation needs no authentication."
                        properties:
                          auth-upstream:
                            description: "`auth-upstream` is the older spelling of `custom`."
                            properties:
                              host:
                                description: "`host` is the address of the authorisation service, which Envoy calls by plain HTTP. This field is required."
                                properties:
                                  hostname:
                                    description: "`hostname` is the DNS name or IP address of the authorisation service. This field is required."
                                    type: string
                                  path:
                                    description: "`path` has no effect, as in Kusk. Use `path_prefix` instead."
                                    type: string
                                  port:
                                    description: "`port` is the TCP port of the authorisation service, from 1 to 65535. This field is required."
                                    format: int64
                                    type: integer
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              path_prefix:
                                description: "`path_prefix` is put before the request's path in the call to the authorisation service. By default, the path is unchanged."
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          cloudentity:
                            description: "`cloudentity` is not supported, and a resource that sets it is refused. Point `custom` at the Cloudentity authorizer instead."
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          custom:
                            description: "`custom` makes Envoy ask your authorisation service about each request, and a 200 admits the request. It cannot be combined with `oauth2`."
                            properties:
                              host:
                                description: "`host` is the address of the authorisation service, which Envoy calls by plain HTTP. This field is required."
                                properties:
                                  hostname:
                                    description: "`hostname` is the DNS name or IP address of the authorisation service. This field is required."
                                    type: string
                                  path:
                                    description: "`path` has no effect, as in Kusk. Use `path_prefix` instead."
                                    type: string
                                  port:
                                    description: "`port` is the TCP port of the authorisation service, from 1 to 65535. This field is required."
                                    format: int64
                                    type: integer
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              path_prefix:
                                description: "`path_prefix` is put before the request's path in the call to the authorisation service. By default, the path is unchanged."
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          enabled:
                            description: Set `enabled` to false, with no other field, to turn off the `auth` of an outer level. The default is true.
                            type: boolean
                          jwt:
                            description: "`jwt` requires a JSON Web Token. It may be combined with `custom` or `oauth2`, and a request must then pass both. It needs Envoy 1.40 or later."
                            properties:
                              providers:
                                description: "`providers` lists one or more token issuers. A request passes with a valid token from any of them, in `Authorization: Bearer` or in the query parameter `access_token`. This field is required."
                                items:
                                  description: A provider issues JSON Web Tokens and publishes the keys that verify them.
                                  properties:
                                    audiences:
                                      description: "`audiences` lists values, one of which the token's `aud` claim must have. By default, the audience is not checked."
                                      items:
                                        type: string
                                      type: array
                                    ca_secret:
                                      description: "`ca_secret` names a Secret whose entry `ca.crt` verifies the certificate of the `jwks` server. The default is the system's root certificates where fleetgate runs."
                                      properties:
                                        name:
                                          description: "`name` is the name of the referenced object."
                                          maxLength: 253
                                          minLength: 1
                                          type: string
                                        namespace:
                                          description: "`namespace` is the namespace of the referenced object."
                                          maxLength: 63
                                          minLength: 1
                                          type: string
                                      required:
                                      - name
                                      - namespace
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    default:
                                      description: "`default` has no effect, because every provider is tried."
                                      type: boolean
                                    forwardJWT:
                                      description: When `forwardJWT` is true, the token is forwarded to the backend. The default is false.
                                      type: boolean
                                    issuer:
                                      description: "`issuer` is the value that the token's `iss` claim must have. By default, the issuer is not checked."
                                      type: string
                                    jwks:
                                      description: "`jwks` is the `http` or `https` URL of the provider's JSON Web Key Set. This field is required."
                                      type: string
                                    name:
                                      description: "`name` identifies the provider. This field is required."
                                      type: string
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          oauth2:
                            description: "`oauth2` sends browsers to an OAuth2 provider to log in. It cannot be combined with `custom`, and needs Envoy 1.40 or later."
                            properties:
                              auth_scopes:
                                description: "`auth_scopes` lists the scopes to request from the provider. The default is the single scope `user`."
                                items:
                                  type: string
                                type: array
                              authorization_endpoint:
                                description: "`authorization_endpoint` is the provider's URL to which browsers are sent to log in. This field is required."
                                type: string
                              ca_secret:
                                description: "`ca_secret` names a Secret whose entry `ca.crt` verifies the certificate of `token_endpoint`. The default is the system's root certificates where fleetgate runs."
                                properties:
                                  name:
                                    description: "`name` is the name of the referenced object."
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                  namespace:
                                    description: "`namespace` is the namespace of the referenced object."
                                    maxLength: 63
                                    minLength: 1
                                    type: string
                                required:
                                - name
                                - namespace
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              credentials:
                                description: "`credentials` identifies the OAuth2 client and configures its cookies. It needs exactly one of `client_secret_ref` and `client_secret`. This field is required."
                                properties:
                                  client_id:
                                    description: "`client_id` is the client's id at the provider. This field is required."
                                    type: string
                                  client_secret:
                                    description: "`client_secret` is the client's secret in plain text, visible to anyone who can read this resource. Prefer `client_secret_ref`."
                                    type: string
                                  client_secret_ref:
                                    description: "`client_secret_ref` names a Secret whose entry `client_secret` holds the client's secret."
                                    properties:
                                      name:
                                        description: "`name` is the name of the referenced object."
                                        maxLength: 253
                                        minLength: 1
                                        type: string
                                      namespace:
                                        description: "`namespace` is the namespace of the referenced object."
                                        maxLength: 63
                                        minLength: 1
                                        type: string
                                    required:
                                    - name
                                    - namespace
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  cookie_names:
                                    description: "`cookie_names` renames the login's cookies, so that two logins can share a host."
                                    properties:
                                      bearer_token:
                                        description: "`bearer_token` is the name of the cookie that holds the access token. The default is `BearerToken`."
                                        type: string
                                      oauth_expires:
                                        description: "`oauth_expires` is the name of the cookie that holds the expiry time. The default is `OauthExpires`."
                                        type: string
                                      oauth_hmac:
                                        description: "`oauth_hmac` is the name of the cookie that holds the signature. The default is `OauthHMAC`."
                                        type: string
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  hmac_secret:
                                    description: "`hmac_secret` is mixed into the key that signs the cookies, so changing it logs everyone out. It is optional, because fleetgate derives that key from its own root key."
                                    type: string
                                  token_secret:
                                    description: "`token_secret` existed in Kusk 1.2 and 1.3. It has no effect, and causes a warning."
                                    type: string
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              forward_bearer_token:
                                description: "When `forward_bearer_token` is true, the backend gets the token as `Authorization: Bearer`. The default is false."
                                type: boolean
                              pass_through_matcher:
                                description: "`pass_through_matcher` lists the request targets, each a path with its query, that need no login. By default, every request needs one."
                                items:
                                  type: string
                                type: array
                              redirect_path_matcher:
                                description: "`redirect_path_matcher` is the path of `redirect_uri` as it arrives at Envoy. This field is required."
                                type: string
                              redirect_uri:
                                description: "`redirect_uri` is where the provider sends the browser after the login: a path on the request's host, or a URL. This field is required."
                                type: string
                              resources:
                                description: "`resources` lists values that are sent to the provider as `resource` parameters. By default, none is sent."
                                items:
                                  type: string
                                type: array
                              signout_path:
                                description: "`signout_path` is the path that logs the user out. It must differ from `redirect_path_matcher`. This field is required."
                                type: string
                              token_cookies:
                                description: "`token_cookies` sets how the browser's cookies hold the tokens. `Plain`, the default, fits tokens of up to 4,000 bytes, and `Encrypted` fits 3,000. `None` stores no token, so any size works, but Envoy can neither forward nor refresh the token."
                                enum:
                                - Plain
                                - Encrypted
                                - None
                                type: string
                              token_endpoint:
                                description: "`token_endpoint` is the provider's URL at which Envoy exchanges the authorization code for a token. This field is required."
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          path_prefix:
                            description: "`path_prefix` is the older spelling of `custom.path_prefix`."
                            type: string
                          scheme:
                            description: "`scheme` selected the kind of auth up to Kusk 1.3, and is no longer needed. It is `basic` beside `auth-upstream` or `custom`, or `oauth2` beside `oauth2`."
                            type: string
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      redirect:
                        description: "`redirect` answers the request with a redirect. It takes precedence over `route`."
                        properties:
                          host_redirect:
                            description: "`host_redirect` is the host of the new URL. By default, the host is unchanged."
                            type: string
                          path_redirect:
                            description: "`path_redirect` replaces the whole path, and must start with `/`. It cannot be combined with `rewrite_regex`. By default, the path is unchanged."
                            type: string
                          port_redirect:
                            description: "`port_redirect` is the port of the new URL, from 1 to 65535. By default, or with 0, the port is unchanged, unless the fleet has another public port for the scheme."
                            format: int64
                            maximum: 65535
                            minimum: 0
                            type: integer
                          response_code:
                            description: "`response_code` is the status of the redirect: 301 (the default), 302, 303, 307 or 308."
                            enum:
                            - 0
                            - 301
                            - 302
                            - 303
                            - 307
                            - 308
                            minimum: 0
                            type: integer
                          rewrite_regex:
                            description: "`rewrite_regex` replaces the parts of the path that match a regex. It cannot be combined with `path_redirect`."
                            properties:
                              pattern:
                                description: An RE2 regex in `pattern` selects the parts of the path to replace. Every match is replaced.
                                type: string
                              substitution:
                                description: "`substitution` replaces each match of `pattern`, with `\\1` for the first group. A `pattern` needs it, so write `\"\"` to remove the match."
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            x-kubernetes-validations:
                            - message: a substitution needs a pattern
                              optionalOldSelf: true
                              rule: oldSelf.hasValue() || (has(self.pattern) || !has(self.substitution) || self.substitution == '')
                          scheme_redirect:
                            description: "`scheme_redirect` is the scheme of the new URL: `http` or `https`. By default, the scheme is unchanged."
                            enum:
                            - ""
                            - http
                            - https
                            type: string
                          strip_query:
                            description: When `strip_query` is true, the new URL has no query string. The default is false.
                            type: boolean
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-validations:
                        - message: "`path_redirect` and `rewrite_regex` exclude each other"
                          optionalOldSelf: true
                          rule: oldSelf.hasValue() || (!has(self.rewrite_regex) || !has(self.path_redirect) || self.path_redirect == '')
                      route:
                        description: "`route` forwards the request to a backend. An operation needs `route` or `redirect`."
                        properties:
                          cors:
                            description: "`cors` lets browsers call this operation from other origins. Envoy then answers preflight requests itself."
                            properties:
                              credentials:
                                description: When `credentials` is true, cross-origin requests may carry cookies and other credentials. By default, they may not.
                                type: boolean
                              expose_headers:
                                description: "`expose_headers` lists the response headers that scripts may read. With `credentials`, a `*` becomes the names of the response's headers."
                                items:
                                  type: string
                                type: array
                              headers:
                                description: "`headers` lists the request headers in `Access-Control-Allow-Headers`. Envoy advertises them, but does not enforce them."
                                items:
                                  type: string
                                type: array
                              max_age:
                                description: "`max_age` is the number of seconds for which a browser may cache the answer to a preflight request. The default is 0."
                                minimum: 0
                                type: integer
                              methods:
                                description: "`methods` lists the methods in `Access-Control-Allow-Methods`: any of `GET`, `POST`, `PUT`, `PATCH`, `DELETE`, `OPTIONS` and `HEAD`. Envoy advertises them, but does not enforce them."
                                items:
                                  enum:
                                  - GET
                                  - POST
                                  - PUT
                                  - PATCH
                                  - DELETE
                                  - OPTIONS
                                  - HEAD
                                  type: string
                                type: array
                                x-kubernetes-list-type: set
                              origins:
                                description: "`origins` lists the allowed origins, which are compared exactly. `*` allows every origin. By default, none is allowed."
                                items:
                                  type: string
                                type: array
                                x-kubernetes-list-type: set
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          path:
                            description: "`path` holds `rewrite` where it was before Kusk 1.0. Prefer `upstream.rewrite`."
                            properties:
                              prefix:
                                description: In an API, `prefix` is put before each path of the document. It must start with `/`, and is not stripped before forwarding. In a StaticRoute it has no effect.
                                type: string
                              rewrite:
                                description: "`rewrite` is the older spelling of `upstream.rewrite`."
                                properties:
                                  pattern:
                                    description: An RE2 regex in `pattern` selects the parts of the path to replace. Every match is replaced.
                                    type: string
                                  substitution:
                                    description: "`substitution` replaces each match of `pattern`, with `\\1` for the first group. A `pattern` needs it, so write `\"\"` to remove the match."
                                    type: string
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-validations:
                                - message: a substitution needs a pattern
                                  optionalOldSelf: true
                                  rule: oldSelf.hasValue() || (has(self.pattern) || !has(self.substitution) || self.substitution == '')
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          qos:
                            description: "`qos` sets the operation's retries and timeouts."
                            properties:
                              idle_timeout:
                                description: "`idle_timeout` is the number of seconds for which a request may pass no data. By default, or with 0, the fleet's `connections.streamIdleTimeout` applies, which defaults to 300 seconds and is raised above a longer `request_timeout`."
                                minimum: 0
                                type: integer
                              request_timeout:
                                description: "`request_timeout` is the number of seconds in which the whole response must arrive, over all tries. By default, or with 0, the response only has to begin within the fleet's `connections.upstream.responseTimeout`, which defaults to 15 seconds."
                                minimum: 0
                                type: integer
                              retries:
                                description: "`retries` is how many times, up to 255, a request of any method is retried after a 5xx, a reset or a failed connection. By default, only safe failures are retried, as the fleet's `connections.upstream.retries` says. A 0 here means that default, and does not turn retries off."
                                maximum: 255
                                minimum: 0
                                type: integer
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          upstream:
                            description: "`upstream` is the backend that receives the request. It has exactly one of `service` and `host`."
                            properties:
                              host:
                                description: "`host` gives the backend's DNS name or IP address, and its port."
                                properties:
                                  hostname:
                                    description: "`hostname` is the DNS name or IP address to connect to."
                                    type: string
                                  port:
                                    description: "`port` is the TCP port to connect to, from 1 to 65535."
                                    format: int64
                                    maximum: 65535
                                    minimum: 1
                                    type: integer
                                  weight:
                                    description: "`weight` is this backend's share of the requests, from 0 to 100. Each entry of `upstreams` needs one, and anywhere else it has no effect."
                                    minimum: 0
                                    type: integer
                                required:
                                - hostname
                                - port
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              protocol:
                                description: "`protocol` is the protocol that the backend speaks: `http1`, `http2` or `grpc`. The default is `http1`, unless the Service's port has the `appProtocol` `kubernetes.io/h2c`, `h2c`, `http2` or `grpc`."
                                enum:
                                - http1
                                - http2
                                - grpc
                                type: string
                              rewrite:
                                description: "`rewrite` changes the request's path before it is forwarded. By default, the path is unchanged."
                                properties:
                                  pattern:
                                    description: An RE2 regex in `pattern` selects the parts of the path to replace. Every match is replaced.
                                    type: string
                                  substitution:
                                    description: "`substitution` replaces each match of `pattern`, with `\\1` for the first group. A `pattern` needs it, so write `\"\"` to remove the match."
                                    type: string
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-validations:
                                - message: a substitution needs a pattern
                                  optionalOldSelf: true
                                  rule: oldSelf.hasValue() || (has(self.pattern) || !has(self.substitution) || self.substitution == '')
                              service:
                                description: "`service` names a Kubernetes Service as the backend."
                                properties:
                                  name:
                                    description: "`name` is the name of the Service."
                                    type: string
                                  namespace:
                                    description: "`namespace` is the namespace of the Service."
                                    type: string
                                  port:
                                    description: "`port` is a `port` of the Service, not a `targetPort`, from 1 to 65535."
                                    format: int64
                                    maximum: 65535
                                    minimum: 1
                                    type: integer
                                  weight:
                                    description: "`weight` is this backend's share of the requests, from 0 to 100. Each entry of `upstreams` needs one, and anywhere else it has no effect."
                                    minimum: 0
                                    type: integer
                                required:
                                - name
                                - namespace
                                - port
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              tls:
                                description: "`tls` makes Envoy connect by TLS and verify the backend's certificate. Write `{}` for the default TLS settings. Without `tls`, Envoy connects in plaintext."
                                properties:
                                  ca_secret:
                                    description: "`ca_secret` names a Secret whose entry `ca.crt` verifies the backend's certificate. The default is the system's root certificates where fleetgate runs."
                                    properties:
                                      name:
                                        description: "`name` is the name of the referenced object."
                                        maxLength: 253
                                        minLength: 1
                                        type: string
                                      namespace:
                                        description: "`namespace` is the namespace of the referenced object."
                                        maxLength: 63
                                        minLength: 1
                                        type: string
                                    required:
                                    - name
                                    - namespace
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  server_name:
                                    description: "`server_name` is sent by SNI, and the backend's certificate must have that name. The default is the backend's own name."
                                    type: string
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              via:
                                description: "`via` names the site fleet that connects to the backend. Requests travel through that site's reverse tunnel, which needs the feature gate `ReverseTunnel`. By default, Envoy connects directly."
                                properties:
                                  name:
                                    description: "`name` is the name of the referenced object."
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                  namespace:
                                    description: "`namespace` is the namespace of the referenced object."
                                    maxLength: 63
                                    minLength: 1
                                    type: string
                                required:
                                - name
                                - namespace
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            x-kubernetes-validations:
                            - message: give exactly one of `service` and `host`
                              optionalOldSelf: true
                              rule: oldSelf.hasValue() || (has(self.service) != has(self.host))
                          upstreams:
                            description: "`upstreams` takes the place of `upstream` to split the requests among 1 to 100 backends. Each needs a `weight` in its `service` or `host`."
                            items:
                              description: An upstream is a backend that receives requests. It has exactly one of `service` and `host`.
                              properties:
                                host:
                                  description: "`host` gives the backend's DNS name or IP address, and its port."
                                  properties:
                                    hostname:
                                      description: "`hostname` is the DNS name or IP address to connect to."
                                      type: string
                                    port:
                                      description: "`port` is the TCP port to connect to, from 1 to 65535."
                                      format: int64
                                      maximum: 65535
                                      minimum: 1
                                      type: integer
                                    weight:
                                      description: "`weight` is this backend's share of the requests, from 0 to 100. Each entry of `upstreams` needs one, and anywhere else it has no effect."
                                      minimum: 0
                                      type: integer
                                  required:
                                  - hostname
                                  - port
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                protocol:
                                  description: "`protocol` is the protocol that the backend speaks: `http1`, `http2` or `grpc`. The default is `http1`, unless the Service's port has the `appProtocol` `kubernetes.io/h2c`, `h2c`, `http2` or `grpc`."
                                  enum:
                                  - http1
                                  - http2
                                  - grpc
                                  type: string
                                rewrite:
                                  description: "`rewrite` changes the request's path before it is forwarded. By default, the path is unchanged."
                                  properties:
                                    pattern:
                                      description: An RE2 regex in `pattern` selects the parts of the path to replace. Every match is replaced.
                                      type: string
                                    substitution:
                                      description: "`substitution` replaces each match of `pattern`, with `\\1` for the first group. A `pattern` needs it, so write `\"\"` to remove the match."
                                      type: string
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                service:
                                  description: "`service` names a Kubernetes Service as the backend."
                                  properties:
                                    name:
                                      description: "`name` is the name of the Service."
                                      type: string
                                    namespace:
                                      description: "`namespace` is the namespace of the Service."
                                      type: string
                                    port:
                                      description: "`port` is a `port` of the Service, not a `targetPort`, from 1 to 65535."
                                      format: int64
                                      maximum: 65535
                                      minimum: 1
                                      type: integer
                                    weight:
                                      description: "`weight` is this backend's share of the requests, from 0 to 100. Each entry of `upstreams` needs one, and anywhere else it has no effect."
                                      minimum: 0
                                      type: integer
                                  required:
                                  - name
                                  - namespace
                                  - port
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                tls:
                                  description: "`tls` makes Envoy connect by TLS and verify the backend's certificate. Write `{}` for the default TLS settings. Without `tls`, Envoy connects in plaintext."
                                  properties:
                                    ca_secret:
                                      description: "`ca_secret` names a Secret whose entry `ca.crt` verifies the backend's certificate. The default is the system's root certificates where fleetgate runs."
                                      properties:
                                        name:
                                          description: "`name` is the name of the referenced object."
                                          maxLength: 253
                                          minLength: 1
                                          type: string
                                        namespace:
                                          description: "`namespace` is the namespace of the referenced object."
                                          maxLength: 63
                                          minLength: 1
                                          type: string
                                      required:
                                      - name
                                      - namespace
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    server_name:
                                      description: "`server_name` is sent by SNI, and the backend's certificate must have that name. The default is the backend's own name."
                                      type: string
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                via:
                                  description: "`via` names the site fleet that connects to the backend. Requests travel through that site's reverse tunnel, which needs the feature gate `ReverseTunnel`. By default, Envoy connects directly."
                                  properties:
                                    name:
                                      description: "`name` is the name of the referenced object."
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                    namespace:
                                      description: "`namespace` is the namespace of the referenced object."
                                      maxLength: 63
                                      minLength: 1
                                      type: string
                                  required:
                                  - name
                                  - namespace
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          websocket:
                            description: When `websocket` is true, a request may upgrade to a WebSocket. By default, such an upgrade gets 403.
                            type: boolean
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-validations:
                        - message: give exactly one of `upstream` and `upstreams`
                          optionalOldSelf: true
                          rule: oldSelf.hasValue() || (has(self.upstream) != has(self.upstreams))
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-validations:
                    - message: add `route` or `redirect`
                      optionalOldSelf: true
                      rule: oldSelf.hasValue() || (has(self.route) || has(self.redirect))
                  type: object
                description: "`paths` maps a path, and then an HTTP method or `any`, to an operation. A path that ends in `/` is a prefix, one that contains `{…}` is a regex, and any other is matched exactly. `paths` and `upstream` exclude each other."
                type: object
              upstream:
                description: "`upstream` forwards every path and every method to one backend, and allows WebSockets. It has exactly one of `service` and `host`. `paths` and `upstream` exclude each other."
                properties:
                  host:
                    description: "`host` gives the backend's DNS name or IP address, and its port."
                    properties:
                      hostname:
                        description: "`hostname` is the DNS name or IP address to connect to."
                        type: string
                      port:
                        description: "`port` is the TCP port to connect to, from 1 to 65535."
                        format: int64
                        maximum: 65535
                        minimum: 1
                        type: integer
                      weight:
                        description: "`weight` is this backend's share of the requests, from 0 to 100. Each entry of `upstreams` needs one, and anywhere else it has no effect."
                        minimum: 0
                        type: integer
                    required:
                    - hostname
                    - port
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  protocol:
                    description: "`protocol` is the protocol that the backend speaks: `http1`, `http2` or `grpc`. The default is `http1`, unless the Service's port has the `appProtocol` `kubernetes.io/h2c`, `h2c`, `http2` or `grpc`."
                    enum:
                    - http1
                    - http2
                    - grpc
                    type: string
                  rewrite:
                    description: "`rewrite` changes the request's path before it is forwarded. By default, the path is unchanged."
                    properties:
                      pattern:
                        description: An RE2 regex in `pattern` selects the parts of the path to replace. Every match is replaced.
                        type: string
                      substitution:
                        description: "`substitution` replaces each match of `pattern`, with `\\1` for the first group. A `pattern` needs it, so write `\"\"` to remove the match."
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-validations:
                    - message: a substitution needs a pattern
                      optionalOldSelf: true
                      rule: oldSelf.hasValue() || (has(self.pattern) || !has(self.substitution) || self.substitution == '')
                  service:
                    description: "`service` names a Kubernetes Service as the backend."
                    properties:
                      name:
                        description: "`name` is the name of the Service."
                        type: string
                      namespace:
                        description: "`namespace` is the namespace of the Service."
                        type: string
                      port:
                        description: "`port` is a `port` of the Service, not a `targetPort`, from 1 to 65535."
                        format: int64
                        maximum: 65535
                        minimum: 1
                        type: integer
                      weight:
                        description: "`weight` is this backend's share of the requests, from 0 to 100. Each entry of `upstreams` needs one, and anywhere else it has no effect."
                        minimum: 0
                        type: integer
                    required:
                    - name
                    - namespace
                    - port
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  tls:
                    description: "`tls` makes Envoy connect by TLS and verify the backend's certificate. Write `{}` for the default TLS settings. Without `tls`, Envoy connects in plaintext."
                    properties:
                      ca_secret:
                        description: "`ca_secret` names a Secret whose entry `ca.crt` verifies the backend's certificate. The default is the system's root certificates where fleetgate runs."
                        properties:
                          name:
                            description: "`name` is the name of the referenced object."
                            maxLength: 253
                            minLength: 1
                            type: string
                          namespace:
                            description: "`namespace` is the namespace of the referenced object."
                            maxLength: 63
                            minLength: 1
                            type: string
                        required:
                        - name
                        - namespace
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      server_name:
                        description: "`server_name` is sent by SNI, and the backend's certificate must have that name. The default is the backend's own name."
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  via:
                    description: "`via` names the site fleet that connects to the backend. Requests travel through that site's reverse tunnel, which needs the feature gate `ReverseTunnel`. By default, Envoy connects directly."
                    properties:
                      name:
                        description: "`name` is the name of the referenced object."
                        maxLength: 253
                        minLength: 1
                        type: string
                      namespace:
                        description: "`namespace` is the namespace of the referenced object."
                        maxLength: 63
                        minLength: 1
                        type: string
                    required:
                    - name
                    - namespace
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - message: give exactly one of `service` and `host`
                  optionalOldSelf: true
                  rule: oldSelf.hasValue() || (has(self.service) != has(self.host))
              upstreams:
                description: "`upstreams` takes the place of `upstream` to split the requests among 1 to 100 backends. Each needs a `weight` in its `service` or `host`."
                items:
                  description: An upstream is a backend that receives requests. It has exactly one of `service` and `host`.
                  properties:
                    host:
                      description: "`host` gives the backend's DNS name or IP address, and its port."
                      properties:
                        hostname:
                          description: "`hostname` is the DNS name or IP address to connect to."
                          type: string
                        port:
                          description: "`port` is the TCP port to connect to, from 1 to 65535."
                          format: int64
                          maximum: 65535
                          minimum: 1
                          type: integer
                        weight:
                          description: "`weight` is this backend's share of the requests, from 0 to 100. Each entry of `upstreams` needs one, and anywhere else it has no effect."
                          minimum: 0
                          type: integer
                      required:
                      - hostname
                      - port
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    protocol:
                      description: "`protocol` is the protocol that the backend speaks: `http1`, `http2` or `grpc`. The default is `http1`, unless the Service's port has the `appProtocol` `kubernetes.io/h2c`, `h2c`, `http2` or `grpc`."
                      enum:
                      - http1
                      - http2
                      - grpc
                      type: string
                    rewrite:
                      description: "`rewrite` changes the request's path before it is forwarded. By default, the path is unchanged."
                      properties:
                        pattern:
                          description: An RE2 regex in `pattern` selects the parts of the path to replace. Every match is replaced.
                          type: string
                        substitution:
                          description: "`substitution` replaces each match of `pattern`, with `\\1` for the first group. A `pattern` needs it, so write `\"\"` to remove the match."
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    service:
                      description: "`service` names a Kubernetes Service as the backend."
                      properties:
                        name:
                          description: "`name` is the name of the Service."
                          type: string
                        namespace:
                          description: "`namespace` is the namespace of the Service."
                          type: string
                        port:
                          description: "`port` is a `port` of the Service, not a `targetPort`, from 1 to 65535."
                          format: int64
                          maximum: 65535
                          minimum: 1
                          type: integer
                        weight:
                          description: "`weight` is this backend's share of the requests, from 0 to 100. Each entry of `upstreams` needs one, and anywhere else it has no effect."
                          minimum: 0
                          type: integer
                      required:
                      - name
                      - namespace
                      - port
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    tls:
                      description: "`tls` makes Envoy connect by TLS and verify the backend's certificate. Write `{}` for the default TLS settings. Without `tls`, Envoy connects in plaintext."
                      properties:
                        ca_secret:
                          description: "`ca_secret` names a Secret whose entry `ca.crt` verifies the backend's certificate. The default is the system's root certificates where fleetgate runs."
                          properties:
                            name:
                              description: "`name` is the name of the referenced object."
                              maxLength: 253
                              minLength: 1
                              type: string
                            namespace:
                              description: "`namespace` is the namespace of the referenced object."
                              maxLength: 63
                              minLength: 1
                              type: string
                          required:
                          - name
                          - namespace
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        server_name:
                          description: "`server_name` is sent by SNI, and the backend's certificate must have that name. The default is the backend's own name."
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    via:
                      description: "`via` names the site fleet that connects to the backend. Requests travel through that site's reverse tunnel, which needs the feature gate `ReverseTunnel`. By default, Envoy connects directly."
                      properties:
                        name:
                          description: "`name` is the name of the referenced object."
                          maxLength: 253
                          minLength: 1
                          type: string
                        namespace:
                          description: "`namespace` is the namespace of the referenced object."
                          maxLength: 63
                          minLength: 1
                          type: string
                      required:
                      - name
                      - namespace
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
            type: object
            x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-validations:
            - message: give exactly one of `paths` and `upstream`
              optionalOldSelf: true
              rule: oldSelf.hasValue() || (has(self.paths) != has(self.upstream))
          status:
            description: The status reports whether the route is served, and by which fleet. fleetgate writes it.
            properties:
              conditions:
                description: "`conditions` holds the Kubernetes conditions `Accepted`, `ResolvedRefs` and `Programmed`."
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              fleet:
                description: "`fleet` is the id of the fleet that serves the route, as `<name>.<namespace>`."
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: customdomains.gateway.kusk.io
spec:
  group: gateway.kusk.io
  names:
    categories:
    - fleetgate
    kind: CustomDomain
    listKind: CustomDomainList
    plural: customdomains
    singular: customdomain
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.domain
      name: Domain
      type: string
    - jsonPath: .status.address
      name: Address
      type: string
    - jsonPath: .status.fleet
      name: Fleet
      type: string
    - jsonPath: .status.conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .status.conditions[?(@.type=="Programmed")].status
      name: Programmed
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A CustomDomain serves a domain with its certificate, on a dedicated fleet or on an existing one.
        properties:
          spec:
            description: A CustomDomain serves a domain with its certificate, on a dedicated fleet or on an existing one.
            properties:
              certificate:
                description: "`certificate` names a Secret with the entries `tls.crt` and `tls.key`."
                properties:
                  name:
                    description: "`name` is the name of the referenced object."
                    maxLength: 253
                    minLength: 1
                    type: string
                  namespace:
                    description: "`namespace` is the namespace of the referenced object."
                    maxLength: 63
                    minLength: 1
                    type: string
                required:
                - name
                - namespace
                type: object
                x-kubernetes-preserve-unknown-fields: true
              clientValidation:
                description: "`clientValidation` makes Envoy verify client certificates on the names that the domain covers. The default is the setting of an enclosing CustomDomain, or else that of the fleet."
                properties:
                  allowedSubjectAltNames:
                    description: "`allowedSubjectAltNames` lists DNS names, URIs, e-mail addresses or IP addresses, one of which a client's certificate must have. By default, any name is accepted."
                    items:
                      type: string
                    type: array
                  caSecret:
                    description: "`caSecret` names a Secret whose entry `ca.crt` holds the authorities that may issue client certificates."
                    properties:
                      name:
                        description: "`name` is the name of the referenced object."
                        maxLength: 253
                        minLength: 1
                        type: string
                      namespace:
                        description: "`namespace` is the namespace of the referenced object."
                        maxLength: 63
                        minLength: 1
                        type: string
                    required:
                    - name
                    - namespace
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  required:
                    description: When `required` is true, the default, every client must present a certificate. When it is false, a client may connect without one.
                    type: boolean
                required:
                - caSecret
                type: object
                x-kubernetes-preserve-unknown-fields: true
              domain:
                description: "`domain` is a DNS name. The CustomDomain covers that name and all its subdomains."
                type: string
              fleet:
                description: "`fleet` names the EnvoyFleet that serves the domain. By default, fleetgate creates a dedicated fleet for this domain alone."
                properties:
                  name:
                    description: "`name` is the name of the referenced object."
                    maxLength: 253
                    minLength: 1
                    type: string
                  namespace:
                    description: "`namespace` is the namespace of the referenced object."
                    maxLength: 63
                    minLength: 1
                    type: string
                required:
                - name
                - namespace
                type: object
                x-kubernetes-preserve-unknown-fields: true
              httpsRedirect:
                description: When `httpsRedirect` is true, plain HTTP requests for the names that the domain covers are redirected to HTTPS. The default is false.
                type: boolean
              loadBalancerIP:
                description: "`loadBalancerIP` requests a static address for the dedicated fleet's load balancer."
                type: string
              namespaceSelector:
                description: "`namespaceSelector` is a Kubernetes label selector. The dedicated fleet admits only routes from namespaces whose labels match it. By default, a namespace may have any labels."
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
                x-kubernetes-preserve-unknown-fields: true
              routeSelector:
                description: "`routeSelector` is a Kubernetes label selector. The dedicated fleet admits only routes whose labels match it. By default, a route may have any labels."
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
                x-kubernetes-preserve-unknown-fields: true
              scope:
                description: "`scope` decides whether the dedicated fleet's load balancer is `External` (the default) or `Internal`. `Internal` adds the annotations that cloud providers read for an internal load balancer."
                enum:
                - External
                - Internal
                type: string
            required:
            - domain
            - certificate
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: The status reports whether the domain is served, and at which address. fleetgate writes it.
            properties:
              address:
                description: "`address` is where the DNS records of the domain and its wildcard should point. Use a CNAME record for a name, and A or AAAA records for an IP address."
                type: string
              certificateExpires:
                description: "`certificateExpires` is the time at which the served certificate expires, in RFC 3339 form."
                type: string
              conditions:
                description: "`conditions` holds the Kubernetes conditions `Accepted`, `ResolvedRefs` and `Programmed`."
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              fleet:
                description: "`fleet` is the id of the fleet that serves the domain, as `<name>.<namespace>`."
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: routepolicies.fleetgate.dev
spec:
  group: fleetgate.dev
  names:
    categories:
    - fleetgate
    kind: RoutePolicy
    listKind: RoutePolicyList
    plural: routepolicies
    singular: routepolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.targetRefs[0].name
      name: Target
      type: string
    - jsonPath: .status.ancestors[0].conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .status.ancestors[0].conditions[?(@.type=="Accepted")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A RoutePolicy adds guards and settings to the routes of its targets. Every guard of every policy applies. Of two values for one setting, the one nearer to the route applies. Policies need Envoy 1.40 or later. On an older Envoy, a route with a guard answers 500.
        properties:
          spec:
            description: A RoutePolicy adds guards and settings to the routes of its targets. Every guard of every policy applies. Of two values for one setting, the one nearer to the route applies. Policies need Envoy 1.40 or later. On an older Envoy, a route with a guard answers 500.
            properties:
              apiKey:
                description: "`apiKey` is a guard that answers 401 unless the request has a known key."
                nullable: true
                properties:
                  clientHeader:
                    description: "`clientHeader` names a header in which the backend gets the client's name. By default, none is added."
                    type: string
                  forwardCredentials:
                    description: When `forwardCredentials` is true, the backend gets the header with the key. The default is false.
                    type: boolean
                  header:
                    description: "`header` names the header that holds the key. The default is `x-api-key`. In `authorization`, the key may follow `Bearer`."
                    type: string
                  secretRef:
                    description: "`secretRef` names a Secret with an entry for each of up to 10,000 clients. The entry's name is the client's, and its value is the key."
                    properties:
                      name:
                        description: "`name` is the name of the referenced object."
                        type: string
                    required:
                    - name
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - secretRef
                type: object
                x-kubernetes-preserve-unknown-fields: true
              basicAuth:
                description: "`basicAuth` is a guard that answers 401 unless the request has a known user name and password."
                nullable: true
                properties:
                  clientHeader:
                    description: "`clientHeader` names a header in which the backend gets the user's name. By default, none is added."
                    type: string
                  forwardCredentials:
                    description: When `forwardCredentials` is true, the backend gets the `Authorization` header. The default is false.
                    type: boolean
                  realm:
                    description: "`realm` is the name that a browser may show when it asks for the password. The default is `Restricted`."
                    type: string
                  secretRef:
                    description: "`secretRef` names a Secret whose entry `auth` lists up to 10,000 users as `htpasswd` writes them, with apr1, SHA or bcrypt of cost 12 or less."
                    properties:
                      name:
                        description: "`name` is the name of the referenced object."
                        type: string
                    required:
                    - name
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - secretRef
                type: object
                x-kubernetes-preserve-unknown-fields: true
              compression:
                description: "`compression` lists the encodings for responses in order of preference: any of `zstd`, `br` and `gzip`. An empty list turns off the compression of a broader policy."
                items:
                  description: A response may be compressed with one of these encodings.
                  enum:
                  - zstd
                  - br
                  - gzip
                  type: string
                type: array
              cors:
                description: "`cors` lets browsers call the routes from other origins. Envoy then answers preflight requests itself."
                properties:
                  allowCredentials:
                    description: When `allowCredentials` is true, cross-origin requests may carry cookies. The default is false.
                    type: boolean
                  allowHeaders:
                    description: "`allowHeaders` lists the request headers in `Access-Control-Allow-Headers`."
                    items:
                      type: string
                    type: array
                  allowMethods:
                    description: "`allowMethods` lists the methods in `Access-Control-Allow-Methods`."
                    items:
                      type: string
                    type: array
                  allowOrigins:
                    description: "`allowOrigins` lists the allowed origins. `*` allows all, and `https://*.example.com` allows the subdomains."
                    items:
                      type: string
                    type: array
                  exposeHeaders:
                    description: "`exposeHeaders` lists the response headers that scripts may read."
                    items:
                      type: string
                    type: array
                  maxAge:
                    description: "`maxAge` is the number of seconds for which a browser may cache the answer to a preflight. The default is 5."
                    format: int32
                    type: integer
                type: object
                x-kubernetes-preserve-unknown-fields: true
              errorPages:
                description: "`errorPages` lists up to 16 pages, each of which replaces the body of the responses with certain statuses."
                items:
                  description: Each entry is a page for some error statuses, whether the backend or Envoy gave them.
                  properties:
                    body:
                      description: "`body` is the page, of up to 64 KiB. A page needs exactly one of `body` and `configMapRef`."
                      type: string
                    configMapRef:
                      description: "`configMapRef` names the entry of a ConfigMap that holds the page."
                      properties:
                        key:
                          description: "`key` is the name of an entry under `data`. It may be left out if the ConfigMap has only one."
                          type: string
                        name:
                          description: "`name` is the name of the ConfigMap."
                          type: string
                      required:
                      - name
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    contentType:
                      description: "`contentType` is the page's media type. The default is `text/plain; charset=utf-8`."
                      type: string
                    status:
                      description: "`status` lists the statuses, from 400 to 599, that get this page. The response keeps its status."
                      items:
                        format: int64
                        type: integer
                      type: array
                  required:
                  - status
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              exemptPaths:
                description: "`exemptPaths` lists up to 64 paths that are free of this policy's guards, but not of any other's. A path that ends in `/` is a prefix, and any other is matched exactly."
                items:
                  type: string
                type: array
              fault:
                description: "`fault` delays or fails a share of the requests, to test their clients."
                properties:
                  abort:
                    description: "`abort` is the status, from 200 to 599, with which Envoy answers in place of the backend."
                    format: int64
                    type: integer
                  delay:
                    description: "`delay` is how long a request waits before it is forwarded, up to `5m`."
                    type: string
                  percent:
                    description: "`percent` is the share of requests that are delayed, and the share that are aborted, from 0 to 100. The default is 100."
                    type: number
                type: object
                x-kubernetes-preserve-unknown-fields: true
              forwardAuth:
                description: "`forwardAuth` is a guard that asks a service such as oauth2-proxy or Authelia about each request."
                nullable: true
                properties:
                  caSecretRef:
                    description: "`caSecretRef` names a Secret whose entry `ca.crt` verifies the server of `url`. The default is the system's root certificates where fleetgate runs."
                    properties:
                      name:
                        description: "`name` is the name of the referenced object."
                        type: string
                    required:
                    - name
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  requestHeaders:
                    description: "`requestHeaders` lists further headers of the request that the service gets."
                    items:
                      type: string
                    type: array
                  responseHeaders:
                    description: "`responseHeaders` lists the headers of the service's answer that the backend gets. A client's own copy of them is removed, except for `Authorization` and `Cookie`, which the service needs and may replace. The first one names the client for a rate limit."
                    items:
                      type: string
                    type: array
                  signInURL:
                    description: "`signInURL` is where the client is redirected if the service answers 401, with the request's URL in the query parameter `rd`. By default, the client gets the 401."
                    type: string
                  timeout:
                    description: "`timeout` is how long the service may take, up to `1m`. The default is `10s`."
                    type: string
                  url:
                    description: "`url` gets a GET with the request's cookies and `Authorization`, and with `X-Forwarded-Method`, `-Proto`, `-Host`, `-Uri` and `-For`. Any 2xx admits the request, a 5xx or no answer gives 503, and any other response goes to the client."
                    type: string
                required:
                - url
                type: object
                x-kubernetes-preserve-unknown-fields: true
              ipFilter:
                description: "`ipFilter` is a guard that answers 403 unless the client's address is allowed."
                nullable: true
                properties:
                  allow:
                    description: "`allow` lists up to 4096 addresses or CIDR ranges, and every other address is refused. By default, every address that `deny` does not list is allowed."
                    items:
                      type: string
                    nullable: true
                    type: array
                  deny:
                    description: "`deny` lists up to 4096 addresses or CIDR ranges that are refused even if `allow` has them."
                    items:
                      type: string
                    type: array
                type: object
                x-kubernetes-preserve-unknown-fields: true
              jwt:
                description: "`jwt` is a guard that answers 401 unless the request has a valid JSON Web Token in `Authorization: Bearer`."
                nullable: true
                properties:
                  claimsToHeaders:
                    additionalProperties:
                      type: string
                    description: "`claimsToHeaders` maps a claim to the header in which the backend gets it. A client's own copy of that header is removed."
                    type: object
                  forwardToken:
                    description: When `forwardToken` is true, the default, the backend gets the `Authorization` header.
                    type: boolean
                  providers:
                    description: "`providers` lists 1 to 16 token issuers. A valid token from any of them is enough."
                    items:
                      description: A provider issues JSON Web Tokens and publishes the keys that verify them.
                      properties:
                        audiences:
                          description: "`audiences` lists values, one of which the token's `aud` claim must have. By default, the audience is not checked."
                          items:
                            type: string
                          nullable: true
                          type: array
                        caSecretRef:
                          description: "`caSecretRef` names a Secret whose entry `ca.crt` verifies the server of `jwksURL`. The default is the system's root certificates where fleetgate runs."
                          properties:
                            name:
                              description: "`name` is the name of the referenced object."
                              type: string
                          required:
                          - name
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        issuer:
                          description: "`issuer` is the value that the token's `iss` claim must have. By default, the issuer is not checked."
                          nullable: true
                          type: string
                        jwksURL:
                          description: "`jwksURL` is the `http` or `https` URL of the provider's JSON Web Key Set."
                          type: string
                        name:
                          description: "`name` identifies the provider to the policy's readers. It has no other effect."
                          type: string
                      required:
                      - jwksURL
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  requireClaims:
                    additionalProperties:
                      items:
                        type: string
                      type: array
                    description: "`requireClaims` maps each claim that the token needs to the values that are allowed, and any other token gets 403. A claim that is a list needs one allowed member. Write a nested claim as `realm_access.roles`."
                    nullable: true
                    type: object
                required:
                - providers
                type: object
                x-kubernetes-preserve-unknown-fields: true
              maxRequestBody:
                description: "`maxRequestBody` is the size, such as `100Mi`, above which a request's body gets 413. The body is not buffered. By default there is no limit, and `0` turns off the limit of a broader policy."
                x-kubernetes-int-or-string: true
              oidc:
                description: "`oidc` is a guard that sends browsers to an OpenID Connect provider to log in."
                nullable: true
                properties:
                  authorizationEndpoint:
                    description: "`authorizationEndpoint` is the URL to which browsers are sent to log in. By default, it is discovered."
                    type: string
                  caSecretRef:
                    description: "`caSecretRef` names a Secret whose entry `ca.crt` verifies the provider's servers. The default is the system's root certificates where fleetgate runs."
                    properties:
                      name:
                        description: "`name` is the name of the referenced object."
                        type: string
                    required:
                    - name
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  callbackPath:
                    description: "`callbackPath` is the path, on each host of the targets, to which the provider sends the browser back. The default is `/oauth2/callback`."
                    type: string
                  clientID:
                    description: "`clientID` is the client's id at the provider."
                    type: string
                  clientSecretRef:
                    description: "`clientSecretRef` names a Secret whose entry `client_secret` holds the client's secret."
                    properties:
                      name:
                        description: "`name` is the name of the referenced object."
                        type: string
                    required:
                    - name
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  forwardToken:
                    description: "`forwardToken` chooses the token that the backend, and any `jwt` guard, gets as `Authorization: Bearer`: `ID` (the default), `Access` or `None`."
                    enum:
                    - ID
                    - Access
                    - None
                    type: string
                  issuer:
                    description: "`issuer` is the provider's URL. fleetgate reads the endpoints that are not written here from the provider's discovery document, and the URL must then be `https`."
                    type: string
                  scopes:
                    description: "`scopes` lists the scopes to request, to which `openid` is added. The default is `profile` and `email`."
                    items:
                      type: string
                    type: array
                  signOutPath:
                    description: "`signOutPath` is the path that logs the user out. The default is `/oauth2/signout`."
                    type: string
                  tokenEndpoint:
                    description: "`tokenEndpoint` is the URL at which Envoy exchanges the code for tokens. By default, it is discovered."
                    type: string
                required:
                - issuer
                - clientID
                - clientSecretRef
                type: object
                x-kubernetes-preserve-unknown-fields: true
              rateLimits:
                description: "`rateLimits` lists up to 8 guards, each of which answers 429 with `Retry-After` above a rate."
                items:
                  description: Each entry limits the rate of requests.
                  properties:
                    by:
                      description: "`by` says what has a count of its own: each `Route` resource (the default), each `ClientIP`, each `Client` as a guard named it, or each value of `{header: NAME}`."
                      x-kubernetes-preserve-unknown-fields: true
                    onFailure:
                      description: "`onFailure` says what happens to a request while the rate limit service or its store is down: `Allow` (the default), or `Deny` with 503. It applies only to `scope: Fleet`."
                      enum:
                      - Allow
                      - Deny
                      type: string
                    per:
                      description: "`per` is the period, from `50ms` to `24h`. With `scope: Fleet` it is `1s`, `1m`, `1h` or `24h`."
                      type: string
                    requests:
                      description: "`requests` is how many requests may pass in each period, at least 1."
                      format: int64
                      type: integer
                    scope:
                      description: "`scope` says who counts: each `Envoy` alone (the default), or the whole `Fleet` through its `rateLimitService`."
                      enum:
                      - Envoy
                      - Fleet
                      type: string
                  required:
                  - requests
                  - per
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                nullable: true
                type: array
              requestHeaders:
                description: "`requestHeaders` changes the headers of each request before it is forwarded."
                properties:
                  add:
                    additionalProperties:
                      type: string
                    description: "`add` maps the name of a header to a value that is added to any other."
                    type: object
                  remove:
                    description: "`remove` lists the headers to remove."
                    items:
                      type: string
                    type: array
                  set:
                    additionalProperties:
                      type: string
                    description: "`set` maps the name of a header to the value that replaces any other."
                    type: object
                type: object
                x-kubernetes-preserve-unknown-fields: true
              respond:
                description: "`respond` answers each request that passes the guards, in place of the backend. A rule that redirects keeps redirecting, and an error page for the same status replaces the body."
                properties:
                  body:
                    description: "`body` is the response's body, of up to 64 KiB. By default, it is empty."
                    type: string
                  configMapRef:
                    description: "`configMapRef` names the entry of a ConfigMap that holds the body, in place of `body`."
                    properties:
                      key:
                        description: "`key` is the name of an entry under `data`. It may be left out if the ConfigMap has only one."
                        type: string
                      name:
                        description: "`name` is the name of the ConfigMap."
                        type: string
                    required:
                    - name
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  contentType:
                    description: "`contentType` is the body's media type. The default is `text/plain; charset=utf-8`."
                    type: string
                  status:
                    description: "`status` is the response's status, from 200 to 599."
                    format: int64
                    type: integer
                required:
                - status
                type: object
                x-kubernetes-preserve-unknown-fields: true
              responseHeaders:
                description: "`responseHeaders` changes the headers of each response, including those of guards and error pages."
                properties:
                  add:
                    additionalProperties:
                      type: string
                    description: "`add` maps the name of a header to a value that is added to any other."
                    type: object
                  remove:
                    description: "`remove` lists the headers to remove."
                    items:
                      type: string
                    type: array
                  set:
                    additionalProperties:
                      type: string
                    description: "`set` maps the name of a header to the value that replaces any other."
                    type: object
                type: object
                x-kubernetes-preserve-unknown-fields: true
              retry:
                description: "`retry` makes Envoy send a failed request again, to another endpoint if there is one."
                properties:
                  attempts:
                    description: "`attempts` is how many times a request is sent again, from 0 to 10. The default is 2."
                    format: int64
                    type: integer
                  backoff:
                    description: "`backoff` is the longest wait before the first retry. Envoy waits a random time below it, and longer before each further retry. The default is `25ms`."
                    type: string
                  nonIdempotent:
                    description: When `nonIdempotent` is true, `when` and `perTry` also apply to POST, PATCH and gRPC. By default, such a request is retried only if no backend has seen it.
                    type: boolean
                  perTry:
                    description: "`perTry` is how long each try may wait for its response to begin. The default is the fleet's `responseTimeout`."
                    type: string
                  when:
                    description: "`when` lists the failures that are retried: `ConnectFailure`, `Reset`, `5xx`, or a status from 400 to 599. `Reset` includes a try that exceeds `perTry`. The default is `ConnectFailure` and `Reset`."
                    items:
                      description: IntOrString is a type that can hold an int32 or a string.  When used in JSON or YAML marshalling and unmarshalling, it produces or consumes the inner type.  This allows you to have, for example, a JSON field that can accept a name or number.
                      x-kubernetes-int-or-string: true
                    type: array
                type: object
                x-kubernetes-preserve-unknown-fields: true
              targetRefs:
                description: "`targetRefs` lists up to 64 resources in the policy's own namespace: an EnvoyFleet, Gateway, ListenerSet, StaticRoute, API, Ingress, HTTPRoute, GRPCRoute, TLSRoute, TCPRoute or UDPRoute. A policy that only `ExtensionRef` filters name needs none."
                items:
                  description: Each entry names a resource that the policy applies to.
                  properties:
                    group:
                      description: "`group` is the target's API group. By default, it follows from `kind`."
                      type: string
                    kind:
                      description: "`kind` is the target's kind."
                      type: string
                    name:
                      description: "`name` is the name of the target, which is in the policy's own namespace."
                      type: string
                    sectionName:
                      description: "`sectionName` narrows the target to a listener, a named rule, a path of a StaticRoute or an Ingress, an API's `operationId` or a Service's named port. By default, the policy applies to the whole target."
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              timeouts:
                description: "`timeouts` limits how long a request may take. The defaults are those of the fleet's `connections`."
                properties:
                  idle:
                    description: "`idle` limits how long a request or a WebSocket may pass no data. `0s` means no limit."
                    type: string
                  request:
                    description: "`request` limits the time from the end of the request to the end of the response, over all tries. `0s` means no limit."
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: The status reports whether the policy applies, in the form that Gateway API gives its policies. fleetgate writes it.
            properties:
              ancestors:
                description: "`ancestors` has an entry for each target, up to 16. Those with a fault come first."
                items:
                  description: Each entry reports on one target of the policy.
                  properties:
                    ancestorRef:
                      additionalProperties:
                        type: string
                      description: "`ancestorRef` names the target by `group`, `kind`, `namespace`, `name` and `sectionName`."
                      type: object
                    conditions:
                      description: "`conditions` holds the Kubernetes conditions `Accepted` and `ResolvedRefs`, and `Warning` if there is one."
                      items:
                        properties:
                          lastTransitionTime:
                            format: date-time
                            type: string
                          message:
                            type: string
                          observedGeneration:
                            format: int64
                            type: integer
                          reason:
                            type: string
                          status:
                            type: string
                          type:
                            type: string
                        required:
                        - lastTransitionTime
                        - message
                        - reason
                        - status
                        - type
                        type: object
                      type: array
                    controllerName:
                      description: "`controllerName` is the name of fleetgate's controller."
                      type: string
                  required:
                  - ancestorRef
                  - controllerName
                  - conditions
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: backendpolicies.fleetgate.dev
spec:
  group: fleetgate.dev
  names:
    categories:
    - fleetgate
    kind: BackendPolicy
    listKind: BackendPolicyList
    plural: backendpolicies
    singular: backendpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.targetRefs[0].name
      name: Target
      type: string
    - jsonPath: .status.ancestors[0].conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .status.ancestors[0].conditions[?(@.type=="Accepted")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A BackendPolicy sets how Envoy chooses the endpoints of a backend, checks them and connects to them.
        properties:
          spec:
            description: A BackendPolicy sets how Envoy chooses the endpoints of a backend, checks them and connects to them.
            properties:
              connection:
                description: "`connection` configures the connections to the endpoints. The defaults are those of the fleet's `connections`."
                properties:
                  connectTimeout:
                    description: "`connectTimeout` is how long connecting may take, including the TLS handshake. `0s` is not allowed."
                    type: string
                  idleTimeout:
                    description: "`idleTimeout` is how long an unused connection is kept. `0s` means no limit."
                    type: string
                  maxRequests:
                    description: "`maxRequests` is how many requests one connection carries before Envoy closes it, at least 1."
                    format: int64
                    type: integer
                  proxyProtocol:
                    description: "`proxyProtocol`, `V1` or `V2`, starts each connection with the client's address. Clients then no longer share connections to the backend."
                    enum:
                    - V1
                    - V2
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              healthCheck:
                description: "`healthCheck` makes each Envoy probe each endpoint, and avoid those that fail. It needs exactly one of `path`, `grpc` and `tcp`."
                properties:
                  grpc:
                    description: "`grpc` calls gRPC's health service. Write `{}` to ask about the whole server. A backend that Envoy does not reach by HTTP/2 gets the `tcp` check instead."
                    properties:
                      service:
                        description: "`service` is the name of the gRPC service to ask about. By default, the check asks about the whole server."
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  healthyAfter:
                    description: "`healthyAfter` is how many checks in a row must pass before an endpoint is used again, from 1 to 100. The default is 1."
                    format: int64
                    type: integer
                  interval:
                    description: "`interval` is the time between two checks, at least `100ms`. The default is `5s`."
                    type: string
                  path:
                    description: "`path` gets a GET, and a status from 200 to 399 passes."
                    type: string
                  tcp:
                    description: "`tcp`, written as `{}`, only opens a connection."
                    type: object
                  timeout:
                    description: "`timeout` is how long a check may take. The default is `1s`."
                    type: string
                  unhealthyAfter:
                    description: "`unhealthyAfter` is how many checks in a row must go unanswered before an endpoint is avoided, from 1 to 100. The default is 2. An answer that fails counts at once."
                    format: int64
                    type: integer
                type: object
                x-kubernetes-preserve-unknown-fields: true
              limits:
                description: "`limits` sets how much each Envoy asks of the backend at once. A request above a limit gets 503. By default, there is no limit."
                properties:
                  connections:
                    description: "`connections` limits the open connections, and is at least 1. Further requests wait for a connection."
                    format: int64
                    type: integer
                  pendingRequests:
                    description: "`pendingRequests` limits the requests that wait for a connection, and is at least 1."
                    format: int64
                    type: integer
                  requests:
                    description: "`requests` limits the requests in progress, and is at least 1."
                    format: int64
                    type: integer
                type: object
                x-kubernetes-preserve-unknown-fields: true
              loadBalancer:
                description: "`loadBalancer` chooses among the endpoints. The default is `RoundRobin`, or a hash of the client's address for a Service with `sessionAffinity: ClientIP`."
                properties:
                  by:
                    description: "`by` is what `ConsistentHash` hashes: `ClientIP` (the default), `{header: NAME}`, `{cookie: NAME}` or `{queryParameter: NAME}`. A request without that value goes to a random endpoint."
                    x-kubernetes-preserve-unknown-fields: true
                  slowStart:
                    description: "`slowStart` is the time over which a new endpoint's share grows to the full one. It applies only to `RoundRobin` and `LeastRequest`."
                    type: string
                  type:
                    description: "`type` is `RoundRobin` (the default), `LeastRequest`, `Random` or `ConsistentHash`."
                    enum:
                    - RoundRobin
                    - LeastRequest
                    - Random
                    - ConsistentHash
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              outlierDetection:
                description: "`outlierDetection` makes each Envoy avoid an endpoint whose responses keep failing."
                properties:
                  consecutiveErrors:
                    description: "`consecutiveErrors` is how many 5xx responses, resets or timeouts in a row eject an endpoint, from 1 to 1000. The default is 5."
                    format: int64
                    type: integer
                  ejectFor:
                    description: "`ejectFor` is how long the first ejection lasts, at least `1s`. Repeated ones last up to ten times as long. The default is `30s`."
                    type: string
                  maxEjectedPercent:
                    description: "`maxEjectedPercent` is the share of the endpoints that may be ejected at once, from 0 to 100. The default is 50."
                    format: int64
                    type: integer
                type: object
                x-kubernetes-preserve-unknown-fields: true
              stickyCookie:
                description: "`stickyCookie` keeps a client on one endpoint for as long as that endpoint is healthy."
                properties:
                  maxAge:
                    description: "`maxAge` is how long the cookie lasts, in whole seconds. By default, it lasts until the browser closes."
                    type: string
                  name:
                    description: "`name` is the name of the cookie. Give each backend of a host its own."
                    type: string
                required:
                - name
                type: object
                x-kubernetes-preserve-unknown-fields: true
              targetRefs:
                description: "`targetRefs` lists 1 to 64 resources in the policy's own namespace. Each is a Service, or a StaticRoute or an API for the backends that it names with `host`. This field is required."
                items:
                  description: Each entry names a resource that the policy applies to.
                  properties:
                    group:
                      description: "`group` is the target's API group. By default, it follows from `kind`."
                      type: string
                    kind:
                      description: "`kind` is the target's kind."
                      type: string
                    name:
                      description: "`name` is the name of the target, which is in the policy's own namespace."
                      type: string
                    sectionName:
                      description: "`sectionName` narrows the target to a listener, a named rule, a path of a StaticRoute or an Ingress, an API's `operationId` or a Service's named port. By default, the policy applies to the whole target."
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              zones:
                description: "With `zones: PreferLocal`, an Envoy uses the endpoints in its own zone while enough of them are healthy. The default is `Any`, unless the Service's `trafficDistribution` is `PreferClose` or `PreferSameZone`."
                enum:
                - Any
                - PreferLocal
                type: string
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: The status reports whether the policy applies, in the form that Gateway API gives its policies. fleetgate writes it.
            properties:
              ancestors:
                description: "`ancestors` has an entry for each target, up to 16. Those with a fault come first."
                items:
                  description: Each entry reports on one target of the policy.
                  properties:
                    ancestorRef:
                      additionalProperties:
                        type: string
                      description: "`ancestorRef` names the target by `group`, `kind`, `namespace`, `name` and `sectionName`."
                      type: object
                    conditions:
                      description: "`conditions` holds the Kubernetes conditions `Accepted` and `ResolvedRefs`, and `Warning` if there is one."
                      items:
                        properties:
                          lastTransitionTime:
                            format: date-time
                            type: string
                          message:
                            type: string
                          observedGeneration:
                            format: int64
                            type: integer
                          reason:
                            type: string
                          status:
                            type: string
                          type:
                            type: string
                        required:
                        - lastTransitionTime
                        - message
                        - reason
                        - status
                        - type
                        type: object
                      type: array
                    controllerName:
                      description: "`controllerName` is the name of fleetgate's controller."
                      type: string
                  required:
                  - ancestorRef
                  - controllerName
                  - conditions
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
