//! A hub's end of its tunnels: the listener that accepts them, a cluster for each site, and the header and retries of
//! the routes that use them.

use std::{net::SocketAddr, time::Duration};

use envoy_types::pb::envoy::{
    config::{
        cluster::v3::{
            CircuitBreakers, Cluster,
            circuit_breakers::Thresholds,
            cluster::{ClusterDiscoveryType, CustomClusterType, LbPolicy},
        },
        core::v3::{self, HeaderValueOption},
        listener::v3::{FilterChain, Listener},
        route::v3::{
            RetryPolicy,
            retry_policy::{RateLimitedRetryBackOff, ResetHeader, RetryBackOff},
        },
    },
    extensions::{
        clusters::reverse_connection::v3::ReverseConnectionClusterConfig,
        filters::network::reverse_tunnel::v3::{ReverseTunnel, Validation},
        upstreams::http::v3::HttpProtocolOptions,
    },
};
use prost::Message;

use super::{
    protocol::{MAX_HEADERS, MAX_HEADERS_KIB, NOT_YET_HEADER, UPSTREAM_HEADER, http2, server_name, tenant},
    tls::{downstream_tls, upstream_tls},
};
use crate::{
    ir::{Host, IpFamily, Subject, Upstream},
    render::{
        chain_matcher::{chain_matcher, to_chain},
        cluster,
        filter_config::network_filter,
        headers::{literal, set_header},
        listener, retries,
        string_match::header,
        wire::{any, duration, number},
    },
    snapshot::{ResourceType, TunnelNode},
};

const LISTENER: &str = "tunnel_accept";
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) fn resources(
    address: SocketAddr,
    family: IpFamily,
    sites: &[Subject],
    node: &TunnelNode,
) -> Vec<(ResourceType, String, Vec<u8>)> {
    let clusters = sites.iter().map(|site| {
        let name = Upstream::cluster_of_site(&site.fleet);
        (ResourceType::Cluster, name.clone(), site_cluster(name, site, node))
    });
    clusters
        .chain([(ResourceType::Listener, LISTENER.to_owned(), hub_listener(address, family, sites, node))])
        .collect()
}

/// Encodes the listener that accepts tunnels. Each site has a filter chain that accepts only its certificate and id.
fn hub_listener(address: SocketAddr, family: IpFamily, sites: &[Subject], node: &TunnelNode) -> Vec<u8> {
    let chains = sites.iter().map(|site| {
        let validation = Validation {
            cluster_id_format: site.fleet.to_string(),
            tenant_id_format: tenant(site),
            ..Default::default()
        };
        let filter = ReverseTunnel { validation: Some(validation), ..Default::default() };
        FilterChain {
            name: site.fleet.to_string(),
            filters: vec![network_filter("reverse_tunnel", "ReverseTunnel", &filter)],
            transport_socket: downstream_tls(node, site),
            transport_socket_connect_timeout: Some(duration(HANDSHAKE_TIMEOUT)),
            ..Default::default()
        }
    });
    // This chain has no filters, so Envoy closes its connections. A listener needs a chain even if there is no site.
    let closing = FilterChain { name: "closed".to_owned(), ..Default::default() };
    let names: Vec<_> = sites
        .iter()
        .filter_map(|site| Some((server_name(site).parse::<Host>().ok()?, site.fleet.to_string())))
        .chain([(Host::any(), closing.name.clone())])
        .collect();
    let listener = Listener {
        name: LISTENER.to_owned(),
        address: listener::bound_to(address, family),
        listener_filters: vec![listener::listener_filter(listener::TLS_INSPECTOR)],
        listener_filters_timeout: Some(duration(HANDSHAKE_TIMEOUT)),
        filter_chains: chains.chain([closing]).collect(),
        ..Default::default()
    };
    [listener.encode_to_vec(), chain_matcher(names.iter().map(|(name, chain)| (name, to_chain(chain.clone()))), false)]
        .concat()
}

/// Encodes the cluster that reaches a site. Envoy drops the handshake's TLS once it has a tunnel's socket, so the
/// requests need TLS of their own.
fn site_cluster(name: String, site: &Subject, node: &TunnelNode) -> Vec<u8> {
    let config = ReverseConnectionClusterConfig {
        host_id_format: site.fleet.to_string(),
        tenant_id_format: tenant(site),
        cleanup_interval: None,
    };
    let kind = CustomClusterType {
        name: "envoy.clusters.reverse_connection".to_owned(),
        typed_config: Some(any(
            "envoy.extensions.clusters.reverse_connection.v3.ReverseConnectionClusterConfig",
            &config,
        )),
    };
    let common = v3::HttpProtocolOptions {
        idle_timeout: Some(duration(Duration::ZERO)),
        max_headers_count: number(MAX_HEADERS),
        max_response_headers_kb: number(MAX_HEADERS_KIB),
        ..Default::default()
    };
    let options = HttpProtocolOptions { common_http_protocol_options: Some(common), ..cluster::http2(http2(2, 5)) };
    let many = number(u32::MAX);
    let limits = Thresholds {
        max_connections: many,
        max_pending_requests: many,
        max_requests: many,
        max_retries: many,
        ..Default::default()
    };
    Cluster {
        name,
        cluster_discovery_type: Some(ClusterDiscoveryType::ClusterType(kind)),
        lb_policy: LbPolicy::ClusterProvided.into(),
        circuit_breakers: Some(CircuitBreakers { thresholds: vec![limits], ..Default::default() }),
        typed_extension_protocol_options: cluster::protocol_options(&options),
        transport_socket: upstream_tls(node, site, String::new()),
        ..Default::default()
    }
    .encode_to_vec()
}

/// Returns the header that tells a site which cluster to use, or `None` if the upstream is not behind a site.
pub fn upstream_header(upstream: &Upstream) -> Option<HeaderValueOption> {
    upstream.site().map(|_| set_header(UPSTREAM_HEADER, &literal(&upstream.at_site().cluster_name())))
}

/// Extends the route's `own` retry policy with two retries that no upstream can notice: after a tunnel connection turns
/// out to be dead, and while the site has not yet received the cluster for a new upstream.
pub fn retrying(own: RetryPolicy) -> RetryPolicy {
    const RETRIES: u32 = 2;
    let own = match own.retry_on.as_str() {
        "" => RetryPolicy { retry_on: retries::NEVER_PROCESSED.to_owned(), num_retries: number(RETRIES), ..own },
        _ => own,
    };
    // Another connection of the tunnel is ready at once. Only the route's own retries wait for a backend to recover.
    let is_default = [retries::NEVER_PROCESSED, retries::WITHOUT_RESPONSE].contains(&own.retry_on.as_str());
    let at_once = RetryBackOff { base_interval: Some(duration(Duration::from_millis(2))), max_interval: None };
    let reset_headers = vec![ResetHeader { name: NOT_YET_HEADER.to_owned(), ..Default::default() }];
    RetryPolicy {
        retry_on: format!("{},retriable-headers", own.retry_on),
        retriable_headers: vec![header(NOT_YET_HEADER, None)],
        rate_limited_retry_back_off: Some(RateLimitedRetryBackOff {
            reset_headers,
            max_interval: Some(duration(Duration::from_secs(1))),
        }),
        retry_back_off: is_default.then_some(at_once),
        // The site chooses the endpoint.
        retry_host_predicate: Vec::new(),
        ..own
    }
}
