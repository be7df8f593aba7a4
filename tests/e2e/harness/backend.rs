//! Provides an upstream server that describes each request in its response.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    io::{BufRead, BufReader},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    thread,
    time::Duration,
};

use axum::{
    Json, Router,
    body::Body,
    extract::{FromRequestParts, Request, State, WebSocketUpgrade},
    http::StatusCode,
    response::{AppendHeaders, IntoResponse, Response},
};
use futures_util::{StreamExt, stream};
use serde_json::json;
use tokio::task::JoinHandle;

use super::{Authority, authority::serve};

/// A backend echoes WebSocket messages, and obeys these request headers:
///
/// - `x-fail-first: N` fails the request if it is among the backend's first N.
/// - `x-hang` prevents any response.
/// - `x-answer-with: NAME=VALUE` adds a header to the response.
/// - `x-delay: N` delays the response by N tenths of a second.
/// - `x-drip: N` sends a body of N bytes, one in each tenth of a second.
pub struct Backend {
    name: String,
    pub address: SocketAddr,
    requests: Arc<AtomicUsize>,
    task: JoinHandle<()>,
}

impl Backend {
    pub fn start(name: &str) -> Self {
        Self::start_at(name, "127.0.0.1:0")
    }

    pub fn start_at(name: &str, address: &str) -> Self {
        Self::launch(name, address, None)
    }

    /// Starts a backend that serves TLS with a certificate for `server_name`.
    pub fn with_tls(name: &str, authority: &Authority, server_name: &str) -> Self {
        Self::launch(name, "127.0.0.1:0", Some((authority, server_name)))
    }

    fn launch(name: &str, address: &str, tls: Option<(&Authority, &str)>) -> Self {
        let requests = Arc::default();
        let router = Router::new().fallback(answer).with_state((name.to_owned(), Arc::clone(&requests)));
        let (address, task) = serve(router, address, tls);
        Self { name: name.to_owned(), address, requests, task }
    }

    /// Replaces `$<name>` in a manifest by this backend's `upstream`, and `@<name>` by the fields of its `host`.
    pub fn fill(&self, text: &str) -> String {
        let fields = format!("hostname: '{}', port: {}", self.address.ip(), self.port());
        text.replace(&format!("${}", self.name), &self.upstream()).replace(&format!("@{}", self.name), &fields)
    }

    pub fn port(&self) -> u16 {
        self.address.port()
    }

    pub fn requests(&self) -> usize {
        self.requests.load(SeqCst)
    }

    /// Returns the value of an `upstream` field that points at this backend.
    pub fn upstream(&self) -> String {
        format!("{{host: {{hostname: '{}', port: {}}}}}", self.address.ip(), self.port())
    }

    /// Returns a StaticRoute operation that forwards to this backend.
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
    let (mut head, body) = request.into_parts();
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
    const TENTH: Duration = Duration::from_millis(100);
    if let Some(tenths) = headers.get("x-delay") {
        tokio::time::sleep(TENTH * tenths.parse().unwrap()).await;
    }
    if let Some(bytes) = headers.get("x-drip") {
        let drops = stream::iter(0..bytes.parse::<u32>().unwrap()).then(|_| tokio::time::sleep(TENTH));
        return ([("x-backend", name)], Body::from_stream(drops.map(|()| Ok::<_, Infallible>(".")))).into_response();
    }
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
    let (method, path, version) = (head.method.as_str(), head.uri.to_string(), format!("{:?}", head.version));
    let seen = json!({"method": method, "path": path, "version": version, "headers": headers, "bodyBytes": body.len()});
    let asked = headers.get("x-answer-with").and_then(|it| it.split_once('='));
    (AppendHeaders(asked), [("x-backend", name)], Json(seen)).into_response()
}

/// Starts a backend that passes each request's head and connection to `answer`. The backend closes the connection when
/// `answer` returns false.
pub fn raw_backend(answer: impl Fn(&str, &mut TcpStream) -> bool + Clone + Send + 'static) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for connection in listener.incoming().flatten() {
            let answer = answer.clone();
            thread::spawn(move || {
                let mut connection = BufReader::new(connection);
                loop {
                    let lines = (&mut connection).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                    let head = lines.collect::<Vec<_>>().join("\n");
                    if head.is_empty() || !answer(&head, connection.get_mut()) {
                        break;
                    }
                }
            });
        }
    });
    address
}
