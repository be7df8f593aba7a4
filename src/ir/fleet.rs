//! The IR of one fleet, in which every reference is resolved.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    sync::Arc,
    time::Duration,
};

use imbl::{OrdMap, OrdSet};

use super::{
    backend::{Discovery, Port},
    backend_setting::{BackendSetting, BackendSettings},
    listener::{Layer4Listener, Listener},
    rate_limit::Rate,
    rule::Rule,
    secret::{SecretBytes, SecretRef},
    settings::FleetSettings,
    tunnel::TunnelEnd,
    upstream::Upstream,
    virtual_host::RouteTable,
};

/// The parts of a fleet are shared between its versions. So a copy is cheap, and comparing two versions costs only what
/// differs between them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fleet {
    pub settings: Arc<FleetSettings>,
    pub listeners: Arc<[Listener]>,
    pub layer_4_listeners: Arc<[Layer4Listener]>,
    /// A Gateway has a table for each of its HTTP and HTTPS ports. Any other fleet has one table, under `None`.
    pub route_tables: BTreeMap<Option<Port>, RouteTable>,
    /// The key is [`Upstream::cluster_name`].
    pub clusters: OrdMap<Arc<str>, Arc<Cluster>>,
    /// The key is [`SecretRef::sds_name`].
    pub secrets: OrdMap<Arc<str>, Arc<Secret>>,
    /// These are the rates of the limits that [have their own buckets](super::RateLimit::has_own_buckets).
    pub local_rates: OrdSet<Rate>,
    /// The rate limit service must know these numbers of requests and their periods.
    pub fleet_rates: BTreeSet<(u32, Duration)>,
    /// These are the names of the clusters that prefer an Envoy's own zone.
    pub zonal_clusters: OrdSet<Arc<str>>,
    pub tunnel: Option<Arc<TunnelEnd>>,
    /// A request that was routed by this version of the fleet may need its clusters for this long.
    pub retry_window: Duration,
    /// Some rule [needs a recent Envoy](super::Rule::needs_recent_envoy).
    pub needs_recent_envoy: bool,
    /// Some rule [depends on the Envoy](super::Rule::depends_on_envoy).
    pub depends_on_envoy: bool,
}

impl Fleet {
    pub fn has_listeners_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.listeners, &other.listeners) || self.listeners == other.listeners
    }

    /// Returns every rule that Envoy is sent.
    pub fn rules(&self) -> impl Iterator<Item = &Rule> {
        let hosts = self.route_tables.values().flat_map(|table| table.values());
        hosts.flat_map(|host| host.groups()).filter(|group| group.is_served()).flat_map(|group| group.rules.iter())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cluster {
    pub upstream: Upstream,
    pub discovery: Discovery,
    pub settings: BackendSettings,
    /// This gives the zone of each endpoint that has one, but only if the cluster prefers an Envoy's own zone.
    pub zones: BTreeMap<IpAddr, Arc<str>>,
}

impl Cluster {
    pub fn new(upstream: Upstream, discovery: Discovery) -> Self {
        Self { upstream, discovery, settings: Arc::default(), zones: BTreeMap::new() }
    }

    pub fn settings(&self) -> impl Iterator<Item = &BackendSetting> {
        self.settings.iter().map(|it| &*it.setting)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Secret {
    pub reference: SecretRef,
    pub value: SecretBytes,
    /// An Envoy that may have no keys gets this encrypted form of a credential table.
    pub sealed: Option<SecretBytes>,
}
