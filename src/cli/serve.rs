//! `fleetgate serve` serves xDS from a directory or from a cluster.

use std::{future::ready, net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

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
    control::{
        Control, DirectoryStore, Follower, Segments,
        discovery::{StoredDocuments, follow_providers},
    },
    engine::Options,
    files::Watcher,
    identity::{IdentityStore, Tls, state},
    kube,
    revision::{Limits, Segment},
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
    /// With --dir, seconds to keep a fleet that no file defines, before deleting it and revoking its identities
    // The default is below the 60 s of `status --wait`, so that a deploy can wait for the deletion of a fleet.
    #[arg(long, env = "FLEETGATE_GRACE_SECONDS", value_name = "N", default_value_t = 45, value_parser = 0..=30 * 86_400)]
    grace_seconds: i64,
    /// Configure Envoy's rate limit service from this address, over plaintext xDS [default: off]
    #[arg(long, env = "FLEETGATE_RATE_LIMIT_XDS_ADDR", value_name = "ADDRESS")]
    rate_limit_xds_addr: Option<SocketAddr>,
    /// Let fleetgate read the discovery document of an `oidc` issuer that has a private or a loopback address
    #[arg(long, env = "FLEETGATE_ALLOW_PRIVATE_ISSUERS", value_parser = BoolishValueParser::new())]
    allow_private_issuers: bool,
    /// How many revisions of each resource to keep
    #[arg(long, env = "FLEETGATE_KEEP_REVISIONS", value_name = "N", default_value_t = 10, value_parser = 2..=1000)]
    keep_revisions: i64,
    /// Days to keep the revisions of a deleted resource, and the last good certificate of a deleted Secret
    #[arg(long, env = "FLEETGATE_KEEP_DELETED_DAYS", value_name = "N", default_value_t = 7, value_parser = 0..=3650)]
    keep_deleted_days: i64,
    #[command(flatten)]
    sockets: SocketArgs,
    #[command(flatten)]
    engine: EngineArgs,
    #[command(flatten)]
    state: StateArgs,
    #[command(flatten)]
    cluster: cluster::Args,
}

pub async fn run(args: Args) -> anyhow::Result<Outcome> {
    let limits = Limits {
        revisions: args.keep_revisions.try_into()?,
        deleted_for: Duration::from_hours(24 * args.keep_deleted_days.unsigned_abs()),
        ..Limits::default()
    };
    let Args {
        dir,
        kube,
        grace_seconds,
        rate_limit_xds_addr,
        allow_private_issuers,
        sockets,
        engine,
        state,
        cluster,
        ..
    } = args;
    let (mut server, control) = if let Some(directory) = dir {
        let identities = sockets.identities(Tls::IfPossible)?;
        let control =
            Arc::new(Control::new(Options { root_key: state.root_key(), ..engine.options() }, identities, None));
        let state_dir = install_authority(&control, &state)?;
        let mut server = sockets.start(&control).await?;
        if let Some(state_dir) = state_dir.clone() {
            let identities = control.identities.clone();
            server.spawn_until_shutdown(async move {
                identities
                    .keep_current(|may_make| ready(block_in_place(|| state::authority(&state_dir, may_make))))
                    .await;
                Ok(())
            });
        }
        let store = state_dir.map(|state_dir| IdentityStore::open(state_dir, &directory)).unwrap_or_default();
        let stored = StoredDocuments::open(state.directory().ok(), &directory);
        control.restore_documents(stored.read());
        server
            .spawn_until_shutdown(follow_providers(control.clone(), allow_private_issuers, move |it| stored.write(it)));
        control.recorder.store().history.limits = limits;
        keep_revisions(&mut server, &control, state.directory().ok().map(|it| DirectoryStore::of(&it, &directory)));
        follow_directory(
            &mut server,
            control.clone(),
            directory,
            store,
            Duration::from_secs(grace_seconds.unsigned_abs()),
        );
        (server, control)
    } else if kube {
        let identities = sockets.identities(Tls::Off)?;
        let health = Arc::new(kube::Health::new(cluster.webhook_addr.is_some()));
        let external_names = cluster.allow_external_names.clone();
        let cluster = kube::Cluster::find(cluster.into()).await?;
        let options = Options { external_names, ..cluster.engine_options(engine.options()) };
        let control = Arc::new(Control::new(options, identities, Some(health.clone())));
        let mut server = sockets.start(&control).await?;
        control.recorder.store().history.limits = limits;
        // In a cluster, the leader stores the documents.
        server.spawn_until_shutdown(follow_providers(control.clone(), allow_private_issuers, |_| {}));
        kube::start(&mut server, control.clone(), health, cluster).await?;
        (server, control)
    } else {
        bail!(UsageError("there is nothing to serve; pass --dir or --kube".to_owned()));
    };
    if let Some(address) = rate_limit_xds_addr {
        server.serve_rate_limit_xds(address, control).await?;
    }
    server.run().await.map(|()| Outcome::Fine)
}

