//! The Kubernetes controller. The cluster is the store and the coordinator: every replica serves
//! xDS and admission from its own watches, and the one that holds a Lease writes.

mod admission;
mod api;
mod catch_up;
mod decode;
mod election;
mod gateway_settings;
mod health;
mod identity;
mod reflect;
mod replicas;
mod secrets;
mod status;
mod store;
mod sync;
mod visit;
mod workload;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Context as _;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tracing::warn;

pub use self::{admission::WebhookUrl, health::Health, replicas::Replica, visit::Visit};
use self::{api::Collection, store::Store};
use crate::{
    compile::Platform,
    control::Control,
    engine::Options,
    identity::Tls,
    keys::RootKey,
    model::ServerAddress,
    resources::{Key, Kind},
    server::{self, Server},
};

/// Of the chart's Service, our field manager, and the start of what else we name.
const NAME: &str = "fleetgate";

/// Where the manifest and the guide install fleetgate.
const USUAL_NAMESPACE: &str = "fleetgate-system";

pub struct Settings {
    /// Holds the Leases and our keys. `None` is the client's own.
    pub namespace: Option<String>,
    /// Empty means all.
    pub watched_namespaces: Vec<String>,
    pub webhook_address: Option<SocketAddr>,
    pub webhook_url: Option<WebhookUrl>,

    pub xds_advertised: Option<ServerAddress>,
    pub envoy_image: String,
    pub sidecar_image: Option<String>,
    pub lease_duration: Duration,
    pub watch_timeout: Duration,
}

/// What the controller's tasks share.
struct Context {
    client: kube::Client,
    settings: Settings,
    namespace: String,
    /// Differs between any two processes.
    identity: String,
    control: Arc<Control>,
    health: Arc<Health>,
    /// Locked before the engine, so that the two are seen to agree.
    store: Mutex<Store>,
    status_is_due: Notify,
    workloads_are_due: Notify,
    is_leading: watch::Sender<bool>,
}

impl Context {
    /// One collection for each watched namespace, or one for all.
    fn watched(&self, api_version: &'static str, plural: &'static str) -> Vec<Collection> {
        let everywhere = Collection::new(&self.client, api_version, plural);
        match &self.settings.watched_namespaces[..] {
            [] => vec![everywhere],
            namespaces => namespaces.iter().map(|namespace| everywhere.within(namespace)).collect(),
        }
    }

    fn of_kind(&self, kind: Kind) -> Collection {
        Collection::new(&self.client, kind.api_version(), kind.plural())
    }

    fn beside(&self, key: &Key) -> Collection {
        if key.kind.has_namespace() {
            self.of_kind(key.kind).within(&key.name.namespace)
        } else {
            self.of_kind(key.kind)
        }
    }

    fn leases(&self) -> Collection {
        Collection::new(&self.client, "coordination.k8s.io/v1", "leases").within(&self.namespace)
    }
}

async fn connect() -> anyhow::Result<kube::Client> {
    let remedy = "cannot find a cluster; run in one, or point KUBECONFIG at a kubeconfig";
    let mut config = kube::Config::infer().await.context(remedy)?;
    // Each caller retries in its own way, and within its own deadline.
    config.default_retry = false;
    config.try_into().context(remedy)
}

/// The address of the chart's Service.
fn default_xds_address(namespace: &str) -> anyhow::Result<ServerAddress> {
    Ok(format!("{NAME}.{namespace}.svc:18000").parse()?)
}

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

/// Returns at once. Nothing here fails because the API server is down: it is tried until it answers.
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
        is_leading: watch::Sender::new(false),
    });
    let for_waiters = context.clone();
    context.control.catch_up_by(move |waiter| catch_up::serve(for_waiters.clone(), waiter));
    match context.settings.webhook_address {
        Some(address) => server
            .spawn_until_shutdown(admission::serve(context.clone(), server::bind(address, "--webhook-addr").await?)),
        None => warn!("without --webhook-addr, this replica serves no admission"),
    }
    if context.control.identities.security.tls != Tls::Off {
        server.spawn_until_shutdown(identity::run(context.clone()));
    }
    server.spawn_until_shutdown(sync::run(context.clone()));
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
            failure = status::keep_written(&context) => return failure,
            failure = gateway_settings::keep_stored(&context) => return failure,
            failure = workload::keep_built(&context) => return failure,
        }
    }
}
