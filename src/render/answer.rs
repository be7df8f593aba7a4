//! Mocks and the cache, which answer in the upstream's place after every check. Both are Lua: Envoy's own
//! direct response cannot weigh `Accept`, and its cache has no bound and fetches around the route's settings.
//! A third script completes the address of a redirect.
//!
//! The scripts are fixed. What a user wrote reaches them as data, in the route's metadata.

use envoy_types::pb::{
    envoy::extensions::filters::http::lua::v3::{Lua, LuaPerRoute, lua_per_route::Override},
    google::protobuf::Any,
};
use prost::Message;
use xxhash_rust::xxh3::xxh3_128;

use super::{
    any, any_of_bytes,
    filters::{notes_on_route, on_route},
    inline,
};
use crate::model::{Mock, PublicAddress, Redirect, Rule};

pub const FILTER: &str = "fleetgate.answer";
pub const LUA_TYPE: &str = "envoy.extensions.filters.http.lua.v3.Lua";

const MOCK: &str = "mock";
const CACHE: &str = "cache";
const LOCATION: &str = "location";

pub fn filter() -> Any {
    let part = |(name, code): (&str, &str)| {
        Lua { source_codes: [(name.to_owned(), inline(code))].into(), ..Default::default() }.encode_to_vec()
    };
    any_of_bytes(
        LUA_TYPE,
        [
            (MOCK, include_str!("mock.lua")),
            (CACHE, include_str!("cache.lua")),
            (LOCATION, include_str!("location.lua")),
        ]
        .map(part)
        .concat(),
    )
}

fn script(name: &str) -> Vec<u8> {
    let config = LuaPerRoute { r#override: Some(Override::Name(name.to_owned())), ..Default::default() };
    on_route(FILTER, &any("envoy.extensions.filters.http.lua.v3.LuaPerRoute", &config))
}

fn cache_control(rule: &Rule) -> Option<String> {
    let seconds = rule.policy.as_ref()?.cache_seconds?;
    // Caches further down know that `Authorization` makes an answer private, but not that a cookie does.
    Some(format!("{}max-age={seconds}", if rule.login().is_some() { "private, " } else { "" }))
}

pub fn mock_part(rule: &Rule, Mock(answers): &Mock) -> Vec<u8> {
    let lines = answers
        .iter()
        .map(|it| format!("{}\t{}\t{}\n", it.status, it.media_type, it.example.replace(char::is_control, " ")));
    let (index, cache_control): (String, _) = (lines.collect(), cache_control(rule));
    let bodies = (1..).zip(answers).map(|(number, answer)| (number.to_string(), answer.body.as_str()));
    let notes = [("answers".to_owned(), index.as_str())].into_iter().chain(bodies);
    let notes = notes.chain(cache_control.as_deref().map(|value| ("cache-control".to_owned(), value)));
    [script(MOCK), notes_on_route(FILTER, notes)].concat()
}

/// `route` is all the rest of the route, so that an edit of it leaves the old answers behind.
pub fn cache_part(rule: &Rule, route: &[u8]) -> Vec<u8> {
    let Some(cache_control) = cache_control(rule) else { return Vec::new() };
    let id = format!("{:032x} {cache_control}", xxh3_128(route));
    [script(CACHE), notes_on_route(FILTER, [("cache-control", cache_control.as_str()), ("route", &id)])].concat()
}

/// Empty where Envoy's own `Location` is right.
pub fn location_part(redirect: &Redirect, is_for_any_host: bool, public: &PublicAddress) -> Vec<u8> {
    let Some(location) = redirect.public_location(is_for_any_host, public) else { return Vec::new() };
    let [http, https] = &location.ports;
    let notes = [
        Some(("http", http.as_str())),
        Some(("https", https)),
        redirect.scheme.map(|scheme| ("scheme", scheme.as_str())),
        location.host.map(|host| ("host", host.as_str())),
        location.always_replaces_port.then_some(("always", "")),
    ];
    [script(LOCATION), notes_on_route(FILTER, notes.into_iter().flatten())].concat()
}
