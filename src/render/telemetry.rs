//! The metrics and traces that a fleet's Envoys report.

use envoy_types::pb::envoy::{
    config::{
        core::v3::{
            GrpcService,
            grpc_service::{EnvoyGrpc, TargetSpecifier},
        },
        trace::v3::{OpenTelemetryConfig, tracing},
    },
    extensions::filters::network::http_connection_manager::v3::http_connection_manager as manager,
    r#type::v3::Percent,
};
use serde_json::{Value, json};

use super::wire::any;
use crate::ir::Tracing;

/// No user's route can reach this cluster, since the name of a backend's cluster always includes a port.
const ADMIN_CLUSTER: &str = "envoy_admin";
const STATS_PATH: &str = "/stats/prometheus";

pub fn tracing(Tracing { collector, service_name, sampled_per_million }: &Tracing) -> manager::Tracing {
    let target =
        EnvoyGrpc { cluster_name: collector.cluster_name(), authority: collector.host_header(), ..Default::default() };
    let service = GrpcService { target_specifier: Some(TargetSpecifier::EnvoyGrpc(target)), ..Default::default() };
    let config =
        OpenTelemetryConfig { grpc_service: Some(service), service_name: service_name.clone(), ..Default::default() };
    let config = tracing::http::ConfigType::TypedConfig(any("envoy.config.trace.v3.OpenTelemetryConfig", &config));
    manager::Tracing {
        provider: Some(tracing::Http { name: "envoy.tracers.opentelemetry".to_owned(), config_type: Some(config) }),
        random_sampling: Some(Percent { value: f64::from(*sampled_per_million) / 10_000.0 }),
        // Otherwise any client could have all its requests traced, by `x-client-trace-id`.
        client_sampling: Some(Percent { value: 0.0 }),
        ..Default::default()
    }
}

/// Returns the routes of the bootstrap's metrics listener. They match the whole `:path`, so that no query string
/// reaches the admin interface.
pub(super) fn metrics_routes() -> Value {
    let route = |path| {
        let headers = [(":method", "GET"), (":path", path)];
        let headers = headers.map(|(name, value)| json!({"name": name, "string_match": {"exact": value}}));
        json!({"match": {"path": path, "headers": headers}, "route": {"cluster": ADMIN_CLUSTER, "prefix_rewrite": STATS_PATH}})
    };
    json!(["/metrics", STATS_PATH].map(route))
}

pub(super) fn admin_cluster(address: &Value) -> Value {
    let endpoints = json!([{"lb_endpoints": [{"endpoint": {"address": address}}]}]);
    json!({"name": ADMIN_CLUSTER, "load_assignment": {"cluster_name": ADMIN_CLUSTER, "endpoints": endpoints}})
}

/// Replaces the dots in a label, because Envoy extracts a stat's labels by splitting its name at dots.
pub(super) fn stat_label(text: &str) -> String {
    text.replace('.', "_")
}
