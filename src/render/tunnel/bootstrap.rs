//! The extensions that a bootstrap must load for a tunnel.

use serde_json::{Value, json};

use super::protocol::NAME_PREFIX;
use crate::{
    common::TunnelRole,
    render::{identity::extension, names::XDS_CLUSTER},
    snapshot::{IDENTITY_DIRECTORY_KEY, TUNNEL_ROLE_KEY},
};

/// Adds the node metadata and the extensions that a hub or a site needs. `directory` holds the Envoy's identity.
pub fn add_to_bootstrap(bootstrap: &mut Value, role: TunnelRole, directory: &str) {
    let metadata = &mut bootstrap["node"]["metadata"];
    (metadata[TUNNEL_ROLE_KEY], metadata[IDENTITY_DIRECTORY_KEY]) = (role.as_str().into(), directory.into());
    let (side, message, config) = match role {
        // Without tenant isolation, a site could receive another site's requests by using that site's id as its node
        // id.
        TunnelRole::Hub => (
            "upstream",
            "Upstream",
            json!({"stat_prefix": "tunnel", "enable_tenant_isolation": true, "enable_detailed_stats": true}),
        ),
        TunnelRole::Site => {
            // Otherwise Envoy would take many clients that hang up for a rapid reset attack, and close the tunnel.
            bootstrap["layered_runtime"]["layers"][0]["static_layer"]["overload.premature_reset_total_stream_count"] =
                1_000_000_000.into();
            bootstrap["stats_sinks"] = json!([stats_sink()]);
            (
                "downstream",
                "Downstream",
                json!({"stat_prefix": "tunnel", "maintain_interval": "1s", "max_reconnect_backoff": "3s"}),
            )
        }
    };
    let name = format!("bootstrap.reverse_tunnel.{side}_socket_interface");
    let kind = format!("{name}.v3.{message}ReverseConnectionSocketInterface");
    if let Some(extensions) = bootstrap["bootstrap_extensions"].as_array_mut() {
        extensions.push(extension(&format!("envoy.{name}"), &kind, config));
    }
}

/// Returns the stats sink that reports a site's tunnel connections to fleetgate at each flush. Only the OpenTelemetry
/// sink can leave out all other stats, which matters because a site's link may be metered. Envoy omits a stat that was
/// never touched, so `server.live` is sent too, to tell zero connections from a missing report.
fn stats_sink() -> Value {
    const SINK: &str = "stat_sinks.open_telemetry";
    let config = format!("{SINK}.v3.SinkConfig");
    let name = extension("name", "matching.common_inputs.stats.v3.StatFullNameMatchInput", json!({}));
    let wanted = format!(r"server\.live|listener\.{NAME_PREFIX}\w+\.downstream_cx_active");
    let is_wanted = json!({"input": name, "value_match": {"safe_regex": {"google_re2": {}, "regex": wanted}}});
    let dropping = json!({
        "predicate": {"not_matcher": {"single_predicate": is_wanted}},
        "on_match": {"action": extension("drop", &format!("{config}.DropAction"), json!({}))},
    });
    let settings = json!({
        "grpc_service": {"envoy_grpc": {"cluster_name": XDS_CLUSTER}},
        "emit_tags_as_attributes": false,
        "use_tag_extracted_name": false,
        "custom_metric_conversions": {"matcher_list": {"matchers": [dropping]}},
    });
    extension(&format!("envoy.{SINK}"), &config, settings)
}
