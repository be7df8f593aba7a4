//! `fleetgate sidecar` runs beside an Envoy. It validates that Envoy's requests and checks their credentials, and
//! makes it drain when its pod stops.

use std::{os::unix::fs::FileTypeExt, time::Duration};

use anyhow::{Context, ensure};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{UnixListener, UnixStream},
    signal::unix::{SignalKind, signal},
};
use tokio_stream::wrappers::UnixListenerStream;
use tonic::transport::Server;
use tracing::info;

use super::outcome::Outcome;
use crate::validator;

const TIMEOUT: Duration = Duration::from_secs(5);
const EXIT_POLL_PERIOD: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Args {
    /// Make the Envoy with this admin socket drain at SIGTERM; a leading `@` marks an abstract socket
    #[arg(long, env = "FLEETGATE_ENVOY_ADMIN", value_name = "SOCKET")]
    envoy_admin: Option<String>,
    /// Validate Envoy's requests and check their credentials on this socket, which `bootstrap --sidecar` names
    #[arg(long, env = "FLEETGATE_VALIDATOR_SOCKET", value_name = "SOCKET", required_unless_present = "envoy_admin")]
    validator_socket: Option<String>,
}

/// Runs until the pod stops. A preStop hook delays Envoy's SIGTERM, so the sidecar's is the first sign of the shutdown.
pub async fn run(args: Args) -> anyhow::Result<Outcome> {
    let mut stopping = signal(SignalKind::terminate())?;
    let listener = match &args.validator_socket {
        Some(socket) => Some(
            listen(socket)
                .await
                .with_context(|| format!("cannot listen on {socket}; its directory must exist and be writable"))?,
        ),
        None => None,
    };
    let has_listener = listener.is_some();
    let serving = async {
        let server =
            Server::builder().add_service(validator::service()).add_service(validator::credentials::service(None));
        Some(server.serve_with_incoming(UnixListenerStream::new(listener?)).await)
    };
    let until_envoy_exits = async {
        info!("ready, and waiting for SIGTERM");
        stopping.recv().await;
        let Some(admin) = &args.envoy_admin else { return Ok(Outcome::Fine) };
        let drained = drain(admin).await;
        // A draining Envoy still takes requests, so the validator runs until Envoy has exited.
        while has_listener && UnixStream::connect(socket_path(admin)).await.is_ok() {
            tokio::time::sleep(EXIT_POLL_PERIOD).await;
        }
        drained
    };
    tokio::select! {
        Some(ended) = serving => ended.context("the validator failed").map(|()| Outcome::Faulty),
        outcome = until_envoy_exits => outcome,
    }
}

async fn listen(socket: &str) -> std::io::Result<UnixListener> {
    // A sidecar that was killed leaves its socket's file behind.
    let is_socket = std::fs::symlink_metadata(socket).is_ok_and(|it| it.file_type().is_socket());
    if is_socket && UnixStream::connect(socket).await.is_err() {
        std::fs::remove_file(socket)?;
    }
    UnixListener::bind(socket_path(socket))
}

fn socket_path(socket: &str) -> String {
    socket.strip_prefix('@').map_or(socket.to_owned(), |name| format!("\0{name}"))
}

async fn drain(envoy_admin: &str) -> anyhow::Result<Outcome> {
    let draining = tokio::time::timeout(TIMEOUT, start_draining(envoy_admin)).await;
    draining.context("the request timed out").flatten().context("cannot tell Envoy to drain")?;
    info!("Envoy is draining");
    Ok(Outcome::Fine)
}

/// Tells Envoy to drain. Envoy then closes each connection after its next response, but still accepts new ones, since
/// load balancers take a while to learn that the pod is stopping.
async fn start_draining(socket: &str) -> anyhow::Result<()> {
    let mut stream = UnixStream::connect(socket_path(socket)).await?;
    let request = "POST /drain_listeners?graceful&skip_exit HTTP/1.1\r\nhost: envoy\r\ncontent-length: 0\r\n\r\n";
    stream.write_all(request.as_bytes()).await?;
    let mut status = [0; 12];
    stream.read_exact(&mut status).await?;
    ensure!(status.ends_with(b" 200"), "Envoy answered {}", String::from_utf8_lossy(&status));
    Ok(())
}
