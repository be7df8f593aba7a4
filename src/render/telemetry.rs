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

use super::{identity::extension, names::XDS_CLUSTER, wire::any};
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

/// Returns the sink that sends Envoy's stats to fleetgate at each flush. With `only`, it sends those whose names match
/// this regex. An Envoy as old as 1.36 cannot leave any out, and rejects such a sink.
pub(super) fn stats_sink(only: Option<String>) -> Value {
    const SINK: &str = "stat_sinks.open_telemetry";
    let config = format!("{SINK}.v3.SinkConfig");
    let mut settings = json!({
        "grpc_service": {"envoy_grpc": {"cluster_name": XDS_CLUSTER}},
        "emit_tags_as_attributes": false,
        "use_tag_extracted_name": false,
    });
    if let Some(wanted) = only {
        let name = extension("name", "matching.common_inputs.stats.v3.StatFullNameMatchInput", json!({}));
        let is_wanted = json!({"input": name, "value_match": {"safe_regex": {"google_re2": {}, "regex": wanted}}});
        let dropping = json!({
            "predicate": {"not_matcher": {"single_predicate": is_wanted}},
            "on_match": {"action": extension("drop", &format!("{config}.DropAction"), json!({}))},
        });
        settings["custom_metric_conversions"] = json!({"matcher_list": {"matchers": [dropping]}});
    }
    extension(&format!("envoy.{SINK}"), &config, settings)
}

/// Replaces the dots in a label, because Envoy extracts a stat's labels by splitting its name at dots.
pub(super) fn stat_label(text: &str) -> String {
    text.replace('.', "_")
}
