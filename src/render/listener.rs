//! Listeners. They are made from a fleet's settings and certificates alone, since changing one drains its connections.

use std::{collections::BTreeSet, net::SocketAddr, time::Duration};

use envoy_types::pb::envoy::{
    config::{
        core::v3::{
            Address, ConfigSource, Http1ProtocolOptions, SchemeHeaderTransformation, SocketAddress,
            scheme_header_transformation::Transformation,
        },
        listener::v3::{Filter, FilterChain, Listener, ListenerFilter, filter, listener_filter},
    },
    extensions::filters::{
        http::router::v3::Router,
        network::http_connection_manager::v3::{
            HttpConnectionManager, HttpFilter, Rds,
            http_connection_manager::{
                ForwardClientCertDetails, PathWithEscapedSlashesAction, RouteSpecifier, ServerHeaderTransformation,
                SetCurrentClientCertDetails, UpgradeConfig,
            },
        },
    },
    r#type::matcher::v3::StringMatcher,
};
use prost::Message;

use super::{
    access_log::access_log,
    address, ads, any, any_of_bytes, connections, duration,
    filters::{http_filter, policy_filters},
    flag, guard, headers, number,
    route::by_small_regex,
    scopes, shared_table_name, socket_address, telemetry, timeouts, tls,
};
use crate::model::{
    EscapedSlashes, FleetSettings, Front, Handshake, IpFamily, Listening, Port, TableLayout, Termination,
};

pub(super) const TLS_INSPECTOR: &str = "tls_inspector.v3.TlsInspector";
const WEBSOCKET: &str = "websocket";
/// An HTTP/1.0 request without `Host` gets this name, which usually leads to the routes for every host.
const HOST_OF_HTTP_10: &str = "localhost";
/// A worker returns to its open connections after accepting this many, so a flood of new ones cannot starve them.
const ACCEPTS_PER_EVENT: u32 = 16;

/// Kusk had one listener, and dashboards know it by that name.
pub fn listener_name(port: Port) -> String {
    format!("listener_{}", if port == Port::DEFAULT_LISTENER { 0 } else { port.get() })
}

/// What one filter chain's requests have in common.
pub(super) struct Entrance {
    pub listening: Port,
    /// The port of a Gateway, whose tables it uses.
    pub tables: Option<Port>,
    /// The mark tells the routes which TLS chain a request came by. A plain chain sets none, which spares each request.
    pub mark: Option<String>,
    pub has_verified_clients: bool,
}

pub fn listener(settings: &FleetSettings, termination: &Termination, listening: Listening) -> Vec<u8> {
    let chain = |name, handshake: Option<&Handshake>| {
        let validation = handshake.and_then(|handshake| handshake.validation.as_deref());
        let mark = handshake.map(|_| guard::tls_mark(validation));
        let entrance =
            Entrance { listening: listening.port, tables: None, mark, has_verified_clients: validation.is_some() };
        let transport_socket = handshake.map(|handshake| tls::downstream(handshake, &settings.tls));
        FilterChain { name, filters: vec![http(settings, &entrance)], transport_socket, ..Default::default() }
    };
    let handshakes: BTreeSet<_> = termination.handshakes.values().collect();
    let secure = handshakes.into_iter().map(|handshake| chain(tls::chain_name(handshake), Some(handshake)));
    let chains = [chain(tls::PLAIN_CHAIN.to_owned(), None)].into_iter().chain(secure).collect();
    let by_name = termination.handshakes.iter().map(|(name, handshake)| (name, tls::chain_name(handshake)));
    // The inspector is there from the start, since adding it with the first certificate would drain every connection.
    assemble(settings, listening, chains, Some(tls::chain_matcher(by_name, true)))
}

/// What Envoy drains when it changes: all but the filter chains, and then each of those by its name.
pub fn listener_parts(encoded: &[u8]) -> (Vec<u8>, Vec<(String, Vec<u8>)>) {
    let mut listener = Listener { filter_chain_matcher: None, ..Listener::decode(encoded).unwrap_or_default() };
    let chains = listener.filter_chains.drain(..).map(|chain| (chain.name.clone(), chain.encode_to_vec())).collect();
    (listener.encode_to_vec(), chains)
}

/// With a matcher, it looks at each connection for TLS and its SNI.
pub(super) fn assemble(
    settings: &FleetSettings,
    listening: Listening,
    mut filter_chains: Vec<FilterChain>,
    matcher: Option<Vec<u8>>,
) -> Vec<u8> {
    let limits = &settings.connections;
    for chain in filter_chains.iter_mut().filter(|chain| chain.transport_socket.is_some()) {
        chain.transport_socket_connect_timeout = Some(duration(limits.tls_handshake_timeout));
    }
    // A load balancer opens connections long before their first request, and answers 502 if one closes as it is used.
    let until_first_bytes =
        if settings.front == Front::default() { limits.request_headers_timeout } else { limits.idle_timeout };
    let proxy_protocol = settings.front.speaks_proxy_protocol.then_some("proxy_protocol.v3.ProxyProtocol");
    let listener_filters =
        proxy_protocol.into_iter().chain(matcher.as_ref().map(|_| TLS_INSPECTOR)).map(listener_filter);
    let listener = Listener {
        name: listener_name(listening.port),
        address: bound_to(listening.address, settings.ip_family),
        listener_filters: listener_filters.collect(),
        listener_filters_timeout: Some(duration(until_first_bytes)),
        per_connection_buffer_limit_bytes: number(limits.buffer_limit_bytes()),
        max_connections_to_accept_per_socket_event: number(ACCEPTS_PER_EVENT),
        socket_options: limits.tcp_keepalive.map(connections::listener_keepalive).unwrap_or_default(),
        filter_chains,
        ..Default::default()
    };
    [listener.encode_to_vec(), matcher.unwrap_or_default()].concat()
}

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

