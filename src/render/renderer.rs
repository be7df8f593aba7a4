//! Keeps the snapshots of the fleets up to date. It compares each new IR with the last one, and renders what differs.

use std::{collections::BTreeMap, sync::Arc};

use imbl::ordset::DiffItem;

use super::{
    changes::changes, cluster, layer_4, listeners::put_listeners, revival::Reviver, route_context::RouteSupport,
    route_tables::RouteTables, secret, snapshots::RenderedFleet, token_buckets, tunnel, work::Work,
};
use crate::{
    common::FleetId,
    ir::{self, Transport},
    snapshot::{Capabilities, ResourceSet, ResourceType, Snapshot},
};

#[derive(Default)]
pub struct Renderer {
    fleets: BTreeMap<FleetId, FleetRenderer>,

    work: Work,
}

impl Renderer {
    /// Renders the fleets that the engine has changed, and returns those whose resources now differ. A fleet that is
    /// gone is `None` in both maps.
    pub fn update(
        &mut self,
        changes: &BTreeMap<FleetId, Option<Arc<ir::Fleet>>>,
    ) -> BTreeMap<FleetId, Option<Arc<RenderedFleet>>> {
        let mut rendered = BTreeMap::new();
        for (id, fleet) in changes {
            let Some(fleet) = fleet else {
                self.fleets.remove(id);
                rendered.insert(id.clone(), None);
                continue;
            };
            let renderer = self.fleets.entry(id.clone()).or_default();
            renderer.update(fleet, &mut self.work);
            let older = renderer.published.as_deref();
            // A site's retry window follows the routes of its hub, and can change while its resources do not.
            let content = |it: &Snapshot| (it.version(), it.retry_window);
            if older.is_none_or(|older| {
                content(older.snapshot()) != content(&renderer.draft)
                    || older.is_layout_automatic() != fleet.settings.is_layout_automatic
            }) {
                renderer.published = Some(Arc::new(RenderedFleet::new(fleet.clone(), renderer.draft.clone(), older)));
                rendered.insert(id.clone(), renderer.published.clone());
            }
        }
        rendered
    }

    pub fn fleet(&self, id: &FleetId) -> Option<&Arc<RenderedFleet>> {
        self.fleets.get(id)?.published.as_ref()
    }

    pub fn work(&self) -> Work {
        self.work
    }
}

#[derive(Default)]
struct FleetRenderer {
    rendered: Arc<ir::Fleet>,
    tables: RouteTables,
    draft: Snapshot,
    layer_4_backends: Vec<(ResourceType, String)>,
    /// These are the names of the connection managers among the ECDS resources.
    managers: Vec<String>,
    published: Option<Arc<RenderedFleet>>,
}

impl FleetRenderer {
    fn update(&mut self, fleet: &Arc<ir::Fleet>, work: &mut Work) {
        let older = std::mem::replace(&mut self.rendered, fleet.clone());
        let has_new_settings = older.settings != fleet.settings;
        let renews_listeners =
            has_new_settings || !fleet.has_listeners_of(&older) || older.layer_4_listeners != fleet.layer_4_listeners;
        // A tunnel's resources share their sets with the fleet's other resources, so they must be added again whenever
        // one of those sets may be rebuilt below.
        let renews_tunnel = renews_listeners
            || older.tunnel != fleet.tunnel
            || !older.route_tables.keys().eq(fleet.route_tables.keys());
        if renews_tunnel {
            tunnel::resources(&older, None)
                .into_iter()
                .for_each(|(kind, name, _)| self.draft.set_mut(kind).set(&name, None));
        }
        if renews_listeners {
            self.update_listeners(&older, fleet);
        }
        self.update_token_buckets(&older, fleet);
        self.tables.update(fleet, RouteSupport::ALL, &mut self.draft, work);
        self.update_clusters(&older, fleet, work);
        self.update_secrets(&older, fleet);
        self.update_layer_4_backends(fleet);
        if renews_tunnel {
            tunnel::resources(fleet, None)
                .into_iter()
                .for_each(|(kind, name, it)| self.draft.set_mut(kind).put(&name, it.into()));
            self.draft.tunnel_gauge = fleet.tunnel.as_deref().and_then(tunnel::gauge_of).map(Arc::from);
        }
        if has_new_settings || self.draft.reviver.is_none() {
            self.draft.reviver = Some(Arc::new(Reviver {
                ip_family: fleet.settings.ip_family,
                connections: fleet.settings.connections,
            }));
        }
        self.draft.retry_window = fleet.retry_window;
    }

