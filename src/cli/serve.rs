//! `fleetgate serve`.

use std::{env, net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, bail};
use clap::builder::BoolishValueParser;

use super::{
    Outcome, UsageError, cluster,
    offline::{TrustArgs, require_readable},
};
use crate::{
    admin,
    control::Control,
    engine::Options,
    files::Watcher,
    keys::{self, RootKey},
    kube,
    server::{self, Server, XdsLimits},
};

pub const DEFAULT_XDS_ADDRESS: &str = "127.0.0.1:18000";
pub const DEFAULT_ADMIN_ADDRESS: &str = "127.0.0.1:18001";

#[derive(clap::Args)]
pub struct Args {
    /// Serve the manifests under this directory, and follow their changes
    #[arg(long, env = "FLEETGATE_DIR", required_unless_present = "kube")]
    dir: Option<PathBuf>,
    /// Serve the resources of a cluster: the one that fleetgate runs in, or that of $KUBECONFIG
    #[arg(long, env = "FLEETGATE_KUBE", conflicts_with = "dir", value_parser = BoolishValueParser::new())]
    kube: bool,
    #[command(flatten)]
    sockets: SocketArgs,
    #[command(flatten)]
    trust: TrustArgs,
    #[command(flatten)]
    state: StateArgs,
    #[command(flatten)]
    cluster: cluster::Args,
}

#[derive(clap::Args)]
pub struct StateArgs {
    /// Where the keys that fleetgate makes are kept, without --kube [default: $XDG_STATE_HOME/fleetgate]
    #[arg(long, env = "FLEETGATE_STATE_DIR", value_name = "DIR")]
    state_dir: Option<PathBuf>,
}

impl StateArgs {
    /// A failure stops only the routes that need the key.
    pub fn root_key(&self) -> RootKey {
        let state_home = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let usual = || Some(state_home.or_else(|| Some(env::home_dir()?.join(".local/state")))?.join("fleetgate"));
        let Some(directory) = self.state_dir.clone().or_else(usual) else {
            return RootKey::Read(Err("fleetgate has no home to keep the cookie key in; pass --state-dir".to_owned()));
        };
        RootKey::Read(keys::read_or_make(&directory).map_err(|error| {
            format!(
                "fleetgate cannot keep the cookie key in {}: {error}; correct that or --state-dir, and restart it",
                directory.display()
            )
        }))
    }
}

#[derive(clap::Args)]
pub struct SocketArgs {
    /// Where Envoys connect
    #[arg(long, env = "FLEETGATE_XDS_ADDR", value_name = "IP:PORT", default_value = DEFAULT_XDS_ADDRESS)]
    xds_addr: SocketAddr,
    /// Where the admin API, /healthz, /readyz and /metrics are served
    #[arg(long, env = "FLEETGATE_ADMIN_ADDR", value_name = "IP:PORT", default_value = DEFAULT_ADMIN_ADDRESS)]
    admin_addr: SocketAddr,
    /// Also serve /healthz, /readyz and /metrics here, without the admin API
    #[arg(long, env = "FLEETGATE_METRICS_ADDR", value_name = "IP:PORT")]
    metrics_addr: Option<SocketAddr>,
    /// The most Envoys that may be connected at once
    #[arg(long, env = "FLEETGATE_MAX_STREAMS", value_name = "N", default_value_t = 10_000)]
    max_streams: u32,
    /// An Envoy that is silent this long is pinged, and dropped if it does not answer in as long again
    #[arg(long, env = "FLEETGATE_KEEPALIVE_SECONDS", value_name = "N", default_value_t = 30, value_parser = 1..=3600)]
    keepalive_seconds: i64,
    /// Allow plaintext xDS on an address other than loopback; whoever reaches it can read any fleet's routes and secrets
    #[arg(long, env = "FLEETGATE_INSECURE_XDS", value_parser = BoolishValueParser::new())]
    insecure_xds: bool,
}

impl SocketArgs {
    pub async fn start(&self, control: &Arc<Control>) -> anyhow::Result<Server> {
        if !self.xds_addr.ip().to_canonical().is_loopback() && !self.insecure_xds {
            bail!(UsageError(format!(
                "xDS is plaintext, so whoever reaches {} could read any fleet's routes and secrets; keep --xds-addr on loopback, or \
                 pass --insecure-xds if that network is trusted",
                self.xds_addr
            )));
        }
        let limits = XdsLimits {
            max_streams: self.max_streams as usize,
            keepalive: Duration::from_secs(self.keepalive_seconds.unsigned_abs()),
        };
        let mut server = Server::start(control, self.xds_addr, self.admin_addr, limits).await?;
        if let Some(address) = self.metrics_addr {
            server.serve_http(server::bind(address, "--metrics-addr").await?, admin::probes(control.clone()));
        }
        Ok(server)
    }
}

pub async fn run(Args { dir, kube, sockets, trust, state, cluster }: Args) -> anyhow::Result<Outcome> {
    let server = if let Some(directory) = dir {
        let control = Arc::new(Control::new(Options { root_key: state.root_key(), ..trust.options() }, None));
        let mut server = sockets.start(&control).await?;
        follow_directory(&mut server, control, directory);
        server
    } else if kube {
        let health = Arc::new(kube::Health::new(cluster.webhook_addr.is_some()));
        let external_names = cluster.allow_external_names.clone();
        let cluster = kube::Cluster::find(cluster.into()).await?;
        let options = Options { external_names, ..cluster.engine_options(trust.options()) };
        let control = Arc::new(Control::new(options, Some(health.clone())));
        let mut server = sockets.start(&control).await?;
        kube::start(&mut server, control, health, cluster).await?;
        server
    } else {
        bail!(UsageError("there is nothing to serve; pass --dir or --kube".to_owned()));
    };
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
    server.spawn_until_shutdown(async { following.await? });
}
