//! Takes the few gauges that a site's Envoy reports by OTLP, on the connection that its xDS stream uses.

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
use crate::identity::Principal;

const PATH: &str = "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export";
const MAX_REQUEST_BYTES: usize = 16 << 10;

// OTLP's messages, as far as they are read.

pub fn router(registry: Arc<Registry>) -> Router {
    Router::new().route(PATH, post(export)).with_state(registry)
}

async fn export(State(registry): State<Arc<Registry>>, request: Request) -> impl axum::response::IntoResponse {
    let record = tower::service_fn(move |call: tonic::Request<ExportMetricsServiceRequest>| {
        let (_, extensions, request) = call.into_parts();
        let metrics = request.resource_metrics.into_iter().flat_map(|it| it.scope_metrics).flat_map(|it| it.metrics);
        if let Some(principal) = extensions.get::<Principal>() {
            registry.record_gauges(principal.peer(), metrics.filter(is_positive).map(|it| it.name).collect());
        }
        ready(Ok::<_, tonic::Status>(tonic::Response::new(())))
    });
    Grpc::new(ProstCodec::default()).max_decoding_message_size(MAX_REQUEST_BYTES).unary(record, request).await
}

fn is_positive(metric: &Metric) -> bool {
    let Some(Data::Gauge(gauge)) = &metric.data else { return false };
    gauge.data_points.iter().any(|point| matches!(point.value, Some(Value::AsInt(1..))))
}
