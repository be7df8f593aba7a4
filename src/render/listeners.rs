//! All of a fleet's listeners that take traffic.

use super::{layer_4, listener::listener, names::listener_name};
use crate::{
    ir,
    snapshot::{Capabilities, Resource, ResourceSet},
};

/// Puts the listeners into the set, and returns the connection managers that their filter chains get by ECDS.
pub fn put_listeners(listeners: &mut ResourceSet, fleet: &ir::Fleet, envoy: Capabilities) -> Vec<(String, Resource)> {
    let mut managers = Vec::new();
    for it in fleet.listeners.iter() {
        let encoded = listener(it, &fleet.settings, envoy);
        listeners.put(&listener_name(it.bind.port), encoded.bytes.into());
        managers.extend(encoded.managers.into_iter().map(|(name, bytes)| (name, bytes.into())));
    }
    for it in fleet.layer_4_listeners.iter() {
        listeners.put(&layer_4::name(it), layer_4::listener(it, &fleet.settings, envoy).into());
    }
    managers
}
