//! Turns events into snapshots and verdicts, recomputing only what each event touched.
//! It does no I/O, and its result does not depend on the order of its input.

mod claims;
mod definitions;
mod domains;
mod edge;
mod fleets;
mod gateway;
mod hosts;
mod judge;
mod layout;
mod output;
mod plan;
#[cfg(test)]
mod properties;
mod reach;
mod routes;
mod secrets;
mod services;
pub mod survey;
mod table;
mod termination;
#[cfg(test)]
mod tests;
mod tunnels;
mod verdict;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    net::SocketAddr,
    sync::Arc,
};

pub use domains::Decision as DomainDecision;
pub use gateway::{ListenerState, Parent, ParentVerdict};
use jiff::Timestamp;
pub use judge::Judgement;
pub use output::Work;
pub use verdict::Verdict;

use self::{
    domains::Domains,
    fleets::Fleets,
    gateway::Gateways,
    plan::{Dependency, Planner},
    routes::Routes,
    secrets::Secrets,
    services::Services,
    table::Tables,
    verdict::Ledger,
};
use crate::{
    assign::Trust,
    compile::{
        Compiled, Fleet, Grant, Platform, Secret, Slice, Supporting, compile,
        gateway::{Class, owner_of},
    },
    keys::RootKey,
    model::{DnsName, FleetId, IpFamily, Labels, Listening, Name, Port, Scheme, TableLayout},
    resources::{Event, Key, Kind, Object, Reason, fleet::ServiceType, status::Address},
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
    pub gates: FeatureGates,
}

pub const REVERSE_TUNNEL: &str = "ReverseTunnel";

#[derive(Clone, Copy, Default)]
pub struct FeatureGates {
    pub reverse_tunnel: bool,
}

impl Options {
    fn listening(&self, fleet: &FleetId, port: Port, family: IpFamily) -> Listening {
        match &self.binder {
            Some(bind) => Listening { port, address: bind(fleet, port) },
            None => Listening::on_every_address(port, family),
        }
    }

    fn compile(&self, object: &Object) -> Compiled {
        let mut compiled = compile(object, self.platform);
        if let Compiled::Fleet(fleet) = &mut compiled
            && !self.gates.reverse_tunnel
            && fleet.spec.tunnel.get().is_some()
        {
            fleet.settings.tunnel = None;
            fleet.findings.refuse(Reason::Unsupported, "spec.tunnel", tunnels::GATE_IS_OFF);
        }
        compiled
    }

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
    /// False if the fleets and the domains are surely as before.
    pub touches_fleets: bool,
    /// The Gateways and ListenerSets whose routes have changed.
    pub parents: BTreeSet<Key>,
}

pub struct FleetView<'a> {
    pub id: &'a FleetId,
    pub fleet: &'a Fleet,
    pub snapshot: &'a Arc<Snapshot>,
    pub routes: usize,
    /// Of the certificates that it serves, by their Secrets.
    pub expiries: &'a BTreeMap<Name, Timestamp>,
    hosts: usize,
}

impl FleetView<'_> {
    /// The name or the IP address that clients use, given those of its Service.
    pub fn public_host(&self, of_service: &[Address]) -> Option<String> {
        let declared = self.fleet.settings.public.hostname.as_ref().map(|host| host.unbracketed());
        // A node port is reached at a node's address, and any of those may go.
        let is_on_nodes = self.fleet.spec.service.get().is_some_and(|it| it.r#type.0 == Some(ServiceType::NodePort));
        declared.or(of_service.first().filter(|_| !is_on_nodes).map(|it| it.value.as_str())).map(String::from)
    }

    pub fn urls(&self, of_service: &[Address]) -> Vec<String> {
        let (Some(host), public) = (self.public_host(of_service), &self.fleet.settings.public) else {
            return Vec::new();
        };
        let host = if host.contains(':') { format!("[{host}]") } else { host };
        let has_tls = public.is_declared || !self.expiries.is_empty();
        let schemes = public.schemes.iter().filter(|scheme| **scheme == Scheme::Http || has_tls);
        schemes
            .map(|scheme| format!("{}://{host}{}", scheme.as_str(), scheme.port_suffix(public.port(*scheme))))
            .collect()
    }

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
    gateways: Gateways,
    domains: Domains,
    decided_domains: Vec<DomainDecision>,
    routes: Routes,
    services: Services,
    secrets: Secrets,
    namespaces: HashMap<Arc<str>, Labels>,
    tables: Tables,
    work: Work,
    /// The next batch must settle the fleets, whatever its events are.
    are_fleets_stale: bool,
}

impl Engine {
    pub fn new(options: Options) -> Self {
        Self {
            ledger: Ledger::default(),
            fleets: Fleets::new(&options),
            gateways: Gateways::default(),
            domains: Domains::default(),
            decided_domains: Vec::new(),
            routes: Routes::default(),
            services: Services::new(options.platform),
            secrets: Secrets::new(&options),
            namespaces: HashMap::new(),
            tables: Tables::default(),
            work: Work::default(),
            are_fleets_stale: false,
            options,
        }
    }

