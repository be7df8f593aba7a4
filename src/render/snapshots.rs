//! One version of a fleet, rendered for each kind of Envoy that connects. The snapshot for a recent Envoy with the
//! current bootstrap is rendered at once. The other variants are rendered from the same IR when the first Envoy that
//! needs them connects, and keep the resource versions of that snapshot.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;
use tracing::warn;

use super::{
    listener::listener,
    names::{SHARED_TABLE, listener_name},
    revival::Reviver,
    route::{self, RouteContext},
    route_table::{TableRenderer, route_table},
    secret, tunnel,
    work::Work,
};
use crate::{
    ir::{self, Host, RouteTable, Rule, TableLayout, VirtualHost},
    snapshot::{Capabilities, FleetSnapshots, NodeMetadata, ResourceSet, ResourceType, Snapshot, TunnelNode},
};

/// A static configuration keeps all of Envoy's stats, and must load on every supported Envoy.
const STATIC: Capabilities = Capabilities { is_recent: false, wants_keepalive: true, drops_status_stats: false };

pub struct RenderedFleet {
    ir: Arc<ir::Fleet>,
    snapshot: Arc<Snapshot>,
    /// This caches the listeners for each kind of Envoy. Later versions of the fleet share it until a listener changes.
    listeners: Arc<Mutex<BTreeMap<Capabilities, ResourceSet>>>,
    /// Later versions of the fleet share this cache until a route table changes.
    routes_for_older_envoys: Arc<OnceLock<ResourceSet>>,
}

impl RenderedFleet {
    pub(super) fn new(ir: Arc<ir::Fleet>, snapshot: Snapshot, older: Option<&Self>) -> Self {
        let with_same = |kind| older.filter(|it| it.snapshot[kind].version() == snapshot[kind].version());
        Self {
            ir,
            listeners: with_same(ResourceType::Listener).map(|it| it.listeners.clone()).unwrap_or_default(),
            routes_for_older_envoys: with_same(ResourceType::Routes)
                .map(|it| it.routes_for_older_envoys.clone())
                .unwrap_or_default(),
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
        *snapshot.set_mut(ResourceType::Routes) = self.routes_without(Rule::needs_control_plane);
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
            listeners
        };
        self.listeners.lock().entry(envoy).or_insert_with(render).clone()
    }

    /// Returns the route tables with 500 in place of the rules that an Envoy cannot serve.
    fn routes_without(&self, is_unsupported: fn(&Rule) -> bool) -> ResourceSet {
        let context = RouteContext { settings: &self.ir.settings, is_unsupported };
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
        if !node.capabilities.is_recent && self.ir.needs_recent_envoy {
            warn!("routes with `jwt` or `oauth2` answer 500 on this Envoy; upgrade it to 1.40 or later");
            let routes = self.routes_for_older_envoys.get_or_init(|| self.routes_without(Rule::needs_recent_envoy));
            *Arc::make_mut(&mut snapshot).set_mut(ResourceType::Routes) = routes.clone();
        }
        if node.capabilities != Capabilities::ALL {
            *Arc::make_mut(&mut snapshot).set_mut(ResourceType::Listener) = self.listeners_for(node.capabilities);
        }
        let mut keys = self.ir.secrets.iter().filter(|(_, secret)| !secret.reference.is_ca_bundle()).peekable();
        if !node.may_have_keys && keys.peek().is_some() {
            warn!("this Envoy gets no keys, since it connects in plaintext; start it from `fleetgate bootstrap --out`");
            keys.for_each(|(name, _)| Arc::make_mut(&mut snapshot).set_mut(ResourceType::Secret).set(name, None));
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

/// Returns the hosts that must be rendered again to close the unsupported rules: those that have such a rule, and those
/// that share a route configuration with other hosts.
fn affected_hosts(table: &RouteTable, context: RouteContext) -> RouteTable {
    let is_affected = |(name, host): &(&Host, &Arc<VirtualHost>)| {
        context.settings.layout == TableLayout::Shared
            || name.is_wildcard()
            || host.groups().flat_map(|group| group.rules.iter()).any(context.is_unsupported)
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
