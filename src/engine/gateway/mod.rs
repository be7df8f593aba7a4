//! Reconciles Gateway API: decides which Gateways fleetgate manages, which of their listeners are accepted, and where
//! routes attach.

mod app_protocol;
mod attach;
mod hostnames;
mod inheritance;
mod listeners;
mod policies;
mod policy_verdicts;
mod precedence;
mod protocol;
mod settings;
mod view;
mod virtual_hosts;

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    net::IpAddr,
    sync::Arc,
};

pub use self::{
    hostnames::Hostnames,
    listeners::ListenerState,
    policies::PolicyState,
    protocol::{ListenerProtocol, ListenerProtocols},
    virtual_hosts::GatewayHosts,
};
use self::{policies::Policies, settings::GatewaySettings};
use super::{
    inputs::{Inputs, labels_of_namespace},
    placement::Dependency,
    secrets::ResolvedCertificate,
};
use crate::{
    api::{Findings, Key, Kind, Object, Reason, Refusal},
    common::{FleetId, Name, Selector},
    compile::{
        Compiled, Fleet, Supporting,
        gateway::{Gateway, GatewayClass, ListenerSet, Namespaces, owner_of},
    },
    revision::Revisions,
};

/// The outcome of reconciling a Gateway that fleetgate manages, or one of its ListenerSets.
#[derive(Clone, Default, PartialEq)]
pub struct Parent {
    /// The fleet is `None` if the Gateway or ListenerSet is rejected.
    pub fleet: Option<FleetId>,
    pub rejection: Option<Refusal>,
    pub listeners: Vec<ListenerState>,
    /// This field and the following ones are set only for a Gateway.
    pub client_certificate: Option<ResolvedCertificate>,
    pub addresses: Vec<IpAddr>,
    /// This is set if the Gateway's class or parameters are missing, and it serves with the settings that it last had.
    pub missing_settings: Option<Refusal>,
}

impl Parent {
    fn rejected(refusal: Refusal) -> Self {
        Self { rejection: Some(refusal), ..Self::default() }
    }

    pub fn client_certificate_refusal(&self) -> Option<&Refusal> {
        self.client_certificate.as_ref()?.as_ref().map_or_else(Some, |(_, refusal)| refusal.as_ref())
    }

    fn findings(&self) -> Findings {
        let of_listeners = self.listeners.iter().flat_map(|it| it.rejection.iter().chain(&it.unresolved));
        let own = self.rejection.iter().chain(&self.missing_settings).chain(self.client_certificate_refusal());
        let refusals = own.chain(of_listeners);
        Findings { refusals: refusals.cloned().collect(), warnings: Vec::new() }
    }
}

/// One form of a Gateway or of a ListenerSet.
#[derive(Clone)]
struct Form<T> {
    /// The value is absent if the findings refuse the form.
    value: Option<T>,
    findings: Findings,
    /// This is the class or the Gateway that the form names, as far as that can be read.
    owner: Option<Key>,
}

type Store<T> = BTreeMap<Name, Revisions<Form<T>>>;

fn put<'a, T>(
    store: &'a mut Store<T>,
    object: &Object,
    Supporting { value, findings }: Supporting<T>,
) -> &'a mut Revisions<Form<T>> {
    let revisions = Revisions::put(store, object.key().name.clone(), Form { value, findings, owner: owner_of(object) });
    if revisions.latest().value.is_some() {
        revisions.accept();
    }
    revisions
}

/// Returns the name of each resource, the value that is in force, and its latest form.
fn forms<T>(store: &Store<T>) -> impl Iterator<Item = (&Name, Option<&T>, &Form<T>)> {
    store.iter().map(|(name, revisions)| (name, revisions.in_force().value.as_ref(), revisions.latest()))
}

#[derive(Default)]
pub struct Gateways {
    pub classes: BTreeMap<Arc<str>, GatewayClass>,
    gateways: Store<Box<Gateway>>,
    sets: Store<ListenerSet>,
    pub policies: Policies,
    parents: BTreeMap<Key, Parent>,
    settings: BTreeMap<Name, GatewaySettings>,
}

