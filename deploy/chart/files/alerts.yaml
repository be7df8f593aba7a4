# Prometheus rules. docs/monitoring.md says how to load them.
# The replicas of one job each report the same resources, hence `max`, but only their own streams, hence `sum`.
groups:
  - name: fleetgate
    rules:
      - alert: FleetgateAbsent
        expr: absent(fleetgate_fleets)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of fleetgate is scraped
          description: >-
            Envoys go on serving what they have, but new ones cannot start. Check that fleetgate runs, and that
            Prometheus reaches its `--metrics-addr`.

      - alert: FleetgateNoLeader
        expr: max by (job) (fleetgate_leader) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No replica of fleetgate leads
          description: >-
            Statuses and managed fleets are not written. Look in the log for why the Lease `fleetgate-leader` cannot be taken.

      - alert: FleetgateWatchStale
        # Above the greatest `--watch-seconds`.
        expr: max by (job, instance) (fleetgate_watch_staleness_seconds) > 300
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has not heard from the API server for {{ $value | humanizeDuration }}"
          description: >-
            Its Envoys miss changes, those of endpoints too. Look in its log for the watch that fails, and check its
            rights and its way to the API server.

      - alert: FleetgateEnvoyRejectsConfiguration
        expr: sum by (job, fleet) (fleetgate_xds_streams{state="Rejected"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Envoys of {{ $labels.fleet }} that reject their configuration: {{ $value }}"
          description: >-
            They keep what they last accepted. `fleetgate status --fleet {{ $labels.fleet }}` shows Envoy's reason.
            Undo the change, or upgrade an Envoy that is too old for it.

      - alert: FleetgateEnvoyStuckSyncing
        expr: sum by (job, fleet) (fleetgate_xds_streams{state="Syncing"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Envoys of {{ $labels.fleet }} that stay behind: {{ $value }}"
          description: >-
            `fleetgate status --fleet {{ $labels.fleet }}` names them. Check their logs and their CPU, and restart one that hangs.

      - alert: FleetgateTunnelDown
        expr: sum by (job, site) (fleetgate_tunnel_open_envoys) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No Envoy of {{ $labels.site }} reports a connection to its hub"
          description: >-
            The routes through it answer 503, unless it has only lost its way to fleetgate. Check that its Envoys run,
            and that they reach the address in its `tunnel`.

      - alert: FleetgateEnvoyOfUnknownFleet
        expr: sum by (job) (fleetgate_xds_streams{state="UnknownFleet"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Envoys that ask for a fleet that does not exist: {{ $value }}"
          description: >-
            They get no routes. `fleetgate status` names them. Create the fleet, or correct `node.cluster` in their bootstrap.

      - alert: FleetgateChangesSlow
        expr: histogram_quantile(0.9, sum by (job, le) (rate(fleetgate_change_to_ack_seconds_bucket[10m]))) > 5
        # Longer than the window, so that one slow change does not raise it.
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A tenth of changes take over {{ $value | humanizeDuration }} to be acknowledged"
          description: >-
            `fleetgate status --watch` shows which Envoys lag. Check their CPU and fleetgate's, and give a fleet with
            many hosts `routeTables: PerHost`.

      - alert: FleetgateResourcesRefused
        expr: max by (job, kind, reason) (fleetgate_refused_resources) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} resources refused as {{ $labels.reason }}: {{ $value }}"
          description: They are served in part or not at all. `fleetgate status` names each, with its remedy.

      - alert: FleetgateOlderFormServing
        expr: max by (job) (fleetgate_resources_serving_older_form) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Resources whose latest edit is refused, and whose last accepted form is still served: {{ $value }}"
          description: >-
            What is served is not what is written. `fleetgate status` names each edit. Correct or undo it before fleetgate restarts.

      - alert: FleetgateFilesUnreadable
        expr: max by (job) (fleetgate_unreadable_files) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Files that fleetgate cannot read: {{ $value }}"
          description: Edits to them have no effect. `fleetgate status` names each file and its fault.

      - alert: FleetgateCertificateExpiring
        expr: min by (job, fleet, secret) (fleetgate_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The certificate {{ $labels.secret }} of {{ $labels.fleet }} has under 14 days left"
          description: fleetgate serves it even once it has expired. Put a renewed one in that Secret.

      - alert: FleetgateOwnCertificateExpiring
        expr: |
          (
            label_replace(fleetgate_xds_certificate_expiry_timestamp_seconds, "use", "xDS", "", "")
            or label_replace(fleetgate_webhook_certificate_expiry_timestamp_seconds, "use", "webhooks", "", "")
          ) - time() < 14 * 86400
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "The certificate of {{ $labels.instance }} for {{ $labels.use }} has under 14 days left"
          description: >-
            fleetgate renews it after two thirds of `--certificate-seconds`. Look in its log for why it has not.

      - alert: FleetgateAuthorityExpiring
        expr: min by (job) (fleetgate_xds_authority_expiry_timestamp_seconds) - time() < 90 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The authority for xDS has under 90 days left
          description: >-
            No Envoy can connect over TLS once it has expired, and nothing renews it. Replace it as docs/security.md describes.

  - name: fleetgate-routes
    rules:
      # Each backend is judged alone, so that a small canary that fails is not lost among the other requests.
      - alert: FleetgateRouteFailing
        expr: |
          sum by (job, resource, backend) (
            rate(envoy_vhost_route_responses{code=~"5.."}[5m])
            or rate(envoy_vhost_route_responses{grpc_status=~"2|4|13|14|15"}[5m])
          )
            / sum by (job, resource, backend) (rate(envoy_vhost_route_responses[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.resource }} answers {{ $value | humanizePercentage }} of its requests to {{ $labels.backend }} with a 5xx"
          description: "`fleetgate status` gives the cause, and `fleetgate tail --status 5xx` shows the requests."
