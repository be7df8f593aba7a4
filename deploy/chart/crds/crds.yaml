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
        description: A set of Envoys with one configuration.
        properties:
          spec:
            description: A set of Envoys with one configuration.
            properties:
              accesslog:
                description: An access log, on Envoy's stdout.
                properties:
                  format:
                    description: Which of the two templates is used.
                    enum:
                    - text
                    - json
                    type: string
                  json_template:
                    additionalProperties:
                      type: string
                    description: Key to Envoy format string. It replaces the whole default.
                    type: object
                  text_template:
                    description: "An Envoy format string, used as is: end it with a newline."
                    type: string
                required:
                - format
                type: object
                x-kubernetes-preserve-unknown-fields: true
              affinity:
                description: Copied to the pods.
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
                description: Kusk 1.0's mocking sidecar. It has no effect.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              annotations:
                additionalProperties:
                  type: string
                description: Put on the pods.
                type: object
              connections:
                description: Timeouts, limits and retries, for the connections of clients and to backends.
                properties:
                  bufferLimitKiB:
                    description: How much Envoy buffers for a connection before it stops reading from the other side. The default is 32.
                    format: int64
                    maximum: 65536
                    minimum: 16
                    type: integer
                  http2MaxConcurrentStreams:
                    description: How many requests a client may have open on one HTTP/2 connection. The default is 100.
                    format: int64
                    maximum: 100000
                    minimum: 1
                    type: integer
                  http2StreamWindowKiB:
                    description: How much a peer may send on one HTTP/2 stream before Envoy has passed it on. The default is 64.
                    format: int64
                    maximum: 65536
                    minimum: 64
                    type: integer
                  idleTimeout:
                    description: How long a client's connection stays open without a request. The default is `620s`, and `0s` is no limit.
                    type: string
                  maxConnections:
                    description: How many client connections one Envoy accepts. The default is 250000. A change needs a new bootstrap.
                    format: int64
                    maximum: 100000000
                    minimum: 1
                    type: integer
                  maxHeaders:
                    description: The largest number of headers in a request or a response. The default is 1000.
                    format: int64
                    maximum: 5000
                    minimum: 32
                    type: integer
                  maxHeadersKiB:
                    description: The largest size of all the headers of a request or a response. The default is 128.
                    format: int64
                    maximum: 240
                    minimum: 8
                    type: integer
                  memoryLimit:
                    description: |-
                      The memory that one Envoy may use, from which its overload manager is sized. The default is
                      `resources.limits.memory`. A change needs a new bootstrap.
                    x-kubernetes-int-or-string: true
                  requestHeadersTimeout:
                    description: How long a client may take to send a request's headers. The default is `30s`, and `0s` is no limit.
                    type: string
                  streamIdleTimeout:
                    description: How long a request or a WebSocket may pass no data. The default is `5m`, and `0s` is no limit.
                    type: string
                  tcpKeepalive:
                    description: TCP keepalive finds the clients and the backends that vanished without closing their connections.
                    properties:
                      idleSeconds:
                        description: How long a connection is silent before the first probe. The default is 60, and 0 turns keepalive off.
                        format: int64
                        maximum: 32767
                        minimum: 0
                        type: integer
                      intervalSeconds:
                        description: The time between two probes. The default is 10.
                        format: int64
                        maximum: 32767
                        minimum: 1
                        type: integer
                      probes:
                        description: How many unanswered probes close the connection. The default is 3.
                        format: int64
                        maximum: 127
                        minimum: 1
                        type: integer
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  tlsHandshakeTimeout:
                    description: How long a client may take to finish a TLS handshake. The default is `10s`, and `0s` is no limit.
                    type: string
                  upstream:
                    description: These settings apply between Envoy and the backends.
                    properties:
                      connectTimeout:
                        description: How long connecting to an endpoint may take, with its TLS handshake. The default is `5s`.
                        type: string
                      idleTimeout:
                        description: How long an unused HTTP/1.1 connection is kept for another request. The default is `4s`, and `0s` is no limit.
                        type: string
                      minRetryConcurrency:
                        description: How many retries to a backend may be open at once, whatever that share is. The default is 1000.
                        format: int64
                        maximum: 1000000
                        minimum: 0
                        type: integer
                      responseTimeout:
                        description: |-
                          How long a route without a timeout of its own waits for a response to begin. The default is `15s`, and `0s` is
                          no limit.
                        type: string
                      retries:
                        description: How often a failure that is safe to retry is retried, on a route that sets no retries. The default is 2.
                        format: int64
                        maximum: 10
                        minimum: 0
                        type: integer
                      retryBudgetPercent:
                        description: The share of a backend's open requests that may be retries. The default is 50.
                        format: int64
                        maximum: 100
                        minimum: 0
                        type: integer
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              controlPlane:
                description: How this fleet's Envoys reach fleetgate.
                properties:
                  authentications:
                    description: How its Envoys may prove their fleet. The default is `mtls`.
                    items:
                      enum:
                      - mtls
                      - token
                      type: string
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: set
                  caBundle:
                    description: "The authorities that its Envoys trust for xDS, in place of fleetgate's own: PEM, or that in base64."
                    type: string
                  host:
                    description: "Replaces the host in this fleet's bootstrap: a DNS name or an IP address."
                    maxLength: 253
                    minLength: 1
                    pattern: ^([A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*\.?|\[?[0-9A-Fa-f.]*:[0-9A-Fa-f.]*:[0-9A-Fa-f:.]*\]?)$
                    type: string
                  port:
                    description: Replaces the port in this fleet's bootstrap.
                    format: int64
                    maximum: 65535
                    minimum: 1
                    type: integer
                type: object
                x-kubernetes-preserve-unknown-fields: true
              default:
                description: Takes the routes that name no fleet and have several candidates.
                type: boolean
              domains:
                description: Admits only routes whose every host is one of these or under one.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: set
              external:
                description: The address that clients use, if an Ingress, a CDN or a load balancer that remaps ports stands in front.
                properties:
                  hostname:
                    description: A DNS name or an IP address.
                    type: string
                  httpPort:
                    description: The default is 80, or the Service's own unless its type is `ClusterIP`.
                    format: int64
                    maximum: 65535
                    minimum: 1
                    type: integer
                  httpsPort:
                    description: The default is 443, or the Service's own unless its type is `ClusterIP`.
                    format: int64
                    maximum: 65535
                    minimum: 1
                    type: integer
                type: object
                x-kubernetes-preserve-unknown-fields: true
              front:
                description: How what stands in front tells of the client's address and scheme.
                properties:
                  endsTlsOn:
                    description: The `targetPort`s to which a load balancer sends what it received by TLS.
                    items:
                      format: int64
                      type: integer
                    type: array
                  proxyProtocol:
                    description: Every connection starts with a PROXY protocol header, of version 1 or 2.
                    type: boolean
                  trustedHops:
                    description: How many HTTP proxies stand in front. Their `X-Forwarded-*`, `Forwarded` and `X-Real-IP` are believed.
                    maximum: 255
                    minimum: 0
                    type: integer
                  trustsCurrentUser:
                    description: What stands in front authenticates users, so its `x-current-user` reaches the backends.
                    type: boolean
                type: object
                x-kubernetes-preserve-unknown-fields: true
              hostOwnership:
                description: With `Namespace`, a host belongs to the namespace of its oldest route. The default is `Shared`.
                enum:
                - Shared
                - Namespace
                type: string
              image:
                description: The Envoy image, of version 1.36 or later. The default is a current official one.
                type: string
              ipFamily:
                description: For listeners, probes, the Service, DNS and the choice of endpoints. The default is `IPv4`.
                enum:
                - IPv4
                - IPv6
                - DualStack
                type: string
              managed:
                description: False if you run the Envoys yourself. The default is true.
                type: boolean
              namespaceSelector:
                description: Admits only routes from namespaces with these labels.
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
                description: Copied to the pods.
                type: object
              paths:
                description: How paths are normalised before they are matched.
                properties:
                  escapedSlashes:
                    description: What happens to `%2F`. The default is `Keep`.
                    enum:
                    - Keep
                    - Reject
                    - Unescape
                    type: string
                  mergeSlashes:
                    description: Turns `//` into `/`. The default is true.
                    type: boolean
                type: object
                x-kubernetes-preserve-unknown-fields: true
              resources:
                description: Of the Envoy container.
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
              routeSelector:
                description: Admits only routes with these labels.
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
                description: "`Shared`, the default, serves one route table. `PerHost` serves one for each host."
                enum:
                - Shared
                - PerHost
                type: string
              service:
                description: The fleet's Service, and the ports on which its Envoys listen.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Put on the Service.
                    type: object
                  externalTrafficPolicy:
                    description: Used only with the types `NodePort` and `LoadBalancer`.
                    enum:
                    - Cluster
                    - Local
                    type: string
                  loadBalancerIP:
                    description: Used only with the type `LoadBalancer`.
                    type: string
                  ports:
                    description: Envoy listens on each numeric `targetPort`. A named or absent one means 8080.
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
                    description: The default is `ClusterIP`.
                    enum:
                    - ClusterIP
                    - NodePort
                    - LoadBalancer
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              size:
                description: The number of Envoys. Leave it out to let an autoscaler decide.
                format: int32
                minimum: 1
                type: integer
              telemetry:
                description: Metrics and traces of the fleet's Envoys.
                properties:
                  metricsPort:
                    description: Each Envoy serves `/metrics` there, and nothing else. It is set in the bootstrap, so a change needs a restart.
                    format: int64
                    maximum: 65535
                    minimum: 1
                    type: integer
                  routeStats:
                    description: Counts and times the requests of each route. Each costs every Envoy memory.
                    type: boolean
                  tracing:
                    description: Sends traces to an OpenTelemetry collector. A change drains the fleet's connections.
                    properties:
                      collector:
                        description: Its OTLP port for gRPC, usually 4317.
                        properties:
                          host:
                            description: A DNS name or an IP address.
                            properties:
                              hostname:
                                description: A DNS name or an IP address.
                                type: string
                              port:
                                description: The port to connect to.
                                format: int64
                                maximum: 65535
                                minimum: 1
                                type: integer
                              weight:
                                description: Has no effect on a lone upstream.
                                minimum: 0
                                type: integer
                            required:
                            - hostname
                            - port
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          service:
                            description: A Kubernetes Service.
                            properties:
                              name:
                                description: The name of the Service.
                                type: string
                              namespace:
                                description: Its namespace.
                                type: string
                              port:
                                description: One of its ports, not a targetPort.
                                format: int64
                                maximum: 65535
                                minimum: 1
                                type: integer
                              weight:
                                description: Has no effect on a lone upstream.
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
                        description: Of the requests that bring no decision in `traceparent`. The default is 100.
                        maximum: 100
                        minimum: 0
                        type: number
                      serviceName:
                        description: The default is the fleet's id.
                        type: string
                    required:
                    - collector
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              template:
                description: True if it only lends its settings to the Gateways whose `parametersRef` names it, and is no fleet itself.
                type: boolean
              terminationGracePeriodSeconds:
                description: How long a stopping pod has. It drains for all but the last 5 s of that. The default is 30.
                format: int64
                minimum: 0
                type: integer
              tls:
                description: Certificates, and what is asked of clients. Every port carries both HTTP and HTTPS.
                properties:
                  cipherSuites:
                    description: For TLS 1.2 and older, in Envoy's names.
                    items:
                      type: string
                    type: array
                  clientValidation:
                    description: Client certificates, for every host of the fleet.
                    properties:
                      allowedSubjectAltNames:
                        description: DNS names, URIs, e-mail or IP addresses. A certificate must have one of them. Unchecked if absent.
                        items:
                          type: string
                        type: array
                      caSecret:
                        description: A Secret with the entry `ca.crt`.
                        properties:
                          name:
                            description: The name of the object.
                            maxLength: 253
                            minLength: 1
                            type: string
                          namespace:
                            description: Its namespace.
                            maxLength: 63
                            minLength: 1
                            type: string
                        required:
                        - name
                        - namespace
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      required:
                        description: With false, a client may come without a certificate. The default is true.
                        type: boolean
                    required:
                    - caSecret
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  defaultCertificate:
                    description: A Secret whose certificate serves the clients that send no server name, or one that no other certificate has.
                    properties:
                      name:
                        description: The name of the object.
                        maxLength: 253
                        minLength: 1
                        type: string
                      namespace:
                        description: Its namespace.
                        maxLength: 63
                        minLength: 1
                        type: string
                    required:
                    - name
                    - namespace
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  httpsRedirect:
                    description: Sends the plain HTTP requests of every host to HTTPS.
                    type: boolean
                  https_redirect_hosts:
                    description: Entries of the routes' `hosts` whose plain HTTP requests are sent to HTTPS.
                    items:
                      type: string
                    type: array
                  tlsMaximumProtocolVersion:
                    description: "`TLSv1_0` to `TLSv1_3`. The default is `TLSv1_3`."
                    type: string
                  tlsMinimumProtocolVersion:
                    description: "`TLSv1_0` to `TLSv1_3`. The default is `TLSv1_2`."
                    type: string
                  tlsSecrets:
                    description: Secrets with the entries `tls.crt` and `tls.key`. Each serves the DNS names of its certificate.
                    items:
                      properties:
                        namespace:
                          description: Its namespace.
                          type: string
                        secretRef:
                          description: The name of the Secret.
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
                description: Copied to the pods.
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
                description: Makes it the hub or a site of reverse tunnels. It needs the feature gate `ReverseTunnel`.
                properties:
                  acceptPort:
                    description: "Of a hub: where its Envoys accept the sites' tunnels. It joins the fleet's Service."
                    format: int64
                    maximum: 65535
                    minimum: 1
                    type: integer
                  host:
                    description: "Of a site: the hub's DNS name or IP address, as the site sees it."
                    maxLength: 253
                    minLength: 1
                    type: string
                  hub:
                    description: "Of a site: the EnvoyFleet that is its hub."
                    properties:
                      name:
                        description: The name of the object.
                        maxLength: 253
                        minLength: 1
                        type: string
                      namespace:
                        description: Its namespace.
                        maxLength: 63
                        minLength: 1
                        type: string
                    required:
                    - name
                    - namespace
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  port:
                    description: "Of a site: the port that leads to the hub's `acceptPort`."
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
            type: object
            x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-validations:
            - message: "a managed fleet needs `service`; add it, or set `managed: false`"
              optionalOldSelf: true
              rule: oldSelf.hasValue() || (has(self.service) || (has(self.managed) && !self.managed) || (has(self.template) && self.template))
          status:
            description: What became of the fleet.
            properties:
              addresses:
                description: "Those of its Service: the load balancer's, or for the other types the cluster IPs."
                items:
                  properties:
                    type:
                      description: What `value` is.
                      enum:
                      - IPAddress
                      - Hostname
                      type: string
                    value:
                      description: The address.
                      type: string
                  required:
                  - type
                  - value
                  type: object
                type: array
              attachedRoutes:
                description: The route resources assigned to it.
                minimum: 0
                type: integer
              certificates:
                description: Those that it serves, its CustomDomains' too.
                items:
                  properties:
                    expires:
                      description: In RFC 3339 form.
                      type: string
                    secret:
                      description: As `<namespace>/<name>`.
                      type: string
                  required:
                  - secret
                  - expires
                  type: object
                type: array
              conditions:
                description: "`Accepted`, `ResolvedRefs`, `Deployed` and `Programmed`."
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
                description: Over all replicas of fleetgate.
                minimum: 0
                type: integer
              hint:
                description: Advice about its settings, if there is any.
                type: string
              state:
                description: "`Deployed` or `Failed`, as in Kusk. The conditions say more."
                type: string
              syncedEnvoys:
                description: Of those, the ones that have acknowledged its current listeners, routes and clusters.
                minimum: 0
                type: integer
              urls:
                description: Where clients reach it.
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
        description: Routes described by an OpenAPI document.
        properties:
          spec:
            description: Routes described by an OpenAPI document.
            properties:
              fleet:
                description: The EnvoyFleet that serves this API. If it is left out, admission fills in the only candidate.
                properties:
                  name:
                    description: The name of the object.
                    maxLength: 253
                    minLength: 1
                    type: string
                  namespace:
                    description: Its namespace.
                    maxLength: 63
                    minLength: 1
                    type: string
                required:
                - name
                - namespace
                type: object
                x-kubernetes-preserve-unknown-fields: true
              spec:
                description: The OpenAPI document, as YAML or JSON text.
                type: string
            required:
            - spec
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: What became of the route.
            properties:
              conditions:
                description: "`Accepted`, `ResolvedRefs` and `Programmed`."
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
                description: The id of the fleet that serves it.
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
        description: "Routes written out by hand: either `paths`, or one `upstream` for every path."
        properties:
          spec:
            description: "Routes written out by hand: either `paths`, or one `upstream` for every path."
            properties:
              auth:
                description: Guards every operation that has no `auth` of its own.
                properties:
                  auth-upstream:
                    description: The older spelling of `custom`.
                    properties:
                      host:
                        description: The service, which is called by plain HTTP. Required.
                        properties:
                          hostname:
                            description: A DNS name or an IP address.
                            type: string
                          path:
                            description: Has no effect.
                            type: string
                          port:
                            description: The port to connect to.
                            format: int64
                            type: integer
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      path_prefix:
                        description: Put before the request's path in the check.
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  cloudentity:
                    description: Refused. Use `custom`.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  custom:
                    description: Asks a service of yours about each request.
                    properties:
                      host:
                        description: The service, which is called by plain HTTP. Required.
                        properties:
                          hostname:
                            description: A DNS name or an IP address.
                            type: string
                          path:
                            description: Has no effect.
                            type: string
                          port:
                            description: The port to connect to.
                            format: int64
                            type: integer
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      path_prefix:
                        description: Put before the request's path in the check.
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  enabled:
                    description: False turns off the auth of an outer level.
                    type: boolean
                  jwt:
                    description: Requires a JSON Web Token.
                    properties:
                      providers:
                        description: A token of any one of them will do.
                        items:
                          properties:
                            audiences:
                              description: The token must have one of them. Unchecked if absent.
                              items:
                                type: string
                              type: array
                            ca_secret:
                              description: A Secret whose entry `ca.crt` replaces the system's roots for `jwks`.
                              properties:
                                name:
                                  description: The name of the object.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                namespace:
                                  description: Its namespace.
                                  maxLength: 63
                                  minLength: 1
                                  type: string
                              required:
                              - name
                              - namespace
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            default:
                              description: Has no effect.
                              type: boolean
                            forwardJWT:
                              description: Keeps the token for the upstream.
                              type: boolean
                            issuer:
                              description: Unchecked if absent.
                              type: string
                            jwks:
                              description: The URL of its keys. Required.
                              type: string
                            name:
                              description: Required.
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  oauth2:
                    description: Sends browsers to log in.
                    properties:
                      auth_scopes:
                        description: The default is `user`.
                        items:
                          type: string
                        type: array
                      authorization_endpoint:
                        description: The URL to which browsers are sent. Required.
                        type: string
                      ca_secret:
                        description: A Secret whose entry `ca.crt` replaces the system's roots for `token_endpoint`.
                        properties:
                          name:
                            description: The name of the object.
                            maxLength: 253
                            minLength: 1
                            type: string
                          namespace:
                            description: Its namespace.
                            maxLength: 63
                            minLength: 1
                            type: string
                        required:
                        - name
                        - namespace
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      credentials:
                        description: Required.
                        properties:
                          client_id:
                            description: Required.
                            type: string
                          client_secret:
                            description: Whoever may read this resource can read it. Prefer `client_secret_ref`.
                            type: string
                          client_secret_ref:
                            description: A Secret with the entry `client_secret`.
                            properties:
                              name:
                                description: The name of the object.
                                maxLength: 253
                                minLength: 1
                                type: string
                              namespace:
                                description: Its namespace.
                                maxLength: 63
                                minLength: 1
                                type: string
                            required:
                            - name
                            - namespace
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          cookie_names:
                            description: For two logins on one host.
                            properties:
                              bearer_token:
                                description: The default is `BearerToken`.
                                type: string
                              oauth_expires:
                                description: The default is `OauthExpires`.
                                type: string
                              oauth_hmac:
                                description: The default is `OauthHMAC`.
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          hmac_secret:
                            description: Mixed into the cookie key, so changing it logs everyone out.
                            type: string
                          token_secret:
                            description: Of Kusk 1.2 and 1.3. Has no effect.
                            type: string
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      forward_bearer_token:
                        description: "Sends the token upstream as `Authorization: Bearer`."
                        type: boolean
                      pass_through_matcher:
                        description: Request targets, with their query, that need no login.
                        items:
                          type: string
                        type: array
                      redirect_path_matcher:
                        description: The path of that callback, as Envoy sees it. Required.
                        type: string
                      redirect_uri:
                        description: "Where the provider sends the browser back to: a path on the request's host, or a URL. Required."
                        type: string
                      resources:
                        description: Sent to the provider as `resource`.
                        items:
                          type: string
                        type: array
                      signout_path:
                        description: The path that logs out. Required.
                        type: string
                      token_cookies:
                        description: |-
                          How the browser's cookies hold the tokens. The default is `Plain`, which fits tokens of up to 4,000 bytes.
                          `Encrypted` fits 3,000. `None` keeps no token, so it fits any, but Envoy can neither forward nor refresh one.
                        enum:
                        - Plain
                        - Encrypted
                        - None
                        type: string
                      token_endpoint:
                        description: The URL at which Envoy redeems the code. Required.
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  path_prefix:
                    description: The older spelling of `custom.path_prefix`.
                    type: string
                  scheme:
                    description: "Up to Kusk 1.3: `basic` for `auth-upstream`, or `oauth2`."
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              fleet:
                description: The EnvoyFleet that serves this route. If it is left out, admission fills in the only candidate.
                properties:
                  name:
                    description: The name of the object.
                    maxLength: 253
                    minLength: 1
                    type: string
                  namespace:
                    description: Its namespace.
                    maxLength: 63
                    minLength: 1
                    type: string
                required:
                - name
                - namespace
                type: object
                x-kubernetes-preserve-unknown-fields: true
              hosts:
                description: Names, IP addresses, or names with `*` at one end. The default is `*`.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: set
              paths:
                additionalProperties:
                  additionalProperties:
                    description: What happens to the requests of one path and method.
                    properties:
                      auth:
                        description: "Replaces the route's `auth`. With `enabled: false`, this operation is open."
                        properties:
                          auth-upstream:
                            description: The older spelling of `custom`.
                            properties:
                              host:
                                description: The service, which is called by plain HTTP. Required.
                                properties:
                                  hostname:
                                    description: A DNS name or an IP address.
                                    type: string
                                  path:
                                    description: Has no effect.
                                    type: string
                                  port:
                                    description: The port to connect to.
                                    format: int64
                                    type: integer
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              path_prefix:
                                description: Put before the request's path in the check.
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          cloudentity:
                            description: Refused. Use `custom`.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          custom:
                            description: Asks a service of yours about each request.
                            properties:
                              host:
                                description: The service, which is called by plain HTTP. Required.
                                properties:
                                  hostname:
                                    description: A DNS name or an IP address.
                                    type: string
                                  path:
                                    description: Has no effect.
                                    type: string
                                  port:
                                    description: The port to connect to.
                                    format: int64
                                    type: integer
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              path_prefix:
                                description: Put before the request's path in the check.
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          enabled:
                            description: False turns off the auth of an outer level.
                            type: boolean
                          jwt:
                            description: Requires a JSON Web Token.
                            properties:
                              providers:
                                description: A token of any one of them will do.
                                items:
                                  properties:
                                    audiences:
                                      description: The token must have one of them. Unchecked if absent.
                                      items:
                                        type: string
                                      type: array
                                    ca_secret:
                                      description: A Secret whose entry `ca.crt` replaces the system's roots for `jwks`.
                                      properties:
                                        name:
                                          description: The name of the object.
                                          maxLength: 253
                                          minLength: 1
                                          type: string
                                        namespace:
                                          description: Its namespace.
                                          maxLength: 63
                                          minLength: 1
                                          type: string
                                      required:
                                      - name
                                      - namespace
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    default:
                                      description: Has no effect.
                                      type: boolean
                                    forwardJWT:
                                      description: Keeps the token for the upstream.
                                      type: boolean
                                    issuer:
                                      description: Unchecked if absent.
                                      type: string
                                    jwks:
                                      description: The URL of its keys. Required.
                                      type: string
                                    name:
                                      description: Required.
                                      type: string
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          oauth2:
                            description: Sends browsers to log in.
                            properties:
                              auth_scopes:
                                description: The default is `user`.
                                items:
                                  type: string
                                type: array
                              authorization_endpoint:
                                description: The URL to which browsers are sent. Required.
                                type: string
                              ca_secret:
                                description: A Secret whose entry `ca.crt` replaces the system's roots for `token_endpoint`.
                                properties:
                                  name:
                                    description: The name of the object.
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                  namespace:
                                    description: Its namespace.
                                    maxLength: 63
                                    minLength: 1
                                    type: string
                                required:
                                - name
                                - namespace
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              credentials:
                                description: Required.
                                properties:
                                  client_id:
                                    description: Required.
                                    type: string
                                  client_secret:
                                    description: Whoever may read this resource can read it. Prefer `client_secret_ref`.
                                    type: string
                                  client_secret_ref:
                                    description: A Secret with the entry `client_secret`.
                                    properties:
                                      name:
                                        description: The name of the object.
                                        maxLength: 253
                                        minLength: 1
                                        type: string
                                      namespace:
                                        description: Its namespace.
                                        maxLength: 63
                                        minLength: 1
                                        type: string
                                    required:
                                    - name
                                    - namespace
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  cookie_names:
                                    description: For two logins on one host.
                                    properties:
                                      bearer_token:
                                        description: The default is `BearerToken`.
                                        type: string
                                      oauth_expires:
                                        description: The default is `OauthExpires`.
                                        type: string
                                      oauth_hmac:
                                        description: The default is `OauthHMAC`.
                                        type: string
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  hmac_secret:
                                    description: Mixed into the cookie key, so changing it logs everyone out.
                                    type: string
                                  token_secret:
                                    description: Of Kusk 1.2 and 1.3. Has no effect.
                                    type: string
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              forward_bearer_token:
                                description: "Sends the token upstream as `Authorization: Bearer`."
                                type: boolean
                              pass_through_matcher:
                                description: Request targets, with their query, that need no login.
                                items:
                                  type: string
                                type: array
                              redirect_path_matcher:
                                description: The path of that callback, as Envoy sees it. Required.
                                type: string
                              redirect_uri:
                                description: "Where the provider sends the browser back to: a path on the request's host, or a URL. Required."
                                type: string
                              resources:
                                description: Sent to the provider as `resource`.
                                items:
                                  type: string
                                type: array
                              signout_path:
                                description: The path that logs out. Required.
                                type: string
                              token_cookies:
                                description: |-
                                  How the browser's cookies hold the tokens. The default is `Plain`, which fits tokens of up to 4,000 bytes.
                                  `Encrypted` fits 3,000. `None` keeps no token, so it fits any, but Envoy can neither forward nor refresh one.
                                enum:
                                - Plain
                                - Encrypted
                                - None
                                type: string
                              token_endpoint:
                                description: The URL at which Envoy redeems the code. Required.
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          path_prefix:
                            description: The older spelling of `custom.path_prefix`.
                            type: string
                          scheme:
                            description: "Up to Kusk 1.3: `basic` for `auth-upstream`, or `oauth2`."
                            type: string
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      redirect:
                        description: Redirects the client. It wins over `route`.
                        properties:
                          host_redirect:
                            description: The new host.
                            type: string
                          path_redirect:
                            description: Replaces the whole path.
                            type: string
                          port_redirect:
                            description: The new port.
                            format: int64
                            maximum: 65535
                            minimum: 0
                            type: integer
                          response_code:
                            description: The default is 301.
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
                            description: Replaces parts of the path.
                            properties:
                              pattern:
                                description: An RE2 regex. Every match in the path is replaced.
                                type: string
                              substitution:
                                description: The replacement, with `\1` for a group.
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            x-kubernetes-validations:
                            - message: a substitution needs a pattern
                              optionalOldSelf: true
                              rule: oldSelf.hasValue() || (has(self.pattern) || !has(self.substitution) || self.substitution == '')
                          scheme_redirect:
                            description: The new scheme.
                            enum:
                            - ""
                            - http
                            - https
                            type: string
                          strip_query:
                            description: Drops the query string.
                            type: boolean
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-validations:
                        - message: "`path_redirect` and `rewrite_regex` exclude each other"
                          optionalOldSelf: true
                          rule: oldSelf.hasValue() || (!has(self.rewrite_regex) || !has(self.path_redirect) || self.path_redirect == '')
                      route:
                        description: Forwards the request.
                        properties:
                          cors:
                            description: Lets browsers call this operation from other origins.
                            properties:
                              credentials:
                                description: Whether requests may carry cookies and other credentials.
                                type: boolean
                              expose_headers:
                                description: The response headers that scripts may read.
                                items:
                                  type: string
                                type: array
                              headers:
                                description: The request headers to advertise.
                                items:
                                  type: string
                                type: array
                              max_age:
                                description: For how many seconds a browser may remember the answer to a preflight.
                                minimum: 0
                                type: integer
                              methods:
                                description: The methods to advertise.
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
                                description: Compared exactly. `*` allows all.
                                items:
                                  type: string
                                type: array
                                x-kubernetes-list-type: set
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          path:
                            description: Where `upstream.rewrite` stood before Kusk 1.0.
                            properties:
                              prefix:
                                description: Has no effect.
                                type: string
                              rewrite:
                                description: The older spelling of `upstream.rewrite`.
                                properties:
                                  pattern:
                                    description: An RE2 regex. Every match in the path is replaced.
                                    type: string
                                  substitution:
                                    description: The replacement, with `\1` for a group.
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
                            description: Retries and timeouts. Zero means the default.
                            properties:
                              idle_timeout:
                                description: For how many seconds a request may pass no data. The default is 300.
                                minimum: 0
                                type: integer
                              request_timeout:
                                description: In how many seconds the whole response must have come. By default it must begin within 15, and may last.
                                minimum: 0
                                type: integer
                              retries:
                                description: How often to try again after a 5xx or a failed connection.
                                maximum: 255
                                minimum: 0
                                type: integer
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          upstream:
                            description: Where the request goes.
                            properties:
                              host:
                                description: A DNS name or an IP address.
                                properties:
                                  hostname:
                                    description: A DNS name or an IP address.
                                    type: string
                                  port:
                                    description: The port to connect to.
                                    format: int64
                                    maximum: 65535
                                    minimum: 1
                                    type: integer
                                  weight:
                                    description: Has no effect on a lone upstream.
                                    minimum: 0
                                    type: integer
                                required:
                                - hostname
                                - port
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              protocol:
                                description: The default is `http1`, unless the Service's port has an `appProtocol` for HTTP/2.
                                enum:
                                - http1
                                - http2
                                - grpc
                                type: string
                              rewrite:
                                description: Changes the path before forwarding.
                                properties:
                                  pattern:
                                    description: An RE2 regex. Every match in the path is replaced.
                                    type: string
                                  substitution:
                                    description: The replacement, with `\1` for a group.
                                    type: string
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-validations:
                                - message: a substitution needs a pattern
                                  optionalOldSelf: true
                                  rule: oldSelf.hasValue() || (has(self.pattern) || !has(self.substitution) || self.substitution == '')
                              service:
                                description: A Kubernetes Service.
                                properties:
                                  name:
                                    description: The name of the Service.
                                    type: string
                                  namespace:
                                    description: Its namespace.
                                    type: string
                                  port:
                                    description: One of its ports, not a targetPort.
                                    format: int64
                                    maximum: 65535
                                    minimum: 1
                                    type: integer
                                  weight:
                                    description: Has no effect on a lone upstream.
                                    minimum: 0
                                    type: integer
                                required:
                                - name
                                - namespace
                                - port
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              tls:
                                description: Connects by TLS, and verifies the upstream's certificate. `{}` takes the defaults.
                                properties:
                                  ca_secret:
                                    description: A Secret whose entry `ca.crt` replaces the system's roots.
                                    properties:
                                      name:
                                        description: The name of the object.
                                        maxLength: 253
                                        minLength: 1
                                        type: string
                                      namespace:
                                        description: Its namespace.
                                        maxLength: 63
                                        minLength: 1
                                        type: string
                                    required:
                                    - name
                                    - namespace
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  server_name:
                                    description: The name that is sent by SNI, and that the certificate must have. The default is the upstream's own.
                                    type: string
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              via:
                                description: The site fleet that reaches it, through its tunnel. It needs the feature gate `ReverseTunnel`.
                                properties:
                                  name:
                                    description: The name of the object.
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                  namespace:
                                    description: Its namespace.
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
                          websocket:
                            description: Allows the upgrade to a WebSocket.
                            type: boolean
                        required:
                        - upstream
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-validations:
                    - message: add `route` or `redirect`
                      optionalOldSelf: true
                      rule: oldSelf.hasValue() || (has(self.route) || has(self.redirect))
                  type: object
                description: Path, then method or `any`. A path that ends in `/` is a prefix.
                type: object
              upstream:
                description: Takes every path and every method, with WebSockets.
                properties:
                  host:
                    description: A DNS name or an IP address.
                    properties:
                      hostname:
                        description: A DNS name or an IP address.
                        type: string
                      port:
                        description: The port to connect to.
                        format: int64
                        maximum: 65535
                        minimum: 1
                        type: integer
                      weight:
                        description: Has no effect on a lone upstream.
                        minimum: 0
                        type: integer
                    required:
                    - hostname
                    - port
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  protocol:
                    description: The default is `http1`, unless the Service's port has an `appProtocol` for HTTP/2.
                    enum:
                    - http1
                    - http2
                    - grpc
                    type: string
                  rewrite:
                    description: Changes the path before forwarding.
                    properties:
                      pattern:
                        description: An RE2 regex. Every match in the path is replaced.
                        type: string
                      substitution:
                        description: The replacement, with `\1` for a group.
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-validations:
                    - message: a substitution needs a pattern
                      optionalOldSelf: true
                      rule: oldSelf.hasValue() || (has(self.pattern) || !has(self.substitution) || self.substitution == '')
                  service:
                    description: A Kubernetes Service.
                    properties:
                      name:
                        description: The name of the Service.
                        type: string
                      namespace:
                        description: Its namespace.
                        type: string
                      port:
                        description: One of its ports, not a targetPort.
                        format: int64
                        maximum: 65535
                        minimum: 1
                        type: integer
                      weight:
                        description: Has no effect on a lone upstream.
                        minimum: 0
                        type: integer
                    required:
                    - name
                    - namespace
                    - port
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  tls:
                    description: Connects by TLS, and verifies the upstream's certificate. `{}` takes the defaults.
                    properties:
                      ca_secret:
                        description: A Secret whose entry `ca.crt` replaces the system's roots.
                        properties:
                          name:
                            description: The name of the object.
                            maxLength: 253
                            minLength: 1
                            type: string
                          namespace:
                            description: Its namespace.
                            maxLength: 63
                            minLength: 1
                            type: string
                        required:
                        - name
                        - namespace
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      server_name:
                        description: The name that is sent by SNI, and that the certificate must have. The default is the upstream's own.
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  via:
                    description: The site fleet that reaches it, through its tunnel. It needs the feature gate `ReverseTunnel`.
                    properties:
                      name:
                        description: The name of the object.
                        maxLength: 253
                        minLength: 1
                        type: string
                      namespace:
                        description: Its namespace.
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
            type: object
            x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-validations:
            - message: give exactly one of `paths` and `upstream`
              optionalOldSelf: true
              rule: oldSelf.hasValue() || (has(self.paths) != has(self.upstream))
          status:
            description: What became of the route.
            properties:
              conditions:
                description: "`Accepted`, `ResolvedRefs` and `Programmed`."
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
                description: The id of the fleet that serves it.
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
        description: A domain with its certificate, on a fleet of its own or on one that exists.
        properties:
          spec:
            description: A domain with its certificate, on a fleet of its own or on one that exists.
            properties:
              certificate:
                description: A Secret with the entries `tls.crt` and `tls.key`.
                properties:
                  name:
                    description: The name of the object.
                    maxLength: 253
                    minLength: 1
                    type: string
                  namespace:
                    description: Its namespace.
                    maxLength: 63
                    minLength: 1
                    type: string
                required:
                - name
                - namespace
                type: object
                x-kubernetes-preserve-unknown-fields: true
              clientValidation:
                description: Client certificates, for the names under the domain.
                properties:
                  allowedSubjectAltNames:
                    description: DNS names, URIs, e-mail or IP addresses. A certificate must have one of them. Unchecked if absent.
                    items:
                      type: string
                    type: array
                  caSecret:
                    description: A Secret with the entry `ca.crt`.
                    properties:
                      name:
                        description: The name of the object.
                        maxLength: 253
                        minLength: 1
                        type: string
                      namespace:
                        description: Its namespace.
                        maxLength: 63
                        minLength: 1
                        type: string
                    required:
                    - name
                    - namespace
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  required:
                    description: With false, a client may come without a certificate. The default is true.
                    type: boolean
                required:
                - caSecret
                type: object
                x-kubernetes-preserve-unknown-fields: true
              domain:
                description: It stands for this name and all under it.
                type: string
              fleet:
                description: The EnvoyFleet that serves it. If it is left out, a fleet is made for this domain alone.
                properties:
                  name:
                    description: The name of the object.
                    maxLength: 253
                    minLength: 1
                    type: string
                  namespace:
                    description: Its namespace.
                    maxLength: 63
                    minLength: 1
                    type: string
                required:
                - name
                - namespace
                type: object
                x-kubernetes-preserve-unknown-fields: true
              httpsRedirect:
                description: Sends plain HTTP requests for the names under the domain to HTTPS.
                type: boolean
              loadBalancerIP:
                description: A static address for that load balancer.
                type: string
              namespaceSelector:
                description: The dedicated fleet admits only routes from namespaces with these labels.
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
                description: The dedicated fleet admits only routes with these labels.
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
                description: Of the dedicated fleet's load balancer. The default is `External`.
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
            description: What became of the domain.
            properties:
              address:
                description: "Point the domain and its wildcard here: by a CNAME for a name, or by A or AAAA records for an IP address."
                type: string
              certificateExpires:
                description: When the certificate that is served expires.
                type: string
              conditions:
                description: "`Accepted`, `ResolvedRefs` and `Programmed`."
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
                description: The id of the fleet that serves it.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
