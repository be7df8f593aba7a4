//! The extensions that a bootstrap must load for a tunnel.

use serde_json::{Value, json};

use super::protocol::NAME_PREFIX;
use crate::{
    common::TunnelRole,
    render::{identity::extension, telemetry},
    snapshot::{ClusterStat, IDENTITY_DIRECTORY_KEY, TUNNEL_ROLE_KEY},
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

/// Returns a sink that reports only a site's tunnel connections and the health of its endpoints, because a site's link
/// may be metered. Envoy omits a stat that was never touched, so `server.live` is sent too, to tell zero connections
/// from a missing report.
fn stats_sink() -> Value {
    let of_clusters = ClusterStat::ALL.map(ClusterStat::name).join("|");
    telemetry::stats_sink(Some(format!(
        r"server\.live|listener\.{NAME_PREFIX}\w+\.downstream_cx_active|cluster\..*\.(?:{of_clusters})"
    )))
}
