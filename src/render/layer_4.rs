//! The TCP and UDP listeners of a Gateway. No edit of a route's backends changes a listener, so none cuts a connection.
//!
//! A TCP listener gets its proxy's configuration by ECDS. The UDP proxy knows neither ECDS nor weights, so a UDP listener
//! has a cluster of its own, in which each backend is a weighted locality.

use std::net::Ipv4Addr;

use envoy_types::pb::envoy::{
    config::{
        cluster::v3::cluster::{
            CommonLbConfig,
            common_lb_config::{LocalityConfigSpecifier, LocalityWeightedLbConfig},
        },
        core::v3::{Locality, address::Address, socket_address::Protocol},
        endpoint::v3::{ClusterLoadAssignment, LocalityLbEndpoints},
        listener::v3::{FilterChain, Listener, ListenerFilter, listener_filter},
    },
    extensions::filters::udp::udp_proxy::v3::{
        Route, UdpProxyConfig,
        udp_proxy_config::{HashPolicy, RouteSpecifier, hash_policy::PolicySpecifier},
    },
};
use prost::Message;

use super::{
    backend_settings,
    chain_matcher::by_client_address,
    cluster,
    config_core::{address, socket_address},
    connections,
    filter_config::{by_ecds, extension},
    ip_filter,
    listener::{accepting, bound_to},
    matcher,
    tcp_proxy::tcp_proxy,
    wire::{any, number},
};
use crate::{
    ir::{self, BackendSetting, CLOSING_CHAIN, Discovery, FleetSettings, Guard, Layer4Listener},
    snapshot::{Capabilities, ResourceType},
};

const TCP_PROXY: &str = "envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy";
const PROXY_CHAIN: &str = "proxy";
/// The share of a backend that cannot be used goes to the discard port, since Gateway API has it dropped.
const DISCARD_PORT: u16 = 9;

/// This is the name of the listener, and of its ECDS resource or its cluster.
pub fn name(listener: &Layer4Listener) -> String {
    format!("{}_{}", listener.scheme(), listener.bind.port)
}

/// Returns the resources that hold the backends of the fleet's layer 4 listeners.
pub fn backends(fleet: &ir::Fleet) -> Vec<(ResourceType, String, Vec<u8>)> {
    let mut resources = Vec::new();
    for listener in fleet.layer_4_listeners.iter() {
        let name = name(listener);
        if listener.is_udp {
            resources.extend(udp_cluster(listener, fleet).map(|(kind, it)| (kind, name.clone(), it)));
            continue;
        }
        let clusters = listener.route.as_ref().map_or(&[][..], |it| &it.clusters);
        let config = any(TCP_PROXY, &tcp_proxy("tcp", clusters, &fleet.settings.connections));
        resources.push((ResourceType::Extension, name.clone(), extension(&name, config).encode_to_vec()));
    }
    resources
}

pub fn listener(listener: &Layer4Listener, settings: &FleetSettings, envoy: Capabilities) -> Vec<u8> {
    let guards = listener.route.as_ref().map_or(&[][..], |it| &it.guards);
    if listener.is_udp {
        return udp_listener(listener, guards, settings).encode_to_vec();
    }
    let proxy = by_ecds(&name(listener), TCP_PROXY);
    let chain = |name: &str, filters| FilterChain { name: name.to_owned(), filters, ..Default::default() };
    let listener = Listener {
        name: name(listener),
        filter_chains: vec![chain(CLOSING_CHAIN, Vec::new()), chain(PROXY_CHAIN, vec![proxy])],
        filter_chain_matcher: Some(by_client_address(guards, PROXY_CHAIN)),
        ..accepting(listener.bind, false, settings, envoy)
    };
    listener.encode_to_vec()
}

