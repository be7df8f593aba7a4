//! The HTTP connection manager of a filter chain.

use std::time::Duration;

use envoy_types::pb::envoy::{
    config::core::v3::{
        ConfigSource, Http1ProtocolOptions, SchemeHeaderTransformation, TypedExtensionConfig,
        scheme_header_transformation::Transformation,
    },
    extensions::{
        filters::{
            http::router::v3::Router,
            network::http_connection_manager::v3::{
                HttpConnectionManager, HttpFilter, Rds,
                http_connection_manager::{
                    ForwardClientCertDetails, PathWithEscapedSlashesAction, RouteSpecifier, ServerHeaderTransformation,
                    SetCurrentClientCertDetails, UpgradeConfig,
                },
            },
        },
        http::original_ip_detection::xff::v3::{XffConfig, XffTrustedCidrs},
    },
    r#type::matcher::v3::StringMatcher,
};

use super::{
    access_log::{access_log, for_fleetgate},
    config_core::{ads, cidr_range},
    connections,
    filter_config::{extension, http_filter},
    filters::policy_filters,
    headers,
    names::shared_table_name,
    route_stats, scopes,
    string_match::by_small_regex,
    telemetry, timeouts,
    wire::{any, duration, flag, number},
};
use crate::{
    ir::request_rules::NEEDS_DEFINITIONS_HEADER,
    ir::{Cidr, EscapedSlashes, FleetSettings, MARK_HEADER, Port, TableLayout},
    snapshot::Capabilities,
};

const WEBSOCKET: &str = "websocket";

/// An HTTP/1.0 request without `Host` gets this name, which usually leads to the routes for every host.
const HOST_OF_HTTP_10: &str = "localhost";

/// Returns the router filter. Its dynamic stats, which count responses by status, cost 3% more CPU per request even if
/// the bootstrap drops them, so they are turned off where nothing keeps them.
fn router(has_route_stats: bool, envoy: Capabilities) -> HttpFilter {
    let config = Router {
        upstream_http_filters: if envoy.is_recent {
            timeouts::upstream_filters(envoy)
        } else {
            timeouts::upstream_filters_for_older_envoys(envoy)
        },
        dynamic_stats: flag(has_route_stats).filter(|_| envoy.drops_status_stats),
        ..Default::default()
    };
    http_filter("envoy.filters.http.router", any("envoy.extensions.filters.http.router.v3.Router", &config))
}

/// The inputs of a connection manager that vary with the filter chain and with the Envoy.
pub struct ConnectionManagerParams<'a> {
    pub port: Port,
    pub gateway_port: Option<Port>,
    pub mark: Option<&'a str>,
    pub has_verified_clients: bool,
    pub envoy: Capabilities,
}

