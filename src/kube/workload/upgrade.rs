//! Lets an upgrade of fleetgate replace the pods of only a few fleets at a time.
//!
//! A fleet's pods are due for an upgrade when the template that fleetgate wants has changed although the fleet's own spec
//! has not. An edit of the spec never waits.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::readiness::is_rolled_out;
use crate::{common::FleetId, compile::Fleet, ir::Port};

/// These annotations of a Deployment hold hashes of the fleet's spec and of the pod template that was made of it.
const SPEC: &str = "fleetgate.dev/spec";
const TEMPLATE: &str = "fleetgate.dev/template";
/// This annotation holds the hash of a template that came with an upgrade.
const UPGRADE: &str = "fleetgate.dev/upgrade";
/// An edit of these fields leaves the pods as they are, so it does not take a fleet out of the queue.
const ROUTING_FIELDS: [&str; 17] = [
    "accesslog",
    "default",
    "domains",
    "external",
    "front",
    "hostOwnership",
    "ingressClasses",
    "ingressNginxConfigMap",
    "namespaceSelector",
    "paths",
    "publishIngressStatus",
    "rateLimitService",
    "rollout",
    "routeSelector",
    "routeTables",
    "tls",
    "upgradeOrder",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Done,
    /// The fleet waits for its turn, which its `upgradeOrder` decides.
    Due(i64),
    /// The fleet's new pods are not all ready yet.
    Rolling(i64),
}

/// Annotates the wanted Deployment, and returns the state that the stored one is in.
pub fn annotate(wanted: &mut Value, stored: Option<&Value>, fleet: &Fleet, in_use: &BTreeSet<Port>) -> State {
    let hash = |text: String| json!(format!("{:016x}", xxh3_64(text.as_bytes())));
    let ports = Vec::from_iter(fleet.settings.ports.union(in_use).map(|it| it.get()));
    let (spec, template) = (
        hash(
            json!([
                fleet.spec_without(&ROUTING_FIELDS),
                fleet.infrastructure.labels,
                fleet.infrastructure.annotations,
                ports
            ])
            .to_string(),
        ),
        hash(wanted["spec"]["template"].to_string()),
    );
    let (stored, order) = (stored.unwrap_or(&Value::Null), fleet.spec.upgrade_order.0.unwrap_or(0));
    let known = |key: &str| &stored["metadata"]["annotations"][key];
    let is_edit = stored.is_null() || (!known(SPEC).is_null() && *known(SPEC) != spec);
    let is_upgrade = !is_edit && (*known(TEMPLATE) != template || *known(UPGRADE) == template);
    let state = match is_upgrade {
        true if *known(TEMPLATE) != template => State::Due(order),
        true if !is_rolled_out(stored) => State::Rolling(order),
        // An edit of a fleet that is stuck must not let the upgrade move on before the fleet is ready.
        false if !known(UPGRADE).is_null() && !is_rolled_out(stored) => State::Rolling(order),
        _ => State::Done,
    };
    let annotations = &mut wanted["metadata"]["annotations"];
    if state != State::Done {
        annotations[UPGRADE] = template.clone();
    }
    (annotations[SPEC], annotations[TEMPLATE]) = (spec, template);
    state
}

#[derive(Default)]
pub struct Upgrades {
    states: BTreeMap<FleetId, State>,
    /// These fleets have been given their turn, and have yet to take it.
    admitted: Vec<FleetId>,
}

impl Upgrades {
    pub fn set(&mut self, fleet: &FleetId, state: State) {
        self.states.insert(fleet.clone(), state);
        self.admitted.retain(|it| it != fleet || matches!(state, State::Due(_)));
    }

    pub fn has_turn(&self, fleet: &FleetId) -> bool {
        self.admitted.contains(fleet)
    }

    /// Gives the next fleets their turn, and returns them. Call this only when every fleet's state is known.
    pub fn admit(&mut self, at_once: usize) -> Vec<FleetId> {
        self.states.retain(|_, state| *state != State::Done);
        let order =
            |state: &State| if let State::Due(order) | State::Rolling(order) = state { *order } else { i64::MAX };
        let first = self.states.values().map(order).min();
        let free = at_once.saturating_sub(self.rolling().count() + self.admitted.len());
        let next =
            self.states.iter().filter(|(id, state)| Some(**state) == first.map(State::Due) && !self.has_turn(id));
        let next: Vec<_> = next.map(|(id, _)| id.clone()).take(free).collect();
        self.admitted.extend(next.iter().cloned());
        next
    }

    pub fn rolling(&self) -> impl Iterator<Item = &FleetId> {
        self.states.iter().filter(|(_, state)| matches!(state, State::Rolling(_))).map(|(id, _)| id)
    }
}