/// The outcome of reconciling all Gateways, ListenerSets and BackendTLSPolicies.
#[derive(Default)]
pub struct Decisions {
    parents: BTreeMap<Key, Parent>,
    settings: BTreeMap<Name, GatewaySettings>,
    policies: BTreeMap<Name, PolicyState>,
    pub fleets: BTreeMap<FleetId, Arc<Fleet>>,
    pub protocols: BTreeMap<FleetId, ListenerProtocols>,
    /// Each entry has a resource, its fleet, its findings, and whether an older form of it is served.
    pub verdicts: Vec<(Key, Option<FleetId>, Findings, bool)>,
}

impl Gateways {
    pub fn put_gateway(&mut self, object: &Object, gateway: Supporting<Box<Gateway>>) {
        put(&mut self.gateways, object, gateway).restrict_fallback(|older, latest| {
            older.value.iter_mut().for_each(|gateway| gateway.restrict_as_fallback(object, &latest.findings));
        });
    }

    pub fn put_listener_set(&mut self, object: &Object, set: Supporting<ListenerSet>) {
        put(&mut self.sets, object, set);
    }

    /// Returns the findings that a Gateway, a ListenerSet or a BackendTLSPolicy would get. Another controller's get none.
    pub fn dry_run(&self, object: &Object, compiled: Compiled, inputs: &Inputs) -> Findings {
        let mut alone = Self { classes: self.classes.clone(), ..Self::default() };
        match compiled {
            Compiled::Gateway(gateway) => alone.put_gateway(object, gateway),
            Compiled::ListenerSet(set) => {
                let parent = owner_of(object).and_then(|it| self.gateways.get_key_value(&it.name));
                alone.gateways.extend(parent.map(|(name, it)| (name.clone(), Revisions::new(it.in_force().clone()))));
                alone.put_listener_set(object, set);
            }
            Compiled::BackendTlsPolicy(policy) if !self.parents.is_empty() => return policy.findings,
            _ => {}
        }
        let mut verdicts = alone.decide(inputs).verdicts.into_iter();
        verdicts.find(|(key, ..)| key == object.key()).map(|(_, _, findings, _)| findings).unwrap_or_default()
    }

    pub fn remove_parent(&mut self, key: &Key) {
        if key.kind == Kind::Gateway {
            drop(self.gateways.remove(&key.name))
        } else {
            drop(self.sets.remove(&key.name))
        }
    }

    /// Returns `None` for a Gateway or ListenerSet that fleetgate does not manage.
    pub fn parent(&self, key: &Key) -> Option<&Parent> {
        self.parents.get(key)
    }

    pub fn parents(&self) -> impl Iterator<Item = (&Key, &Parent)> {
        self.parents.iter()
    }

    pub fn has_fleet(&self, id: &FleetId) -> bool {
        self.parents.contains_key(&Key { kind: Kind::Gateway, name: id.0.clone() })
    }

    /// Returns the Gateways that fleetgate manages, and those that it might manage because their class is missing.
    pub fn possibly_ours(&self) -> impl Iterator<Item = Key> {
        let is_foreign = |class: &Key| self.classes.get(&class.name.name).is_some_and(|it| !it.is_ours);
        let gateways = forms(&self.gateways).map(|(name, _, it)| (Key { kind: Kind::Gateway, name: name.clone() }, it));
        gateways
            .filter(move |(key, it)| self.parents.contains_key(key) || !it.owner.as_ref().is_some_and(is_foreign))
            .map(|(key, _)| key)
    }

    /// Returns the class that a Gateway names, or the Gateway that a ListenerSet names.
    pub fn owner(&self, key: &Key) -> Option<&Key> {
        match key.kind {
            Kind::Gateway => self.gateways.get(&key.name)?.latest().owner.as_ref(),
            Kind::ListenerSet => self.sets.get(&key.name)?.latest().owner.as_ref(),
            _ => None,
        }
    }

    /// Returns the selectors by which the listeners of a Gateway or a ListenerSet admit namespaces.
    pub fn namespace_selectors(&self, key: &Key) -> impl Iterator<Item = &Selector> {
        let listeners = self.parent(key).into_iter().flat_map(|it| &it.listeners);
        listeners
            .filter_map(|it| if let Namespaces::Matching(selector) = &it.namespaces { Some(selector) } else { None })
    }