fn udp_listener(listener: &Layer4Listener, guards: &[Guard], settings: &FleetSettings) -> Listener {
    let route = any("envoy.extensions.filters.udp.udp_proxy.v3.Route", &Route { cluster: name(listener) });
    let routing = match ip_filter::refuses_connection(guards) {
        Some(refuses) => matcher::first_of([(matcher::not(refuses), route)]),
        None => matcher::always(route),
    };
    let config = UdpProxyConfig {
        stat_prefix: "udp".to_owned(),
        route_specifier: Some(RouteSpecifier::Matcher(routing)),
        hash_policies: vec![HashPolicy { policy_specifier: Some(PolicySpecifier::SourceIp(true)) }],
        ..Default::default()
    };
    let config = any("envoy.extensions.filters.udp.udp_proxy.v3.UdpProxyConfig", &config);
    let mut address = bound_to(listener.bind.address, settings.ip_family);
    if let Some(Address::SocketAddress(socket)) = address.as_mut().and_then(|it| it.address.as_mut()) {
        socket.set_protocol(Protocol::Udp);
    }
    let proxy = ListenerFilter {
        name: "envoy.filters.udp_listener.udp_proxy".to_owned(),
        config_type: Some(listener_filter::ConfigType::TypedConfig(config)),
        filter_disabled: None,
    };
    Listener { name: name(listener), address, listener_filters: vec![proxy], ..Default::default() }
}

/// Returns the cluster of a UDP listener and, unless some backend needs DNS, its endpoints.
fn udp_cluster(listener: &Layer4Listener, fleet: &ir::Fleet) -> impl Iterator<Item = (ResourceType, Vec<u8>)> {
    let weighted = listener.route.iter().flat_map(|it| it.clusters.iter());
    let find = |it: &ir::WeightedCluster| fleet.clusters.get(it.upstream.as_ref()?.cluster_name().as_str());
    let backends: Vec<_> = weighted.map(|it| (it.weight, find(it))).collect();
    let locality = |(index, (weight, backend)): (usize, &(u32, Option<&std::sync::Arc<ir::Cluster>>))| {
        let sockets = match backend.map(|it| &it.discovery) {
            Some(Discovery::Endpoints(all)) => all.iter().map(|it| socket_address(it.ip(), it.port())).collect(),
            Some(Discovery::Fixed(at)) => vec![socket_address(at.ip(), at.port())],
            Some(Discovery::Dns(host, port)) => vec![socket_address(host, port.get())],
            None => vec![socket_address(Ipv4Addr::LOCALHOST, DISCARD_PORT)],
        };
        LocalityLbEndpoints {
            locality: Some(Locality { sub_zone: index.to_string(), ..Default::default() }),
            load_balancing_weight: number(*weight),
            lb_endpoints: sockets.into_iter().map(|it| cluster::endpoint(address(it))).collect(),
            ..Default::default()
        }
    };
    let endpoints = backends.iter().enumerate().map(locality).collect();
    let mut assignment = Some(ClusterLoadAssignment { cluster_name: name(listener), endpoints, ..Default::default() });

    let mut usable = backends.iter().filter_map(|(_, it)| *it);
    let by_dns = usable.clone().map(|it| &it.discovery).find(|it| matches!(it, Discovery::Dns(..)));
    let by_eds = Discovery::Endpoints(Vec::new());
    let mut cluster = cluster::plain(&name(listener), by_dns.unwrap_or(&by_eds), fleet.settings.ip_family);
    cluster.load_assignment = assignment.take_if(|_| by_dns.is_some());
    cluster.circuit_breakers = Some(connections::circuit_breakers(&fleet.settings.connections.upstream));
    cluster.common_lb_config = Some(CommonLbConfig {
        locality_config_specifier: Some(LocalityConfigSpecifier::LocalityWeightedLbConfig(LocalityWeightedLbConfig {})),
        ..Default::default()
    });
    if let Some(first) = usable.next() {
        for setting in first.settings().filter(|it| !matches!(it, BackendSetting::ProxyProtocol(_))) {
            backend_settings::apply(setting, &first.upstream, &mut cluster, &mut Default::default());
        }
    }
    let endpoints = assignment.map(|it| (ResourceType::Endpoints, it.encode_to_vec()));
    [(ResourceType::Cluster, cluster.encode_to_vec())].into_iter().chain(endpoints)
}
