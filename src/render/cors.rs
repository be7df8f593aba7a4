//! CORS, which Envoy answers itself from a policy on the route.

use envoy_types::pb::{
    envoy::{
        config::{core::v3::HeaderValueOption, route::v3::Route},
        extensions::filters::http::cors::v3::{self as envoy, CorsPolicy},
        r#type::matcher::v3::StringMatcher,
    },
    google::protobuf::Any,
};

use super::{
    filter_config::on_route,
    headers::{append_header, literal, set_header},
    string_match::{by_regex, exactly, header_matcher},
    wire::{any, flag},
};
use crate::ir::{Cors, Token};

pub const FILTER: &str = "envoy.filters.http.cors";

pub fn filter() -> Any {
    any("envoy.extensions.filters.http.cors.v3.Cors", &envoy::Cors::default())
}

fn joined(names: &[Token]) -> String {
    names.iter().map(Token::as_str).collect::<Vec<_>>().join(",")
}

fn origins(cors: &Cors) -> impl Iterator<Item = StringMatcher> {
    cors.origins.iter().map(|origin| exactly(origin)).chain(cors.origin_patterns.iter().map(by_regex))
}

/// Returns the value of `Access-Control-Expose-Headers`. It is empty if a script writes the list for each response.
fn exposed(cors: &Cors) -> String {
    if cors.lists_exposed_headers() { String::new() } else { joined(&cors.expose_headers) }
}

/// Returns `Vary: Origin`. Envoy echoes an allowed origin, so without this header a cache would give one origin's
/// response to another.
pub fn vary() -> HeaderValueOption {
    append_header("vary", "Origin")
}

pub fn route_part(cors: &Cors) -> Vec<u8> {
    let policy = CorsPolicy {
        // Envoy takes an exact `*` for every origin.
        allow_origin_string_match: origins(cors).collect(),
        allow_methods: joined(&cors.methods),
        allow_headers: joined(&cors.headers),
        expose_headers: exposed(cors),
        max_age: cors.max_age_seconds.to_string(),
        allow_credentials: cors.credentials.and_then(flag),
        // Otherwise the backend could allow an origin that the route does not.
        forward_not_matching_preflights: flag(false),
        ..Default::default()
    };
    on_route(FILTER, &any("envoy.extensions.filters.http.cors.v3.CorsPolicy", &policy))
}

/// Returns a copy of a redirect route for each allowed origin. The CORS filter skips redirects, so the copies set the
/// CORS headers themselves.
pub fn for_each_origin(cors: &Cors, route: &Route) -> Vec<Route> {
    let mut headers = vec![set_header("access-control-allow-origin", "%REQ(origin)%")];
    if cors.credentials == Some(true) {
        headers.push(set_header("access-control-allow-credentials", "true"));
    }
    if !exposed(cors).is_empty() {
        headers.push(set_header("access-control-expose-headers", &literal(&exposed(cors))));
    }
    let mut route = route.clone();
    route.response_headers_to_add.extend(headers);
    let only_for = |origin| {
        let mut copy = route.clone();
        copy.r#match.get_or_insert_default().headers.push(header_matcher(&origin));
        copy
    };
    cors.origin_matches().map(only_for).collect()
}
