//! Answers what the history and the rollouts need to know about resources.

use std::{
    collections::{BTreeSet, HashSet},
    mem::discriminant,
    sync::Arc,
};

use serde_json::Value;

use super::{Engine, placement::Dependency};
use crate::{
    api::{Key, Kind, Object},
    common::FleetId,
    compile::{Compiled, Fleet, Route, policy::Policy},
    ir::{Backend, Rollout, Rule, SecretRef},
};

/// An edit of an EnvoyFleet is staged if it changes only these fields. The others concern its pods, its guards or which
/// routes it has.
const STAGED_FLEET_FIELDS: [&str; 6] = ["accesslog", "connections", "external", "paths", "routeTables", "telemetry"];

impl Engine {
    /// Returns the fleets whose traffic a resource shapes.
    pub fn fleets_shaped_by(&self, key: &Key) -> BTreeSet<FleetId> {
        match key.kind {
            kind if kind.is_route() => self.route(key).into_iter().flat_map(|it| it.fleets).cloned().collect(),
            Kind::Service => self
                .routes
                .dependents_of(&Dependency::Service(key.name.clone()))
                .flat_map(|it| self.fleets_shaped_by(it))
                .collect(),
            kind if kind.is_policy() => self.attached_to(key).flat_map(|it| self.fleets_shaped_by(it)).collect(),
            Kind::BackendTlsPolicy => self.tls_targets(key).flat_map(|it| self.fleets_shaped_by(&it)).collect(),
            _ => {
                let takes_settings = |source: &Arc<Fleet>| source.rank.key == *key;
                let gateways =
                    self.gateway_settings().iter().filter(|(_, it)| it.source.as_ref().is_some_and(takes_settings));
                let own = self.verdict(key).and_then(|it| it.fleet.clone());
                gateways.map(|(name, _)| FleetId(name.clone())).chain(own).collect()
            }
        }
    }

    /// Returns the routes whose traffic a resource shapes, or `None` if those may be all routes of its fleets.
    pub fn routes_shaped_by(&self, key: &Key) -> Option<BTreeSet<Key>> {
        match key.kind {
            kind if kind.is_route() => {
                // A canary, or an annotation for a whole host, shapes the traffic of other Ingresses.
                let peers = self.routes.placement(key).into_iter().flat_map(|it| self.routes.peers.affected_by(it));
                Some(peers.map(|it| &it.key).chain([key]).cloned().collect())
            }
            Kind::Service => Some(self.routes.dependents_of(&Dependency::Service(key.name.clone())).cloned().collect()),
            kind if kind.is_policy() => {
                let each = self.attached_to(key).map(|it| self.routes_shaped_by(it));
                Some(each.collect::<Option<Vec<_>>>()?.into_iter().flatten().collect())
            }
            Kind::BackendTlsPolicy => {
                Some(self.tls_targets(key).filter_map(|it| self.routes_shaped_by(&it)).flatten().collect())
            }
            _ => None,
        }
    }

    fn tls_targets(&self, policy: &Key) -> impl Iterator<Item = Key> {
        let targets = self.gateways.policies.state(&policy.name).into_iter().flat_map(|it| &it.targets);
        targets.map(|(service, _)| Key { kind: Kind::Service, name: service.clone() })
    }

    /// Returns the targets of a policy, and the routes whose filters name it.
    fn attached_to(&self, policy: &Key) -> impl Iterator<Item = &Key> {
        let naming_it = self.routes.dependents_of(&Dependency::Policy(policy.clone()));
        self.policy_targets(policy).iter().map(|it| &it.key).chain(naming_it)
    }

    pub fn rollouts(&self) -> impl Iterator<Item = (&FleetId, &Rollout)> {
        self.fleets.all_served().filter_map(|(id, fleet)| Some((id, fleet.settings.rollout.as_ref()?)))
    }

    /// Tells whether the Secret holds a valid certificate now.
    pub fn holds_certificate(&self, secret: &Key) -> bool {
        self.secrets.check(&SecretRef::ClientCertificate(secret.name.clone())).is_ok()
    }

    /// Returns the policies whose guards cover some rule of a route.
    pub fn policies_guarding(&self, route: &Key) -> BTreeSet<Key> {
        let sources = self.routes.placed_rules(route).flat_map(Rule::guards).flat_map(|it| &it.source);
        sources.map(|it| Key { kind: Kind::RoutePolicy, name: it.name.clone() }).collect()
    }

