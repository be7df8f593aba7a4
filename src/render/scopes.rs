//! The `PerHost` layout: a scope and a table for each exact host, so that Envoy's cost of a change
//! does not grow with the other hosts' routes.
//!
//! Envoy matches a scope's key exactly. A request that misses, by its letter case or because a
//! wildcard serves it, is routed again by a Lua filter. Its filter chain was chosen before that,
//! so a policy must be an always-on filter that reads the route when it runs, never one that a route
//! enables.

use envoy_types::pb::envoy::{
    config::{
        core::v3::ConfigSource,
        route::v3::{
            FilterConfig, RouteConfiguration, ScopedRouteConfiguration,
            scoped_route_configuration::{Key, key},
        },
    },
    extensions::filters::{
        http::lua::v3::Lua,
        network::http_connection_manager::v3::{
            HttpFilter, ScopedRds, ScopedRoutes,
            scoped_routes::{
                ConfigSpecifier, ScopeKeyBuilder,
                scope_key_builder::{FragmentBuilder, fragment_builder},
            },
        },
    },
};
use prost::Message;

use super::{
    config_core::inline,
    filter_config::{http_filter, route_metadata},
    filters,
    names::LUA_TYPE,
    wire::any,
};
use crate::{
    ir::{Host, Port},
    snapshot::WILDCARD_TABLE,
};

pub const KEY_HEADER: &str = "x-fleetgate-scope";

const REROUTING_FILTER: &str = "fleetgate.reroute";
const UPGRADE_FILTER: &str = "fleetgate.upgrade";

/// Tries the key as scopes spell it, in lower case and without a port or colons, and then `*`.
/// Asking for the metadata is what makes Envoy look the route up, and it does so once in a filter.
const REROUTE: &str = r#"function envoy_on_request(handle)
  local headers = handle:headers()
  local key = START .. (headers:get(":authority") or ""):lower():gsub(":[^:%]]*$", ""):gsub(":", "_")
  headers:replace("x-fleetgate-scope", key)
  handle:metadata()
  if handle:streamInfo():routeName() == "" then
    headers:replace("x-fleetgate-scope", START .. "*")
  end
end"#;

/// Envoy checked an upgrade only against the first lookup.
const CHECK_UPGRADE: &str = r#"function envoy_on_request(handle)
  if not handle:headers():get("upgrade") then return end
  local allows_websocket = handle:metadata():get("websocket")
  if handle:streamInfo():routeName() ~= "" and not allows_websocket then
    handle:respond({[":status"] = "403"}, "")
  end
end"#;

/// Each port of a Gateway has hosts of its own, and all of a fleet's listeners share one set of scopes.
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

/// For an exact host, or for `*`, whose table holds every wildcard host. Its name is its table's.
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

pub fn rerouting_filters(port: Option<Port>) -> [HttpFilter; 2] {
    let reroute = format!("local START = '{}'\n{REROUTE}", key_start(port));
    [(REROUTING_FILTER, reroute.as_str()), (UPGRADE_FILTER, CHECK_UPGRADE)].map(|(name, code)| {
        http_filter(name, any(LUA_TYPE, &Lua { default_source_code: Some(inline(code)), ..Default::default() }))
    })
}

/// A part of an exact host's table: a request that finds it at once runs only the filters that its route asks for.
pub fn without_idle_filters() -> Vec<u8> {
    let disabled = any("envoy.config.route.v3.FilterConfig", &FilterConfig { disabled: true, ..Default::default() });
    let part = |name: &str| RouteConfiguration {
        typed_per_filter_config: [(name.to_owned(), disabled.clone())].into(),
        ..Default::default()
    };
    let names = [REROUTING_FILTER, UPGRADE_FILTER].into_iter().chain(filters::NAMES);
    names.flat_map(|name| part(name).encode_to_vec()).collect()
}

/// A part of a route that does not refuse a WebSocket upgrade.
pub fn websocket_mark() -> Vec<u8> {
    route_metadata(UPGRADE_FILTER, [("websocket", "allowed")])
}