    fn exists(&self, key: &Key) -> bool {
        if key.kind == Kind::Gateway {
            self.gateways.contains_key(&key.name)
        } else {
            self.sets.contains_key(&key.name)
        }
    }

    pub fn decide(&self, inputs: &Inputs) -> Decisions {
        let mut decisions = Decisions { policies: self.policies.decide(inputs.secrets), ..Decisions::default() };
        let mut sets_of = BTreeMap::<_, Vec<_>>::new();
        for set in forms(&self.sets).filter_map(|(_, set, _)| set) {
            set.parent.target.iter().for_each(|gateway| sets_of.entry(&gateway.name).or_default().push(set));
        }
        for (name, value, Form { findings, owner, .. }) in forms(&self.gateways) {
            let key = Key { kind: Kind::Gateway, name: name.clone() };
            let class_name = value.as_ref().map(|it| it.class.as_str()).or(owner.as_ref().map(|it| &*it.name.name));
            let created = value.as_ref().map(|gateway| gateway.rank().created);
            let last = self.settings.get(name).filter(|last| Some(last.created) == created);
            match (class_name.and_then(|it| self.classes.get(it)), value) {
                (class, Some(gateway)) if class.map_or(last.is_some(), |it| it.is_ours) => {
                    let settings = check_id(name, inputs).and(inputs.settings_of(gateway, class, last));
                    // Without its class, fleetgate manages a Gateway only for as long as the Gateway can go on serving.
                    if class.is_some() || (settings.is_ok() && gateway.addresses.is_ok()) {
                        decisions.add(gateway, settings, sets_of.remove(name).unwrap_or_default(), inputs);
                    }
                }
                (Some(class), None) if class.is_ours => decisions.add_unreadable(key, findings),
                _ => {}
            }
        }
        for (name, _, Form { findings, owner, .. }) in forms(&self.sets).filter(|(_, set, _)| set.is_none()) {
            if owner.as_ref().is_some_and(|gateway| decisions.parents.contains_key(gateway)) {
                decisions.add_unreadable(Key { kind: Kind::ListenerSet, name: name.clone() }, findings);
            }
        }
        decisions.add_verdicts(
            Kind::Gateway,
            &self.gateways,
            |class| self.classes.contains_key(&class.name.name),
            inputs,
        );
        decisions.add_verdicts(Kind::ListenerSet, &self.sets, |gateway| self.exists(gateway), inputs);
        decisions
    }

    /// Stores the decisions, and returns the dependencies whose routes must be planned again.
    pub fn adopt(&mut self, decisions: &mut Decisions) -> Vec<Dependency> {
        let older = mem::replace(&mut self.parents, mem::take(&mut decisions.parents));
        let changed: BTreeSet<_> =
            older.keys().chain(self.parents.keys()).filter(|key| older.get(key) != self.parents.get(key)).collect();
        self.settings = mem::take(&mut decisions.settings);
        let services = self.policies.adopt(mem::take(&mut decisions.policies));
        changed
            .into_iter()
            .cloned()
            .map(Dependency::Parent)
            .chain(services.into_iter().map(Dependency::Service))
            .collect()
    }
}

impl Decisions {
    fn add_unreadable(&mut self, key: Key, findings: &Findings) {
        let rejection = findings.refusals.first().cloned();
        self.parents.insert(key, Parent { rejection, ..Parent::default() });
    }

