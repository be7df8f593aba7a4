//! Lists the resources that other resources depend on, so that a review can tell which of them its input lacks.

use std::{
    collections::{BTreeMap, BTreeSet},
    iter,
};

use super::{Engine, inputs::NAMESPACE_NAME_LABEL, placement::Dependency};
use crate::{
    api::{Key, Kind},
    common::{FleetId, Name, Selector},
    compile::FleetChoice,
};

impl Engine {
    /// Returns each resource whose content decides how others are served, with those others. It need not exist.
    pub fn prerequisites(&self) -> BTreeMap<Key, BTreeSet<Key>> {
        let mut all = BTreeMap::<_, BTreeSet<_>>::new();
        let mut add = |user: &Key, needed: Key| _ = all.entry(needed).or_default().insert(user.clone());
        for (route, dependency) in self.routes.dependencies() {
            self.needed_for(route, dependency).into_iter().for_each(|needed| add(route, needed));
        }
        for (user, named) in self.references.all().filter(|(user, _)| self.follows_references_of(user)) {
            add(user, named.clone());
        }
        for key in self.verdicts().map(|it| &it.key) {
            let fleet = self.named_fleet(key).map(|id| self.definition_of(id));
            self.owners_of(key).chain(fleet).for_each(|needed| add(key, needed));
        }
        all
    }

    fn needed_for(&self, route: &Key, dependency: &Dependency) -> Vec<Key> {
        let key = |kind, name: &Name| vec![Key { kind, name: name.clone() }];
        let namespace_if =
            |is_read: bool| if is_read { key(Kind::Namespace, &Name::new("", &route.name.namespace)) } else { vec![] };
        let fleets = &self.fleets.index().fleets;
        match dependency {
            Dependency::Secret(name) => key(Kind::Secret, name),
            Dependency::ConfigMap(name) => key(Kind::ConfigMap, name),
            Dependency::Service(name) => key(Kind::Service, name),
            Dependency::Policy(policy) => vec![policy.clone()],
            Dependency::Parent(parent) => {
                let namespace = namespace_if(self.gateways.namespace_selectors(parent).any(reads_labels));
                iter::once(parent.clone()).chain(self.owners_of(parent)).chain(namespace).collect()
            }
            Dependency::Fleet(id) => {
                namespace_if(fleets.get(id).and_then(|it| it.namespaces.as_ref()).is_some_and(reads_labels))
            }
            // An Ingress depends on every fleet even if it belongs to another controller.
            Dependency::EveryFleet if self.verdict(route).is_some_and(|it| it.fleet.is_some() || !it.is_accepted()) => {
                namespace_if(fleets.values().flat_map(|it| &it.namespaces).any(reads_labels))
            }
            _ => Vec::new(),
        }
    }

    /// Returns the Gateway of a ListenerSet, and the class of a Gateway.
    fn owners_of(&self, key: &Key) -> impl Iterator<Item = Key> {
        iter::successors(self.gateways.owner(key), |it| self.gateways.owner(it)).cloned()
    }

    fn follows_references_of(&self, user: &Key) -> bool {
        match user.kind {
            Kind::Gateway | Kind::ListenerSet => self.gateways.parent(user).is_some(),
            // Any ConfigMap may have a key that ingress-nginx would read as a reference.
            Kind::ConfigMap => self.references.contains(user),
            _ => true,
        }
    }

    /// Returns the fleet that a route names in `spec.fleet`.
    pub fn named_fleet(&self, route: &Key) -> Option<&FleetId> {
        if let FleetChoice::Named(id) = &self.routes.view(route)?.form.fleet { Some(id) } else { None }
    }

    /// Returns the resource that defines a fleet, or the EnvoyFleet that would.
    fn definition_of(&self, id: &FleetId) -> Key {
        let gateway = Key { kind: Kind::Gateway, name: id.0.clone() };
        if self.verdicts.has(&gateway) { gateway } else { Key { kind: Kind::EnvoyFleet, name: id.0.clone() } }
    }

    /// Tells whether a resource is written, or is a fleet that fleetgate generates.
    pub fn knows(&self, key: &Key) -> bool {
        let is_generated = || self.fleets.index().fleets.contains_key(&FleetId(key.name.clone()));
        self.verdicts.has(key) || (key.kind == Kind::EnvoyFleet && is_generated())
    }
}

/// Tells whether a selector needs a Namespace's manifest. The label with its name is known without one.
fn reads_labels(selector: &Selector) -> bool {
    selector.0.iter().any(|(label, _)| label != NAMESPACE_NAME_LABEL)
}
