//! One version of a fleet, rendered for each kind of Envoy that connects. The snapshot for a recent Envoy with the
//! current bootstrap is rendered at once. The other variants are rendered from the same IR when the first Envoy that
//! needs them connects, and have the routing version of that snapshot.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use parking_lot::Mutex;
use tracing::warn;

use super::{
    cluster,
    listeners::put_listeners,
    revival::Reviver,
    route,
    route_context::RouteSupport,
    route_table::route_table,
    route_tables::{Inliner, RouteTables},
    secret, token_buckets, tunnel,
    work::Work,
};
use crate::{
    ir::{self, FleetSettings, TableLayout},
    snapshot::{
        Capabilities, FleetSnapshots, NodeMetadata, Resource, ResourceSet, ResourceType, SHARED_TABLE, ScopeSupport,
        Snapshot, TunnelNode,
    },
};

/// A static configuration keeps all of Envoy's stats, and must load on every supported Envoy.
const STATIC: Capabilities = Capabilities { wants_keepalive: true, ..Capabilities::NONE };

/// A variant has its own listeners, and the connection managers that they name.
type ListenerVariants = BTreeMap<(TableLayout, Capabilities), (ResourceSet, Vec<(String, Resource)>)>;
/// The snapshot of a variant has only route configurations and scopes.
type RouteVariants = BTreeMap<(TableLayout, RouteSupport), (RouteTables, Snapshot)>;

pub struct RenderedFleet {
    ir: Arc<ir::Fleet>,
    snapshot: Arc<Snapshot>,
    /// Later versions of the fleet share this cache until a listener changes.
    listeners: Arc<Mutex<ListenerVariants>>,
    /// All versions of the fleet share these variants, so that each renders only what has changed.
    routes: Arc<Mutex<RouteVariants>>,
    /// This caches the endpoints for the Envoys of each zone.
    endpoints: Mutex<BTreeMap<String, ResourceSet>>,
}

impl RenderedFleet {
    pub(super) fn new(ir: Arc<ir::Fleet>, mut snapshot: Snapshot, older: Option<&Self>) -> Self {
        let listeners = |it: &Snapshot| it[ResourceType::Listener].version();
        let with_same_listeners = older.filter(|it| listeners(&it.snapshot) == listeners(&snapshot));
        snapshot.inliner = Some(Arc::new(Inliner { fleet: ir.clone(), support: RouteSupport::ALL }));
        Self {
            ir,
            listeners: with_same_listeners.map(|it| it.listeners.clone()).unwrap_or_default(),
            routes: older.map(|it| it.routes.clone()).unwrap_or_default(),
            endpoints: Mutex::default(),
            snapshot: Arc::new(snapshot),
        }
    }

    /// Returns the snapshot for a recent Envoy with the current bootstrap. Its tunnel resources are in the general
    /// form, which is specific to no Envoy.
    pub fn snapshot(&self) -> &Arc<Snapshot> {
        &self.snapshot
    }

    pub fn ir(&self) -> &Arc<ir::Fleet> {
        &self.ir
    }

    pub(super) fn is_layout_automatic(&self) -> bool {
        self.ir.settings.is_layout_automatic
    }

    /// Returns the snapshot for an Envoy that has no control plane, and the names of the routes that answer 500 there.
    pub fn standalone(&self) -> (Snapshot, BTreeSet<String>) {
        let (mut snapshot, fleet) = (Snapshot::clone(&self.snapshot), self.laid_out_for(ScopeSupport::Unsuited));
        let support = RouteSupport { is_recent: true, has_control_plane: false, ..RouteSupport::of(STATIC) };
        self.adapt_listeners(&mut snapshot, &fleet, STATIC);
        self.adapt_routes(&mut snapshot, &fleet, support);
        self.withhold_token_buckets(&mut snapshot);
        for name in self.ir.secrets.keys() {
            snapshot.set_mut(ResourceType::Cluster).set(&secret::prefetch_cluster_name(name), None);
        }
        self.fit_tunnel(&mut snapshot, None);
        let closed = self.ir.rules().filter(|rule| rule.needs_control_plane());
        (snapshot, closed.map(|rule| route::name(rule, rule.method.as_str())).collect())
    }

