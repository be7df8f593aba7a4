//! `fleetgate serve`.

use std::{future::ready, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, bail};
use clap::builder::BoolishValueParser;
use tokio::task::block_in_place;
use tracing::warn;

use super::{
    cluster,
    offline::{EngineArgs, require_readable},
    outcome::{Outcome, UsageError},
    sockets::SocketArgs,
    state::StateArgs,
};
use crate::{
    control::{Control, Follower},
    engine::Options,
    files::Watcher,
    identity::{IdentityStore, Tls, state},
    kube,
    server::Server,
};

#[derive(clap::Args)]
pub struct Args {
    /// Serve the manifests under this directory, and follow their changes
    #[arg(long, env = "FLEETGATE_DIR", required_unless_present = "kube")]
    dir: Option<PathBuf>,
    /// Serve the resources of a cluster: the one that fleetgate runs in, or that of $KUBECONFIG
    #[arg(long, env = "FLEETGATE_KUBE", conflicts_with = "dir", value_parser = BoolishValueParser::new())]
    kube: bool,
    /// With --dir, how long a fleet that no file defines is kept, before it is deleted and its identities are revoked
    // The default is below the 60 s of `status --wait`, so that a deploy which deletes a fleet can wait for that.
    #[arg(long, env = "FLEETGATE_GRACE_SECONDS", value_name = "N", default_value_t = 45, value_parser = 0..=30 * 86_400)]
    grace_seconds: i64,
    #[command(flatten)]
    sockets: SocketArgs,
    #[command(flatten)]
    engine: EngineArgs,
    #[command(flatten)]
    state: StateArgs,
    #[command(flatten)]
    cluster: cluster::Args,
}

pub async fn run(Args { dir, kube, grace_seconds, sockets, engine, state, cluster }: Args) -> anyhow::Result<Outcome> {
    let server = if let Some(directory) = dir {
        let identities = sockets.identities(Tls::IfPossible)?;
        let control =
            Arc::new(Control::new(Options { root_key: state.root_key(), ..engine.options() }, identities, None));
        let home = take_up_authority(&control, &state)?;
        let mut server = sockets.start(&control).await?;
        if let Some(home) = home.clone() {
            let identities = control.identities.clone();
            server.spawn_until_shutdown(async move {
                identities.keep_current(|may_make| ready(block_in_place(|| state::authority(&home, may_make)))).await;
                Ok(())
            });
        }
        let register = home.map(|home| IdentityStore::open(home, &directory)).unwrap_or_default();
        follow_directory(&mut server, control, directory, register, Duration::from_secs(grace_seconds.unsigned_abs()));
        server
    } else if kube {
        let identities = sockets.identities(Tls::Off)?;
        let health = Arc::new(kube::Health::new(cluster.webhook_addr.is_some()));
        let external_names = cluster.allow_external_names.clone();
        let cluster = kube::Cluster::find(cluster.into()).await?;
        let options = Options { external_names, ..cluster.engine_options(engine.options()) };
        let control = Arc::new(Control::new(options, identities, Some(health.clone())));
        let mut server = sockets.start(&control).await?;
        kube::start(&mut server, control, health, cluster).await?;
        server
    } else {
        bail!(UsageError("there is nothing to serve; pass --dir or --kube".to_owned()));
    };
    server.run().await.map(|()| Outcome::Fine)
}

/// Gives the state directory, if xDS is to be served over TLS.
fn take_up_authority(control: &Control, state: &StateArgs) -> anyhow::Result<Option<PathBuf>> {
    let reading = || {
        let home = state.directory()?;
        let installed = control.identities.install(&state::authority(&home, true)?);
        installed.with_context(|| format!("the one in {} is unusable", home.display())).map(|()| Some(home))
    };
    match control.identities.security.tls {
        Tls::Off => Ok(None),
        Tls::On => reading().context("xDS needs a certificate authority"),
        Tls::IfPossible => reading().or_else(|error| {
            warn!("xDS is served only in plaintext, for want of a certificate authority: {error:#}");
            Ok(None)
        }),
    }
}

pub fn follow_directory(
    server: &mut Server,
    control: Arc<Control>,
    directory: PathBuf,
    register: IdentityStore,
    grace_period: Duration,
) {
    let following = tokio::task::spawn_blocking(move || -> anyhow::Result<()> {
        let (watcher, first) = Watcher::start(&directory).context("cannot find the directory")?;
        // Serving the rest would take this file's routes away from Envoys that still have them.
        require_readable(&first.unreadable)?;
        control.catch_up_by(watcher.add_waiter());
        Follower::new(&control, watcher, register, grace_period).run(first)
    });
    server.spawn_until_shutdown(async { following.await? });
}
