//! One version of a fleet, rendered for each kind of Envoy that connects. The snapshot for a recent Envoy with the
//! current bootstrap is rendered at once. The other variants are rendered from the same IR when the first Envoy that
//! needs them connects, and keep the resource versions of that snapshot.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use parking_lot::Mutex;
use tracing::warn;

use super::{
    cluster, layer_4,
    listener::listener,
    names::{SHARED_TABLE, listener_name},
    revival::Reviver,
    route,
    route_context::{RouteContext, RouteSupport},
    route_table::{TableRenderer, route_table},
    secret, token_buckets, tunnel,
    work::Work,
};
use crate::{
    ir::{self, Host, RouteTable, TableLayout, VirtualHost},
    snapshot::{Capabilities, FleetSnapshots, NodeMetadata, ResourceSet, ResourceType, Snapshot, TunnelNode},
};

/// A static configuration keeps all of Envoy's stats, and must load on every supported Envoy.
const STATIC: Capabilities =
    Capabilities { is_recent: false, wants_keepalive: true, drops_status_stats: false, has_guard_bootstrap: false };

pub struct RenderedFleet {
    ir: Arc<ir::Fleet>,
    snapshot: Arc<Snapshot>,
    /// This caches the listeners for each kind of Envoy. Later versions of the fleet share it until a listener changes.
    listeners: Arc<Mutex<BTreeMap<Capabilities, ResourceSet>>>,
    /// Later versions of the fleet share this cache until a route table changes.
    routes: Arc<Mutex<BTreeMap<RouteSupport, ResourceSet>>>,
    /// This caches the endpoints for the Envoys of each zone.
    endpoints: Mutex<BTreeMap<String, ResourceSet>>,
}

impl RenderedFleet {
    pub(super) fn new(ir: Arc<ir::Fleet>, snapshot: Snapshot, older: Option<&Self>) -> Self {
        let with_same = |kind| older.filter(|it| it.snapshot[kind].version() == snapshot[kind].version());
        Self {
            ir,
            listeners: with_same(ResourceType::Listener).map(|it| it.listeners.clone()).unwrap_or_default(),
            routes: with_same(ResourceType::Routes).map(|it| it.routes.clone()).unwrap_or_default(),
            endpoints: Mutex::default(),
            snapshot: Arc::new(snapshot),
        }
    }

    /// Returns the snapshot for a recent Envoy with the current bootstrap. Its tunnel resources are in the general
    /// form, which is specific to no Envoy.
    pub fn snapshot(&self) -> &Arc<Snapshot> {
        &self.snapshot
    }

    /// Returns the snapshot for an Envoy that has no control plane, and the names of the routes that answer 500 there.
    pub fn standalone(&self) -> (Snapshot, BTreeSet<String>) {
        let mut snapshot = Snapshot::clone(&self.snapshot);
        *snapshot.set_mut(ResourceType::Listener) = self.listeners_for(STATIC);
        *snapshot.set_mut(ResourceType::Routes) =
            self.routes_for(RouteSupport { is_recent: true, has_guard_bootstrap: false, has_control_plane: false });
        self.withhold_token_buckets(&mut snapshot);
        for name in self.ir.secrets.keys() {
            snapshot.set_mut(ResourceType::Cluster).set(&secret::prefetch_cluster_name(name), None);
        }
        self.fit_tunnel(&mut snapshot, None);
        let closed = self.ir.rules().filter(|rule| rule.needs_control_plane());
        (snapshot, closed.map(|rule| route::name(rule, rule.method.as_str())).collect())
    }

    fn listeners_for(&self, envoy: Capabilities) -> ResourceSet {
        let render = || {
            let mut listeners = self.snapshot[ResourceType::Listener].clone();
            for it in self.ir.listeners.iter() {
                listeners.substitute(&listener_name(it.bind.port), listener(it, &self.ir.settings, envoy));
            }
            for it in self.ir.layer_4_listeners.iter() {
                listeners.substitute(&layer_4::name(it), layer_4::listener(it, &self.ir.settings, envoy));
            }
            listeners
        };
        self.listeners.lock().entry(envoy).or_insert_with(render).clone()
    }

    fn endpoints_for(&self, zone: &str) -> ResourceSet {
        let render = || {
            let mut endpoints = self.snapshot[ResourceType::Endpoints].clone();
            for name in &self.ir.zonal_clusters {
                let preferring = self.ir.clusters.get(name).and_then(|it| cluster::endpoints(name, it, Some(zone)));
                preferring.into_iter().for_each(|bytes| endpoints.substitute(name, bytes));
            }
            endpoints
        };
        self.endpoints.lock().entry(zone.to_owned()).or_insert_with(render).clone()
    }

    /// An Envoy whose bootstrap does not allow internal listeners would reject these resources.
    fn withhold_token_buckets(&self, snapshot: &mut Snapshot) {
        for name in self.ir.local_rates.iter().map(token_buckets::name) {
            [ResourceType::Listener, ResourceType::Cluster]
                .into_iter()
                .for_each(|kind| snapshot.set_mut(kind).withhold(&name));
        }
    }

