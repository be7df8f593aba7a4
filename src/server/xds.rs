//! Accepts connections on the xDS address, and authenticates every call before it reaches a service.

use std::{convert::Infallible, net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use axum::{http, serve::Listener};
use hyper::{body::Incoming, server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tonic::{body::Body, service::Routes};
use tower::ServiceExt;
use tracing::info;

use crate::{
    control::Control,
    identity::{Denial, Identities, PeerConnection, renewal},
    render::empty_snapshot,
    validator,
    xds::{Discovery, access_logs, gauges, refusal},
};

const MAX_STREAMS_PER_CONNECTION: u32 = 1024;
/// A client has this long for each of three steps: its first byte, its TLS handshake, and its first authenticated call.
const SETUP_TIMEOUT: Duration = Duration::from_secs(30);
/// Open calls have this long to finish once their connection is no longer trusted, or has failed to authenticate in
/// time.
const CLOSING_TIMEOUT: Duration = Duration::from_secs(10);
/// This first byte distinguishes TLS from plaintext HTTP/2, which starts with a letter.
const FIRST_BYTE_OF_TLS: u8 = 0x16;

pub async fn serve(
    mut listener: TcpListener,
    limits: XdsLimits,
    control: Arc<Control>,
    shutdown: CancellationToken,
) -> anyhow::Result<()> {
    let identities = control.identities.clone();
    let getting_ready = async {
        control.loaded().await;
        let mut changes = identities.changes();
        while !identities.is_ready() && changes.changed().await.is_ok() {}
    };
    if shutdown.run_until_cancelled(getting_ready).await.is_none() {
        return Ok(());
    }
    info!("ready");
    let (cache, registry) = (control.cache.clone(), control.registry.clone());
    let stream_permits = Arc::new(Semaphore::new(limits.max_streams));
    let discovery = Discovery {
        cache,
        registry,
        stream_permits,
        empty_fleet: Arc::new(empty_snapshot()),
        shutdown: shutdown.clone(),
    };
    let root_key = control.engine().options().root_key.as_read().cloned();
    let routes = Routes::from(gauges::router(control.registry.clone()))
        .add_service(discovery)
        .add_service(access_logs::service(control.registry.clone(), shutdown.clone()))
        .add_service(validator::service())
        .add_service(validator::credentials::service(root_key))
        .add_service(renewal::service())
        .prepare();
    let acceptor = Arc::new(Acceptor { routes, identities, keepalive: limits.keepalive, shutdown: shutdown.clone() });

    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            () = shutdown.cancelled() => break,
            (socket, peer) = Listener::accept(&mut listener) => {
                connections.spawn(acceptor.clone().receive(socket, peer));
            }
            Some(_) = connections.join_next() => {}
        }
    }
    drop(listener);
    while connections.join_next().await.is_some() {}
    Ok(())
}

struct Acceptor {
    routes: Routes,
    identities: Arc<Identities>,
    keepalive: Duration,
    shutdown: CancellationToken,
}

impl Acceptor {
    async fn receive(self: Arc<Self>, socket: TcpStream, peer: SocketAddr) {
        _ = socket.set_nodelay(true);
        let mut first = [0];
        let peeking = timeout(SETUP_TIMEOUT, socket.peek(&mut first));
        let Some(Ok(Ok(1))) = self.shutdown.run_until_cancelled(peeking).await else { return };
        if first != [FIRST_BYTE_OF_TLS] {
            return Box::pin(self.serve_http2(socket, PeerConnection::new(peer, None))).await;
        }
        let Some(server) = self.identities.server() else {
            return drop(self.identities.denials.reject(Denial::TlsOff, peer, None));
        };
        match timeout(SETUP_TIMEOUT, Box::pin(TlsAcceptor::from(server.config.clone()).accept(socket))).await {
            Ok(Ok(stream)) => {
                let chain = stream.get_ref().1.peer_certificates().unwrap_or_default().to_vec();
                Box::pin(self.serve_http2(stream, PeerConnection::new(peer, Some(chain)))).await;
            }
            // One side has rejected the other's certificate. Only this case counts as a refused Envoy, because a health
            // check that just closes the connection also fails the handshake.
            Ok(Err(error)) if error.get_ref().and_then(|it| it.downcast_ref()).is_some_and(is_about_a_certificate) => {
                drop(self.identities.denials.reject(Denial::Handshake, peer, None))
            }
            _ => drop(self.identities.denials.record(Denial::Handshake, peer)),
        }
    }

    async fn serve_http2(
        &self,
        io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        peer_connection: PeerConnection,
    ) {
        let (peer_connection, admitted) = (Arc::new(peer_connection), CancellationToken::new());
        let service = service_fn(|request: http::Request<Incoming>| {
            let (identities, routes) = (self.identities.clone(), self.routes.clone());
            let (peer_connection, admitted) = (peer_connection.clone(), admitted.clone());
            async move {
                let (mut head, body) = request.into_parts();
                match identities.admit(&peer_connection, &head.headers).await {
                    Ok(principal) => head.extensions.insert(principal),
                    Err(status) => return Ok::<_, Infallible>(refusal(&status)),
                };
                admitted.cancel();
                routes.oneshot(http::Request::from_parts(head, Body::new(body))).await
            }
        });
        let mut connection = pin!(
            http2::Builder::new(TokioExecutor::new())
                .timer(TokioTimer::new())
                .keep_alive_interval(self.keepalive)
                .keep_alive_timeout(self.keepalive)
                .max_concurrent_streams(MAX_STREAMS_PER_CONNECTION)
                .serve_connection(TokioIo::new(io), service)
        );
        let forced_close = async {
            tokio::select! {
                Err(_) = timeout(SETUP_TIMEOUT, admitted.cancelled()) => {}
                () = peer_connection.until_untrusted(&self.identities) => {}
            }
            peer_connection.retire.cancel();
            sleep(CLOSING_TIMEOUT).await;
        };
        let serving = async {
            tokio::select! {
                _ = &mut connection => return,
                () = peer_connection.retire.cancelled() => {}
                () = self.shutdown.cancelled() => {}
            }
            connection.as_mut().graceful_shutdown();
            _ = connection.await;
        };
        tokio::select! {
            () = serving => {}
            () = forced_close => {}
        }
    }
}

fn is_about_a_certificate(error: &rustls::Error) -> bool {
    matches!(error, rustls::Error::InvalidCertificate(_) | rustls::Error::AlertReceived(_))
}

#[derive(Clone, Copy)]
pub struct XdsLimits {
    pub max_streams: usize,
    /// A connection is pinged after this much silence, and counts as dead if the answer takes this long again.
    pub keepalive: Duration,
}
