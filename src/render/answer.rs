//! The Lua filter for mocks and the response cache, which answer in place of the upstream once a request has passed
//! every check. They are Lua because Envoy's direct response cannot negotiate on `Accept`, and because Envoy's cache
//! has no memory limit and fetches without the route's settings. A third script only works on headers: the
//! `Location` of a redirect, the list of headers that CORS exposes, and those that an Ingress's annotations ask for.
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
    lua::with_shared_vm,
    wire::any,
};
use crate::ir::{Action, Cors, HeaderModifiers, Interpolation, Mock, Page, PublicAddress, Redirect, Rule, Setting};
use crate::snapshot::Capabilities;

pub const FILTER: &str = "fleetgate.answer";

const MOCK: &str = "mock";
const CACHE: &str = "cache";
/// This script has outgrown its name, but the name must stay: during an upgrade of fleetgate, routes and listeners
/// change at different moments.
const HEADERS: &str = "location";

/// The keys and values that a route passes to its script as metadata.
type ScriptData = Vec<(String, String)>;

pub fn filter(envoy: Capabilities) -> Any {
    let part = |(name, code): (&str, &str)| {
        let code = [code, include_str!("expose.lua")].concat();
        Lua { source_codes: [(name.to_owned(), inline(&code))].into(), ..Default::default() }.encode_to_vec()
    };
    with_shared_vm(
        [
            (MOCK, include_str!("mock.lua")),
            (CACHE, include_str!("cache.lua")),
            (HEADERS, concat!(include_str!("location.lua"), include_str!("annotations.lua"))),
        ]
        .map(part)
        .concat(),
        envoy,
    )
}

/// Encodes the script's configuration, to be appended to each of the rule's `routes`, which must be otherwise complete.
/// The result is empty if the rule needs no script.
pub fn route_part(rule: &Rule, routes: &[Vec<u8>], is_for_any_host: bool, public: &PublicAddress) -> Vec<u8> {
    let own = match &rule.action {
        Action::Mock(mock) => Some((MOCK, mock_data(rule, mock))),
        Action::Respond(status, page) => Some((MOCK, respond_data(*status, page))),
        Action::Forward(_) => cache_data(rule, routes).map(|data| (CACHE, data)),
        Action::Redirect(redirect) => location_data(redirect, is_for_any_host, public).map(|data| (HEADERS, data)),
        _ => None,
    };
    let (script, mut data) = own.unwrap_or((HEADERS, ScriptData::new()));
    data.extend(rule.cors().is_some_and(Cors::lists_exposed_headers).then(|| entry("expose", "")));
    data.extend(annotation_data(rule));
    script_part(script, &data)
}

fn annotation_data(rule: &Rule) -> ScriptData {
    let location = if let Action::Redirect(redirect) = &rule.action { redirect.location.as_ref() } else { None };
    let mut values = rule.header_modifiers().into_iter().flat_map(HeaderModifiers::computed_values).chain(location);
    let mut data = Vec::from_iter(values.any(Interpolation::needs_script).then(|| entry("variables", "")));
    for setting in rule.settings() {
        if let Setting::ResponseRewrite(part, from, to) = setting {
            let key: &str = part.into();
            data.extend([entry(key, from), entry(format!("{key}To"), to)]);
        }
    }
    data
}

/// Encodes the route fields that make the script correct a redirect's `Location`. The result is empty if Envoy's own
/// `Location` is right.
pub fn location_part(redirect: &Redirect, is_for_any_host: bool, public: &PublicAddress) -> Vec<u8> {
    script_part(HEADERS, &location_data(redirect, is_for_any_host, public).unwrap_or_default())
}

fn script_part(script: &str, data: &ScriptData) -> Vec<u8> {
    if data.is_empty() {
        return Vec::new();
    }
    let config = LuaPerRoute { r#override: Some(Override::Name(script.to_owned())), ..Default::default() };
    let config = on_route(FILTER, &any("envoy.extensions.filters.http.lua.v3.LuaPerRoute", &config));
    [config, route_metadata(FILTER, data.iter().map(|(key, text)| (key, text.as_str())))].concat()
}

fn entry(key: impl ToString, text: impl Into<String>) -> (String, String) {
    (key.to_string(), text.into())
}

fn cache_control(rule: &Rule) -> Option<String> {
    let seconds = rule.policy.as_ref()?.cache_seconds?;
    // Downstream caches know that `Authorization` makes a response private, but not that a cookie, an API key or the
    // client's address does.
    let is_private =
        rule.guards().iter().any(|it| it.oauth2().is_some() || (it.source.is_some() && it.rate_limit().is_none()));
    Some(format!("{}max-age={seconds}", if is_private { "private, " } else { "" }))
}

fn mock_data(rule: &Rule, Mock(answers): &Mock) -> ScriptData {
    let lines = answers
        .iter()
        .map(|it| format!("{}\t{}\t{}\n", it.status, it.media_type, it.example.replace(char::is_control, " ")));
    let bodies = (1..).zip(answers).map(|(number, answer)| entry(number, answer.body.as_str()));
    let data = [entry("answers", lines.collect::<String>())].into_iter().chain(bodies);
    data.chain(cache_control(rule).map(|value| entry("cache-control", value))).collect()
}

/// The script for mocks serves `respond` too, since Envoy's direct response holds only 4 KiB and skips the CORS filter.
fn respond_data(status: u16, Page { content_type, body }: &Page) -> ScriptData {
    let media_type = if body.is_empty() { "" } else { content_type };
    vec![entry("answers", format!("{status}\t{media_type}\t\n")), entry(1, body), entry("real", "")]
}

/// Returns the metadata for the cache script. Each cache key includes a hash of the routes, so editing them invalidates
/// the cached responses.
fn cache_data(rule: &Rule, routes: &[Vec<u8>]) -> Option<ScriptData> {
    let cache_control = cache_control(rule)?;
    let id = format!("{:032x} {cache_control}", xxh3_128(&routes.concat()));
    Some(vec![entry("cache-control", cache_control), entry("route", id)])
}

fn location_data(redirect: &Redirect, is_for_any_host: bool, public: &PublicAddress) -> Option<ScriptData> {
    let location = redirect.public_location(is_for_any_host, public)?;
    let [http, https] = &location.ports;
    let data = [
        Some(entry("http", http)),
        Some(entry("https", https)),
        redirect.scheme.map(|scheme| entry("scheme", scheme.as_str())),
        location.host.map(|host| entry("host", host.as_str())),
        location.always_replaces_port.then(|| entry("always", "")),
    ];
    Some(data.into_iter().flatten().collect())
}
