//! What the admin address serves: the gRPC API of `proto/`, probes and metrics.

mod api;
mod metrics;

use std::sync::Arc;

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};
use tonic::server::NamedService;

use self::{api::Api, proto::admin_server::AdminServer};
use crate::control::Control;

pub mod proto {
    tonic::include_proto!("fleetgate.admin.v1");
}

pub fn router(control: Arc<Control>) -> Router {
    let api = AdminServer::new(Api(control.clone()));
    probes(control).route_service(&format!("/{}/{{method}}", AdminServer::<Api>::NAME), api)
}

/// Probes and metrics alone. They tell nothing of anyone's routes, so they can be exposed.
pub fn probes(control: Arc<Control>) -> Router {
    Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(scrape))
        .with_state(control)
}

async fn ready(State(control): State<Arc<Control>>) -> impl IntoResponse {
    let is_ready =
        control.is_loaded() && control.identities.is_ready() && control.source().is_none_or(|source| source.is_ready());
    if is_ready { (StatusCode::OK, "ok\n") } else { (StatusCode::SERVICE_UNAVAILABLE, "loading\n") }
}

async fn scrape(State(control): State<Arc<Control>>) -> Result<impl IntoResponse, StatusCode> {
    // The engine may be busy with a large batch, and probes must be answered meanwhile.
    let text = tokio::task::spawn_blocking(move || metrics::encode(&control)).await;
    let text = text.ok().and_then(Result::ok).ok_or(StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}
