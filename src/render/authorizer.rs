//! The external authorization filter, in its three uses that ask a user's service: Kusk's `auth.custom`, Gateway API's
//! ExternalAuth and a RoutePolicy's `forwardAuth`.

use std::time::Duration;

use envoy_types::pb::envoy::{
    config::{common::mutation_rules::v3::HeaderMutationRules, core::v3::HeaderValue, route::v3::Route},
    extensions::filters::http::ext_authz::v3::{
        AuthorizationRequest, AuthorizationResponse, BufferSettings, ExtAuthz, HttpService, ext_authz::Services,
    },
    r#type::{
        matcher::v3::{ListStringMatcher, MetadataMatcher, RegexMatcher},
        v3::HttpStatus,
    },
};

use super::{
    config_core::{grpc_service, header_value, http_uri},
    filter_config::{ChainedFilter, chained},
    headers::{literal, set_header},
    interpolation::url_format,
    retries,
    string_match::{by_small_regex, named},
};
use crate::ir::{AuthRequest, Authorizer, ExternalAuth, ForwardAuth, Token, Upstream};

pub const METADATA: &str = "envoy.filters.http.ext_authz";
const USER_HEADER: &str = "x-current-user";
pub const USER_FORMAT: &str = "%DYNAMIC_METADATA(envoy.filters.http.ext_authz:x-current-user)%";

/// Envoy itself adds `Authorization` to these. A service tells a browser from a script by the last three.
const FORWARD_AUTH_HEADERS: [&str; 5] = ["cookie", "proxy-authorization", "accept", "user-agent", "x-requested-with"];
const ORIGINAL_REQUEST: [(&str, &str); 7] = [
    ("x-forwarded-method", "%REQ(:METHOD)%"),
    ("x-forwarded-proto", "%REQ(x-forwarded-proto)%"),
    ("x-forwarded-host", "%REQ(:AUTHORITY)%"),
    ("x-forwarded-uri", "%REQ(:PATH)%"),
    ("x-forwarded-for", "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%"),
    ("x-original-method", "%REQ(:METHOD)%"),
    ("x-original-url", "%REQ(x-forwarded-proto)%://%REQ(:AUTHORITY)%%REQ(:PATH)%"),
];

/// A request gets 503 if the service fails, unless the configuration has another status for that.
pub fn filter(config: ExtAuthz) -> ChainedFilter {
    let status_on_error = config.status_on_error.or(Some(HttpStatus { code: 503 }));
    chained("ext_authz.v3.ExtAuthz", &ExtAuthz { status_on_error, ..config })
}

fn http_service(upstream: &Upstream, path_prefix: &str, timeout: Duration) -> HttpService {
    HttpService {
        server_uri: http_uri(format!("http://{}", upstream.host_header()), upstream.cluster_name(), timeout),
        path_prefix: path_prefix.trim_end_matches('/').to_owned(),
        // A check is safe to repeat, whatever the method of the request that is checked.
        retry_policy: retries::of_filter(retries::WITHOUT_RESPONSE, timeout),
        ..Default::default()
    }
}

fn names(headers: &[Token]) -> impl Iterator<Item = &str> {
    headers.iter().map(Token::as_str)
}

pub fn custom(Authorizer { upstream, path_prefix }: &Authorizer) -> ChainedFilter {
    let response = AuthorizationResponse { dynamic_metadata_from_headers: named([USER_HEADER]), ..Default::default() };
    let service = HttpService {
        authorization_response: Some(response),
        ..http_service(upstream, path_prefix, Authorizer::TIMEOUT)
    };
    filter(ExtAuthz { services: Some(Services::HttpService(service)), ..Default::default() })
}

/// Returns the route fields that replace `x-current-user` with the authorizer's value. If ext_authz copied the header
/// itself, the client's own value would stay whenever the authorizer sends none.
pub fn user_from_authorizer() -> Route {
    Route {
        request_headers_to_remove: vec![USER_HEADER.to_owned()],
        request_headers_to_add: vec![set_header(USER_HEADER, USER_FORMAT)],
        ..Default::default()
    }
}

