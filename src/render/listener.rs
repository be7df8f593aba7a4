//! Listeners. They are made from a fleet's settings alone, since changing one drains its connections.

use std::time::Duration;

use envoy_types::pb::envoy::{
    config::{
        core::v3::{ConfigSource, Http1ProtocolOptions, SocketAddress},
        listener::v3::{Filter, FilterChain, Listener, filter},
    },
    extensions::filters::{
        http::router::v3::Router,
        network::http_connection_manager::v3::{
            HttpConnectionManager, Rds,
            http_connection_manager::{PathWithEscapedSlashesAction, RouteSpecifier, UpgradeConfig},
        },
    },
    r#type::matcher::v3::{RegexMatcher, StringMatcher, string_matcher::MatchPattern},
};
use prost::Message;

use super::{
    SHARED_TABLE,
    access_log::access_log,
    address, ads, any, duration,
    filters::{http_filter, policy_filters},
    flag, scopes, socket_address,
};
use crate::model::{EscapedSlashes, FleetSettings, IpFamily, Listening, Port, TableLayout};

const WEBSOCKET: &str = "websocket";

/// Kusk had one listener, and dashboards know it by that name.
pub fn listener_name(port: Port) -> String {
    format!("listener_{}", if port == Port::DEFAULT_LISTENER { 0 } else { port.get() })
}

pub fn listener(settings: &FleetSettings, listening: Listening) -> Vec<u8> {
    let manager = any(
        "envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager",
        &connection_manager(settings),
    );
    let filter = Filter {
        name: "envoy.filters.network.http_connection_manager".to_owned(),
        config_type: Some(filter::ConfigType::TypedConfig(manager)),
    };
    let socket = SocketAddress {
        ipv4_compat: settings.ip_family == IpFamily::Dual && listening.address.is_ipv6(),
        ..socket_address(listening.address.ip(), listening.address.port())
    };
    Listener {
        name: listener_name(listening.port),
        address: address(socket),
        filter_chains: vec![FilterChain { filters: vec![filter], ..Default::default() }],
        ..Default::default()
    }
    .encode_to_vec()
}

fn connection_manager(settings: &FleetSettings) -> HttpConnectionManager {
    // With a timeout, a listener whose routes are late would go live and answer 404.
    let source = ConfigSource { initial_fetch_timeout: Some(duration(Duration::ZERO)), ..ads() };
    let escaped_slashes = match settings.escaped_slashes {
        EscapedSlashes::Keep => PathWithEscapedSlashesAction::KeepUnchanged,
        EscapedSlashes::Reject => PathWithEscapedSlashesAction::RejectRequest,
        EscapedSlashes::Unescape => PathWithEscapedSlashesAction::UnescapeAndForward,
    };
    let (routes, early_mutations, mut filters) = match settings.layout {
        TableLayout::Shared => {
            let rds = Rds { config_source: Some(source), route_config_name: SHARED_TABLE.to_owned() };
            (RouteSpecifier::Rds(rds), Vec::new(), Vec::new())
        }
        TableLayout::PerHost => (
            RouteSpecifier::ScopedRoutes(scopes::scoped_routes(source)),
            vec![scopes::key_from_authority()],
            scopes::rerouting_filters().into(),
        ),
    };
    filters.extend(policy_filters(settings));
    let router = any("envoy.extensions.filters.http.router.v3.Router", &Router::default());
    filters.push(http_filter("envoy.filters.http.router", router));
    HttpConnectionManager {
        stat_prefix: "http".to_owned(),
        route_specifier: Some(routes),
        early_header_mutation_extensions: early_mutations,
        http_filters: filters,
        access_log: settings.access_log.iter().map(access_log).collect(),
        // Clients must not be able to pass for internal ones, whose `x-envoy-*` headers are obeyed.
        use_remote_address: flag(true),
        normalize_path: flag(true),
        merge_slashes: settings.merge_slashes,
        path_with_escaped_slashes_action: escaped_slashes.into(),
        // Otherwise `a.test.` would get past the routes of `a.test` to those of a wildcard.
        strip_trailing_host_dot: true,
        // Each route says whether it allows it. A request that is routed twice gets this default first.
        upgrade_configs: vec![UpgradeConfig { upgrade_type: WEBSOCKET.to_owned(), ..Default::default() }],
        // Some clients offer TLS or h2c with every request. Envoy would answer 403, where HTTP lets it decline.
        http_protocol_options: Some(Http1ProtocolOptions {
            ignore_http_11_upgrade: all_but(WEBSOCKET),
            ..Default::default()
        }),
        ..Default::default()
    }
}

/// A matcher cannot be negated, and one regex for all would pass Envoy's default size limit.
fn all_but(word: &str) -> Vec<StringMatcher> {
    let parting = word.char_indices().map(|(at, letter)| format!("(?i){}(?:[^{letter}].*)?", &word[..at]));
    let matcher = |regex| {
        let pattern = MatchPattern::SafeRegex(RegexMatcher { regex, ..Default::default() });
        StringMatcher { match_pattern: Some(pattern), ..Default::default() }
    };
    parting.chain([format!("(?i){word}.+")]).map(matcher).collect()
}
