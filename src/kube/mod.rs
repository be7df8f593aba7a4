//! Runs fleetgate as a Kubernetes controller. The cluster stores the state and coordinates the replicas: every replica
//! serves xDS and admission from its own watches, and only the replica that holds the leader Lease writes.

mod admission;
mod api;
mod backoff;
mod catch_up;
mod client;
mod cluster_access;
mod context;
mod decode;
mod deployed;
mod discoveries;
mod election;
mod gateway_settings;
mod health;
mod identity;
mod named_objects;
mod records;
mod reflect;
mod replicas;
mod revisions;
mod rollouts;
mod secrets;
mod status;
mod store;
mod sync;
mod workload;

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tracing::warn;

pub use self::{
    admission::WebhookUrl,
    cluster_access::ClusterAccess,
    context::{Settings, default_xds_address},
    health::Health,
    replicas::Replica,
    revisions::ClusterStore,
};
use self::{client::connect, context::Context};
use crate::{
    compile::Platform,
    control::Control,
    engine::{Options, RootKey},
    identity::Tls,
    server::{self, Server},
};

/// A cluster that has not been contacted yet.
pub struct Cluster {
    client: kube::Client,
    namespace: String,
    settings: Settings,
}

impl Cluster {
    pub async fn find(settings: Settings) -> anyhow::Result<Self> {
        let client = connect().await?;
        let namespace = settings.namespace.clone().unwrap_or_else(|| client.default_namespace().to_owned());
        Ok(Self { client, namespace, settings })
    }

    pub fn engine_options(&self, rest: Options) -> Options {
        Options {
            platform: Platform::Kubernetes,
            root_key: RootKey::InSecret(secrets::root_key_name(&self.namespace)),
            has_sidecars: self.settings.sidecar_image.is_some(),
            ..rest
        }
    }
}

/// Starts the controller's tasks and returns at once. An unavailable API server is not an error, because the tasks
/// retry until it answers.
pub async fn start(
    server: &mut Server,
    control: Arc<Control>,
    health: Arc<Health>,
    Cluster { client, namespace, settings }: Cluster,
) -> anyhow::Result<()> {
    let context = Arc::new(Context {
        namespace,
        identity: election::new_identity(),
        client,
        settings,
        control,
        health,
        store: Mutex::default(),
        status_is_due: Notify::new(),
        workloads_are_due: Notify::new(),
        upgrades: Mutex::default(),
        is_leading: watch::Sender::new(false),
    });
    let for_waiters = context.clone();
    context.control.set_catch_up_handler(move |waiter| catch_up::serve(for_waiters.clone(), waiter));
    match context.settings.webhook_address {
        Some(address) => server
            .spawn_until_shutdown(admission::serve(context.clone(), server::bind(address, "--webhook-addr").await?)),
        None => warn!("without --webhook-addr, this replica serves no admission webhooks"),
    }
    if context.control.identities.security.tls != Tls::Off {
        server.spawn_until_shutdown(identity::run(context.clone()));
    }
    let (listed, has_revisions) = tokio::sync::oneshot::channel();
    server.spawn_until_shutdown(revisions::follow(context.clone(), listed));
    server.spawn_until_shutdown(rollouts::report(context.clone()));
    server.spawn_until_shutdown(sync::run(context.clone(), has_revisions));
    server.spawn(status::report_envoys(context.clone(), server.shutdown.clone()));
    server.spawn(election::campaign(context.clone(), server.shutdown.clone()));
    server.spawn_until_shutdown(write_while_leading(context));
    Ok(())
}

async fn write_while_leading(context: Arc<Context>) -> anyhow::Result<()> {
    let mut is_leading = context.is_leading.subscribe();
    loop {
        is_leading.wait_for(|leads| *leads).await?;
        context.store.lock().mark_all();
        tokio::select! {
            biased;
            lost = is_leading.wait_for(|leads| !*leads) => drop(lost?),
            failure = status::run_writer(&context) => return failure,
            failure = gateway_settings::run_writer(&context) => return failure,
            failure = rollouts::lead(&context) => return failure,
            failure = discoveries::run_writer(&context) => return failure,
            failure = workload::run_reconciler(&context) => return failure,
        }
    }
}