pub fn connection_manager(settings: &FleetSettings, params: &ConnectionManagerParams) -> HttpConnectionManager {
    // With a timeout, a listener whose routes are late would go live and answer 404.
    let source = ConfigSource { initial_fetch_timeout: Some(duration(Duration::ZERO)), ..ads() };
    let escaped_slashes = match settings.escaped_slashes {
        EscapedSlashes::Keep => PathWithEscapedSlashesAction::KeepUnchanged,
        EscapedSlashes::Reject => PathWithEscapedSlashesAction::RejectRequest,
        EscapedSlashes::Unescape => PathWithEscapedSlashesAction::UnescapeAndForward,
    };
    let (routes, scope_key, mut filters) = match settings.layout {
        TableLayout::Shared => {
            let rds = Rds { config_source: Some(source), route_config_name: shared_table_name(params.gateway_port) };
            (RouteSpecifier::Rds(rds), None, Vec::new())
        }
        TableLayout::PerHost => (
            RouteSpecifier::ScopedRoutes(scopes::scoped_routes(source)),
            Some(headers::setting(scopes::KEY_HEADER, &scopes::key_format(params.gateway_port))),
            scopes::rerouting_filters(params.gateway_port, params.envoy).into(),
        ),
    };
    let mark = params.mark.map(|mark| headers::setting(MARK_HEADER, mark));
    // Otherwise a client could make Envoy send all the schemas of an API with each request.
    let of_validator = params.envoy.shares_schemas.then(|| headers::removing(NEEDS_DEFINITIONS_HEADER));
    let untrusted = headers::removing_untrusted(settings.front.trusted_headers()).chain(of_validator);
    let early_mutations = untrusted.chain(scope_key).chain(mark);
    let limits = &settings.connections;
    let client_details = if params.has_verified_clients {
        ForwardClientCertDetails::SanitizeSet
    } else {
        ForwardClientCertDetails::Sanitize
    };
    let as_https = SchemeHeaderTransformation {
        transformation: Some(Transformation::SchemeToOverwrite("https".to_owned())),
        ..Default::default()
    };
    let by_trusted_cidrs = client_address_detection(&settings.front.trusted_cidrs);
    filters.extend(policy_filters(settings, params.envoy));
    filters.push(router(settings.telemetry.has_route_stats, params.envoy));
    HttpConnectionManager {
        stat_prefix: "http".to_owned(),
        route_specifier: Some(routes),
        early_header_mutation_extensions: vec![headers::before_routing(early_mutations)],
        http_filters: filters,
        access_log: settings
            .access_log
            .iter()
            .map(access_log)
            .chain((settings.reports_requests() && params.envoy.has_guard_bootstrap).then(for_fleetgate))
            .chain((settings.telemetry.has_route_stats && params.envoy.is_recent).then(route_stats::access_log))
            .collect(),
        tracing: settings.telemetry.tracing.as_ref().map(telemetry::tracing),
        // Clients must not be able to pass for internal ones, whose `x-envoy-*` headers are obeyed.
        use_remote_address: flag(by_trusted_cidrs.is_none()),
        original_ip_detection_extensions: Vec::from_iter(by_trusted_cidrs),
        xff_num_trusted_hops: settings.front.trusted_hops.into(),
        scheme_header_transformation: settings.front.ends_tls_on.contains(&params.port).then_some(as_https),
        forward_client_cert_details: client_details.into(),
        set_current_client_cert_details: params.has_verified_clients.then(|| SetCurrentClientCertDetails {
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
        // Each route says whether it allows WebSockets. A request that is routed twice gets this default first.
        upgrade_configs: vec![UpgradeConfig { upgrade_type: WEBSOCKET.to_owned(), ..Default::default() }],
        http_protocol_options: Some(Http1ProtocolOptions {
            accept_http_10: true,
            default_host_for_http_10: HOST_OF_HTTP_10.to_owned(),
            allow_custom_methods: true,
            // Some clients offer TLS or h2c with every request. Envoy would answer 403, where HTTP lets it decline.
            ignore_http_11_upgrade: vec![all_but(WEBSOCKET)],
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

/// Returns the extension that reads `X-Forwarded-For` only from these proxies. It takes the place of
/// `use_remote_address`, and Envoy rejects the two together.
fn client_address_detection(proxies: &[Cidr]) -> Option<TypedExtensionConfig> {
    let cidrs = proxies.iter().copied().map(cidr_range).collect();
    let config = XffConfig {
        xff_trusted_cidrs: Some(XffTrustedCidrs { cidrs }),
        skip_xff_append: flag(false),
        ..Default::default()
    };
    let config = any("envoy.extensions.http.original_ip_detection.xff.v3.XffConfig", &config);
    (!proxies.is_empty()).then(|| extension("xff", config))
}

/// Returns a matcher for every ASCII string except `word`, in any letter case. A string matcher cannot be negated. The
/// regex spells out its byte ranges, because negated classes would exceed Envoy's default size limit.
fn all_but(word: &str) -> StringMatcher {
    let diverging = word.bytes().rev().fold(r"[\x00-\x7f]".to_owned(), |rest, lower| {
        let [lower, upper] = [lower, lower.to_ascii_uppercase()];
        let others = format!(r"[\x00-\x{:x}\x{:x}-\x{:x}\x{:x}-\x7f]", upper - 1, upper + 1, lower - 1, lower + 1);
        format!("(?:$|{others}|[{}{}]{rest})", char::from(lower), char::from(upper))
    });
    by_small_regex(format!(r"{diverging}[\x00-\x7f]*"))
}

#[cfg(test)]
mod tests {
    use envoy_types::pb::envoy::r#type::matcher::v3::string_matcher::MatchPattern;

    use super::*;

    #[test]
    fn only_the_word_itself_is_left_out() {
        let Some(MatchPattern::SafeRegex(it)) = all_but(WEBSOCKET).match_pattern else { panic!("this is no regex") };
        let regex = regex::Regex::new(&format!("^(?:{})$", it.regex)).unwrap();
        assert!(["", "h2c", "TLS/1.2", "w", "websocke", "websockex", "websockets"].iter().all(|it| regex.is_match(it)));
        assert!(!["websocket", "WebSocket", "WEBSOCKET"].iter().any(|it| regex.is_match(it)));
    }
}
