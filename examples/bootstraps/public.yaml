admin:
  address:
    socket_address:
      address: "127.0.0.1"
      port_value: 19000
cluster_manager:
  enable_deferred_cluster_creation: true
deferred_stat_options:
  enable_deferred_creation_stats: true
dynamic_resources:
  ads_config:
    api_type: DELTA_GRPC
    grpc_services:
    - envoy_grpc:
        cluster_name: xds_cluster
        retry_policy:
          retry_back_off:
            base_interval: 0.200s
            max_interval: 3s
    set_node_on_first_message_only: true
    transport_api_version: V3
  cds_config:
    ads: {}
    initial_fetch_timeout: 0s
    resource_api_version: V3
  lds_config:
    ads: {}
    initial_fetch_timeout: 0s
    resource_api_version: V3
layered_runtime:
  layers:
  - name: fleetgate
    static_layer:
      re2.max_program_size.error_level: 100000
node:
  cluster: public.default
  id: public.default
static_resources:
  clusters:
  - circuit_breakers:
      thresholds:
      - max_pending_requests: 100000
        max_requests: 100000
    connect_timeout: 5s
    load_assignment:
      cluster_name: xds_cluster
      endpoints:
      - lb_endpoints:
        - endpoint:
            address:
              socket_address:
                address: "127.0.0.1"
                port_value: 18000
    name: xds_cluster
    type: STATIC
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        explicit_http_config:
          http2_protocol_options:
            connection_keepalive:
              interval: 30s
              timeout: 20s
stats_config:
  stats_matcher:
    inclusion_list:
      patterns:
      - prefix: server.
      - prefix: control_plane.
      - prefix: cluster_manager.
      - prefix: listener_manager.
      - prefix: listener.
      - prefix: runtime.
      - prefix: cluster.xds_cluster.
      - prefix: http.http.downstream_
      - prefix: http.http.rds.local_route.
      - prefix: http.http.scoped_rds.
      - prefix: vhost.
      - prefix: http.tunnel.
      - prefix: tunnel.clusters.
      - prefix: reverse_tunnel.handshake.
      - suffix: .update_rejected
