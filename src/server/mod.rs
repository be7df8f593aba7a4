//! Owns the process's listening sockets and long-running tasks, and shuts them down.

mod rate_limit_xds;
mod xds;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Context;
use axum::serve::ListenerExt;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

pub use self::xds::XdsLimits;
use crate::{admin, control::Control};

const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Server {
    pub xds_address: SocketAddr,
    pub shutdown: CancellationToken,
    tasks: JoinSet<anyhow::Result<()>>,
}

impl Server {
    /// Starts the admin and xDS servers. Probes are answered at once, but Envoys wait in the socket's backlog until the
    /// first load is complete.
    pub async fn start(
        control: &Arc<Control>,
        xds: SocketAddr,
        admin: SocketAddr,
        limits: XdsLimits,
    ) -> anyhow::Result<Self> {
        let xds = bind(xds, "--xds-addr").await?;
        let admin = bind(admin, "--admin-addr").await?;
        let mut server =
            Self { xds_address: xds.local_addr()?, shutdown: CancellationToken::new(), tasks: JoinSet::new() };
        server.stop_on_signals()?;
        info!(xds = %server.xds_address, admin = %admin.local_addr()?, "listening");

        let is_on_loopback = admin.local_addr()?.ip().to_canonical().is_loopback();
        if !is_on_loopback {
            warn!(
                "whoever reaches --admin-addr can read every fleet's routes; \
                 to expose only probes and metrics, use --metrics-addr"
            );
        }
        server.serve_http(admin, admin::router(control.clone(), is_on_loopback)?);
        server.spawn(self::xds::serve(xds, limits, control.clone(), server.shutdown.clone()));
        Ok(server)
    }

    pub async fn serve_rate_limit_xds(&mut self, address: SocketAddr, control: Arc<Control>) -> anyhow::Result<()> {
        self.spawn_until_shutdown(rate_limit_xds::serve(bind(address, "--rate-limit-xds-addr").await?, control));
        Ok(())
    }

    pub fn serve_http(&mut self, listener: TcpListener, router: axum::Router) {
        let failure = match listener.local_addr() {
            Ok(address) => format!("the HTTP server on {address} failed"),
            Err(_) => "an HTTP server failed".to_owned(),
        };
        let listener = listener.tap_io(|socket| _ = socket.set_nodelay(true));
        let serving = axum::serve(listener, router).with_graceful_shutdown(self.shutdown.clone().cancelled_owned());
        self.spawn(async { serving.await.context(failure) });
    }

    /// Spawns a task that needs no cleanup, and drops it at shutdown.
    pub fn spawn_until_shutdown(&mut self, task: impl Future<Output = anyhow::Result<()>> + Send + 'static) {
        let shutdown = self.shutdown.clone();
        self.spawn(async move { shutdown.run_until_cancelled(task).await.unwrap_or(Ok(())) });
    }

    fn stop_on_signals(&self) -> anyhow::Result<()> {
        for kind in [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()] {
            let (mut signal, shutdown) = (signal(kind)?, self.shutdown.clone());
            tokio::spawn(async move {
                signal.recv().await;
                shutdown.cancel();
            });
        }
        Ok(())
    }

    /// Spawns a task that must end soon after `shutdown` is cancelled. If the task ends earlier, the process shuts
    /// down.
    pub fn spawn(&mut self, task: impl Future<Output = anyhow::Result<()>> + Send + 'static) {
        self.tasks.spawn(task);
    }

    /// Runs until a signal arrives or a task ends. Envoys keep their configuration either way.
    pub async fn run(mut self) -> anyhow::Result<()> {
        let first = tokio::select! {
            () = self.shutdown.cancelled() => Ok(()),
            Some(ended) = self.tasks.join_next() => ended.context("a task stopped unexpectedly").flatten(),
        };
        info!("shutting down");
        self.shutdown.cancel();
        _ = tokio::time::timeout(SHUTDOWN_TIMEOUT, async { while self.tasks.join_next().await.is_some() {} }).await;
        first
    }
}

pub async fn bind(address: SocketAddr, flag: &str) -> anyhow::Result<TcpListener> {
    let bound = TcpListener::bind(address).await;
    bound
        .map_err(|error| anyhow::anyhow!("cannot listen on {address}: {error}; free it, or choose another with {flag}"))
}
