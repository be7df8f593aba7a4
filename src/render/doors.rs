//! One port of a Gateway.

use std::collections::BTreeMap;

use envoy_types::pb::envoy::{
    config::listener::v3::{Filter, FilterChain},
    extensions::filters::network::tcp_proxy::v3::{
        TcpProxy,
        tcp_proxy::{ClusterSpecifier, WeightedCluster, weighted_cluster::ClusterWeight},
    },
};

use super::{
    listener::{self, Entrance},
    number,
    relay::cluster_of,
    tls,
};
use crate::model::{Connections, Door, DoorUse, FleetSettings, Host, Listening, Relay};

/// It has no filters, so Envoy closes its connections.
const CLOSING_CHAIN: &str = "closed";

/// The names of one door, each with the TLSRoute's rule that has it, if any.
pub type Tunnels<'a> = BTreeMap<&'a Host, Option<&'a Relay>>;

/// `doors` share a port, and are all plain or all TLS.
pub fn listener(settings: &FleetSettings, listening: Listening, doors: &[(&Door, &DoorUse, Tunnels)]) -> Vec<u8> {
    let http = |door: &Door, mark: Option<String>, has_verified_clients| {
        let entrance = Entrance { listening: listening.port, tables: Some(door.port), mark, has_verified_clients };
        listener::http(settings, &entrance)
    };
    if let [(door, DoorUse::Http, _), ..] = doors {
        let chain = FilterChain { filters: vec![http(door, None, false)], ..Default::default() };
        return listener::assemble(settings, listening, vec![chain], None);
    }

    let mut chains = BTreeMap::from([(CLOSING_CHAIN.to_owned(), FilterChain::default())]);
    let mut by_name = BTreeMap::new();
    for (door, usage, tunnels) in doors {
        let transport_socket = usage.secure().map(|secure| tls::of_door(secure, usage.speaks_http(), &settings.tls));
        let mut add = |name: String, filter| {
            chains.insert(
                name.clone(),
                FilterChain { filters: vec![filter], transport_socket: transport_socket.clone(), ..Default::default() },
            );
            name
        };
        by_name.insert(
            &door.hostname,
            match usage {
                DoorUse::Https(secure) => {
                    let is_verified = secure.check.as_ref().is_some_and(|check| check.is_enforced);
                    add(format!("https {}", door.hostname), http(door, Some(door.hostname.to_string()), is_verified))
                }
                _ => CLOSING_CHAIN.to_owned(),
            },
        );
        for (host, relay) in tunnels {
            let usable = relay.filter(|relay| relay.upstreams().next().is_some());
            by_name.insert(
                host,
                usable.map_or(CLOSING_CHAIN.to_owned(), |relay| {
                    add(format!("tls {host}"), tunnel(relay, &settings.connections))
                }),
            );
        }
    }
    let chains = chains.into_iter().map(|(name, chain)| FilterChain { name, ..chain }).collect();
    listener::assemble(settings, listening, chains, Some(tls::chain_matcher(by_name.into_iter(), false)))
}

fn tunnel(relay: &Relay, connections: &Connections) -> Filter {
    let weighted = relay.shares.iter().map(|share| ClusterWeight {
        name: cluster_of(Some(share)),
        weight: share.weight,
        metadata_match: None,
    });
    let cluster_specifier = Some(ClusterSpecifier::WeightedClusters(WeightedCluster { clusters: weighted.collect() }));
    // A TCP proxy cannot avoid the endpoint that has just failed, so it gets more attempts than a request does.
    const ATTEMPTS_PER_RETRY: u32 = 5;
    let max_connect_attempts = number(1 + ATTEMPTS_PER_RETRY * connections.upstream.retries);
    listener::network_filter(
        "tcp_proxy",
        "TcpProxy",
        &TcpProxy { stat_prefix: "tls".to_owned(), cluster_specifier, max_connect_attempts, ..Default::default() },
    )
}
