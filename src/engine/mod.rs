//! The engine turns events into the IR of each fleet and a verdict on each resource, recomputing only what each event
//! touched. It does no I/O, and its result does not depend on the order of its input.

mod assign;
mod assumed;
mod conflicts;
mod definitions;
mod differences;
mod domains;
mod dry_run;
mod fleet_inputs;
mod fleet_state;
mod fleet_view;
mod fleets;
mod gateway;
mod ingress;
mod inputs;
mod ir_builder;
mod listeners;
mod options;
mod partial;
mod placement;
mod plan;
mod policies;
mod pre_routes;
mod precompiled;
mod prerequisites;
#[cfg(test)]
mod properties;
mod reconcile;
mod references;
mod restrictions;
mod root_key;
mod route_view;
mod routes;
mod secrets;
mod services;
mod staging;
mod termination;
#[cfg(test)]
mod tests;
mod tunnels;
mod use_counts;
mod verdict;
mod work;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

pub use self::{
    assign::OperatorNamespaces,
    assumed::AssumedSecrets,
    domains::Decision as DomainDecision,
    dry_run::DryRun,
    fleet_view::FleetView,
    gateway::{ListenerProtocol, ListenerState, Parent},
    ingress::IngressOwnership,
    options::{FeatureGates, Options, REVERSE_TUNNEL},
    placement::ParentVerdict,
    policies::{Discoveries, WantedDiscovery},
    precompiled::{Precompiled, is_slow_to_compile},
    root_key::RootKey,
    verdict::Verdict,
    work::Work,
};
use self::{
    domains::Domains, fleet_state::FleetStates, fleets::Fleets, gateway::Gateways, ingress::IngressClasses,
    inputs::Inputs, placement::Dependency, plan::Planner, policies::Policies, references::References, routes::Routes,
    secrets::Secrets, services::Services, verdict::Verdicts,
};
pub use crate::compile::policy::Discovered;
use crate::{
    api::{Event, Findings, Key, Kind, Object},
    common::{FleetId, Labels, Name, parallel},
    compile::{
        Compiled, EndpointSlice, ReferenceGrant, Secret, Supporting, gateway::GatewayClass, ingress::IngressClass,
        references_of,
    },
    ir,
};

/// The fleets and verdicts that a batch of events changed.
#[derive(Default)]
pub struct Changes {
    /// Each changed fleet maps to its new IR, or to `None` if the fleet is gone.
    pub fleets: BTreeMap<FleetId, Option<Arc<ir::Fleet>>>,
    pub verdicts: BTreeSet<Key>,
    /// These resources are also in `verdicts`, and were refused before the batch.
    pub formerly_refused: BTreeSet<Key>,
    /// If this is false, the batch cannot have changed the definition of a fleet or of a CustomDomain.
    pub touches_fleets: bool,
    /// The routes attached to these Gateways and ListenerSets have changed.
    pub parents: BTreeSet<Key>,
}

impl Changes {
    /// Adds the changes of a later batch.
    pub fn extend(&mut self, later: Self) {
        self.fleets.extend(later.fleets);
        self.formerly_refused.extend(later.formerly_refused.into_iter().filter(|it| !self.verdicts.contains(it)));
        self.verdicts.extend(later.verdicts);
        self.parents.extend(later.parents);
        self.touches_fleets |= later.touches_fleets;
    }
}

pub struct Engine {
    options: Options,
    verdicts: Verdicts,
    fleets: Fleets,
    gateways: Gateways,
    ingress_classes: IngressClasses,
    domains: Domains,
    decided_domains: Vec<DomainDecision>,
    routes: Routes,
    policies: Policies,
    services: Services,
    secrets: Secrets,
    references: References,
    namespaces: HashMap<Arc<str>, Labels>,
    states: FleetStates,
    work: Work,
    /// The next batch must reconcile the fleets, whatever its events are.
    are_fleets_stale: bool,
}