    /// The events count as one change: no state between them is ever published.
    pub fn apply(&mut self, events: impl IntoIterator<Item = Event>) -> Changes {
        let mut touches_fleets = std::mem::take(&mut self.are_fleets_stale);
        let mut may_change_routes = touches_fleets;
        for event in events {
            may_change_routes |= event.key().kind != Kind::EndpointSlice;
            touches_fleets |= match event.key().kind {
                Kind::Namespace => !self.domains.is_empty() || !self.gateways.is_empty(),
                Kind::Service => self.fleets.is_written(&FleetId(event.key().name.clone())),
                Kind::Api
                | Kind::StaticRoute
                | Kind::HttpRoute
                | Kind::GrpcRoute
                | Kind::TlsRoute
                | Kind::EndpointSlice => false,
                _ => true,
            };
            match event {
                Event::Put(object) => self.put(&object),
                Event::Delete(key) => self.delete(&key),
            }
        }
        if touches_fleets {
            self.settle_edge();
        }
        let planner = Planner {
            fleets: &self.fleets,
            gateways: &self.gateways,
            services: &self.services,
            secrets: &self.secrets,
            namespaces: &self.namespaces,
            options: &self.options,
        };
        self.routes.settle(&planner, &mut self.tables, &mut self.ledger, &mut self.work);
        if may_change_routes {
            self.judge_policies();
        }
        let snapshots = self.tables.flush(&mut self.services, &self.secrets, &mut self.work);
        let (verdicts, formerly_refused) = self.ledger.take_changed();
        Changes { snapshots, verdicts, formerly_refused, touches_fleets, parents: self.tables.take_disturbed_parents() }
    }

    fn planner(&self) -> Planner<'_> {
        Planner {
            fleets: &self.fleets,
            gateways: &self.gateways,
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
        match self.options.compile(object) {
            Compiled::Fleet(fleet) => self.fleets.put(*fleet),
            Compiled::CustomDomain(domain) => self.domains.put(domain, self.options.keeps_last_accepted()),
            Compiled::Route(route) => self.routes.put(route),
            Compiled::Namespace(labels) => self.support(key, labels, Self::set_namespace),
            Compiled::Service(service) => self.support(key, service, |engine, key, service| {
                engine.services.put_service(&key.name, service);
                engine.service_changed(key);
            }),
            Compiled::Slice(slice) => self.support(key, slice, Self::set_slice),
            Compiled::Secret(secret) => self.set_secret(key, Some(secret)),
            Compiled::ConfigMap(content) => self.secrets.set_config_map(&key.name, Some(content)),
            Compiled::Class(class) => self.support(key, class, Self::set_class),
            Compiled::Gateway(Supporting { value, findings }) => {
                self.gateways.put_gateway(object, (value, findings), self.options.keeps_last_accepted());
                self.routes.wake(&Dependency::Parent(key.clone()));
            }
            Compiled::ListenerSet(Supporting { value, findings }) => {
                self.gateways.sets.put(
                    &key.name,
                    (value, findings),
                    owner_of(object),
                    self.options.keeps_last_accepted(),
                );
                self.routes.wake(&Dependency::Parent(key.clone()));
            }
            Compiled::TlsPolicy(Supporting { value, findings }) => {
                self.gateways.policies.set(&key.name, value.map(|it| (it, findings)))
            }
            Compiled::Grant(grant) => self.set_grant(key, grant),
        }
    }

    fn delete(&mut self, key: &Key) {
        if !self.ledger.remove(key) {
            return;
        }
        match key.kind {
            Kind::EnvoyFleet => self.fleets.remove(&FleetId(key.name.clone())),
            Kind::CustomDomain => self.domains.remove(&key.name),
            Kind::Api | Kind::StaticRoute | Kind::HttpRoute | Kind::GrpcRoute | Kind::TlsRoute => {
                self.routes.remove(key, &mut self.tables)
            }
            Kind::GatewayClass => self.set_class(key, None),
            Kind::Gateway | Kind::ListenerSet => {
                self.gateways.remove_parent(key);
                self.routes.wake(&Dependency::Parent(key.clone()));
            }
            Kind::BackendTlsPolicy => self.gateways.policies.set(&key.name, None),
            Kind::ConfigMap => self.secrets.set_config_map(&key.name, None),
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

    fn set_class(&mut self, key: &Key, class: Option<Class>) {
        match class {
            Some(class) => self.gateways.classes.insert(key.name.name.clone(), class),
            None => self.gateways.classes.remove(&key.name.name),
        };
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
            expiries: table.expiries(),
            hosts: table.host_count(),
        })
    }

    /// The fleets that are served.
    pub fn fleets(&self) -> impl Iterator<Item = FleetView<'_>> {
        self.tables.ids().filter_map(|id| self.fleet(id))
    }

    pub fn domains(&self) -> &[DomainDecision] {
        &self.decided_domains
    }

    pub fn options(&self) -> &Options {
        &self.options
    }

    pub fn work(&self) -> Work {
        self.work
    }
}
