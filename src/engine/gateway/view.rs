//! The queries from which the status of Gateway API resources is built.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;

use super::{Parent, PolicyState, settings::GatewaySettings};
use crate::{
    api::{Key, Object, Refusal},
    common::{FleetId, Name},
    compile::Compiled,
    engine::Engine,
};

impl Engine {
    /// Checks the parameters of a GatewayClass. Returns `None` for a class that is not fleetgate's.
    pub fn class(&self, name: &str) -> Option<Result<(), Refusal>> {
        let class = self.gateways.classes.get(name).filter(|class| class.is_ours)?;
        Some(class.parameters.iter().try_for_each(|it| self.inputs().check_settings(it)))
    }

    /// Returns `None` for a Gateway or ListenerSet that fleetgate does not manage.
    pub fn parent(&self, key: &Key) -> Option<&Parent> {
        self.gateways.parent(key)
    }

    pub fn parents_on<'a>(&'a self, id: &'a FleetId) -> impl Iterator<Item = (&'a Key, &'a Parent)> {
        self.gateways.parents().filter(move |(_, parent)| parent.fleet.as_ref() == Some(id))
    }

    pub fn attached_routes(&self, key: &Key, listener: &Arc<str>) -> usize {
        let state = self.parent(key).and_then(|parent| self.states.get(parent.fleet.as_ref()?));
        state.map_or(0, |(_, state)| state.attached_routes(key, listener))
    }

    pub fn policy_names(&self) -> impl Iterator<Item = &Name> {
        self.gateways.policies.names()
    }

    /// Returns the state of a BackendTLSPolicy, and the Gateways that route to its targets.
    pub fn policy(&self, name: &Name) -> Option<(&PolicyState, BTreeSet<&FleetId>)> {
        let state = self.gateways.policies.state(name)?;
        Some((state, state.targets.iter().flat_map(|(service, _)| self.routes.gateways_using(service)).collect()))
    }
}

impl Engine {
    /// Returns the settings of each Gateway that is served.
    pub fn gateway_settings(&self) -> &BTreeMap<Name, GatewaySettings> {
        &self.gateways.settings
    }

    /// Restores the settings with which another process served a Gateway. Call it before the first batch.
    pub fn restore_gateway_settings(&mut self, gateway: Name, created: Timestamp, source: Option<&Object>) {
        let source = match source.map(|object| self.options.compile(object)) {
            Some(Compiled::Fleet(fleet)) => Some(Arc::from(fleet)),
            _ => None,
        };
        self.gateways.settings.insert(gateway, GatewaySettings { created, source });
        self.are_fleets_stale = true;
    }
}
