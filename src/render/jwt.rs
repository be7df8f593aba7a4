//! The filters that verify a JSON Web Token and check its claims.

use std::time::Duration;

use envoy_types::pb::envoy::{
    config::{
        rbac::v3::Principal,
        route::v3::{RouteMatch, route_match::PathSpecifier},
    },
    extensions::filters::http::jwt_authn::v3::{
        self as envoy, JwksAsyncFetch, JwtAuthentication, JwtClaimToHeader, JwtHeader, JwtRequirement,
        JwtRequirementOrList, RemoteJwks, RequirementRule, jwt_claim_to_header,
        jwt_provider::{JwksSourceSpecifier, NormalizePayload},
        jwt_requirement::RequiresType,
        requirement_rule::RequirementType,
    },
    r#type::matcher::v3::{ListMatcher, OrMatcher, ValueMatcher, list_matcher, value_matcher::MatchPattern},
};
use prost::Message;

use super::{
    config_core::http_uri,
    filter_config::{ChainedFilter, chained_bytes},
    ip_filter::{having, requiring},
    retries,
    string_match::{exactly, metadata_matcher},
    wire::duration,
};
use crate::ir::{Endpoint, FETCH_TIMEOUT, Jwt, JwtProvider};

const METADATA: &str = "envoy.filters.http.jwt_authn";
/// This header carries a JWT's claims into the cache key. It does not reach the upstream.
pub const CLAIMS_HEADER: &str = "x-fleetgate-claims";
/// The scheme `Bearer` may come in any letter case. Envoy looks for a `value_prefix` anywhere in the header, so
/// matching the scheme's last letter and the space is enough.
const ENDS_OF_BEARER: [&str; 2] = ["r ", "R "];
/// A filter asks for its keys this often. It gets them from `key_cache.lua`, which asks the provider less often.
const KEY_LIFETIME: Duration = Duration::from_secs(60);
/// While the first fetch is under way, `key_cache.lua` fails those of the other filters, which ask again after this time.
const REFETCH_AFTER: Duration = Duration::from_millis(500);

fn payload_key(index: usize) -> String {
    format!("token-{index}")
}

pub fn client_format(index: usize) -> String {
    format!("%DYNAMIC_METADATA({METADATA}:{0}:iss)% %DYNAMIC_METADATA({METADATA}:{0}:sub)%", payload_key(index))
}

/// Only the last JWT filter of a route may remove the token.
pub fn filters(jwt: &Jwt, index: usize, is_last: bool) -> Vec<ChainedFilter> {
    let requiring_one = |kind| JwtRequirement { requires_type: Some(kind) };
    let names = (0..jwt.providers.len()).map(|index| index.to_string());
    let mut each: Vec<_> = names.clone().map(|name| requiring_one(RequiresType::ProviderName(name))).collect();
    let requirement = match each.len() {
        1 => each.remove(0),
        _ => requiring_one(RequiresType::RequiresAny(JwtRequirementOrList { requirements: each })),
    };
    let rule = RequirementRule {
        r#match: Some(RouteMatch { path_specifier: Some(PathSpecifier::Prefix(String::new())), ..Default::default() }),
        requirement_type: Some(RequirementType::Requires(requirement)),
    };
    let mut config = JwtAuthentication { rules: vec![rule], ..Default::default() }.encode_to_vec();
    for (name, written) in names.zip(&jwt.providers) {
        let provider =
            envoy::JwtProvider { forward: written.forwards_token || !is_last, ..provider(jwt, written, index) };
        config.extend(JwtAuthentication { providers: [(name, provider)].into(), ..Default::default() }.encode_to_vec());
    }
    let claims: Vec<_> = jwt.required_claims.iter().map(|(name, values)| has_claim(index, name, values)).collect();
    let verifying = chained_bytes("jwt_authn.v3.JwtAuthentication", config);
    [verifying].into_iter().chain((!claims.is_empty()).then(|| requiring(claims))).collect()
}

fn provider(jwt: &Jwt, written: &JwtProvider, index: usize) -> envoy::JwtProvider {
    let to_headers = jwt.claims_to_headers.iter().map(|(claim, header)| JwtClaimToHeader {
        header_name: header.as_str().to_owned(),
        claim_path: claim_path(claim)
            .into_iter()
            .map(|key| jwt_claim_to_header::PathSegment { key: key.to_owned() })
            .collect(),
        ..Default::default()
    });
    // OAuth2 writes several scopes as one string.
    let as_lists = ["scope", "scp"].into_iter().filter(|name| jwt.required_claims.iter().any(|(it, _)| it == name));
    let space_delimited_claims: Vec<_> = as_lists.map(String::from).collect();
    envoy::JwtProvider {
        issuer: written.issuer.clone(),
        audiences: written.audiences.clone(),
        from_headers: ENDS_OF_BEARER
            .map(|end| JwtHeader { name: "authorization".to_owned(), value_prefix: end.to_owned() })
            .into(),
        from_params: Vec::from_iter(jwt.reads_query.then(|| "access_token".to_owned())),
        forward_payload_header: CLAIMS_HEADER.to_owned(),
        payload_in_metadata: payload_key(index),
        normalize_payload_in_metadata: (!space_delimited_claims.is_empty())
            .then_some(NormalizePayload { space_delimited_claims }),
        claim_to_headers: to_headers.collect(),
        jwks_source_specifier: Some(JwksSourceSpecifier::RemoteJwks(keys(&written.jwks))),
        ..Default::default()
    }
}

/// The keys are fetched on Envoy's main thread as soon as the filter exists, and all workers share them.
fn keys(Endpoint { url, upstream }: &Endpoint) -> RemoteJwks {
    RemoteJwks {
        http_uri: http_uri(url.clone(), upstream.cluster_name(), FETCH_TIMEOUT),
        cache_duration: Some(duration(KEY_LIFETIME)),
        // A provider that is down must not keep an Envoy from starting.
        async_fetch: Some(JwksAsyncFetch {
            fast_listener: true,
            failed_refetch_duration: Some(duration(REFETCH_AFTER)),
        }),
        retry_policy: retries::of_filter("5xx", FETCH_TIMEOUT),
    }
}

/// A claim's name is a path with dots between its keys, unless it is a URI, as the names of private claims often are.
fn claim_path(name: &str) -> Vec<&str> {
    if name.contains(':') { vec![name] } else { name.split('.').collect() }
}

/// Matches a claim that is one of the values, or a list that has one of them.
fn has_claim(index: usize, name: &str, values: &[String]) -> Principal {
    let value = |pattern| ValueMatcher { match_pattern: Some(pattern) };
    let patterns = values
        .iter()
        .flat_map(|it| [Some(MatchPattern::StringMatch(exactly(it))), it.parse().ok().map(MatchPattern::BoolMatch)]);
    let in_list =
        |it: &ValueMatcher| ListMatcher { match_pattern: Some(list_matcher::MatchPattern::OneOf(it.clone().into())) };
    let value_matchers =
        patterns.flatten().map(value).flat_map(|it| [value(MatchPattern::ListMatch(in_list(&it).into())), it]);
    let key = payload_key(index);
    let path = [key.as_str()].into_iter().chain(claim_path(name));
    let matcher =
        metadata_matcher(METADATA, path, MatchPattern::OrMatch(OrMatcher { value_matchers: value_matchers.collect() }));
    having(matcher)
}
