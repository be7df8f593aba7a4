//! `fleetgate sidecar`, which runs beside the Envoy of a managed pod.

use std::time::Duration;

use anyhow::{Context, ensure};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::UnixStream,
    signal::unix::{SignalKind, signal},
};
use tracing::info;

use super::Outcome;

const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Args {
    /// Envoy's admin socket; a leading `@` marks an abstract one
    #[arg(long, env = "FLEETGATE_ENVOY_ADMIN", value_name = "SOCKET")]
    envoy_admin: String,
}

/// Envoy's own signal is held back by a hook, so ours is the first sign that the pod is stopping.
pub async fn run(args: Args) -> anyhow::Result<Outcome> {
    let mut stopping = signal(SignalKind::terminate())?;
    info!("waiting for the pod to stop");
    stopping.recv().await;
    let draining = tokio::time::timeout(TIMEOUT, start_draining(&args.envoy_admin)).await;
    draining.context("no answer came").flatten().context("cannot tell Envoy to drain")?;
    info!("Envoy is draining");
    Ok(Outcome::Fine)
}

/// Envoy then ends each connection after its next response, but still accepts new ones, since load
/// balancers take a while to learn that the pod is going.
async fn start_draining(socket: &str) -> anyhow::Result<()> {
    let path = socket.strip_prefix('@').map_or(socket.to_owned(), |name| format!("\0{name}"));
    let mut stream = UnixStream::connect(path).await?;
    let request = "POST /drain_listeners?graceful&skip_exit HTTP/1.1\r\nhost: envoy\r\ncontent-length: 0\r\n\r\n";
    stream.write_all(request.as_bytes()).await?;
    let mut status = [0; 12];
    stream.read_exact(&mut status).await?;
    ensure!(status.ends_with(b" 200"), "it answered {}", String::from_utf8_lossy(&status));
    Ok(())
}