pub(super) fn network_filter(name: &str, message: &str, config: &impl Message) -> Filter {
    let config = any(&format!("envoy.extensions.filters.network.{name}.v3.{message}"), config);
    Filter { name: format!("envoy.filters.network.{name}"), config_type: Some(filter::ConfigType::TypedConfig(config)) }
}

/// Counting responses by their status costs a request 3% more CPU, even where the bootstrap drops those stats.
fn router(counts_statuses: bool) -> HttpFilter {
    let upstream_http_filters = timeouts::upstream_filters();
    let config = Router { upstream_http_filters, dynamic_stats: flag(counts_statuses), ..Default::default() };
    http_filter("envoy.filters.http.router", any("envoy.extensions.filters.http.router.v3.Router", &config))
}

pub(super) fn http(settings: &FleetSettings, entrance: &Entrance) -> Filter {
    network_filter("http_connection_manager", "HttpConnectionManager", &connection_manager(settings, entrance))
}

fn connection_manager(settings: &FleetSettings, entrance: &Entrance) -> HttpConnectionManager {
    // With a timeout, a listener whose routes are late would go live and answer 404.
    let source = ConfigSource { initial_fetch_timeout: Some(duration(Duration::ZERO)), ..ads() };
    let escaped_slashes = match settings.escaped_slashes {
        EscapedSlashes::Keep => PathWithEscapedSlashesAction::KeepUnchanged,
        EscapedSlashes::Reject => PathWithEscapedSlashesAction::RejectRequest,
        EscapedSlashes::Unescape => PathWithEscapedSlashesAction::UnescapeAndForward,
    };
    let (routes, scope_key, mut filters) = match settings.layout {
        TableLayout::Shared => {
            let rds = Rds { config_source: Some(source), route_config_name: shared_table_name(entrance.tables) };
            (RouteSpecifier::Rds(rds), None, Vec::new())
        }
        TableLayout::PerHost => (
            RouteSpecifier::ScopedRoutes(scopes::scoped_routes(source)),
            Some(headers::setting(scopes::KEY_HEADER, &scopes::key_format(entrance.tables))),
            scopes::rerouting_filters(entrance.tables).into(),
        ),
    };
    let mark = entrance.mark.as_ref().map(|mark| headers::setting(guard::MARK_HEADER, mark));
    let early_mutations = headers::removing_untrusted(settings.front.trusted_headers()).chain(scope_key).chain(mark);
    let limits = &settings.connections;
    let client_details = if entrance.has_verified_clients {
        ForwardClientCertDetails::SanitizeSet
    } else {
        ForwardClientCertDetails::Sanitize
    };
    let as_https = SchemeHeaderTransformation {
        transformation: Some(Transformation::SchemeToOverwrite("https".to_owned())),
        ..Default::default()
    };
    filters.extend(policy_filters(settings));
    filters.push(router(settings.telemetry.has_route_stats));
    HttpConnectionManager {
        stat_prefix: "http".to_owned(),
        route_specifier: Some(routes),
        early_header_mutation_extensions: vec![headers::before_routing(early_mutations)],
        http_filters: filters,
        access_log: settings.access_log.iter().map(access_log).collect(),
        tracing: settings.telemetry.tracing.as_ref().map(telemetry::tracing),
        // Clients must not be able to pass for internal ones, whose `x-envoy-*` headers are obeyed.
        use_remote_address: flag(true),
        xff_num_trusted_hops: settings.front.trusted_hops.into(),
        scheme_header_transformation: settings.front.ends_tls_on.contains(&entrance.listening).then_some(as_https),
        forward_client_cert_details: client_details.into(),
        set_current_client_cert_details: entrance.has_verified_clients.then(|| SetCurrentClientCertDetails {
            subject: flag(true),
            dns: true,
            uri: true,
            ..Default::default()
        }),
        normalize_path: flag(true),
        merge_slashes: settings.merge_slashes,
        path_with_escaped_slashes_action: escaped_slashes.into(),
        // Otherwise `a.test.` would get past the routes of `a.test` to those of a wildcard.
        strip_trailing_host_dot: true,
        // Each route says whether it allows it. A request that is routed twice gets this default first.
        upgrade_configs: vec![UpgradeConfig { upgrade_type: WEBSOCKET.to_owned(), ..Default::default() }],
        http_protocol_options: Some(Http1ProtocolOptions {
            accept_http_10: true,
            default_host_for_http_10: HOST_OF_HTTP_10.to_owned(),
            allow_custom_methods: true,
            // Some clients offer TLS or h2c with every request. Envoy would answer 403, where HTTP lets it decline.
            ignore_http_11_upgrade: all_but(WEBSOCKET),
            ..Default::default()
        }),
        http2_protocol_options: Some(connections::downstream_http2(limits)),
        common_http_protocol_options: Some(connections::downstream_http(limits)),
        max_request_headers_kb: number(limits.max_headers_kib),
        request_headers_timeout: Some(duration(limits.request_headers_timeout)),
        stream_idle_timeout: Some(duration(limits.stream_idle_timeout)),
        // Each route sets `Server`, so that a rule can change or remove it.
        server_header_transformation: ServerHeaderTransformation::PassThrough.into(),
        ..Default::default()
    }
}

/// A matcher cannot be negated, and one regex for all would pass Envoy's default size limit.
fn all_but(word: &str) -> Vec<StringMatcher> {
    let parting = word.char_indices().map(|(at, letter)| format!("(?i){}(?:[^{letter}].*)?", &word[..at]));
    parting.chain([format!("(?i){word}.+")]).map(by_small_regex).collect()
}
