# Run with `promtool test rules`. The clock starts at 0, so 1209600 is in 14 days.
rule_files: [alerts.yaml]
tests:
  - name: nothing fires for what is normal or soon over
    interval: 1m
    input_series:
      - {series: 'fleetgate_fleets{instance="a"}', values: 1x30}
      - {series: 'fleetgate_fleets{instance="b"}', values: 1x5 stale}
      - {series: 'fleetgate_leader{instance="a"}', values: 0x8 1x21}
      - {series: 'fleetgate_leader{instance="b"}', values: 1x5 stale}
      - {series: 'fleetgate_leader{instance="c"}', values: 0x30}
      - {series: 'fleetgate_watch_staleness_seconds{instance="a", kind="Service"}', values: 290x30}
      - {series: 'fleetgate_xds_streams{fleet="edge.default", state="Synced"}', values: 3x30}
      - {series: 'fleetgate_xds_streams{fleet="edge.default", state="Rejected"}', values: 1 1 stale}
      - {series: 'fleetgate_xds_streams{fleet="edge.default", state="Syncing"}', values: 1x5 stale 1x5 stale}
      - {series: 'fleetgate_xds_streams{state="UnknownFleet"}', values: 1x5 stale}
      - {series: 'fleetgate_tunnel_open_envoys{instance="a", site="branch.default"}', values: 0x30}
      - {series: 'fleetgate_tunnel_open_envoys{instance="b", site="branch.default"}', values: 0 1x29}
      # One slow change, and no other.
      - {series: 'fleetgate_change_to_ack_seconds_bucket{le="5.0"}', values: 0x30}
      - {series: 'fleetgate_change_to_ack_seconds_bucket{le="10.0"}', values: 0 1x29}
      - {series: 'fleetgate_change_to_ack_seconds_bucket{le="+Inf"}', values: 0 1x29}
      - {series: 'fleetgate_refused_resources{kind="API", reason="NoFleet"}', values: 1x10 stale}
      - {series: fleetgate_resources_serving_older_form, values: 1x10 0x19}
      - {series: fleetgate_unreadable_files, values: 1x3 0x26}
      - {series: 'fleetgate_certificate_expiry_timestamp_seconds{fleet="edge.default", secret="default/a"}', values: 1300000x30}
      - {series: fleetgate_xds_certificate_expiry_timestamp_seconds, values: 1300000x30}
      - {series: fleetgate_webhook_certificate_expiry_timestamp_seconds, values: 1300000x30}
      - {series: fleetgate_xds_authority_expiry_timestamp_seconds, values: 7800000x30}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 30m, exp_samples: []}

  - name: without any metrics, only the absence fires
    interval: 1m
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="FleetgateAbsent"}', value: 1}]

  - name: every other alert fires for a fault that lasts
    interval: 1m
    input_series:
      - {series: fleetgate_fleets, values: 1x30}
      - {series: 'fleetgate_leader{instance="a"}', values: 0x30}
      - {series: 'fleetgate_leader{instance="b"}', values: 0x30}
      - {series: 'fleetgate_watch_staleness_seconds{instance="a", kind="Service"}', values: 0+60x30}
      - {series: 'fleetgate_watch_staleness_seconds{instance="a", kind="Secret"}', values: 0+60x30}
      - {series: 'fleetgate_xds_streams{instance="a", fleet="edge.default", state="Rejected"}', values: 1x30}
      - {series: 'fleetgate_xds_streams{instance="b", fleet="edge.default", state="Rejected"}', values: 2x30}
      - {series: 'fleetgate_xds_streams{fleet="edge.default", state="Syncing"}', values: 1x30}
      - {series: 'fleetgate_xds_streams{state="UnknownFleet"}', values: 1x30}
      - {series: 'fleetgate_tunnel_open_envoys{site="branch.default"}', values: 0x30}
      - {series: 'fleetgate_change_to_ack_seconds_bucket{le="5.0"}', values: 0+1x30}
      - {series: 'fleetgate_change_to_ack_seconds_bucket{le="10.0"}', values: 0+2x30}
      - {series: 'fleetgate_change_to_ack_seconds_bucket{le="+Inf"}', values: 0+2x30}
      - {series: 'fleetgate_refused_resources{instance="a", kind="API", reason="NoFleet"}', values: 2x30}
      - {series: 'fleetgate_refused_resources{instance="b", kind="API", reason="NoFleet"}', values: 2x30}
      - {series: fleetgate_resources_serving_older_form, values: 1x30}
      - {series: fleetgate_unreadable_files, values: 1x30}
      - {series: 'fleetgate_certificate_expiry_timestamp_seconds{fleet="edge.default", secret="default/a"}', values: 1200000x30}
      - {series: fleetgate_xds_certificate_expiry_timestamp_seconds, values: 1200000x30}
      - {series: fleetgate_webhook_certificate_expiry_timestamp_seconds, values: 1200000x30}
      - {series: fleetgate_xds_authority_expiry_timestamp_seconds, values: 7700000x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="FleetgateNoLeader"}', value: 1}
          - {labels: '{alertname="FleetgateWatchStale"}', value: 1}
          - {labels: '{alertname="FleetgateEnvoyRejectsConfiguration"}', value: 1}
          - {labels: '{alertname="FleetgateEnvoyStuckSyncing"}', value: 1}
          - {labels: '{alertname="FleetgateEnvoyOfUnknownFleet"}', value: 1}
          - {labels: '{alertname="FleetgateTunnelDown"}', value: 1}
          - {labels: '{alertname="FleetgateChangesSlow"}', value: 1}
          - {labels: '{alertname="FleetgateResourcesRefused"}', value: 1}
          - {labels: '{alertname="FleetgateOlderFormServing"}', value: 1}
          - {labels: '{alertname="FleetgateFilesUnreadable"}', value: 1}
          - {labels: '{alertname="FleetgateCertificateExpiring"}', value: 1}
          - {labels: '{alertname="FleetgateOwnCertificateExpiring"}', value: 2}
          - {labels: '{alertname="FleetgateAuthorityExpiring"}', value: 1}
    # The replicas' streams add up, and their refusals do not.
    alert_rule_test:
      - alertname: FleetgateEnvoyRejectsConfiguration
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, fleet: edge.default}
            exp_annotations:
              summary: "Envoys of edge.default that reject their configuration: 3"
              description: >-
                They keep what they last accepted. `fleetgate status --fleet edge.default` shows Envoy's reason.
                Undo the change, or upgrade an Envoy that is too old for it.
      - alertname: FleetgateResourcesRefused
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, kind: API, reason: NoFleet}
            exp_annotations:
              summary: "API resources refused as NoFleet: 2"
              description: They are served in part or not at all. `fleetgate status` names each, with its remedy.

  - name: a canary that fails fires, and the rest of its route does not
    interval: 1m
    input_series:
      - {series: 'envoy_vhost_route_responses{job="edge", resource="HTTPRoute/shop/cart", backend="v1", code="200"}', values: 0+990x20}
      - {series: 'envoy_vhost_route_responses{job="edge", resource="HTTPRoute/shop/cart", backend="v1", code="500"}', values: 0+10x20}
      - {series: 'envoy_vhost_route_responses{job="edge", resource="HTTPRoute/shop/cart", backend="v2", code="200"}', values: 0+5x20}
      - {series: 'envoy_vhost_route_responses{job="edge", resource="HTTPRoute/shop/cart", backend="v2", code="200", grpc_status="14"}', values: 0+5x20}
    alert_rule_test:
      - alertname: FleetgateRouteFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, job: edge, resource: HTTPRoute/shop/cart, backend: v2}
            exp_annotations:
              summary: HTTPRoute/shop/cart answers 50% of its requests to v2 with a 5xx
              description: "`fleetgate status` gives the cause, and `fleetgate tail --status 5xx` shows the requests."