impl Engine {
    pub fn new(options: Options) -> Self {
        Self {
            verdicts: Verdicts::default(),
            fleets: Fleets::new(&options),
            gateways: Gateways::default(),
            ingress_classes: IngressClasses::default(),
            domains: Domains::default(),
            decided_domains: Vec::new(),
            routes: Routes::default(),
            policies: Policies::new(!matches!(options.root_key, RootKey::NotServing)),
            services: Services::new(options.platform),
            secrets: Secrets::new(&options),
            references: References::default(),
            namespaces: HashMap::new(),
            states: FleetStates::default(),
            work: Work::default(),
            are_fleets_stale: false,
            options,
        }
    }

    /// Applies a batch of events as one change, so no intermediate state is ever published.
    pub fn apply(&mut self, events: impl IntoIterator<Item = Event>) -> Changes {
        let mut touches_fleets = std::mem::take(&mut self.are_fleets_stale);
        let mut may_change_routes = touches_fleets;
        let changed = self.store(events);
        touches_fleets = touches_fleets || changed.iter().any(|it| self.concerns_fleets(it));
        may_change_routes |= changed.iter().any(|it| it.kind != Kind::EndpointSlice);
        let mut touched: BTreeSet<_> = changed.iter().filter(|it| it.kind == Kind::Service).cloned().collect();
        if touches_fleets {
            self.work.fleet_reconciles += 1;
            self.reconcile_fleets();
        } else {
            self.forget_unnamed_certificates(changed.iter());
        }
        for key in self.policies.reconcile(&self.secrets) {
            self.policy_changed(&key);
            touched.insert(key);
        }
        let Self { fleets, ingress_classes, services, secrets, policies, namespaces, options, gateways, .. } = self;
        let planner = Planner {
            inputs: Inputs { fleets, ingress_classes, services, secrets, policies, namespaces, options },
            gateways,
        };
        self.routes.reconcile(&planner, &mut self.states, &mut self.verdicts, &mut self.work);
        if may_change_routes {
            touched.append(&mut self.routes.take_touched());
            self.record_backend_tls_verdicts();
            self.record_policy_verdicts(&touched, touches_fleets);
        }
        // Only now is it known which Secrets are named, since a batch may replace the resource that names one.
        for key in &changed {
            if key.kind == Kind::Secret && self.is_named(key) {
                self.states.refresh_secret(&key.name, &self.secrets);
            }
        }
        let fleets = self.states.flush(&mut self.services, &self.secrets, &self.policies);
        let (verdicts, formerly_refused) = self.verdicts.take_changed();
        Changes { fleets, verdicts, formerly_refused, touches_fleets, parents: self.states.take_affected_parents() }
    }

    /// Compiles and stores the resources, and returns those that have changed.
    fn store(&mut self, events: impl IntoIterator<Item = Event>) -> Vec<Key> {
        /// Compiled resources are large, so only this many wait to be stored.
        const CHUNK: usize = 1024;
        const WORTH_THREADS: usize = 64;
        let (mut events, mut changed) = (events.into_iter().peekable(), Vec::new());
        while events.peek().is_some() {
            let (options, verdicts) = (&self.options, &self.verdicts);
            let compile = |event: Event| match &event {
                Event::Put(object) if verdicts.is_new(object) => (Some(options.compile(object)), event),
                _ => (None, event),
            };
            for (compiled, event) in parallel::map(events.by_ref().take(CHUNK).collect(), WORTH_THREADS, compile) {
                let is_new = match &event {
                    Event::Put(object) => self.put(object, compiled),
                    Event::Delete(key) => self.delete(key),
                };
                changed.extend(is_new.then(|| event.key().clone()));
            }
        }
        changed
    }

    /// Tells whether applying the object would change more than where it is written.
    pub fn is_new(&self, object: &Object) -> bool {
        self.verdicts.is_new(object)
    }

    /// Makes the next batch reconcile the fleets, whatever its events are.
    pub fn mark_fleets_stale(&mut self) {
        self.are_fleets_stale = true;
    }

