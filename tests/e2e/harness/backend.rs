//! An upstream that tells what it received.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use axum::{
    Json, Router,
    extract::{FromRequestParts, Request, State, WebSocketUpgrade},
    http::StatusCode,
    response::{IntoResponse, Response},
    serve::ListenerExt,
};
use serde_json::json;
use tokio::{net::TcpListener, task::JoinHandle};

use super::RUNTIME;

/// Echoes WebSocket messages. `x-fail-first: N` fails its first N requests, and `x-hang` never answers.
pub struct Backend {
    pub address: SocketAddr,
    requests: Arc<AtomicUsize>,
    task: JoinHandle<()>,
}

impl Backend {
    pub fn start(name: &str) -> Self {
        Self::start_at(name, "127.0.0.1:0")
    }

    pub fn start_at(name: &str, address: &str) -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind(address)).unwrap();
        let (address, requests) = (listener.local_addr().unwrap(), Arc::default());
        let router = Router::new().fallback(answer).with_state((name.to_owned(), Arc::clone(&requests)));
        let listener = listener.tap_io(|connection| connection.set_nodelay(true).unwrap());
        Self { address, requests, task: RUNTIME.spawn(async { axum::serve(listener, router).await.unwrap() }) }
    }

    pub fn port(&self) -> u16 {
        self.address.port()
    }

    pub fn requests(&self) -> usize {
        self.requests.load(SeqCst)
    }

    /// As the value of a manifest's `upstream`.
    pub fn upstream(&self) -> String {
        format!("{{host: {{hostname: '{}', port: {}}}}}", self.address.ip(), self.port())
    }

    /// As an operation of a manifest.
    pub fn operation(&self) -> String {
        format!("{{route: {{upstream: {}}}}}", self.upstream())
    }
}

impl Drop for Backend {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn answer(State((name, requests)): State<(String, Arc<AtomicUsize>)>, request: Request) -> Response {
    let earlier = requests.fetch_add(1, SeqCst);
    let (mut head, _) = request.into_parts();
    if let Ok(upgrade) = WebSocketUpgrade::from_request_parts(&mut head, &()).await {
        return upgrade.on_upgrade(|mut socket| async move {
            while let Some(Ok(message)) = socket.recv().await {
                _ = socket.send(message).await;
            }
        });
    }
    let headers: BTreeMap<_, _> =
        head.headers.iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap())).collect();
    if headers.contains_key("x-hang") {
        std::future::pending::<()>().await;
    }
    if headers.get("x-fail-first").is_some_and(|count| earlier < count.parse().unwrap()) {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    }
    let seen = json!({"method": head.method.as_str(), "path": head.uri.to_string(), "headers": headers});
    ([("x-backend", name)], Json(seen)).into_response()
}
