//! Defines the settings and the state that the controller's tasks share.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use k8s_openapi::NamespaceResourceScope;
use kube::{Api, Resource};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::{
    admission::WebhookUrl,
    api::{Collection, NAME},
    health::Health,
    store::Store,
};
use crate::{
    api::{Key, Kind},
    control::Control,
    ir::ServerAddress,
};

pub struct Settings {
    /// This namespace holds fleetgate's Leases and keys. `None` means the client's default namespace.
    pub namespace: Option<String>,
    /// An empty list means that all namespaces are watched.
    pub watched_namespaces: Vec<String>,
    pub webhook_address: Option<SocketAddr>,
    pub webhook_url: Option<WebhookUrl>,

    pub xds_advertised: Option<ServerAddress>,
    pub envoy_image: String,
    pub sidecar_image: Option<String>,
    pub upgrades_at_once: usize,
    pub lease_duration: Duration,
    pub watch_timeout: Duration,
}

/// The state that the controller's tasks share.
pub struct Context {
    pub(super) client: kube::Client,
    pub(super) settings: Settings,
    pub(super) namespace: String,
    /// This identity is unique to the process, and names it as the holder of a Lease.
    pub(super) identity: String,
    pub(super) control: Arc<Control>,
    pub(super) health: Arc<Health>,
    /// The store is locked before the engine, so that a reader finds the two consistent.
    pub(super) store: Mutex<Store>,
    pub(super) status_is_due: Notify,
    pub(super) workloads_are_due: Notify,
    pub(super) upgrades: Mutex<super::workload::Upgrades>,
    pub(super) is_leading: watch::Sender<bool>,
}

impl Context {
    /// Returns one collection for each watched namespace, or a single cluster-wide collection if all are watched.
    pub(super) fn watched(&self, api_version: &'static str, plural: &'static str) -> Vec<Collection> {
        let everywhere = Collection::new(&self.client, api_version, plural);
        match &self.settings.watched_namespaces[..] {
            [] => vec![everywhere],
            namespaces => namespaces.iter().map(|namespace| everywhere.within(namespace)).collect(),
        }
    }

    pub(super) fn of_kind(&self, kind: Kind) -> Collection {
        Collection::new(&self.client, kind.api_version(), kind.plural())
    }

    pub(super) fn collection_for(&self, key: &Key) -> Collection {
        if key.kind.has_namespace() {
            self.of_kind(key.kind).within(&key.name.namespace)
        } else {
            self.of_kind(key.kind)
        }
    }

    /// Returns the API for the objects of a kind in fleetgate's own namespace.
    pub(super) fn own_namespace_api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    pub(super) fn leases(&self) -> Collection {
        Collection::new(&self.client, "coordination.k8s.io/v1", "leases").within(&self.namespace)
    }
}

/// Returns the xDS address of the Service that the Helm chart creates.
pub fn default_xds_address(namespace: &str) -> anyhow::Result<ServerAddress> {
    Ok(format!("{NAME}.{namespace}.svc:18000").parse()?)
}
