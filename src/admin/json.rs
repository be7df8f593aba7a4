//! Serves the API's unary methods as JSON in the style of the Connect protocol, since a browser cannot speak gRPC.

use std::sync::Arc;

use axum::{
    Json,
    body::to_bytes,
    extract::{Request, State},
    http::{Method, StatusCode, header::CONTENT_TYPE},
    middleware::Next,
    response::{IntoResponse, Response},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;
use tonic::{Code, Status, server::NamedService};

use super::api::Api;
use crate::inspect::proto::admin_server::{Admin, AdminServer};

const MAX_REQUEST_BYTES: usize = 1 << 20;

pub async fn intercept<A: Admin>(State(api): State<Arc<A>>, request: Request, next: Next) -> Response {
    let is_json = request.headers().get(CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(b"application/json"));
    let method = request.uri().path().strip_prefix(&format!("/{SERVICE}/")).map(String::from);
    let Some(method) = method.filter(|_| is_json && request.method() == Method::POST) else {
        return next.run(request).await;
    };
    let answer = match method.as_str() {
        "GetStatus" => call(request, |it| api.get_status(it)).await,
        "ListFleets" => call(request, |it| api.list_fleets(it)).await,
        "ListEnvoys" => call(request, |it| api.list_envoys(it)).await,
        "ListRefusals" => call(request, |it| api.list_refusals(it)).await,
        "GetRouting" => call(request, |it| api.get_routing(it)).await,
        "SearchRoutes" => call(request, |it| api.search_routes(it)).await,
        "ListRevisions" => call(request, |it| api.list_revisions(it)).await,
        "ListWarnings" => call(request, |it| api.list_warnings(it)).await,
        "GetTraffic" => call(request, |it| api.get_traffic(it)).await,
        "Explain" => call(request, |it| api.explain(it)).await,
        _ => Err(Status::unimplemented("the admin API has no unary method with this name; see admin.proto")),
    };
    answer.unwrap_or_else(|status| {
        let (http, code) = match status.code() {
            Code::InvalidArgument => (StatusCode::BAD_REQUEST, "invalid_argument"),
            Code::NotFound => (StatusCode::NOT_FOUND, "not_found"),
            Code::Unimplemented => (StatusCode::NOT_IMPLEMENTED, "unimplemented"),
            Code::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
            _ => (StatusCode::INTERNAL_SERVER_ERROR, "internal"),
        };
        (http, Json(json!({"code": code, "message": status.message()}))).into_response()
    })
}

async fn call<Q: DeserializeOwned, A: Serialize, F: Future<Output = Result<tonic::Response<A>, Status>>>(
    request: Request,
    method: impl FnOnce(tonic::Request<Q>) -> F,
) -> Result<Response, Status> {
    let unreadable = |cause: String| Status::invalid_argument(format!("the request cannot be read: {cause}"));
    let body = to_bytes(request.into_body(), MAX_REQUEST_BYTES).await.map_err(|it| unreadable(it.to_string()))?;
    let question = serde_json::from_slice(&body).map_err(|it| unreadable(it.to_string()))?;
    Ok(Json(method(tonic::Request::new(question)).await?.into_inner()).into_response())
}

pub const SERVICE: &str = AdminServer::<Api>::NAME;
