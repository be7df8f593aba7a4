//! Each served fleet's claims and rendered output, and which of them need a new snapshot.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::Arc,
};

use jiff::Timestamp;

use super::{
    Options,
    claims::{ClaimTable, Disturbed},
    gateway::Sites,
    output::{Output, Work},
    plan::Placement,
    secrets::Secrets,
    services::Services,
};
use crate::{
    model::{Backend, Doors, FleetId, FleetSettings, Name, Termination, TunnelEnd, Upstream},
    resources::{Key, fleet::HostOwnership},
    snapshot::Snapshot,
};

/// All that a table depends on but its routes.
#[derive(PartialEq)]
pub struct Configuration {
    pub settings: FleetSettings,
    pub ownership: HostOwnership,
    pub termination: Termination,
    /// Of a Gateway.
    pub doors: Option<Doors>,
}

#[derive(Default)]
pub struct Table {
    claims: ClaimTable,
    disturbed: Disturbed,
    output: Output,
    published: Arc<Snapshot>,
    routes: usize,
    /// `None` once the fleet is retired.
    configuration: Option<Configuration>,
    expiries: BTreeMap<Name, Timestamp>,
}

impl Table {
    pub fn claims(&self) -> &ClaimTable {
        &self.claims
    }

    pub fn snapshot(&self) -> &Arc<Snapshot> {
        &self.published
    }

    pub fn expiries(&self) -> &BTreeMap<Name, Timestamp> {
        &self.expiries
    }

    pub fn configuration(&self) -> Option<&Configuration> {
        self.configuration.as_ref()
    }

    pub fn exposed(&self) -> impl Iterator<Item = &Upstream> {
        self.output.exposed()
    }

    pub fn sites(&self) -> &Sites {
        &self.output.sites
    }

    pub fn host_count(&self) -> usize {
        self.output.host_count()
    }

    pub fn route_count(&self) -> usize {
        self.routes
    }
}

#[derive(Default)]
pub struct Tables {
    by_fleet: BTreeMap<FleetId, Table>,
    dirty: BTreeSet<FleetId>,
    disturbed_resources: Vec<Key>,
    disturbed_parents: BTreeSet<Key>,
    revision: u64,
}

impl Tables {
    pub fn get(&self, id: &FleetId) -> Option<(&FleetId, &Table)> {
        self.by_fleet.get_key_value(id)
    }

    pub fn ids(&self) -> impl Iterator<Item = &FleetId> {
        self.by_fleet.keys()
    }

    fn edit(&mut self, id: &FleetId, edit: impl FnOnce(&mut Table)) {
        if let Some(table) = self.by_fleet.get_mut(id) {
            edit(table);
            self.disturbed_resources.append(&mut table.disturbed.resources);
            self.dirty.insert(id.clone());
        }
    }

    /// The table stays until the flush, so that its routes can leave it.
    pub fn retire(&mut self, id: &FleetId) {
        self.edit(id, |table| table.configuration = None);
    }

    pub fn configure(
        &mut self,
        id: &FleetId,
        wanted: Configuration,
        expiries: BTreeMap<Name, Timestamp>,
        options: &Options,
    ) {
        let table = self.by_fleet.entry(id.clone()).or_default();
        table.expiries = expiries;
        if table.configuration.as_ref() == Some(&wanted) {
            return;
        }
        self.edit(id, |table| {
            let Configuration { settings, ownership, termination, doors } = &wanted;
            let listening = settings.ports.iter().map(|port| options.listening(id, *port, settings.ip_family));
            table.claims.set_ownership(*ownership, &mut table.disturbed);
            table.output.configure(settings, termination, doors.as_ref(), listening.collect());
            table.configuration = Some(wanted);
        });
    }

    pub fn set_tunnel(&mut self, id: &FleetId, end: Option<TunnelEnd>) {
        if self.by_fleet.get(id).is_some_and(|table| table.output.tunnel() != end.as_ref()) {
            self.edit(id, |table| table.output.set_tunnel(end));
        }
    }

    pub fn set_placed(&mut self, placement: &Placement, is_added: bool) {
        for rule in placement.claims.rules() {
            for (upstream, site) in rule.destinations().filter_map(|it| Some((it, it.site()?))) {
                self.edit(site, |table| table.output.expose(upstream.at_site(), rule.needs_clusters_for(), is_added));
            }
        }
        self.disturbed_parents.extend(placement.berths.iter().map(|berth| berth.parent.clone()));
        self.edit(&placement.fleet, |table| {
            if placement.can_conflict() {
                table.claims.edit(&placement.rank, &placement.claims, is_added, &mut table.disturbed);
            }
            table.output.set_attached(placement, is_added);
            table.routes = if is_added { table.routes + 1 } else { table.routes - 1 };
        });
    }

    /// The Gateways and ListenerSets whose routes have changed.
    pub fn take_disturbed_parents(&mut self) -> BTreeSet<Key> {
        mem::take(&mut self.disturbed_parents)
    }

    /// The routes whose conflicts may have changed.
    pub fn take_disturbed(&mut self) -> Vec<Key> {
        mem::take(&mut self.disturbed_resources)
    }

    pub fn refresh_service(&mut self, service: &Name, services: &Services) {
        for (fleet, port) in services.clusters_of(service) {
            self.edit(fleet, |table| table.output.refresh(Backend::Service(service.clone(), *port)));
        }
    }

    pub fn refresh_secret(&mut self, name: &Name, secrets: &Secrets) {
        for (id, table) in &mut self.by_fleet {
            if table.output.refresh_secrets(|usage| secrets.source_of(usage) == Some(name)) {
                self.dirty.insert(id.clone());
            }
        }
    }

    /// Renders what was disturbed, and gives the snapshots that differ from the last ones.
    pub fn flush(
        &mut self,
        services: &mut Services,
        secrets: &Secrets,
        work: &mut Work,
    ) -> BTreeMap<FleetId, Option<Arc<Snapshot>>> {
        let mut changed = BTreeMap::new();
        for id in mem::take(&mut self.dirty) {
            let Some(table) = self.by_fleet.get_mut(&id) else { continue };
            for (host, path) in mem::take(&mut table.disturbed.paths) {
                let winners = table.claims.winners(&host, &path).filter(|_| !table.output.sites.is_in_use());
                table.output.set_path(host, path, winners, work);
            }
            let draft = table.output.finish(&id, services, secrets, work);
            if table.configuration.is_none() {
                self.by_fleet.remove(&id);
                changed.insert(id, None);
            } else if draft.version() != table.published.version() {
                self.revision += 1;
                let mut snapshot = draft.clone();
                snapshot.revision = self.revision;
                table.published = Arc::new(snapshot);
                changed.insert(id, Some(table.published.clone()));
            }
        }
        changed
    }
}
