//! Turns events into snapshots and verdicts, recomputing only what each event touched.
//! It does no I/O, and its result does not depend on the order of its input.

mod claims;
mod fleets;
mod hosts;
mod judge;
mod output;
mod plan;
mod reach;
mod routes;
mod secrets;
mod services;
mod table;
#[cfg(test)]
mod tests;
mod verdict;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    net::SocketAddr,
    sync::Arc,
};

pub use judge::Judgement;
pub use output::Work;
pub use verdict::Verdict;

use self::{
    fleets::Fleets,
    plan::{Dependency, Planner},
    routes::Routes,
    secrets::Secrets,
    services::Services,
    table::Tables,
    verdict::Ledger,
};
use crate::{
    assign::Trust,
    compile::{Compiled, Fleet, Grant, Platform, Secret, Slice, Supporting, compile},
    keys::RootKey,
    model::{DnsName, FleetId, Labels, Port, TableLayout},
    resources::{Event, Key, Kind, Object},
    snapshot::Snapshot,
};

/// Picks the address that a fleet's Envoys bind for a declared port.
pub type Binder = Arc<dyn Fn(&FleetId, Port) -> SocketAddr + Send + Sync>;

#[derive(Clone, Default)]
pub struct Options {
    pub platform: Platform,
    pub trust: Trust,
    /// The domains that an ExternalName Service in a cluster may point into.
    pub external_names: Vec<DnsName>,
    /// `None` binds each declared port on every address.
    pub binder: Option<Binder>,
    pub root_key: RootKey,
    /// The pods of managed fleets have a sidecar that validates requests.
    pub has_sidecars: bool,
}

impl Options {
    /// In a cluster, admission refuses a bad edit, and replicas must agree whatever they have seen.
    fn keeps_last_accepted(&self) -> bool {
        self.platform == Platform::Files
    }
}

/// What a batch of events changed.
#[derive(Default)]
pub struct Changes {
    /// `None` for a fleet that is gone.
    pub snapshots: BTreeMap<FleetId, Option<Arc<Snapshot>>>,
    pub verdicts: BTreeSet<Key>,
    /// Of `verdicts`, those that were refusals before.
    pub formerly_refused: BTreeSet<Key>,
}

pub struct FleetView<'a> {
    pub id: &'a FleetId,
    pub fleet: &'a Fleet,
    pub snapshot: &'a Arc<Snapshot>,
    pub routes: usize,
    hosts: usize,
}

impl FleetView<'_> {
    pub fn hint(&self) -> Option<&'static str> {
        const MANY_HOSTS: usize = 500;
        (self.hosts >= MANY_HOSTS && self.fleet.settings.layout == TableLayout::Shared).then_some(
            "with this many hosts, Envoy applies a change much faster if the fleet has `routeTables: PerHost`",
        )
    }
}

pub struct Engine {
    options: Options,
    ledger: Ledger,
    fleets: Fleets,
    routes: Routes,
    services: Services,
    secrets: Secrets,
    namespaces: HashMap<Arc<str>, Labels>,
    tables: Tables,
    work: Work,
}

impl Engine {
    pub fn new(options: Options) -> Self {
        Self {
            ledger: Ledger::default(),
            fleets: Fleets::new(&options),
            routes: Routes::default(),
            services: Services::new(options.platform),
            secrets: Secrets::new(&options),
            namespaces: HashMap::new(),
            tables: Tables::default(),
            work: Work::default(),
            options,
        }
    }

    /// The events count as one change: no state between them is ever published.
    pub fn apply(&mut self, events: impl IntoIterator<Item = Event>) -> Changes {
        for event in events {
            match event {
                Event::Put(object) => self.put(&object),
                Event::Delete(key) => self.delete(&key),
            }
        }
        for update in self.fleets.settle(&mut self.ledger) {
            if update.affects_routes {
                self.routes.wake(&Dependency::Fleet(update.id.clone()));
                self.routes.wake(&Dependency::EveryFleet);
            }
            self.tables.configure(&update.id, self.fleets.served(&update.id), &self.options);
        }
        if self.fleets.take_domains_changed() {
            self.routes.wake_all();
        }
        let planner = Planner {
            fleets: &self.fleets,
            services: &self.services,
            secrets: &self.secrets,
            namespaces: &self.namespaces,
            options: &self.options,
        };
        self.routes.settle(&planner, &mut self.tables, &mut self.ledger, &mut self.work);
        let snapshots = self.tables.flush(&mut self.services, &self.secrets, &mut self.work);
        let (verdicts, formerly_refused) = self.ledger.take_changed();
        Changes { snapshots, verdicts, formerly_refused }
    }

