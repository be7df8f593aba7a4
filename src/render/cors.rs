//! CORS, which Envoy answers itself from a policy on the route.

use envoy_types::pb::{envoy::extensions::filters::http::cors::v3::CorsPolicy, google::protobuf::Any};

use super::{any, flag, route::exactly};
use crate::model::{Cors, Token};

pub const FILTER: &str = "envoy.filters.http.cors";

pub fn policy(cors: &Cors) -> Any {
    let joined = |names: &[Token]| names.iter().map(Token::as_str).collect::<Vec<_>>().join(",");
    let policy = CorsPolicy {
        // Envoy takes an exact `*` for every origin.
        allow_origin_string_match: cors.origins.iter().map(|origin| exactly(origin)).collect(),
        allow_methods: joined(&cors.methods),
        allow_headers: joined(&cors.headers),
        expose_headers: joined(&cors.expose_headers),
        max_age: cors.max_age_seconds.to_string(),
        allow_credentials: cors.credentials.and_then(flag),
        // Otherwise the backend could allow an origin that the route does not.
        forward_not_matching_preflights: flag(false),
        ..Default::default()
    };
    any("envoy.extensions.filters.http.cors.v3.CorsPolicy", &policy)
}
