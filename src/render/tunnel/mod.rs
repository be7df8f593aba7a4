//! Reverse tunnels. docs/tunnels.md explains how they work, and what Envoy needs for them.
//!
//! Only a bootstrap can load Envoy's tunnel extensions, and only it knows where the identity files are. So a snapshot
//! holds the tunnel's resources in a general form, and each xDS stream fills in its own Envoy's [`TunnelNode`].

mod bootstrap;
mod hub;
mod protocol;
mod site;
mod tls;

pub use self::{
    bootstrap::add_to_bootstrap,
    hub::{retrying, upstream_header},
};
use crate::{
    ir::{self, TunnelEnd},
    snapshot::{ResourceType, TunnelNode},
};

/// Returns the name of the gauge that counts the connections of a site's current tunnel, or `None` for a hub.
pub fn gauge_of(end: &TunnelEnd) -> Option<String> {
    let TunnelEnd::Site { own, hub, address } = end else { return None };
    Some(format!("listener.{}.downstream_cx_active", site::name(own, hub, address)))
}

/// Returns the resources of the fleet's tunnel, by type and name. Without a `node` they are in the general form, whose
/// versions hold for every Envoy.
pub fn resources(fleet: &ir::Fleet, node: Option<&TunnelNode>) -> Vec<(ResourceType, String, Vec<u8>)> {
    let Some(end) = fleet.tunnel.as_deref() else { return Vec::new() };
    let general = TunnelNode { role: end.role(), directory: String::new(), instance: 0 };
    let node = node.unwrap_or(&general);
    match end {
        TunnelEnd::Hub { address, sites } => hub::resources(*address, fleet.settings.ip_family, sites, node),
        TunnelEnd::Site { own, hub, address } => site::resources(own, hub, address, &fleet.settings, node),
    }
}
