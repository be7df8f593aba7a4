//! `fleetgate serve`.

use std::{net::SocketAddr, path::PathBuf, sync::Arc};

use anyhow::{Context, bail};

use super::{
    Outcome, UsageError,
    offline::{TrustArgs, require_readable},
};
use crate::{control::Control, files::Watcher, server::Server};

pub const DEFAULT_XDS_ADDRESS: &str = "127.0.0.1:18000";
pub const DEFAULT_ADMIN_ADDRESS: &str = "127.0.0.1:18001";

#[derive(clap::Args)]
pub struct Args {
    /// Serve the manifests under this directory, and follow their changes
    #[arg(long, env = "FLEETGATE_DIR")]
    dir: PathBuf,
    #[command(flatten)]
    sockets: SocketArgs,
    #[command(flatten)]
    trust: TrustArgs,
}

#[derive(clap::Args)]
pub struct SocketArgs {
    /// Where Envoys connect
    #[arg(long, env = "FLEETGATE_XDS_ADDR", value_name = "IP:PORT", default_value = DEFAULT_XDS_ADDRESS)]
    xds_addr: SocketAddr,
    /// Where the admin API, /healthz, /readyz and /metrics are served
    #[arg(long, env = "FLEETGATE_ADMIN_ADDR", value_name = "IP:PORT", default_value = DEFAULT_ADMIN_ADDRESS)]
    admin_addr: SocketAddr,
    /// Allow plaintext xDS on an address other than loopback; whoever reaches it can read any fleet's routes
    #[arg(long, env = "FLEETGATE_INSECURE_XDS", value_parser = clap::builder::BoolishValueParser::new())]
    insecure_xds: bool,
}

impl SocketArgs {
    pub async fn start(&self, control: &Arc<Control>) -> anyhow::Result<Server> {
        if !self.xds_addr.ip().to_canonical().is_loopback() && !self.insecure_xds {
            bail!(UsageError(format!(
                "xDS is plaintext, so whoever reaches {} could read any fleet's routes; keep --xds-addr on loopback, or \
                 pass --insecure-xds if that network is trusted",
                self.xds_addr
            )));
        }
        Server::start(control, self.xds_addr, self.admin_addr).await
    }
}

pub async fn run(args: Args) -> anyhow::Result<Outcome> {
    let control = Arc::new(Control::new(args.trust.options()));
    let mut server = args.sockets.start(&control).await?;
    follow_directory(&mut server, control, args.dir);
    server.run().await.map(|()| Outcome::Fine)
}

pub fn follow_directory(server: &mut Server, control: Arc<Control>, directory: PathBuf) {
    let following = tokio::task::spawn_blocking(move || -> anyhow::Result<()> {
        let (mut watcher, first) = Watcher::start(&directory).context("cannot find the directory")?;
        // Serving the rest would take this file's routes away from Envoys that still have them.
        require_readable(&first.unreadable)?;
        control.apply_files(first);
        loop {
            control.apply_files(watcher.next_update());
        }
    });
    let shutdown = server.shutdown.clone();
    server.spawn(async move { shutdown.run_until_cancelled(following).await.unwrap_or(Ok(Ok(())))? });
}