/// Installs the certificate authority from the state directory. Returns that directory if xDS is served over TLS.
fn install_authority(control: &Control, state: &StateArgs) -> anyhow::Result<Option<PathBuf>> {
    let reading = || {
        let state_dir = state.directory()?;
        let installed = control.identities.install(&state::authority(&state_dir, true)?);
        installed
            .with_context(|| format!("the certificate authority in {} is unusable", state_dir.display()))
            .map(|()| Some(state_dir))
    };
    match control.identities.security.tls {
        Tls::Off => Ok(None),
        Tls::On => reading().context("xDS needs a certificate authority"),
        Tls::IfPossible => reading().or_else(|error| {
            warn!("xDS is served only in plaintext, since no certificate authority is available: {error:#}");
            Ok(None)
        }),
    }
}

/// Without a store, the history lasts only as long as the process.
pub fn keep_revisions(server: &mut Server, control: &Arc<Control>, store: Option<DirectoryStore>) {
    let control = control.clone();
    control.start_recording();
    match store {
        Some(store) => {
            store.read_into(&control.recorder);
            server.spawn_until_shutdown(store.follow(control));
        }
        None => server.spawn_until_shutdown(async move {
            control.lead(&Nowhere, Duration::ZERO, || ready(Vec::new())).await;
            Ok(())
        }),
    }
}

struct Nowhere;

impl Segments for Nowhere {
    async fn write(&self, _: &Segment) -> Result<(), String> {
        Ok(())
    }

    async fn delete(&self, _: &str) -> Result<(), String> {
        Ok(())
    }
}

pub fn follow_directory(
    server: &mut Server,
    control: Arc<Control>,
    directory: PathBuf,
    store: IdentityStore,
    grace_period: Duration,
) {
    let following = tokio::task::spawn_blocking(move || -> anyhow::Result<()> {
        let (mut watcher, mut first) = Watcher::start(&directory).context("cannot find the directory")?;
        // An unreadable file whose content is unknown stops the start, because serving the other files would remove its routes
        // from Envoys that still have them.
        let mut unknown = Vec::new();
        for fault in &first.unreadable {
            let objects = control.recorder.last_read_from(&fault.place.file);
            unknown.extend(objects.is_empty().then(|| fault.clone()));
            first.events.extend(watcher.restore(&fault.place.file, objects));
        }
        require_readable(&unknown)?;
        if watcher.is_empty() {
            warn!(
                "no .yaml, .yml or .json file under {} defines a resource; add an EnvoyFleet and its routes there, or \
                 change --dir",
                directory.display()
            );
        }
        control.set_catch_up_handler(watcher.add_waiter());
        Follower::new(&control, watcher, store, grace_period).run(first)
    });
    server.spawn_until_shutdown(async { following.await? });
}