    fn inputs(&self) -> Inputs<'_> {
        let Self { fleets, ingress_classes, services, secrets, policies, namespaces, options, .. } = self;
        Inputs { fleets, ingress_classes, services, secrets, policies, namespaces, options }
    }

    /// Tells whether the engine has work to do even without an event.
    pub fn is_stale(&self) -> bool {
        self.are_fleets_stale
    }

    /// Queues the routes that a change of a policy affects. `key` is the policy itself, or one of its targets.
    fn policy_changed(&mut self, key: &Key) {
        match key.kind {
            Kind::EnvoyFleet => {
                self.routes.requeue(&Dependency::Fleet(FleetId(key.name.clone())));
                self.routes.requeue(&Dependency::EveryFleet);
            }
            Kind::Gateway | Kind::ListenerSet => self.routes.requeue(&Dependency::Parent(key.clone())),
            Kind::Service => self.service_changed(key),
            kind if kind.is_policy() => self.routes.requeue(&Dependency::Policy(key.clone())),
            _ => self.routes.requeue_route(key),
        }
    }

    /// Tells whether the object is new.
    fn put(&mut self, object: &Object, compiled: Option<Compiled>) -> bool {
        let key = object.key();
        let follows_a_good_form = self.verdicts.is_latest_form_good(key);
        if !self.verdicts.record(object) {
            return false;
        }
        self.work.compiled += 1;
        let compiled = compiled.unwrap_or_else(|| self.options.compile(object));
        if !key.kind.is_route() {
            self.references.put(key, references_of(key, &compiled), follows_a_good_form);
        }
        match compiled {
            Compiled::Fleet(fleet) => self.fleets.put(*fleet),
            Compiled::CustomDomain(domain) => self.domains.put(domain),
            Compiled::Route(route) => self.routes.put(route),
            Compiled::Policy(policy) => self.policies.put(*policy),
            Compiled::Namespace(labels) => self.put_supporting(key, labels, Self::set_namespace),
            Compiled::Service(service) => self.put_supporting(key, service, |engine, key, service| {
                engine.services.put_service(&key.name, service);
                engine.service_changed(key);
            }),
            Compiled::EndpointSlice(slice) => self.put_supporting(key, slice, Self::set_slice),
            Compiled::Secret(secret) => self.set_secret(key, Some(secret)),
            Compiled::ConfigMap(content) => self.set_config_map(key, Some(content)),
            Compiled::IngressClass(class, findings) => self.put_ingress_class(key, class, findings),
            Compiled::GatewayClass(class) => self.put_supporting(key, class, Self::set_class),
            Compiled::Gateway(gateway) => {
                self.gateways.put_gateway(object, gateway);
                self.routes.requeue(&Dependency::Parent(key.clone()));
            }
            Compiled::ListenerSet(set) => {
                self.gateways.put_listener_set(object, set);
                self.routes.requeue(&Dependency::Parent(key.clone()));
            }
            Compiled::BackendTlsPolicy(Supporting { value, findings }) => {
                self.gateways.policies.set(&key.name, value.map(|it| (it, findings)))
            }
            Compiled::ReferenceGrant(grant) => self.set_grant(key, grant),
        }
        true
    }

    /// Tells whether the resource existed.
    fn delete(&mut self, key: &Key) -> bool {
        if !self.verdicts.remove(key) {
            return false;
        }
        self.references.remove(key);
        match key.kind {
            Kind::EnvoyFleet => self.fleets.remove(&FleetId(key.name.clone())),
            Kind::CustomDomain => self.domains.remove(&key.name),
            Kind::GatewayClass => self.set_class(key, None),
            Kind::IngressClass => {
                self.ingress_classes.0.remove(&key.name.name);
                self.routes.requeue(&Dependency::EveryFleet);
            }
            Kind::Gateway | Kind::ListenerSet => {
                self.gateways.remove_parent(key);
                self.routes.requeue(&Dependency::Parent(key.clone()));
            }
            Kind::BackendTlsPolicy => self.gateways.policies.set(&key.name, None),
            Kind::RoutePolicy | Kind::BackendPolicy => self.policies.remove(key),
            Kind::ConfigMap => self.set_config_map(key, None),
            Kind::Namespace => self.set_namespace(key, None),
            Kind::Service => {
                self.services.remove_service(&key.name);
                self.service_changed(key);
            }
            Kind::EndpointSlice => self.set_slice(key, None),
            Kind::Secret => self.set_secret(key, None),
            Kind::ReferenceGrant => self.set_grant(key, None),
            route => {
                debug_assert!(route.is_route(), "the engine cannot delete a {}", route.as_str());
                self.routes.remove(key, &mut self.states)
            }
        }
        true
    }

    /// Records the verdict on a supporting resource and passes the resource to `set`. If the resource is a refused edit
    /// and its last accepted form stays in force, `set` is not called.
    fn put_supporting<T>(&mut self, key: &Key, compiled: Supporting<T>, set: impl FnOnce(&mut Self, &Key, Option<T>)) {
        // A cluster checks these kinds itself, and no earlier form of them is stored there.
        let falls_back = self.options.sees_everything() && self.verdicts.falls_back(key, &compiled.findings);
        self.verdicts.decide(key, None, compiled.findings, falls_back);
        if !falls_back {
            set(self, key, compiled.value);
        }
    }

    fn put_ingress_class(&mut self, key: &Key, class: IngressClass, findings: Findings) {
        let falls_back = self.verdicts.falls_back(key, &findings);
        if !falls_back {
            self.ingress_classes.0.insert(key.name.name.clone(), class);
            self.routes.requeue(&Dependency::EveryFleet);
        }
        self.verdicts.decide(key, None, findings, falls_back);
    }

    fn set_class(&mut self, key: &Key, class: Option<GatewayClass>) {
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
        self.routes.requeue(&Dependency::Namespace(name));
    }

    fn service_changed(&mut self, key: &Key) {
        self.routes.requeue(&Dependency::Service(key.name.clone()));
        self.states.refresh_service(&key.name, &self.services);
    }

    fn set_slice(&mut self, key: &Key, slice: Option<EndpointSlice>) {
        for service in self.services.set_slice(&key.name, slice) {
            self.states.refresh_service(&service, &self.services);
            self.routes.requeue(&Dependency::Endpoints(service));
        }
    }

    fn set_secret(&mut self, key: &Key, secret: Option<Secret>) {
        self.secrets.set(&key.name, secret);
        self.routes.requeue(&Dependency::Secret(key.name.clone()));
    }

    fn set_config_map(&mut self, key: &Key, content: Option<Secret>) {
        self.secrets.set_config_map(&key.name, content);
        self.policies.config_map_changed(key);
        self.routes.requeue(&Dependency::ConfigMap(key.name.clone()));
    }

    fn set_grant(&mut self, key: &Key, grant: Option<ReferenceGrant>) {
        self.secrets.set_grant(&key.name, grant);
        self.routes.requeue(&Dependency::Grants(key.name.namespace.clone()));
    }

    /// Returns all verdicts, ordered by kind, namespace and name.
    pub fn verdicts(&self) -> impl Iterator<Item = &Verdict> {
        self.verdicts.verdicts()
    }

    pub fn verdict(&self, key: &Key) -> Option<&Verdict> {
        self.verdicts.verdict(key)
    }

    pub fn fleet(&self, id: &FleetId) -> Option<FleetView<'_>> {
        let (id, state) = self.states.get(id)?;
        Some(FleetView {
            id,
            fleet: self.fleets.served(id)?,
            ir: state.ir()?,
            routes: state.route_count(),
            expiries: state.expiries(),
            ingress_expiries: state.ingress_expiries(),
        })
    }

    /// Returns the fleets that are served.
    pub fn fleets(&self) -> impl Iterator<Item = FleetView<'_>> {
        self.states.ids().filter_map(|id| self.fleet(id))
    }

    pub fn domains(&self) -> &[DomainDecision] {
        &self.decided_domains
    }

    pub fn certificate_of_domain(&self, name: &Name) -> Option<&Name> {
        self.domains.in_force(name)?.certificate.as_ref()
    }

    /// Returns the certificate that is served for a Secret.
    pub fn certificate(&self, secret: &Name) -> Option<&ir::Certificate> {
        self.secrets.last_good_certificate(secret).map(Arc::as_ref)
    }

    pub fn options(&self) -> &Options {
        &self.options
    }

    pub fn work(&self) -> Work {
        self.work
    }
}
