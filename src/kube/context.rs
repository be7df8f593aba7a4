//! The settings and the state that the tasks of a controller share.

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
pub struct Context {
    pub(super) client: kube::Client,
    pub(super) settings: Settings,
    pub(super) namespace: String,
    /// Differs between any two processes.
    pub(super) identity: String,
    pub(super) control: Arc<Control>,
    pub(super) health: Arc<Health>,
    /// Locked before the engine, so that the two are seen to agree.
    pub(super) store: Mutex<Store>,
    pub(super) status_is_due: Notify,
    pub(super) workloads_are_due: Notify,
    pub(super) is_leading: watch::Sender<bool>,
}

impl Context {
    /// One collection for each watched namespace, or one for all.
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

    pub(super) fn beside(&self, key: &Key) -> Collection {
        if key.kind.has_namespace() {
            self.of_kind(key.kind).within(&key.name.namespace)
        } else {
            self.of_kind(key.kind)
        }
    }

    /// Returns the API for the objects of a kind in fleetgate's own namespace.
    pub(super) fn own<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    pub(super) fn leases(&self) -> Collection {
        Collection::new(&self.client, "coordination.k8s.io/v1", "leases").within(&self.namespace)
    }
}

/// The address of the chart's Service.
pub fn default_xds_address(namespace: &str) -> anyhow::Result<ServerAddress> {
    Ok(format!("{NAME}.{namespace}.svc:18000").parse()?)
}