    pub fn leads_to(&self, route: &Key, service: &Key) -> bool {
        let mut backends = self.routes.placed_rules(route).flat_map(Rule::destinations).map(|it| &it.backend);
        backends.any(|it| matches!(it, Backend::Service(name, _) if *name == service.name))
    }

    /// Tells whether an edit may be held back from some Envoys. One that adds or changes a guard may not.
    pub fn may_stage(&self, stable: &Object, edit: &Object) -> bool {
        match (self.options.compile(stable), self.options.compile(edit)) {
            _ if edit.is_immediate || stable.rank != edit.rank => false,
            (Compiled::Route(old), Compiled::Route(new)) => !adds_guard(&old, &new),
            (Compiled::Policy(old), Compiled::Policy(new)) => {
                let is_known = |guard| old.guards.iter().any(|it| it.guard == guard);
                new.guards.is_empty()
                    || (new.guards.iter().all(|it| is_known(it.guard.clone())) && has_targets_of(&old, &new))
            }
            (Compiled::Fleet(old), Compiled::Fleet(new)) => {
                // An edit of the bootstrap replaces the pods.
                let of_bootstrap = |it: &Fleet| (it.settings.telemetry.metrics_port, it.settings.connections.overload);
                old.spec_without(&STAGED_FLEET_FIELDS) == new.spec_without(&STAGED_FLEET_FIELDS)
                    && of_bootstrap(&old) == of_bootstrap(&new)
            }
            // The other fields of these kinds concern ports, certificates, or which routes are admitted.
            (Compiled::Gateway(_) | Compiled::ListenerSet(_), _) => differs_only_in(&["hostname"], stable, edit),
            (Compiled::BackendTlsPolicy(_), _) => differs_only_in(&["hostname", "subjectAltNames"], stable, edit),
            _ => false,
        }
    }

    /// Tells whether the newer form of a policy still guards all that the older one did.
    pub fn still_guards(&self, older: &Object, newer: &Object) -> bool {
        let (Compiled::Policy(old), Compiled::Policy(new)) = (self.options.compile(older), self.options.compile(newer))
        else {
            return true;
        };
        let kinds =
            |policy: &Policy| HashSet::<_>::from_iter(policy.guards.iter().map(|it| discriminant(&*it.guard.check)));
        new.guards.len() >= old.guards.len() && kinds(&new).is_superset(&kinds(&old)) && has_targets_of(&new, &old)
    }
}

/// Tells whether two forms differ only in these fields of their `listeners` or of their `validation`.
fn differs_only_in(fields: &[&str], stable: &Object, edit: &Object) -> bool {
    let rest = |form: &Object| {
        let mut spec = serde_json::from_str::<Value>(&form.content).ok()?["spec"].take();
        let holders = match spec
            .as_object_mut()?
            .iter_mut()
            .find(|(name, _)| ["listeners", "validation"].contains(&name.as_str()))?
            .1
        {
            Value::Array(listeners) => listeners.iter_mut().collect(),
            validation => vec![validation],
        };
        holders
            .into_iter()
            .filter_map(Value::as_object_mut)
            .for_each(|it| it.retain(|name, _| !fields.contains(&name.as_str())));
        Some(spec)
    };
    rest(stable).is_some_and(|it| Some(it) == rest(edit))
}

fn has_targets_of(policy: &Policy, other: &Policy) -> bool {
    other.targets.iter().all(|theirs| policy.targets.iter().any(|it| it.is_same_as(theirs)))
}

/// A new path under a guard that every older rule had is no new guard.
fn adds_guard(old: &Route, new: &Route) -> bool {
    let is_added = |rule: &Rule, guard| {
        let has_it = |it: &Rule| it.guards().contains(guard);
        let mut same_match = old.by_host.rules().filter(|it| (&it.path, &it.method) == (&rule.path, &rule.method));
        !old.by_host.rules().all(has_it) && !same_match.any(has_it)
    };
    new.asks_for_other_auth_than(old)
        || new.by_host.rules().any(|rule| rule.guards().iter().any(|it| is_added(rule, it)))
}
