//! Listeners and their filter chains.

use std::net::SocketAddr;

use envoy_types::pb::envoy::config::{
    core::v3::{Address, SocketAddress},
    listener::v3::{FilterChain, Listener, ListenerFilter, listener_filter},
};
use prost::Message;

use super::{
    chain_matcher::{chain_matcher, to_guarded_chain},
    config_core::{address, socket_address},
    connection_manager::{ConnectionManagerParams, connection_manager},
    connections,
    filter_config::network_filter,
    names::listener_name,
    tcp_proxy::tcp_proxy,
    tls,
    wire::{any_of_bytes, duration, number},
};
use crate::{
    ir::{self, DownstreamTls, FleetSettings, Front, IpFamily, ListenAddress, NetworkFilter},
    snapshot::Capabilities,
};

pub(super) const TLS_INSPECTOR: &str = "tls_inspector.v3.TlsInspector";
/// A worker returns to its open connections after accepting this many, so a flood of new ones cannot starve them.
const ACCEPTS_PER_EVENT: u32 = 16;

pub(super) fn bound_to(at: SocketAddr, family: IpFamily) -> Option<Address> {
    address(SocketAddress {
        ipv4_compat: family == IpFamily::Dual && at.is_ipv6(),
        ..socket_address(at.ip(), at.port())
    })
}

pub(super) fn listener_filter(name: &str) -> ListenerFilter {
    let config = any_of_bytes(&format!("envoy.extensions.filters.listener.{name}"), Vec::new());
    let config_type = Some(listener_filter::ConfigType::TypedConfig(config));
    ListenerFilter { name: name.to_owned(), config_type, filter_disabled: None }
}

pub fn listener(listener: &ir::Listener, settings: &FleetSettings, envoy: Capabilities) -> Vec<u8> {
    let filter_chains =
        listener.filter_chains.iter().map(|chain| filter_chain(chain, listener, settings, envoy)).collect();
    let mut encoded = Listener { filter_chains, ..without_chains(listener, settings, envoy) }.encode_to_vec();
    if listener.server_names.is_some() {
        let names = listener.chains_by_server_name().map(|(name, chain)| (name, to_guarded_chain(chain)));
        encoded.extend(chain_matcher(names, listener.takes_plain_connections()));
    }
    encoded
}

/// Encodes the parts of a listener whose change makes Envoy drain connections: first the listener without its filter
/// chains, and then each chain with its name.
pub fn drained_parts(listener: &ir::Listener, settings: &FleetSettings) -> (Vec<u8>, Vec<(String, Vec<u8>)>) {
    let encode = |chain: &ir::FilterChain| {
        (chain.name.clone(), filter_chain(chain, listener, settings, Capabilities::ALL).encode_to_vec())
    };
    (
        without_chains(listener, settings, Capabilities::ALL).encode_to_vec(),
        listener.filter_chains.iter().map(encode).collect(),
    )
}

fn without_chains(listener: &ir::Listener, settings: &FleetSettings, envoy: Capabilities) -> Listener {
    accepting(listener.bind, listener.server_names.is_some(), settings, envoy)
}

/// Returns a TCP listener that has no filter chains yet.
pub(super) fn accepting(
    bind: ListenAddress,
    inspects_tls: bool,
    settings: &FleetSettings,
    envoy: Capabilities,
) -> Listener {
    let limits = &settings.connections;
    // A load balancer opens connections long before their first request, and answers 502 if one closes as it is used.
    let until_first_bytes =
        if settings.front == Front::default() { limits.request_headers_timeout } else { limits.idle_timeout };
    let proxy_protocol = settings.front.speaks_proxy_protocol.then_some("proxy_protocol.v3.ProxyProtocol");
    let tls_inspector = inspects_tls.then_some(TLS_INSPECTOR);
    let keepalive = limits.tcp_keepalive.filter(|_| envoy.wants_keepalive);
    Listener {
        name: listener_name(bind.port),
        address: bound_to(bind.address, settings.ip_family),
        listener_filters: proxy_protocol.into_iter().chain(tls_inspector).map(listener_filter).collect(),
        listener_filters_timeout: Some(duration(until_first_bytes)),
        per_connection_buffer_limit_bytes: number(limits.buffer_limit_bytes()),
        max_connections_to_accept_per_socket_event: number(ACCEPTS_PER_EVENT),
        socket_options: keepalive.map(connections::listener_keepalive).unwrap_or_default(),
        ..Default::default()
    }
}

/// Envoy closes the connections of a chain that has no filters.
fn filter_chain(
    chain: &ir::FilterChain,
    listener: &ir::Listener,
    settings: &FleetSettings,
    envoy: Capabilities,
) -> FilterChain {
    let filter = match &chain.filter {
        NetworkFilter::Http { mark } => {
            let params = ConnectionManagerParams {
                port: listener.bind.port,
                gateway_port: listener.gateway_port,
                mark: mark.as_deref(),
                has_verified_clients: chain.tls.as_ref().is_some_and(DownstreamTls::verifies_clients),
                envoy,
            };
            Some(network_filter(
                "http_connection_manager",
                "HttpConnectionManager",
                &connection_manager(settings, &params),
            ))
        }
        NetworkFilter::TcpProxy(route) if route.has_usable_cluster() => {
            Some(network_filter("tcp_proxy", "TcpProxy", &tcp_proxy("tls", &route.clusters, &settings.connections)))
        }
        NetworkFilter::TcpProxy(_) | NetworkFilter::None => None,
    };
    let speaks_http = matches!(chain.filter, NetworkFilter::Http { .. });
    let tls = chain.tls.as_ref().filter(|_| filter.is_some());
    FilterChain {
        name: chain.name.clone(),
        filters: filter.into_iter().collect(),
        transport_socket: tls.map(|tls| tls::downstream(tls, speaks_http, &settings.tls)),
        transport_socket_connect_timeout: tls.map(|_| duration(settings.connections.tls_handshake_timeout)),
        ..Default::default()
    }
}
