//! Takes the few gauges that a site's Envoy reports by OTLP, on the connection that its xDS stream uses.

use std::{future::ready, sync::Arc};

use axum::{
    Router,
    extract::{Request, State},
    routing::post,
};
use tonic::server::Grpc;
use tonic_prost::ProstCodec;

use super::Registry;
use crate::identity::Principal;

const PATH: &str = "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export";
const MAX_REQUEST_BYTES: usize = 16 << 10;

// OTLP's messages, as far as they are read.

#[derive(prost::Message)]
struct Export {
    #[prost(message, repeated, tag = "1")]
    resources: Vec<ResourceMetrics>,
}

#[derive(prost::Message)]
struct ResourceMetrics {
    #[prost(message, repeated, tag = "2")]
    scopes: Vec<ScopeMetrics>,
}

#[derive(prost::Message)]
struct ScopeMetrics {
    #[prost(message, repeated, tag = "2")]
    metrics: Vec<Metric>,
}

#[derive(prost::Message)]
struct Metric {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, optional, tag = "5")]
    gauge: Option<Gauge>,
}

#[derive(prost::Message)]
struct Gauge {
    #[prost(message, repeated, tag = "1")]
    points: Vec<Point>,
}

#[derive(prost::Message)]
struct Point {
    #[prost(sfixed64, tag = "6")]
    value: i64,
}

pub fn router(registry: Arc<Registry>) -> Router {
    Router::new().route(PATH, post(export)).with_state(registry)
}

async fn export(State(registry): State<Arc<Registry>>, request: Request) -> impl axum::response::IntoResponse {
    let note = tower::service_fn(move |call: tonic::Request<Export>| {
        let (_, extensions, Export { resources }) = call.into_parts();
        let metrics = resources.into_iter().flat_map(|it| it.scopes).flat_map(|it| it.metrics);
        let is_positive = |metric: &Metric| metric.gauge.iter().flat_map(|it| &it.points).any(|it| it.value > 0);
        if let Some(principal) = extensions.get::<Principal>() {
            registry.note_gauges(principal.peer(), metrics.filter(is_positive).map(|it| it.name).collect());
        }
        ready(Ok::<_, tonic::Status>(tonic::Response::new(())))
    });
    Grpc::new(ProstCodec::default()).max_decoding_message_size(MAX_REQUEST_BYTES).unary(note, request).await
}
