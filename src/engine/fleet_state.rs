//! Holds the state of each served fleet, and tracks which fleets have changed since their IR was last published.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::Arc,
};

use jiff::Timestamp;

use super::{
    conflicts::{Affected, ConflictTable},
    ir_builder::{Configuration, IrBuilder},
    options::Options,
    placement::Placement,
    policies::Policies,
    secrets::Secrets,
    services::Services,
};
use crate::{
    api::Key,
    common::{FleetId, Name},
    ir::{self, Backend, TunnelEnd},
};

#[derive(Default)]
pub struct FleetState {
    conflicts: ConflictTable,
    affected: Affected,
    builder: IrBuilder,
    published: Option<Arc<ir::Fleet>>,
    routes: usize,
    /// The configuration is `None` once the fleet is retired.
    configuration: Option<Configuration>,
    expiries: BTreeMap<Name, Timestamp>,
}

impl FleetState {
    pub fn conflicts(&self) -> &ConflictTable {
        &self.conflicts
    }

    pub fn ir(&self) -> Option<&Arc<ir::Fleet>> {
        self.published.as_ref()
    }

    pub fn expiries(&self) -> &BTreeMap<Name, Timestamp> {
        &self.expiries
    }

    pub fn ingress_expiries(&self) -> &BTreeMap<Name, Timestamp> {
        &self.builder.server_names.expiries
    }

    pub fn attached_routes(&self, parent: &Key, listener: &Arc<str>) -> usize {
        self.builder.gateway.attached(parent, listener)
    }

    pub fn route_count(&self) -> usize {
        self.routes
    }
}

#[derive(Default)]
pub struct FleetStates {
    by_fleet: BTreeMap<FleetId, FleetState>,
    dirty: BTreeSet<FleetId>,
    affected_routes: Vec<Key>,
    affected_parents: BTreeSet<Key>,
}

impl FleetStates {
    pub fn get(&self, id: &FleetId) -> Option<(&FleetId, &FleetState)> {
        self.by_fleet.get_key_value(id)
    }

    pub fn ids(&self) -> impl Iterator<Item = &FleetId> {
        self.by_fleet.keys()
    }

    fn edit(&mut self, id: &FleetId, edit: impl FnOnce(&mut FleetState)) {
        if let Some(state) = self.by_fleet.get_mut(id) {
            edit(state);
            self.affected_routes.append(&mut state.affected.resources);
            self.dirty.insert(id.clone());
        }
    }

    /// Marks a fleet as no longer served. Its state stays until the next flush, so that its routes can be removed.
    pub fn retire(&mut self, id: &FleetId) {
        self.edit(id, |state| state.configuration = None);
    }

    pub fn configure(
        &mut self,
        id: &FleetId,
        wanted: Configuration,
        expiries: BTreeMap<Name, Timestamp>,
        options: &Options,
    ) {
        let state = self.by_fleet.entry(id.clone()).or_default();
        state.expiries = expiries;
        if state.configuration.as_ref() == Some(&wanted) {
            return;
        }
        self.edit(id, |state| {
            let settings = &wanted.settings;
            let addresses = settings.ports.iter().map(|port| options.listen_address(id, *port, settings.ip_family));
            state.conflicts.set_ownership(wanted.ownership, &mut state.affected);
            state.builder.configure(&wanted, addresses.collect());
            state.configuration = Some(wanted);
        });
    }

    pub fn set_tunnel(&mut self, id: &FleetId, end: Option<TunnelEnd>) {
        if self.by_fleet.get(id).is_some_and(|state| state.builder.tunnel() != end.as_ref()) {
            self.edit(id, |state| state.builder.set_tunnel(end));
        }
    }

    pub fn set_placed(&mut self, placement: &Placement, is_added: bool) {
        for rule in placement.by_host.rules() {
            for (upstream, site) in rule.destinations().filter_map(|it| Some((it, it.site()?))) {
                self.edit(site, |state| state.builder.expose(upstream.at_site(), rule.needs_clusters_for(), is_added));
            }
        }
        self.affected_parents.extend(placement.attachments.iter().map(|it| it.parent.clone()));
        self.edit(&placement.fleet, |state| {
            if placement.can_conflict() {
                state.conflicts.edit(&placement.rank, &placement.by_host, is_added, &mut state.affected);
            }
            state.builder.set_attached(placement, is_added);
            state.affected.resources.extend(state.builder.server_names.passthroughs_beside(placement));
            state.routes = if is_added { state.routes + 1 } else { state.routes - 1 };
        });
    }

    /// Returns the Gateways and ListenerSets whose routes have changed.
    pub fn take_affected_parents(&mut self) -> BTreeSet<Key> {
        mem::take(&mut self.affected_parents)
    }

    /// Returns the routes whose conflicts may have changed.
    pub fn take_affected(&mut self) -> Vec<Key> {
        mem::take(&mut self.affected_routes)
    }

    pub fn refresh_service(&mut self, service: &Name, services: &Services) {
        for (fleet, port) in services.clusters_of(service) {
            self.edit(fleet, |state| state.builder.refresh(&Backend::Service(service.clone(), *port)));
        }
    }

    pub fn refresh_secret(&mut self, name: &Name, secrets: &Secrets) {
        for (id, state) in &mut self.by_fleet {
            if state.builder.refresh_secret(name, secrets) {
                self.dirty.insert(id.clone());
            }
        }
    }

    /// Returns the new IR of each fleet that an edit has touched, or `None` for a fleet that is gone.
    pub fn flush(
        &mut self,
        services: &mut Services,
        secrets: &Secrets,
        policies: &Policies,
    ) -> BTreeMap<FleetId, Option<Arc<ir::Fleet>>> {
        let mut changed = BTreeMap::new();
        for id in mem::take(&mut self.dirty) {
            let Some(state) = self.by_fleet.get_mut(&id) else { continue };
            for (host, path) in mem::take(&mut state.affected.paths) {
                // A Gateway orders its rules by precedence, so on a Gateway a conflict affects only the verdict.
                let groups = if state.builder.gateway.is_in_use() {
                    Arc::default()
                } else {
                    state.conflicts.groups(&host, &path)
                };
                state.builder.set_path(host, path, groups);
            }
            let draft = state.builder.finish(&id, services, secrets, policies);
            if state.configuration.is_none() {
                self.by_fleet.remove(&id);
                changed.insert(id, None);
            } else {
                state.published = Some(Arc::new(draft.clone()));
                changed.insert(id, state.published.clone());
            }
        }
        changed
    }
}
