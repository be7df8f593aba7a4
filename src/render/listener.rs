//! The listeners for HTTP and TLS.

use std::net::SocketAddr;

use envoy_types::pb::envoy::config::{
    core::v3::{Address, SocketAddress},
    listener::v3::{Listener, ListenerFilter, listener_filter},
};
use prost::Message;

use super::{
    chain_matcher::{chain_matcher, to_guarded_chain},
    config_core::{address, socket_address},
    connections,
    filter_chain::ChainRenderer,
    names::listener_name,
    wire::{any_of_bytes, duration, number, put_field},
};
use crate::{
    ir::{self, FleetSettings, Front, IpFamily, ListenAddress},
    snapshot::Capabilities,
};

const FILTER_CHAINS_FIELD: u32 = 3;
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

/// An encoded listener, and the connection managers that its filter chains get by ECDS.
pub struct EncodedListener {
    pub bytes: Vec<u8>,
    pub managers: Vec<(String, Vec<u8>)>,
}

pub fn listener(listener: &ir::Listener, settings: &FleetSettings, envoy: Capabilities) -> EncodedListener {
    let mut chains = ChainRenderer::new(listener, settings, envoy);
    let mut bytes = without_chains(listener, settings, envoy).encode_to_vec();
    for chain in &listener.filter_chains {
        put_field(FILTER_CHAINS_FIELD, &chains.chain(chain).encode_to_vec(), &mut bytes);
    }
    chains.unmatched_chain().iter().for_each(|it| put_field(FILTER_CHAINS_FIELD, &it.encode_to_vec(), &mut bytes));
    if listener.server_names.is_some() {
        let names = listener.chains_by_server_name().map(|(name, chain)| (name, to_guarded_chain(chain)));
        bytes.extend(chain_matcher(names, listener.takes_plain_connections()));
    }
    EncodedListener { bytes, managers: chains.into_managers() }
}

/// Encodes the parts of a listener whose change makes Envoy drain connections: first the listener without its filter
/// chains, and then each chain with its name.
pub fn drained_parts(listener: &ir::Listener, settings: &FleetSettings) -> (Vec<u8>, Vec<(String, Vec<u8>)>) {
    let mut chains = ChainRenderer::new(listener, settings, Capabilities::ALL);
    (
        without_chains(listener, settings, Capabilities::ALL).encode_to_vec(),
        listener.filter_chains.iter().map(|it| (it.name.clone(), chains.chain(it).encode_to_vec())).collect(),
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
