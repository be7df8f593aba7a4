//! Takes the stats that an Envoy reports by OTLP, on the connection that its xDS stream uses. It keeps those that tell of
//! tunnels and of the health of endpoints.

use std::{future::ready, sync::Arc};

use axum::{
    Router,
    extract::{Request, State},
    routing::post,
};
use opentelemetry_proto::tonic::{
    collector::metrics::v1::ExportMetricsServiceRequest,
    metrics::v1::{Metric, metric::Data, number_data_point::Value},
};
use tonic::server::Grpc;
use tonic_prost::ProstCodec;

use super::Registry;
use crate::{identity::Principal, snapshot::ClusterStat};

const PATH: &str = "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export";
/// An Envoy sends every stat that it has used, which takes about 100 bytes for each.
const MAX_REQUEST_BYTES: usize = 32 << 20;
const MAX_KEPT_STATS: usize = 50_000;
const MAX_NAME_LEN: usize = 1024;

pub fn router(registry: Arc<Registry>) -> Router {
    Router::new().route(PATH, post(export)).with_state(registry)
}

async fn export(State(registry): State<Arc<Registry>>, request: Request) -> impl axum::response::IntoResponse {
    let record = tower::service_fn(move |call: tonic::Request<ExportMetricsServiceRequest>| {
        let (_, extensions, request) = call.into_parts();
        let metrics = request.resource_metrics.into_iter().flat_map(|it| it.scope_metrics).flat_map(|it| it.metrics);
        if let Some(principal) = extensions.get::<Principal>() {
            registry.record_gauges(principal.peer(), metrics.filter_map(kept).take(MAX_KEPT_STATS).collect());
        }
        ready(Ok::<_, tonic::Status>(tonic::Response::new(())))
    });
    Grpc::new(ProstCodec::default()).max_decoding_message_size(MAX_REQUEST_BYTES).unary(record, request).await
}

/// Returns the name and the value of a stat that is wanted, and that is above zero.
fn kept(metric: Metric) -> Option<(String, u32)> {
    let name = metric.name;
    let is_wanted =
        name.ends_with(".downstream_cx_active") || ClusterStat::ALL.iter().any(|it| name.ends_with(it.name()));
    let point = match metric.data.filter(|_| is_wanted && name.len() <= MAX_NAME_LEN)? {
        Data::Gauge(gauge) => gauge.data_points.into_iter().next(),
        Data::Sum(sum) => sum.data_points.into_iter().next(),
        _ => None,
    };
    let Some(Value::AsInt(value @ 1..)) = point?.value else { return None };
    Some((name, value.try_into().unwrap_or(u32::MAX)))
}