    fn planner(&self) -> Planner<'_> {
        Planner {
            fleets: &self.fleets,
            services: &self.services,
            secrets: &self.secrets,
            namespaces: &self.namespaces,
            options: &self.options,
        }
    }

    fn put(&mut self, object: &Object) {
        if !self.ledger.note(object) {
            return;
        }
        self.work.compiled += 1;
        let key = object.key();
        match compile(object, self.options.platform) {
            Compiled::Fleet(fleet) => self.fleets.put(fleet),
            Compiled::CustomDomain(domain) => self.fleets.put_domain(domain),
            Compiled::Route(route) => self.routes.put(route),
            Compiled::Namespace(labels) => self.support(key, labels, Self::set_namespace),
            Compiled::Service(service) => self.support(key, service, |engine, key, service| {
                engine.services.put_service(&key.name, service);
                engine.service_changed(key);
            }),
            Compiled::Slice(slice) => self.support(key, slice, Self::set_slice),
            Compiled::Secret(secret) => self.set_secret(key, Some(secret)),
            Compiled::Grant(grant) => self.set_grant(key, grant),
        }
    }

    fn delete(&mut self, key: &Key) {
        if !self.ledger.remove(key) {
            return;
        }
        match key.kind {
            Kind::EnvoyFleet => self.fleets.remove(&FleetId(key.name.clone())),
            Kind::CustomDomain => self.fleets.remove_domain(&key.name),
            Kind::Api | Kind::StaticRoute => self.routes.remove(key, &mut self.tables),
            Kind::Namespace => self.set_namespace(key, None),
            Kind::Service => {
                self.services.remove_service(&key.name);
                self.service_changed(key);
            }
            Kind::EndpointSlice => self.set_slice(key, None),
            Kind::Secret => self.set_secret(key, None),
            Kind::ReferenceGrant => self.set_grant(key, None),
        }
    }

    /// Hands a supporting resource to `set`, unless it is a refused edit of an accepted one.
    fn support<T>(&mut self, key: &Key, compiled: Supporting<T>, set: impl FnOnce(&mut Self, &Key, Option<T>)) {
        let holds =
            compiled.findings.is_refused() && self.options.keeps_last_accepted() && self.ledger.has_accepted_form(key);
        self.ledger.decide(key, None, compiled.findings, holds);
        if !holds {
            set(self, key, compiled.value);
        }
    }

    fn set_namespace(&mut self, key: &Key, labels: Option<Labels>) {
        let name = key.name.name.clone();
        match labels {
            Some(labels) => self.namespaces.insert(name.clone(), labels),
            None => self.namespaces.remove(&name),
        };
        self.routes.wake(&Dependency::Namespace(name));
    }

    fn service_changed(&mut self, key: &Key) {
        self.routes.wake(&Dependency::Service(key.name.clone()));
        self.tables.refresh_service(&key.name, &self.services);
    }

    fn set_slice(&mut self, key: &Key, slice: Option<Slice>) {
        for service in self.services.set_slice(&key.name, slice) {
            self.tables.refresh_service(&service, &self.services);
        }
    }

    fn set_secret(&mut self, key: &Key, secret: Option<Secret>) {
        self.secrets.set(&key.name, secret);
        self.routes.wake(&Dependency::Secret(key.name.clone()));
        self.tables.refresh_secret(&key.name, &self.secrets);
    }

    fn set_grant(&mut self, key: &Key, grant: Option<Grant>) {
        self.secrets.set_grant(&key.name, grant);
        self.routes.wake(&Dependency::Grants(key.name.namespace.clone()));
    }

    pub fn options(&self) -> &Options {
        &self.options
    }

    /// Ordered by kind, namespace and name.
    pub fn verdicts(&self) -> impl Iterator<Item = &Verdict> {
        self.ledger.verdicts()
    }

    pub fn verdict(&self, key: &Key) -> Option<&Verdict> {
        self.ledger.verdict(key)
    }

    pub fn fleet(&self, id: &FleetId) -> Option<FleetView<'_>> {
        let (id, table) = self.tables.get(id)?;
        Some(FleetView {
            id,
            fleet: self.fleets.served(id)?,
            snapshot: table.snapshot(),
            routes: table.route_count(),
            hosts: table.host_count(),
        })
    }

    /// The fleets that are served.
    pub fn fleets(&self) -> impl Iterator<Item = FleetView<'_>> {
        self.tables.ids().filter_map(|id| self.fleet(id))
    }

    pub fn work(&self) -> Work {
        self.work
    }
}