    fn add(
        &mut self,
        gateway: &Gateway,
        settings: Result<(GatewaySettings, Option<Refusal>), Refusal>,
        mut sets: Vec<&ListenerSet>,
        inputs: &Inputs,
    ) {
        let (key, id) = (&gateway.rank().key, FleetId(gateway.rank().key.name.clone()));
        let basis = settings.and_then(|it| Ok((it, gateway.addresses.clone()?)));
        let ((settings, missing_settings), addresses) = match basis {
            Ok(basis) => basis,
            Err(refusal) => {
                let orphan = Refusal::for_gateway_api(
                    "ParentNotAccepted",
                    Reason::FleetNotFound,
                    "spec.parentRef",
                    format!("{key} is itself refused; correct that Gateway"),
                );
                self.parents.extend(sets.iter().map(|set| (set.rank.key.clone(), Parent::rejected(orphan.clone()))));
                self.parents.insert(key.clone(), Parent::rejected(refusal));
                return;
            }
        };
        let mut builder = listeners::Builder::new(gateway, inputs.secrets);
        let client_certificate =
            gateway.client_certificate.as_ref().map(|it| inputs.secrets.resolve_client_certificate(key, it));
        let listeners = builder.add(key, &gateway.listeners);
        self.parents.insert(
            key.clone(),
            Parent {
                fleet: Some(id.clone()),
                rejection: None,
                listeners,
                client_certificate,
                addresses,
                missing_settings,
            },
        );

        sets.sort_by_key(|set| &set.rank);
        for set in &sets {
            let namespace = &set.rank.key.name.namespace;
            let parent = if gateway
                .allowed_sets
                .admit(*namespace == id.0.namespace, &labels_of_namespace(inputs.namespaces, namespace))
            {
                Parent {
                    fleet: Some(id.clone()),
                    listeners: builder.add(&set.rank.key, &set.listeners),
                    ..Parent::default()
                }
            } else {
                let message = format!(
                    "{key} does not allow ListenerSets from this namespace; add the namespace to its `allowedListeners`"
                );
                Parent::rejected(Refusal::for_gateway_api(
                    "NotAllowed",
                    Reason::NotAllowedByFleet,
                    "spec.parentRef",
                    message,
                ))
            };
            self.parents.insert(set.rank.key.clone(), parent);
        }
        let overlaps = builder.overlaps();
        for owner in sets.iter().map(|set| &set.rank.key).chain([key]) {
            let listeners = self.parents.get_mut(owner).into_iter().flat_map(|parent| &mut parent.listeners);
            listeners
                .filter(|it| it.protocol.is_some())
                .for_each(|it| it.overlap = overlaps.get(&it.listener_key).cloned());
        }
        let ports = builder.protocols.keys().map(|it| (it.port, it.is_udp)).collect();
        let spec = settings.source.as_ref().map(|fleet| &*fleet.spec);
        self.fleets.insert(id.clone(), Arc::new(gateway.fleet(spec, &ports, inputs.options.platform)));
        self.settings.insert(id.0.clone(), settings);
        self.protocols.insert(id, builder.protocols);
    }

    fn add_verdicts<T>(&mut self, kind: Kind, store: &Store<T>, exists: impl Fn(&Key) -> bool, inputs: &Inputs) {
        for (name, value, written) in forms(store) {
            let key = Key { kind, name: name.clone() };
            let (parent, mut findings) = (self.parents.get(&key), written.findings.clone());
            match (parent, &written.owner) {
                (Some(parent), _) => findings.extend(parent.findings()),
                // In a cluster, or if its class or Gateway exists, the resource belongs to another controller.
                _ if !inputs.options.sees_everything() => findings = Findings::default(),
                (None, Some(owner)) if exists(owner) => findings = Findings::default(),
                (None, Some(owner)) => {
                    let field = if kind == Kind::Gateway { "spec.gatewayClassName" } else { "spec.parentRef" };
                    findings.refuse(
                        Reason::FleetNotFound,
                        field,
                        format!("{owner} does not exist; add it, or correct this name"),
                    );
                }
                (None, None) => {}
            }
            let serves_older_form = (written.findings.is_refused() && value.is_some())
                || parent.is_some_and(|it| it.missing_settings.is_some());
            self.verdicts.push((key, parent.and_then(|it| it.fleet.clone()), findings, serves_older_form));
        }
    }
}

fn check_id(gateway: &Name, inputs: &Inputs) -> Result<(), Refusal> {
    let id = FleetId(gateway.clone());
    if !inputs.fleets.is_written(&id) {
        return Ok(());
    }
    let message = format!("an EnvoyFleet has the id `{id}` too; rename one of the two");
    Err(Refusal::for_gateway_api("Invalid", Reason::Invalid, "metadata.name", message))
}
