//! `fleetgate sidecar` runs beside the Envoy of a managed pod.

use std::time::Duration;

use anyhow::{Context, ensure};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{UnixListener, UnixStream},
    signal::unix::{Signal, SignalKind, signal},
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
    /// Envoy's admin socket; a leading `@` marks an abstract one
    #[arg(long, env = "FLEETGATE_ENVOY_ADMIN", value_name = "SOCKET")]
    envoy_admin: String,
    /// Validate Envoy's requests on this socket
    #[arg(long, env = "FLEETGATE_VALIDATOR_SOCKET", value_name = "SOCKET")]
    validator_socket: Option<String>,
}

/// Runs until the pod stops. A preStop hook delays Envoy's SIGTERM, so the sidecar's is the first sign of the shutdown.
pub async fn run(args: Args) -> anyhow::Result<Outcome> {
    let mut stopping = signal(SignalKind::terminate())?;
    let Some(socket) = &args.validator_socket else { return drain_on(&mut stopping, &args.envoy_admin).await };
    let listener = UnixListener::bind(socket_path(socket)).with_context(|| format!("cannot listen on {socket}"))?;
    let validating = Server::builder().serve_with_incoming(validator::service(), UnixListenerStream::new(listener));
    let until_envoy_exits = async {
        let drained = drain_on(&mut stopping, &args.envoy_admin).await;
        // A draining Envoy still takes requests, so the validator runs until Envoy has exited.
        while UnixStream::connect(socket_path(&args.envoy_admin)).await.is_ok() {
            tokio::time::sleep(EXIT_POLL_PERIOD).await;
        }
        drained
    };
    tokio::select! {
        ended = validating => ended.context("the validator failed").map(|()| Outcome::Faulty),
        outcome = until_envoy_exits => outcome,
    }
}

fn socket_path(socket: &str) -> String {
    socket.strip_prefix('@').map_or(socket.to_owned(), |name| format!("\0{name}"))
}

async fn drain_on(stopping: &mut Signal, envoy_admin: &str) -> anyhow::Result<Outcome> {
    info!("waiting for the pod to stop");
    stopping.recv().await;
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
