//! What the status of Gateway API's kinds is made from.

use std::{collections::BTreeSet, sync::Arc};

use super::{Parent, PolicyState};
use crate::{
    compile::gateway::Fault,
    engine::Engine,
    model::{FleetId, Name},
    resources::Key,
};

impl Engine {
    /// `None` for a class that is not ours.
    pub fn class(&self, name: &str) -> Option<Result<(), Fault>> {
        let class = self.gateways.classes.get(name).filter(|class| class.is_ours)?;
        Some(class.parameters.iter().try_for_each(|it| self.planner().check_settings(it)))
    }

    /// `None` for one that is not ours.
    pub fn parent(&self, key: &Key) -> Option<&Parent> {
        self.gateways.parent(key)
    }

    pub fn parents_on<'a>(&'a self, id: &'a FleetId) -> impl Iterator<Item = (&'a Key, &'a Parent)> {
        self.gateways.parents().filter(move |(_, parent)| parent.fleet.as_ref() == Some(id))
    }

    pub fn attached_routes(&self, key: &Key, listener: &Arc<str>) -> usize {
        let table = self.parent(key).and_then(|parent| self.tables.get(parent.fleet.as_ref()?));
        table.map_or(0, |(_, table)| table.sites().attached(key, listener))
    }

    pub fn policy_names(&self) -> impl Iterator<Item = &Name> {
        self.gateways.policies.names()
    }

    /// With the Gateways that route to its targets.
    pub fn policy(&self, name: &Name) -> Option<(&PolicyState, BTreeSet<&FleetId>)> {
        let state = self.gateways.policies.state(name)?;
        Some((state, state.targets.iter().flat_map(|(service, _)| self.routes.gateways_using(service)).collect()))
    }
}