    fn update_listeners(&mut self, older: &ir::Fleet, fleet: &ir::Fleet) {
        let (mut listeners, extensions) = (ResourceSet::default(), self.draft.set_mut(ResourceType::Extension));
        self.managers.drain(..).for_each(|name| extensions.set(&name, None));
        for (name, manager) in put_listeners(&mut listeners, fleet, Capabilities::ALL) {
            extensions.put(&name, manager);
            self.managers.push(name);
        }
        for rate in &older.local_rates {
            listeners.put(&token_buckets::name(rate), token_buckets::listener(rate).into());
        }
        *self.draft.set_mut(ResourceType::Listener) = listeners;
    }

    fn update_clusters(&mut self, older: &ir::Fleet, fleet: &ir::Fleet, work: &mut Work) {
        let (family, limits) = (fleet.settings.ip_family, &fleet.settings.connections);
        let are_all_stale = (older.settings.ip_family, &older.settings.connections) != (family, limits);
        let all = fleet.clusters.iter().take_while(|_| are_all_stale).map(|(name, cluster)| (name, Some(cluster)));
        for (name, cluster) in changes(&older.clusters, &fleet.clusters).chain(all) {
            // The endpoints of a UDP backend are in the cluster of its listener.
            let cluster = cluster.filter(|it| it.upstream.transport != Transport::Udp);
            let endpoints = cluster.and_then(|it| cluster::endpoints(name, it, None)).map(Into::into);
            self.draft
                .set_mut(ResourceType::Cluster)
                .set(name, cluster.map(|it| cluster::cluster(name, it, family, limits)));
            self.draft.set_mut(ResourceType::Endpoints).set(name, endpoints);
            work.clusters += 1;
        }
    }

    /// A Gateway has few layer 4 listeners, so their backends are rendered again at each change.
    fn update_layer_4_backends(&mut self, fleet: &ir::Fleet) {
        self.layer_4_backends.drain(..).for_each(|(kind, name)| self.draft.set_mut(kind).set(&name, None));
        for (kind, name, bytes) in layer_4::backends(fleet) {
            self.draft.set_mut(kind).put(&name, bytes.into());
            self.layer_4_backends.push((kind, name));
        }
    }

    fn update_token_buckets(&mut self, older: &ir::Fleet, fleet: &ir::Fleet) {
        for change in older.local_rates.diff(&fleet.local_rates) {
            let (DiffItem::Add(rate) | DiffItem::Remove(rate)) = change;
            let (name, kept) = (token_buckets::name(rate), fleet.local_rates.contains(rate).then_some(rate));
            self.draft.set_mut(ResourceType::Listener).set(&name, kept.map(|it| token_buckets::listener(it).into()));
            self.draft.set_mut(ResourceType::Cluster).set(&name, kept.map(|it| token_buckets::cluster(it).into()));
        }
    }

    fn update_secrets(&mut self, older: &ir::Fleet, fleet: &ir::Fleet) {
        for (name, secret) in changes(&older.secrets, &fleet.secrets) {
            let prefetch_cluster =
                secret.filter(|it| it.reference.is_generic()).map(|it| secret::prefetch_cluster(&it.reference));
            self.draft.set_mut(ResourceType::Cluster).set(&secret::prefetch_cluster_name(name), prefetch_cluster);
            self.draft.set_mut(ResourceType::Secret).set(name, secret.map(secret::secret));
        }
    }
}

/// Renders a fleet for a caller that will see no later version of it.
pub fn render_once(fleet: &Arc<ir::Fleet>) -> RenderedFleet {
    let mut renderer = FleetRenderer::default();
    renderer.update(fleet, &mut Work::default());
    RenderedFleet::new(fleet.clone(), renderer.draft, None)
}
