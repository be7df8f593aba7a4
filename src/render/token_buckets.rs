//! The token buckets of the rate limits that each Envoy counts by itself.
//!
//! Envoy refills every bucket of a route table at each change of that table, and gives each route and each filter chain
//! buckets of their own. So a limit's buckets stand on an internal listener, which no other edit touches, and each
//! request asks that listener.

use std::time::Duration;

use envoy_types::pb::envoy::{
    config::{
        cluster::v3::Cluster,
        core::v3::{
            Address, EnvoyInternalAddress, Http1ProtocolOptions, HttpProtocolOptions, RuntimeFractionalPercent,
            address, envoy_internal_address::AddressNameSpecifier,
        },
        endpoint::v3::{ClusterLoadAssignment, LocalityLbEndpoints},
        listener::v3::{
            FilterChain, Listener,
            listener::{InternalListenerConfig, ListenerSpecifier},
        },
        route::v3::{
            self as route, Route, RouteConfiguration, RouteMatch, VirtualHost,
            rate_limit::{
                Action,
                action::{ActionSpecifier, RequestHeaders},
            },
            route_match::PathSpecifier,
        },
    },
    extensions::{
        common::ratelimit::v3::{LocalRateLimitDescriptor, rate_limit_descriptor::Entry},
        filters::{
            http::{local_ratelimit::v3::LocalRateLimit, router::v3::Router},
            network::http_connection_manager::v3::{HttpConnectionManager, http_connection_manager::RouteSpecifier},
        },
    },
    r#type::v3::{FractionalPercent, HttpStatus, TokenBucket},
};
use prost::Message;
use xxhash_rust::xxh3::xxh3_64;

use super::{
    action, cluster, connections,
    filter_config::{http_filter, network_filter},
    wire::{any, duration, flag, number},
};
use crate::ir::{Connections, Rate, UpstreamConnections};

pub const TYPE: &str = "envoy.extensions.filters.http.local_ratelimit.v3.LocalRateLimit";
pub const STAT_PREFIX: &str = "rate_limit";
/// This header tells a limit's buckets apart.
pub const BUCKET_HEADER: &str = "x-fleetgate-bucket";
pub const BUCKET_KEY: &str = "bucket";
/// A limit remembers this many clients, and forgets the one that has been quiet the longest.
const MAX_BUCKETS: u32 = 100_000;

/// Returns the name of the internal listener, and of the cluster that leads to it.
pub fn name(Rate { owner, requests, period, status, burst }: &Rate) -> String {
    let burst = if *burst > 0 { format!("-burst-{burst}") } else { String::new() };
    format!("rate-limit/{:016x}/{requests}-per-{period:?}-{status}{burst}", xxh3_64(owner.as_bytes()))
}

/// Returns the configuration of a local rate limit filter with one bucket.
pub fn one_bucket(rate: &Rate) -> LocalRateLimit {
    let always = RuntimeFractionalPercent {
        default_value: Some(FractionalPercent { numerator: 100, ..Default::default() }),
        ..Default::default()
    };
    LocalRateLimit {
        stat_prefix: STAT_PREFIX.to_owned(),
        status: Some(HttpStatus { code: rate.status.into() }),
        token_bucket: Some(TokenBucket {
            max_tokens: rate.requests.max(rate.burst),
            tokens_per_fill: number(rate.requests),
            fill_interval: Some(duration(rate.period)),
        }),
        filter_enabled: Some(always.clone()),
        filter_enforced: Some(always),
        ..Default::default()
    }
}

pub fn action_by_header() -> Action {
    let header = RequestHeaders {
        header_name: BUCKET_HEADER.to_owned(),
        descriptor_key: BUCKET_KEY.to_owned(),
        ..Default::default()
    };
    Action { action_specifier: Some(ActionSpecifier::RequestHeaders(header)) }
}

/// Returns the configuration of a local rate limit filter with a bucket for each value of [`BUCKET_HEADER`].
pub fn bucket_for_each_key(rate: &Rate) -> LocalRateLimit {
    let config = one_bucket(rate);
    // An entry without a value matches each value.
    let entries = vec![Entry { key: BUCKET_KEY.to_owned(), value: String::new() }];
    LocalRateLimit {
        descriptors: vec![LocalRateLimitDescriptor {
            entries,
            token_bucket: config.token_bucket,
            ..Default::default()
        }],
        rate_limits: vec![route::RateLimit { actions: vec![action_by_header()], ..Default::default() }],
        always_consume_default_token_bucket: flag(false),
        max_dynamic_descriptors: number(MAX_BUCKETS),
        enable_retry_after_header: true,
        ..config
    }
}

/// Encodes the internal listener, which answers 200 to each request that finds a token.
pub fn listener(rate: &Rate) -> Vec<u8> {
    let route = Route {
        r#match: Some(RouteMatch { path_specifier: Some(PathSpecifier::Prefix("/".to_owned())), ..Default::default() }),
        action: Some(action::status(200)),
        ..Default::default()
    };
    let host = VirtualHost {
        name: STAT_PREFIX.to_owned(),
        domains: vec!["*".to_owned()],
        routes: vec![route],
        ..Default::default()
    };
    let manager = HttpConnectionManager {
        stat_prefix: STAT_PREFIX.to_owned(),
        route_specifier: Some(RouteSpecifier::RouteConfig(RouteConfiguration {
            virtual_hosts: vec![host],
            ..Default::default()
        })),
        http_filters: vec![
            http_filter("envoy.filters.http.local_ratelimit", any(TYPE, &bucket_for_each_key(rate))),
            http_filter(
                "envoy.filters.http.router",
                any("envoy.extensions.filters.http.router.v3.Router", &Router::default()),
            ),
        ],
        generate_request_id: flag(false),
        // The call has the method and the `Host` of the request, so it must be allowed all that the request is.
        http_protocol_options: Some(Http1ProtocolOptions { allow_custom_methods: true, ..Default::default() }),
        max_request_headers_kb: number(2 * Connections::MOST_HEADERS_KIB),
        // Only the caller closes a connection, so that no call races with that.
        common_http_protocol_options: Some(HttpProtocolOptions {
            idle_timeout: Some(duration(Duration::ZERO)),
            ..Default::default()
        }),
        ..Default::default()
    };
    let filters = vec![network_filter("http_connection_manager", "HttpConnectionManager", &manager)];
    let listener = Listener {
        name: name(rate),
        stat_prefix: STAT_PREFIX.to_owned(),
        listener_specifier: Some(ListenerSpecifier::InternalListener(InternalListenerConfig {})),
        filter_chains: vec![FilterChain { filters, ..Default::default() }],
        bypass_overload_manager: true,
        ..Default::default()
    };
    listener.encode_to_vec()
}

pub fn cluster(rate: &Rate) -> Vec<u8> {
    let listener = Some(AddressNameSpecifier::ServerListenerName(name(rate)));
    let internal = EnvoyInternalAddress { address_name_specifier: listener, ..Default::default() };
    let endpoint = cluster::endpoint(Some(Address { address: Some(address::Address::EnvoyInternalAddress(internal)) }));
    let endpoints = vec![LocalityLbEndpoints { lb_endpoints: vec![endpoint], ..Default::default() }];
    let cluster = Cluster {
        name: name(rate),
        load_assignment: Some(ClusterLoadAssignment { cluster_name: name(rate), endpoints, ..Default::default() }),
        circuit_breakers: Some(connections::circuit_breakers(&UpstreamConnections::default())),
        ..Default::default()
    };
    cluster.encode_to_vec()
}
