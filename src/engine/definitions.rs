//! Reports which resources define fleets, and why some of those fleets are not served.

use std::collections::{BTreeMap, BTreeSet};

use super::{Engine, placement::Dependency};
use crate::{
    api::{Key, Kind},
    common::FleetId,
};

impl Engine {
    /// Returns each resource that defines a fleet, whether or not that fleet is served.
    pub fn fleet_definitions(&self) -> BTreeMap<Key, FleetId> {
        let named_alike = self.fleets.decisions().map(|it| it.key.clone()).chain(self.gateways.possibly_ours());
        let of_domains =
            self.decided_domains.iter().filter_map(|it| Some((it.form.rank.key.clone(), it.form.own_fleet()?)));
        named_alike.map(|key| (key.clone(), FleetId(key.name))).chain(of_domains).collect()
    }

    /// Tells whether the id belongs to a template EnvoyFleet, which only provides settings to Gateways, and to no
    /// Gateway.
    pub fn is_template(&self, id: &FleetId) -> bool {
        self.fleets.sound_form(id).is_some_and(|fleet| fleet.is_template()) && !self.gateways.has_fleet(id)
    }

    /// Returns the fleets that are defined but not served, each with a message that gives the cause.
    pub fn unserved_fleets(&self) -> BTreeMap<FleetId, String> {
        let mut definitions = self.fleet_definitions();
        let gateways = self.verdicts().filter(|it| it.key.kind == Kind::Gateway);
        definitions.extend(gateways.map(|it| (it.key.clone(), FleetId(it.key.name.clone()))));

        let (mut refused, mut others) = (BTreeMap::new(), BTreeMap::new());
        for (key, id) in definitions.into_iter().filter(|(_, id)| self.fleet(id).is_none()) {
            if let Some(verdict) = self.verdict(&key).filter(|it| !it.is_accepted()) {
                let source = if key.kind.is_fleet() { String::new() } else { format!(", since {key} is refused") };
                let message = format!("fleet `{id}` is refused{source}: {}", verdict.message());
                refused.entry(id).or_insert(message);
                continue;
            }
            let cause = match key.kind {
                Kind::Gateway => {
                    "does not name an accepted GatewayClass that fleetgate controls; correct its `gatewayClassName`, \
                     or that class"
                }
                _ => "is a template; name a Gateway that uses it, or remove `template: true`",
            };
            others.insert(id.clone(), format!("fleet `{id}` is not served, since {key} {cause}"));
        }
        others.extend(refused);
        others
    }

    pub fn missing_fleets(&self) -> &BTreeSet<FleetId> {
        &self.fleets.index().missing
    }

    /// Sets the fleets that are in their grace period. The next batch reconciles the fleets, even if it is empty.
    pub fn set_missing_fleets(&mut self, missing: BTreeSet<FleetId>) {
        self.are_fleets_stale = true;
        if self.fleets.set_missing(missing) {
            self.routes.requeue(&Dependency::EveryFleet);
        }
    }
}
