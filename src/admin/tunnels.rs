//! Describes the reverse tunnels, using what the Envoys connected to this process report about them.

use std::collections::{BTreeSet, HashMap};

use crate::{
    common::TunnelRole,
    engine::Engine,
    inspect::proto::{self, count},
    ir,
    render::gauge_of,
    xds::Connection,
};

/// Tells whether a site's Envoy has a connection to its hub. Returns `None` if the fleet is not a site, or if the Envoy
/// has not reported recently.
pub fn is_open(fleet: &ir::Fleet, envoy: &Connection) -> Option<bool> {
    envoy.is_above_zero(&gauge_of(fleet.tunnel.as_ref()?)?)
}

pub fn all(engine: &Engine, connections: &[Connection]) -> Vec<proto::Tunnel> {
    let mut envoys_by_end = HashMap::<_, Vec<_>>::new();
    for (connection, role) in connections.iter().filter_map(|it| Some((it, it.tunnel_role?))) {
        envoys_by_end.entry((connection.fleet.clone(), role == TunnelRole::Hub)).or_default().push(connection);
    }
    let tunnels = engine.links().map(|link| {
        let [hub, site] = [link.hub, link.site].map(ToString::to_string);
        let [of_hub, of_site] = [(hub.clone(), true), (site.clone(), false)]
            .map(|end| envoys_by_end.get(&end).map_or(&[][..], Vec::as_slice));
        let fleet = engine.fleet(link.site);
        let open = of_site.iter().filter(|envoy| fleet.as_ref().and_then(|it| is_open(it.ir, envoy)) == Some(true));
        let upstreams: BTreeSet<_> = engine.exposed_by(link.site).map(|it| it.backend.to_string()).collect();
        proto::Tunnel {
            hub_envoys: count(of_hub.len()),
            site_envoys: count(of_site.len()),
            open_envoys: count(open.count()),
            address: link.address.to_string(),
            upstreams: upstreams.into_iter().collect(),
            hub,
            site,
        }
    });
    tunnels.collect()
}
