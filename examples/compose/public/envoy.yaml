admin:
  address:
    socket_address:
      address: "127.0.0.1"
      port_value: 19000
  ignore_global_conn_limit: true
bootstrap_extensions:
- name: internal_listener
  typed_config:
    "@type": type.googleapis.com/envoy.extensions.bootstrap.internal_listener.v3.InternalListener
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
  metadata:
    fleetgate.dev/few-stats: true
    fleetgate.dev/guards: true
    fleetgate.dev/keepalive: true
    fleetgate.dev/shared-schemas: true
overload_manager:
  resource_monitors:
  - name: envoy.resource_monitors.global_downstream_max_connections
    typed_config:
      "@type": type.googleapis.com/envoy.extensions.resource_monitors.downstream_connections.v3.DownstreamConnectionsConfig
      max_active_downstream_connections: 250000
static_resources:
  clusters:
  - circuit_breakers:
      thresholds:
      - max_pending_requests: 100000
        max_requests: 100000
    connect_timeout: 5s
    dns_lookup_family: V4_PREFERRED
    load_assignment:
      cluster_name: xds_cluster
      endpoints:
      - lb_endpoints:
        - endpoint:
            address:
              socket_address:
                address: fleetgate
                port_value: 18000
    name: xds_cluster
    type: STRICT_DNS
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        explicit_http_config:
          http2_protocol_options:
            connection_keepalive:
              interval: 30s
              timeout: 20s
  - circuit_breakers:
      thresholds:
      - max_pending_requests: 100000
        max_requests: 100000
    connect_timeout: 5s
    dns_lookup_family: V4_PREFERRED
    load_assignment:
      cluster_name: fleetgate_validator
      endpoints:
      - lb_endpoints:
        - endpoint:
            address:
              socket_address:
                address: fleetgate
                port_value: 18000
    name: fleetgate_validator
    type: STRICT_DNS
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
      - prefix: overload.
      - prefix: http1.
      - prefix: http2.
      - prefix: tcp.tls.
      - prefix: cluster.xds_cluster.
      - prefix: http.http.downstream_
      - prefix: http.http.rds.local_route.
      - prefix: http.http.scoped_rds.
      - prefix: vhost.
      - prefix: http.tunnel.
      - prefix: tunnel.clusters.
      - prefix: reverse_tunnel.handshake.
      - suffix: .update_rejected
      - suffix: .jwks_fetch_success
      - suffix: .jwks_fetch_failed
      - suffix: .upstream_rq_pending_overflow
      - suffix: .upstream_cx_overflow
      - suffix: .upstream_flow_control_paused_reading_total
      - suffix: .upstream_cx_connect_timeout
      - suffix: .upstream_cx_idle_timeout
      - suffix: .upstream_cx_protocol_error
      - suffix: .upstream_rq_timeout
      - suffix: .upstream_rq_per_try_timeout
      - suffix: .upstream_rq_max_duration_reached
      - suffix: .upstream_rq_retry
      - suffix: .upstream_rq_retry_limit_exceeded
      - suffix: .upstream_rq_retry_overflow
      - suffix: .retry_or_shadow_abandoned
      - suffix: .health_check.attempt
      - suffix: .health_check.healthy
      - suffix: .outlier_detection.ejections_active
  stats_tags:
  - regex: ^cluster\.((.+)\.)(?:update_rejected|upstream_rq_pending_overflow|upstream_cx_overflow|upstream_flow_control_paused_reading_total|upstream_cx_connect_timeout|upstream_cx_idle_timeout|upstream_cx_protocol_error|upstream_rq_timeout|upstream_rq_per_try_timeout|upstream_rq_max_duration_reached|upstream_rq_retry|upstream_rq_retry_limit_exceeded|upstream_rq_retry_overflow|retry_or_shadow_abandoned|health_check.attempt|health_check.healthy|outlier_detection.ejections_active)$
    tag_name: backend
  - regex: ^extension_config_discovery\.\w+\.((.+)\.)update_rejected$
    tag_name: extension
stats_sinks:
- name: envoy.stat_sinks.open_telemetry
  typed_config:
    "@type": type.googleapis.com/envoy.extensions.stat_sinks.open_telemetry.v3.SinkConfig
    emit_tags_as_attributes: false
    grpc_service:
      envoy_grpc:
        cluster_name: xds_cluster
    use_tag_extracted_name: false
