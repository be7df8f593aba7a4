//! Mocks and the cache, which answer in the upstream's place after every check. Both are Lua: Envoy's own
//! direct response cannot weigh `Accept`, and its cache has no bound and fetches around the route's settings.
//! A third script only edits the headers of a response: the address of a redirect, and the list of exposed headers.
//!
//! The scripts are fixed. What a user wrote reaches them as data, in the route's metadata.

use envoy_types::pb::{
    envoy::extensions::filters::http::lua::v3::{Lua, LuaPerRoute, lua_per_route::Override},
    google::protobuf::Any,
};
use prost::Message;
use xxhash_rust::xxh3::xxh3_128;

use super::{
    config_core::inline,
    filter_config::{on_route, route_metadata},
    names::LUA_TYPE,
    wire::{any, any_of_bytes},
};
use crate::ir::{Action, Cors, Mock, PublicAddress, Redirect, Rule};

pub const FILTER: &str = "fleetgate.answer";

const MOCK: &str = "mock";
const CACHE: &str = "cache";
/// Routes and listeners change at different moments of an upgrade, so a script's name must stay the same.
const HEADERS: &str = "location";

/// The texts that a route has for its script, by key.
type ScriptData = Vec<(String, String)>;

pub fn filter() -> Any {
    let part = |(name, code): (&str, &str)| {
        let code = [code, include_str!("expose.lua")].concat();
        Lua { source_codes: [(name.to_owned(), inline(&code))].into(), ..Default::default() }.encode_to_vec()
    };
    any_of_bytes(
        LUA_TYPE,
        [(MOCK, include_str!("mock.lua")), (CACHE, include_str!("cache.lua")), (HEADERS, include_str!("location.lua"))]
            .map(part)
            .concat(),
    )
}

/// A part of each of a rule's `routes`, which are otherwise complete. It is empty if they need no script.
pub fn route_part(rule: &Rule, routes: &[Vec<u8>], is_for_any_host: bool, public: &PublicAddress) -> Vec<u8> {
    let own = match &rule.action {
        Action::Mock(mock) => Some((MOCK, mock_data(rule, mock))),
        Action::Forward(_) => cache_data(rule, routes).map(|data| (CACHE, data)),
        Action::Redirect(redirect) => location_data(redirect, is_for_any_host, public).map(|data| (HEADERS, data)),
        _ => None,
    };
    let (script, mut data) = own.unwrap_or((HEADERS, ScriptData::new()));
    data.extend(rule.cors().is_some_and(Cors::lists_exposed_headers).then(|| datum("expose", "")));
    running(script, &data)
}

/// A part of a route that redirects. It is empty where Envoy's own `Location` is right.
pub fn location_part(redirect: &Redirect, is_for_any_host: bool, public: &PublicAddress) -> Vec<u8> {
    running(HEADERS, &location_data(redirect, is_for_any_host, public).unwrap_or_default())
}

fn running(script: &str, data: &ScriptData) -> Vec<u8> {
    if data.is_empty() {
        return Vec::new();
    }
    let config = LuaPerRoute { r#override: Some(Override::Name(script.to_owned())), ..Default::default() };
    let config = on_route(FILTER, &any("envoy.extensions.filters.http.lua.v3.LuaPerRoute", &config));
    [config, route_metadata(FILTER, data.iter().map(|(key, text)| (key, text.as_str())))].concat()
}

fn datum(key: impl ToString, text: impl Into<String>) -> (String, String) {
    (key.to_string(), text.into())
}

fn cache_control(rule: &Rule) -> Option<String> {
    let seconds = rule.policy.as_ref()?.cache_seconds?;
    // Caches further down know that `Authorization` makes an answer private, but not that a cookie does.
    Some(format!("{}max-age={seconds}", if rule.oauth2().is_some() { "private, " } else { "" }))
}

fn mock_data(rule: &Rule, Mock(answers): &Mock) -> ScriptData {
    let lines = answers
        .iter()
        .map(|it| format!("{}\t{}\t{}\n", it.status, it.media_type, it.example.replace(char::is_control, " ")));
    let bodies = (1..).zip(answers).map(|(number, answer)| datum(number, answer.body.as_str()));
    let data = [datum("answers", lines.collect::<String>())].into_iter().chain(bodies);
    data.chain(cache_control(rule).map(|value| datum("cache-control", value))).collect()
}

/// The key of each entry has a hash of the routes, so that an edit of them leaves the old answers behind.
fn cache_data(rule: &Rule, routes: &[Vec<u8>]) -> Option<ScriptData> {
    let cache_control = cache_control(rule)?;
    let id = format!("{:032x} {cache_control}", xxh3_128(&routes.concat()));
    Some(vec![datum("cache-control", cache_control), datum("route", id)])
}

fn location_data(redirect: &Redirect, is_for_any_host: bool, public: &PublicAddress) -> Option<ScriptData> {
    let location = redirect.public_location(is_for_any_host, public)?;
    let [http, https] = &location.ports;
    let data = [
        Some(datum("http", http)),
        Some(datum("https", https)),
        redirect.scheme.map(|scheme| datum("scheme", scheme.as_str())),
        location.host.map(|host| datum("host", host.as_str())),
        location.always_replaces_port.then(|| datum("always", "")),
    ];
    Some(data.into_iter().flatten().collect())
}
