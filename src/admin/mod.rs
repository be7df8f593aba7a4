//! The admin server: the API that `proto/` defines, the console, the probes and the metrics.

mod api;
mod backends;
mod console;
mod history;
mod json;
mod metrics;
mod redact;
mod status;
mod tail;
mod traffic;
mod tunnels;

use std::{net::IpAddr, sync::Arc, time::Duration};

use axum::{
    Router,
    extract::{Request, State},
    http::{
        StatusCode,
        header::{CONTENT_TYPE, HOST},
    },
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::get,
};
use tonic::service::Routes;
use tonic_health::ServingStatus;

use self::{api::Api, json::SERVICE};
use crate::{
    common::text::split_port,
    control::Control,
    inspect::proto::{
        self,
        admin_server::{Admin, AdminServer},
    },
};

/// Builds the router for the admin address. It spawns a task, so it must be called within the Tokio runtime.
pub fn router(control: Arc<Control>, is_on_loopback: bool) -> anyhow::Result<Router> {
    let api = Arc::new(Api::new(control.clone()));
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let (reporter, health) = tonic_health::server::health_reporter();
    tokio::spawn(report_health(reporter, control.clone()));
    let grpc = Routes::new(AdminServer::from_arc(api.clone()))
        .add_service(health)
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?);
    let private = grpc
        .into_axum_router()
        .reset_fallback()
        .layer(middleware::from_fn_with_state(api, json::intercept::<Api>))
        .merge(console::router());
    let private = if is_on_loopback { private.route_layer(middleware::from_fn(refuse_foreign_names)) } else { private };
    Ok(probes(control).merge(private))
}

/// Builds a router for loopback that has only the console, and the JSON methods that the console calls on `api`.
pub fn console_of<A: Admin>(api: Arc<A>) -> Router {
    console::router()
        .fallback(StatusCode::NOT_FOUND)
        .layer(middleware::from_fn_with_state(api, json::intercept::<A>))
        .layer(middleware::from_fn(refuse_foreign_names))
}

/// Builds a router with only the probes and the metrics. They reveal nothing about routes, so they can be exposed.
pub fn probes(control: Arc<Control>) -> Router {
    Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(scrape))
        .with_state(control)
}

/// Refuses a `Host` that is neither `localhost` nor an IP address, to prevent DNS rebinding. A web page could otherwise
/// point its own name at loopback, and read everything through the operator's browser. gRPC requests have no `Host` and
/// pass, since no browser can send them here.
async fn refuse_foreign_names(request: Request, next: Next) -> Response {
    let is_local = |host: &str| {
        let (name, _) = split_port(host);
        name.eq_ignore_ascii_case("localhost") || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
    };
    if request.headers().get(HOST).is_none_or(|host| host.to_str().is_ok_and(is_local)) {
        return next.run(request).await;
    }
    (
        StatusCode::MISDIRECTED_REQUEST,
        "on loopback, the admin API answers only requests addressed to `localhost` or by IP address\n",
    )
        .into_response()
}

/// Reports readiness to the gRPC health service. The task then ends, since a process that has become ready stays ready.
async fn report_health(reporter: tonic_health::server::HealthReporter, control: Arc<Control>) {
    const CHECK_PERIOD: Duration = Duration::from_millis(50);
    let report = async |status| {
        for service in ["", SERVICE] {
            reporter.set_service_status(service, status).await;
        }
    };
    report(ServingStatus::NotServing).await;
    while !control.is_ready() {
        tokio::time::sleep(CHECK_PERIOD).await;
    }
    report(ServingStatus::Serving).await;
}

async fn ready(State(control): State<Arc<Control>>) -> impl IntoResponse {
    if control.is_ready() { (StatusCode::OK, "ok\n") } else { (StatusCode::SERVICE_UNAVAILABLE, "loading\n") }
}

async fn scrape(State(control): State<Arc<Control>>) -> Result<impl IntoResponse, StatusCode> {
    // The engine may be busy with a large batch, and probes must be answered meanwhile.
    let text = tokio::task::spawn_blocking(move || metrics::encode(&control)).await;
    let text = text.ok().and_then(Result::ok).ok_or(StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}
