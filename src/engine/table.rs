//! Each served fleet's claims and rendered output, and which of them need a new snapshot.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::Arc,
};

use super::{
    Options,
    claims::{ClaimTable, Disturbed},
    output::{Output, Work},
    plan::Placement,
    secrets::Secrets,
    services::Services,
};
use crate::{
    compile::Fleet,
    model::{Backend, FleetId, FleetSettings, Listening, Name, ValidatorPlace},
    resources::Key,
    snapshot::Snapshot,
};

#[derive(Default)]
pub struct Table {
    claims: ClaimTable,
    disturbed: Disturbed,
    output: Output,
    published: Arc<Snapshot>,
    routes: usize,
    is_served: bool,
}

impl Table {
    pub fn claims(&self) -> &ClaimTable {
        &self.claims
    }

    pub fn snapshot(&self) -> &Arc<Snapshot> {
        &self.published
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

    /// `None` retires the fleet. Its table stays until the flush, so that its routes can leave it.
    pub fn configure(&mut self, id: &FleetId, fleet: Option<&Fleet>, options: &Options) {
        let Some(fleet) = fleet else { return self.edit(id, |table| table.is_served = false) };
        let listening = |port| match &options.binder {
            Some(bind) => Listening { port, address: bind(id, port) },
            None => Listening::on_every_address(port, fleet.settings.ip_family),
        };
        let validator = if fleet.is_managed && options.has_sidecars {
            ValidatorPlace::Sidecar
        } else {
            ValidatorPlace::ControlPlane
        };
        let settings = FleetSettings { validator, ..fleet.settings.clone() };
        self.by_fleet.entry(id.clone()).or_default();
        self.edit(id, |table| {
            table.is_served = true;
            table.claims.set_ownership(fleet.host_ownership, &mut table.disturbed);
            table.output.configure(&settings, settings.ports.iter().copied().map(listening));
        });
    }

    pub fn place(&mut self, placement: &Placement) {
        self.edit(&placement.fleet, |table| {
            table.claims.insert(&placement.rank, &placement.claims, &mut table.disturbed);
            table.routes += 1;
        });
    }

    pub fn withdraw(&mut self, placement: &Placement) {
        self.edit(&placement.fleet, |table| {
            table.claims.remove(&placement.rank, &placement.claims, &mut table.disturbed);
            table.routes -= 1;
        });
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
                let winners = table.claims.winners(&host, &path);
                table.output.set_path(host, path, winners, work);
            }
            let draft = table.output.finish(&id, services, secrets, work);
            if !table.is_served {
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