pub fn external(auth: &ExternalAuth) -> ChainedFilter {
    let services = match &auth.path_prefix {
        None => Services::GrpcService(grpc_service(auth.upstream.cluster_name(), Some(Authorizer::TIMEOUT))),
        Some(prefix) => {
            let response = AuthorizationResponse {
                allowed_upstream_headers: named(names(&auth.response_headers)).or_else(every_header),
                ..Default::default()
            };
            let service = http_service(&auth.upstream, prefix, Authorizer::TIMEOUT);
            Services::HttpService(HttpService { authorization_response: Some(response), ..service })
        }
    };
    // Gateway API asks that a larger body is refused.
    let body =
        BufferSettings { max_request_bytes: auth.max_body_bytes, allow_partial_message: false, pack_as_bytes: true };
    filter(ExtAuthz {
        services: Some(services),
        allowed_headers: named(names(&auth.request_headers)),
        decoder_header_mutation_rules: auth.response_headers.is_empty().then(keeping_the_framing),
        with_request_body: (auth.max_body_bytes > 0).then_some(body),
        ..Default::default()
    })
}

/// Gateway API copies every header of the answer if the filter lists none.
fn every_header() -> Option<ListStringMatcher> {
    Some(ListStringMatcher { patterns: vec![by_small_regex(".+".to_owned())] })
}

/// These headers describe the service's own answer, and would corrupt the request.
fn keeping_the_framing() -> HeaderMutationRules {
    let regex = ":.*|host|content-.*|transfer-encoding|connection".to_owned();
    HeaderMutationRules {
        disallow_expression: Some(RegexMatcher { regex, ..Default::default() }),
        ..Default::default()
    }
}

/// `forward_auth.lua`, on the service's cluster, completes the call. With `applies`, only the requests that it matches
/// are checked.
pub fn forward(auth: &ForwardAuth, applies: Option<MetadataMatcher>) -> ChainedFilter {
    let (headers_to_add, allowed_headers, disallowed_headers) = match &auth.request {
        Some(request) => (headers_of(request), every_header(), Some(not_for_the_service())),
        None => {
            (usual_headers(auth), named(FORWARD_AUTH_HEADERS.into_iter().chain(names(&auth.request_headers))), None)
        }
    };
    let service = HttpService {
        authorization_request: Some(AuthorizationRequest { headers_to_add, ..Default::default() }),
        authorization_response: Some(AuthorizationResponse {
            allowed_upstream_headers: named(names(&auth.response_headers)),
            // The service may have refreshed the session.
            allowed_client_headers_on_success: named(["set-cookie"]),
            ..Default::default()
        }),
        ..http_service(&auth.endpoint.upstream, "", auth.timeout)
    };
    filter(ExtAuthz {
        services: Some(Services::HttpService(service)),
        allowed_headers,
        disallowed_headers,
        filter_enabled_metadata: applies,
        ..Default::default()
    })
}

fn usual_headers(auth: &ForwardAuth) -> Vec<HeaderValue> {
    let for_script =
        [("x-fleetgate-url", Some(&auth.endpoint.url)), ("x-fleetgate-sign-in", auth.sign_in_url.as_ref())];
    let for_script = for_script.into_iter().filter_map(|(name, url)| Some(header_value(name, &literal(url?))));
    ORIGINAL_REQUEST.into_iter().map(|(name, format)| header_value(name, format)).chain(for_script).collect()
}

fn headers_of(AuthRequest { method, url, headers, sign_in_url }: &AuthRequest) -> Vec<HeaderValue> {
    let urls = [("x-fleetgate-url", url)].into_iter().chain(sign_in_url.iter().map(|it| ("x-fleetgate-location", it)));
    let all = headers.iter().map(|(name, value)| (name.as_str(), value)).chain(urls);
    let method = header_value("x-fleetgate-method", &literal(method.as_str()));
    all.map(|(name, value)| header_value(name, &url_format(value))).chain([method]).collect()
}

/// These headers describe the client's own connection and body, or belong to other guards.
fn not_for_the_service() -> ListStringMatcher {
    let patterns = ["x-fleetgate-.*", "connection|upgrade|expect", "te|transfer-encoding"];
    ListStringMatcher { patterns: patterns.map(|it| by_small_regex(it.to_owned())).into() }
}
