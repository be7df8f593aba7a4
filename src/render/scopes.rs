//! The `PerHost` layout gives each exact host its own scope and route configuration, so that what a change costs Envoy
//! does not grow with the routes of other hosts.
//!
//! Envoy matches a scope's key exactly. A request that misses, because of its letter case or because a wildcard host
//! serves it, is routed again by a Lua filter. Its HTTP filters were chosen before that, so a policy must be an
//! always-on filter that reads the route when it runs, never one that a route enables.

use envoy_types::pb::envoy::{
    config::{
        core::v3::ConfigSource,
        route::v3::{
            RouteConfiguration, ScopedRouteConfiguration,
            scoped_route_configuration::{Key, key},
        },
    },
    extensions::filters::network::http_connection_manager::v3::{
        HttpFilter, ScopedRds, ScopedRoutes,
        scoped_routes::{
            ConfigSpecifier, ScopeKeyBuilder,
            scope_key_builder::{FragmentBuilder, fragment_builder},
        },
    },
};
use prost::Message;

use super::{
    filter_config::{disabled, http_filter, route_metadata},
    filters,
    lua::script,
};
use crate::{
    ir::{Host, Port},
    snapshot::{Capabilities, WILDCARD_TABLE},
};

pub const KEY_HEADER: &str = "x-fleetgate-scope";

const REROUTING_FILTER: &str = "fleetgate.reroute";
const UPGRADE_FILTER: &str = "fleetgate.upgrade";

/// This script tries the key as scopes spell it, in lower case and without a port or colons, and then tries `*`. Asking
/// for the metadata makes Envoy look up the route, which it does only once in each filter.
const REROUTE: &str = r#"function envoy_on_request(handle)
  local headers = handle:headers()
  local key = START .. (headers:get(":authority") or ""):lower():gsub(":[^:%]]*$", ""):gsub(":", "_")
  headers:replace("x-fleetgate-scope", key)
  handle:metadata()
  if handle:streamInfo():routeName() == "" then
    headers:replace("x-fleetgate-scope", START .. "*")
  end
end"#;

/// This script refuses an upgrade that the final route does not allow. Envoy checks only the first route lookup.
const CHECK_UPGRADE: &str = r#"function envoy_on_request(handle)
  if not handle:headers():get("upgrade") then return end
  local allows_websocket = handle:metadata():get("websocket")
  if handle:streamInfo():routeName() ~= "" and not allows_websocket then
    handle:respond({[":status"] = "403"}, "")
  end
end"#;

/// Returns the prefix of a scope key. Each port of a Gateway has its own hosts, but all listeners of a fleet share one
/// set of scopes, so the key starts with the port.
fn key_start(port: Option<Port>) -> String {
    port.map(|port| format!("{port}/")).unwrap_or_default()
}

pub fn key_format(port: Option<Port>) -> String {
    format!("{}%REQ(:AUTHORITY)%", key_start(port))
}

pub fn table_name(port: Option<Port>, host: &Host) -> String {
    match port {
        _ if !host.is_wildcard() => format!("host.{}{host}", key_start(port)),
        Some(port) => format!("{WILDCARD_TABLE}.{port}"),
        None => WILDCARD_TABLE.to_owned(),
    }
}

/// Reverses [`table_name`] for the table of an exact host.
pub fn host_of(table: &str) -> Option<(Option<Port>, Host)> {
    let rest = table.strip_prefix("host.")?;
    let Some((port, host)) = rest.split_once('/') else { return Some((None, rest.parse().ok()?)) };
    Some((Some(Port::new(port.parse::<i64>().ok()?).ok()?), host.parse().ok()?))
}

/// Encodes the scope of an exact host, or of `*`, whose table holds every wildcard host. A scope is named after its
/// table.
pub fn scope(port: Option<Port>, host: &Host) -> Vec<u8> {
    let fragment = key::Fragment {
        r#type: Some(key::fragment::Type::StringKey(key_start(port) + &host.as_str().replace(':', "_"))),
    };
    ScopedRouteConfiguration {
        name: table_name(port, host),
        route_configuration_name: table_name(port, host),
        key: Some(Key { fragments: vec![fragment] }),
        ..Default::default()
    }
    .encode_to_vec()
}

pub fn scoped_routes(source: ConfigSource) -> ScopedRoutes {
    let before_port = fragment_builder::HeaderValueExtractor {
        name: KEY_HEADER.to_owned(),
        element_separator: ":".to_owned(),
        extract_type: Some(fragment_builder::header_value_extractor::ExtractType::Index(0)),
    };
    let fragment = FragmentBuilder { r#type: Some(fragment_builder::Type::HeaderValueExtractor(before_port)) };
    let scopes = ScopedRds { scoped_rds_config_source: Some(source.clone()), ..Default::default() };
    ScopedRoutes {
        name: "hosts".to_owned(),
        scope_key_builder: Some(ScopeKeyBuilder { fragments: vec![fragment] }),
        rds_config_source: Some(source),
        config_specifier: Some(ConfigSpecifier::ScopedRds(scopes)),
    }
}

pub fn rerouting_filters(port: Option<Port>, envoy: Capabilities) -> [HttpFilter; 2] {
    let reroute = format!("local START = '{}'\n{REROUTE}", key_start(port));
    [(REROUTING_FILTER, reroute.as_str()), (UPGRADE_FILTER, CHECK_UPGRADE)]
        .map(|(name, code)| http_filter(name, script(code, envoy)))
}

/// Encodes the fields of an exact host's route configuration that disable the rerouting and policy filters. A request
/// that finds the table on its first lookup then runs only the filters that its route enables.
pub fn without_idle_filters() -> Vec<u8> {
    let disabled = disabled();
    let part = |name: &str| RouteConfiguration {
        typed_per_filter_config: [(name.to_owned(), disabled.clone())].into(),
        ..Default::default()
    };
    let names = [REROUTING_FILTER, UPGRADE_FILTER].into_iter().chain(filters::names());
    names.flat_map(|name| part(name).encode_to_vec()).collect()
}

/// Encodes the route metadata that tells [`CHECK_UPGRADE`] to allow a WebSocket upgrade.
pub fn websocket_mark() -> Vec<u8> {
    route_metadata(UPGRADE_FILTER, [("websocket", "allowed")])
}