    /// Returns the route tables for an Envoy that lacks something.
    fn routes_for(&self, support: RouteSupport) -> ResourceSet {
        let context = RouteContext { settings: &self.ir.settings, support };
        let (mut routes, mut rendered) = (self.snapshot[ResourceType::Routes].clone(), Snapshot::default());
        for (port, table) in &self.ir.route_tables {
            let affected = affected_hosts(table, context);
            TableRenderer::new(*port).update(&affected, context, &mut rendered, &mut Work::default());
        }
        for (name, table) in rendered[ResourceType::Routes].iter() {
            if routes.get(name).is_some_and(|(_, usual)| usual != table) {
                routes.substitute(name, table.whole());
            }
        }
        routes
    }

    fn remove_keys(&self, snapshot: &mut Arc<Snapshot>) {
        let mut lacks_a_key = false;
        for (name, secret) in self.ir.secrets.iter().filter(|(_, secret)| !secret.reference.is_ca_bundle()) {
            let secrets = Arc::make_mut(snapshot).set_mut(ResourceType::Secret);
            match secret::sealed(secret) {
                // The sealed form has a version of its own, since that of the plain form is a hash of the credentials.
                Some(sealed) => secrets.replace(name, sealed.into()),
                None => {
                    secrets.set(name, None);
                    lacks_a_key = true;
                }
            }
        }
        if lacks_a_key {
            warn!("this Envoy gets no keys, since it connects in plaintext; start it from `fleetgate bootstrap --out`");
        }
    }

    /// Adapts the tunnel's resources to one Envoy, or removes them if its bootstrap has no tunnel. Such an Envoy would
    /// reject a site's listener, and crash on a hub's cluster.
    fn fit_tunnel(&self, snapshot: &mut Snapshot, node: Option<&TunnelNode>) {
        for (kind, name, bytes) in tunnel::resources(&self.ir, node) {
            match node {
                Some(_) => snapshot.set_mut(kind).substitute(&name, bytes),
                None => snapshot.set_mut(kind).set(&name, None),
            }
        }
    }
}

impl FleetSnapshots for RenderedFleet {
    fn for_node(&self, node: &NodeMetadata) -> Arc<Snapshot> {
        let mut snapshot = self.snapshot.clone();
        let Capabilities { is_recent, has_guard_bootstrap, .. } = node.capabilities;
        let support = RouteSupport { is_recent, has_guard_bootstrap, has_control_plane: true };
        if support != RouteSupport::ALL && self.ir.depends_on_envoy {
            if !is_recent && self.ir.needs_recent_envoy {
                warn!(
                    "routes with `jwt`, `oauth2` or the guards of a RoutePolicy answer 500 on this Envoy; upgrade it to 1.40 or later"
                );
            } else if is_recent && !self.ir.local_rates.is_empty() {
                warn!(
                    "this Envoy counts each rate limit by host, and refills it at a change of routes; restart it from a new `fleetgate bootstrap`"
                );
            }
            let routes = self.routes.lock().entry(support).or_insert_with(|| self.routes_for(support)).clone();
            *Arc::make_mut(&mut snapshot).set_mut(ResourceType::Routes) = routes;
        }
        if node.capabilities != Capabilities::ALL {
            *Arc::make_mut(&mut snapshot).set_mut(ResourceType::Listener) = self.listeners_for(node.capabilities);
        }
        if !support.has_internal_listeners() {
            self.withhold_token_buckets(Arc::make_mut(&mut snapshot));
        }
        if !node.zone.is_empty() && !self.ir.zonal_clusters.is_empty() {
            *Arc::make_mut(&mut snapshot).set_mut(ResourceType::Endpoints) = self.endpoints_for(&node.zone);
        }
        if !node.may_have_keys {
            self.remove_keys(&mut snapshot);
        }
        if let Some(end) = &self.ir.tunnel {
            let node = node.tunnel.as_ref().filter(|it| it.role == end.role());
            if node.is_none() {
                warn!(
                    "this Envoy's bootstrap is not set up for its fleet's tunnel; restart the Envoy from a new \
                     `fleetgate bootstrap --out`"
                );
            }
            self.fit_tunnel(Arc::make_mut(&mut snapshot), node);
        }
        snapshot
    }
}

/// Returns the hosts that must be rendered again: those with a rule that differs for this Envoy, and those that share
/// a route configuration with other hosts.
fn affected_hosts(table: &RouteTable, context: RouteContext) -> RouteTable {
    let is_affected = |(name, host): &(&Host, &Arc<VirtualHost>)| {
        context.settings.layout == TableLayout::Shared
            || name.is_wildcard()
            || host
                .groups()
                .flat_map(|group| group.rules.iter())
                .any(|it| it.depends_on_envoy() || !context.support.serves(it))
    };
    table.iter().filter(is_affected).map(|(name, host)| (name.clone(), host.clone())).collect()
}

/// Returns the snapshot for the Envoys of a deleted fleet. It has no listeners, and an empty route table for the
/// connections that are still draining.
pub fn empty_snapshot() -> Snapshot {
    let mut snapshot = Snapshot::default();
    snapshot.set_mut(ResourceType::Routes).put(SHARED_TABLE, route_table(SHARED_TABLE, std::iter::empty()).into());
    snapshot.reviver = Some(Arc::new(Reviver::default()));
    snapshot
}