    /// Returns the IR with the layout that such an Envoy gets.
    fn laid_out_for(&self, scopes: ScopeSupport) -> Arc<ir::Fleet> {
        let settings = &self.ir.settings;
        let layout = match scopes {
            ScopeSupport::Unsuited if settings.is_layout_automatic => TableLayout::Shared,
            ScopeSupport::InUse if settings.is_layout_automatic => TableLayout::PerHost,
            _ => settings.layout,
        };
        if layout == settings.layout {
            return self.ir.clone();
        }
        let settings = Arc::new(FleetSettings { layout, ..FleetSettings::clone(settings) });
        Arc::new(ir::Fleet { settings, ..ir::Fleet::clone(&self.ir) })
    }

    fn adapt_listeners(&self, snapshot: &mut Snapshot, fleet: &ir::Fleet, envoy: Capabilities) {
        let render = || {
            let mut listeners = self.snapshot[ResourceType::Listener].clone();
            let managers = put_listeners(&mut listeners, fleet, envoy);
            (listeners, managers)
        };
        let (listeners, managers) =
            self.listeners.lock().entry((fleet.settings.layout, envoy)).or_insert_with(render).clone();
        *snapshot.set_mut(ResourceType::Listener) = listeners;
        managers.into_iter().for_each(|(name, it)| snapshot.set_mut(ResourceType::Extension).put(&name, it));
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

    fn adapt_routes(&self, snapshot: &mut Snapshot, fleet: &Arc<ir::Fleet>, support: RouteSupport) {
        let mut variants = self.routes.lock();
        let (tables, rendered) = variants.entry((fleet.settings.layout, support)).or_default();
        tables.update(fleet, support, rendered, &mut Work::default());
        for kind in [ResourceType::Routes, ResourceType::Scopes] {
            *snapshot.set_mut(kind) = rendered[kind].clone();
        }
        let of_tunnel = tunnel::resources(fleet, None).into_iter().filter(|(kind, ..)| *kind == ResourceType::Routes);
        of_tunnel.for_each(|(kind, name, bytes)| snapshot.set_mut(kind).put(&name, bytes.into()));
        snapshot.inliner = Some(Arc::new(Inliner { fleet: fleet.clone(), support }));
    }

    fn warn_of_missing_support(&self, support: RouteSupport) {
        if !support.is_recent && self.ir.needs_recent_envoy {
            warn!(
                "routes with `jwt`, `oauth2` or the guards of a RoutePolicy answer 500 on this Envoy; upgrade it to 1.40 or later"
            );
        } else if support.is_recent && !support.has_guard_bootstrap && !self.ir.local_rates.is_empty() {
            warn!(
                "this Envoy counts each rate limit by host, and refills it at a change of routes; restart it from a new `fleetgate bootstrap`"
            );
        }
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
        let (fleet, support) = (self.laid_out_for(node.scopes), RouteSupport::of(node.capabilities));
        let has_other_layout = fleet.settings.layout != self.ir.settings.layout;
        if has_other_layout || (support != RouteSupport::ALL && self.ir.depends_on_envoy) {
            self.warn_of_missing_support(support);
            self.adapt_routes(Arc::make_mut(&mut snapshot), &fleet, support);
        }
        if has_other_layout || node.capabilities != Capabilities::ALL {
            self.adapt_listeners(Arc::make_mut(&mut snapshot), &fleet, node.capabilities);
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
        if !Arc::ptr_eq(&snapshot, &self.snapshot) {
            Arc::make_mut(&mut snapshot).original_version = Some(self.snapshot.routing_version());
        }
        snapshot
    }
}

/// Returns the snapshot for the Envoys of a deleted fleet. It has no listeners, and an empty route table for the
/// connections that are still draining.
pub fn empty_snapshot() -> Snapshot {
    let mut snapshot = Snapshot::default();
    snapshot.set_mut(ResourceType::Routes).put(SHARED_TABLE, route_table(SHARED_TABLE, std::iter::empty()).into());
    snapshot.reviver = Some(Arc::new(Reviver::default()));
    snapshot
}
