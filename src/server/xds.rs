//! The xDS address: its connections, and the gate before all that is served on it.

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
    identity::{Identities, PeerConnection, Refusal, renewal},
    render::empty_snapshot,
    validator,
    xds::{Discovery, gauges, refusal},
};

const MAX_STREAMS_PER_CONNECTION: u32 = 1024;
/// For the first byte, for the handshake, and for the first call that is let in.
const STRANGER_TIMEOUT: Duration = Duration::from_secs(30);
/// For the calls on a connection whose certificate is no longer trusted.
const CLOSING_TIMEOUT: Duration = Duration::from_secs(10);
/// HTTP/2 in plaintext starts with a letter.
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
    let places = Arc::new(Semaphore::new(limits.max_streams));
    let discovery =
        Discovery { cache, registry, places, empty_fleet: Arc::new(empty_snapshot()), shutdown: shutdown.clone() };
    let routes = Routes::from(gauges::router(control.registry.clone()))
        .add_service(discovery)
        .add_service(validator::service())
        .add_service(renewal::service())
        .prepare();
    let acceptor = Arc::new(Acceptor { routes, identities, keepalive: limits.keepalive, shutdown: shutdown.clone() });

    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            () = shutdown.cancelled() => break,
            (socket, peer) = Listener::accept(&mut listener) => drop(connections.spawn(acceptor.clone().receive(socket, peer))),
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
        let peeking = timeout(STRANGER_TIMEOUT, socket.peek(&mut first));
        let Some(Ok(Ok(1))) = self.shutdown.run_until_cancelled(peeking).await else { return };
        if first != [FIRST_BYTE_OF_TLS] {
            return Box::pin(self.carry(socket, PeerConnection::new(peer, None))).await;
        }
        let Some(server) = self.identities.server() else {
            return drop(self.identities.refusals.turn_away(Refusal::TlsOff, peer, None));
        };
        match timeout(STRANGER_TIMEOUT, Box::pin(TlsAcceptor::from(server.config.clone()).accept(socket))).await {
            Ok(Ok(stream)) => {
                let chain = stream.get_ref().1.peer_certificates().unwrap_or_default().to_vec();
                Box::pin(self.carry(stream, PeerConnection::new(peer, Some(chain)))).await;
            }
            // One end has refused the other's certificate. A health check that merely hangs up is no Envoy.
            Ok(Err(error)) if error.get_ref().and_then(|it| it.downcast_ref()).is_some_and(is_about_a_certificate) => {
                drop(self.identities.refusals.turn_away(Refusal::Handshake, peer, None))
            }
            _ => drop(self.identities.refusals.note(Refusal::Handshake, peer)),
        }
    }

    async fn carry(&self, io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, channel: PeerConnection) {
        let (channel, known) = (Arc::new(channel), CancellationToken::new());
        let service = service_fn(|request: http::Request<Incoming>| {
            let (identities, routes) = (self.identities.clone(), self.routes.clone());
            let (channel, known) = (channel.clone(), known.clone());
            async move {
                let (mut head, body) = request.into_parts();
                match identities.admit(&channel, &head.headers).await {
                    Ok(principal) => head.extensions.insert(principal),
                    Err(status) => return Ok::<_, Infallible>(refusal(&status)),
                };
                known.cancel();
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
        let outstayed = async {
            tokio::select! {
                Err(_) = timeout(STRANGER_TIMEOUT, known.cancelled()) => {}
                () = channel.until_untrusted(&self.identities) => {}
            }
            channel.retire.cancel();
            sleep(CLOSING_TIMEOUT).await;
        };
        let serving = async {
            tokio::select! {
                _ = &mut connection => return,
                () = channel.retire.cancelled() => {}
                () = self.shutdown.cancelled() => {}
            }
            connection.as_mut().graceful_shutdown();
            _ = connection.await;
        };
        tokio::select! {
            () = serving => {}
            () = outstayed => {}
        }
    }
}

fn is_about_a_certificate(error: &rustls::Error) -> bool {
    matches!(error, rustls::Error::InvalidCertificate(_) | rustls::Error::AlertReceived(_))
}

#[derive(Clone, Copy)]
pub struct XdsLimits {
    pub max_streams: usize,
    /// How long a connection may be silent before it is pinged, and again before it counts as dead.
    pub keepalive: Duration,
}
