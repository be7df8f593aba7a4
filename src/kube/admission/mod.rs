//! Serves the admission webhooks. Every replica serves them, from the engine that also serves xDS.

mod access;
mod certificate;
mod freshness;
mod registration;
mod review;
mod webhook_url;

use std::sync::{Arc, atomic::Ordering::Relaxed};

use anyhow::Context as _;
use axum::{
    Json, Router,
    body::Bytes,
    extract::{DefaultBodyLimit, State},
    http::StatusCode,
    routing::post,
};
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpListener;

pub use self::webhook_url::WebhookUrl;
use self::{
    certificate::CertificateManager,
    registration::{MUTATE, VALIDATE},
    review::{Request, Response, Reviewer},
};
use super::context::Context;

/// An AdmissionReview holds the new object and the old one, and the API server allows 3 MiB for each.
const MAX_REVIEW_BYTES: usize = 8 << 20;

pub async fn serve(context: Arc<Context>, listener: TcpListener) -> anyhow::Result<()> {
    let mut certificates = CertificateManager::new(&context);
    let tls = RustlsConfig::from_config(certificates.next_change().await);
    context.control.loaded().await;
    context.health.awaits_webhook.store(false, Relaxed);

    let router = Router::new()
        .route(MUTATE, post(|state, body| answer(state, body, true)))
        .route(VALIDATE, post(|state, body| answer(state, body, false)))
        .layer(DefaultBodyLimit::max(MAX_REVIEW_BYTES))
        .with_state(Arc::new(Reviewer::new(context.clone())));
    let acceptor = RustlsAcceptor::new(tls.clone()).acceptor(axum_server::accept::NoDelayAcceptor::new());
    let serving = axum_server::from_tcp(listener.into_std()?)?.acceptor(acceptor).serve(router.into_make_service());
    let renewing = async {
        loop {
            tls.reload_from_config(certificates.next_change().await);
        }
    };
    tokio::select! {
        ended = serving => ended.context("the webhook server failed"),
        never = renewing => never,
    }
}

#[derive(Deserialize)]
struct Review {
    request: Request,
}

async fn answer(State(reviewer): State<Arc<Reviewer>>, body: Bytes, mutates: bool) -> Result<Json<Value>, StatusCode> {
    let Review { request } = serde_json::from_slice(&body).map_err(|_| StatusCode::BAD_REQUEST)?;
    let Response { denial, warnings, patch } =
        if mutates { reviewer.mutate(&request).await } else { reviewer.validate(&request).await };
    let health = &reviewer.context.health;
    if denial.is_some() { &health.denied } else { &health.admitted }.fetch_add(1, Relaxed);

    let mut response = json!({"uid": request.uid, "allowed": denial.is_none(), "warnings": warnings});
    if let Some(message) = denial {
        response["status"] = json!({"code": 400, "message": message});
    }
    if let Some(patch) = patch {
        response["patchType"] = "JSONPatch".into();
        response["patch"] = json!(ByteString(patch.to_string().into()));
    }
    Ok(Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})))
}
