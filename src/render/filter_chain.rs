//! The filter chains of a listener.
//!
//! Each certificate has its own chain, so that a new one drains nothing. A listener is always sent whole, so those chains
//! are kept small: they name their connection manager, which arrives once, by ECDS. The name is a hash of the
//! manager's content. So a change of settings still changes the chains, and drains the connections that have the old ones.

use std::collections::BTreeMap;

use envoy_types::pb::envoy::config::listener::v3::{Filter, FilterChain};
use prost::Message;
use xxhash_rust::xxh3::xxh3_64;

use super::{
    connection_manager::{ConnectionManagerParams, connection_manager},
    filter_config::{by_ecds, extension, network_filter},
    tcp_proxy::tcp_proxy,
    tls,
    wire::{any, duration},
};
use crate::{
    ir::{self, DownstreamTls, FleetSettings, NetworkFilter},
    snapshot::Capabilities,
};

const MANAGER_TYPE: &str = "envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager";
const UNMATCHED_CHAIN: &str = "connection manager";

/// The chains that agree in their mark and in whether they verify clients have the same connection manager.
type ManagerKey<'a> = (Option<&'a str>, bool);

pub struct ChainRenderer<'a> {
    listener: &'a ir::Listener,
    settings: &'a FleetSettings,
    envoy: Capabilities,
    /// Each value is the name and the encoding of an ECDS resource.
    managers: BTreeMap<ManagerKey<'a>, (String, Vec<u8>)>,
}

impl<'a> ChainRenderer<'a> {
    pub fn new(listener: &'a ir::Listener, settings: &'a FleetSettings, envoy: Capabilities) -> Self {
        Self { listener, settings, envoy, managers: BTreeMap::new() }
    }

    /// Envoy closes the connections of a chain that has no filters.
    pub fn chain(&mut self, chain: &'a ir::FilterChain) -> FilterChain {
        let filter = match &chain.filter {
            NetworkFilter::Http { mark: None } => Some(self.inline_manager((None, false))),
            NetworkFilter::Http { mark: Some(mark) } => {
                let mark = if *mark == chain.name { "%FILTER_CHAIN_NAME%" } else { mark };
                Some(self.shared_manager((Some(mark), chain.tls.as_ref().is_some_and(DownstreamTls::verifies_clients))))
            }
            NetworkFilter::TcpProxy(route) if route.has_usable_cluster() => Some(network_filter(
                "tcp_proxy",
                "TcpProxy",
                &tcp_proxy("tls", &route.clusters, &self.settings.connections),
            )),
            NetworkFilter::TcpProxy(_) | NetworkFilter::None => None,
        };
        let speaks_http = matches!(chain.filter, NetworkFilter::Http { .. });
        let tls = chain.tls.as_ref().filter(|_| filter.is_some());
        FilterChain {
            name: chain.name.clone(),
            filters: filter.into_iter().collect(),
            transport_socket: tls.map(|tls| tls::downstream(tls, speaks_http, &self.settings.tls)),
            transport_socket_connect_timeout: tls.map(|_| duration(self.settings.connections.tls_handshake_timeout)),
            ..Default::default()
        }
    }

    /// Returns a chain that no connection reaches, for a listener whose connection managers all come by ECDS. If Envoy
    /// rejected those alone, the listener would go live and close every connection. With this chain it rejects the
    /// listener, and keeps the old one.
    pub fn unmatched_chain(&self) -> Option<FilterChain> {
        (!self.managers.is_empty() && !self.listener.takes_plain_connections()).then(|| FilterChain {
            name: UNMATCHED_CHAIN.to_owned(),
            filters: vec![self.inline_manager((None, false))],
            ..Default::default()
        })
    }

    pub fn into_managers(self) -> Vec<(String, Vec<u8>)> {
        self.managers.into_values().collect()
    }

    fn manager(&self, (mark, has_verified_clients): ManagerKey) -> impl Message {
        let (port, gateway_port) = (self.listener.bind.port, self.listener.gateway_port);
        let params = ConnectionManagerParams { port, gateway_port, mark, has_verified_clients, envoy: self.envoy };
        connection_manager(self.settings, &params)
    }

    fn inline_manager(&self, key: ManagerKey) -> Filter {
        network_filter("http_connection_manager", "HttpConnectionManager", &self.manager(key))
    }

    fn shared_manager(&mut self, key: ManagerKey<'a>) -> Filter {
        if !self.managers.contains_key(&key) {
            let config = any(MANAGER_TYPE, &self.manager(key));
            let name = format!("http_{:016x}", xxh3_64(&config.value));
            self.managers.insert(key, (name.clone(), extension(&name, config).encode_to_vec()));
        }
        by_ecds(&self.managers[&key].0, MANAGER_TYPE)
    }
}
