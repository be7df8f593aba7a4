//! The JWT, OAuth2 and external authorization filters. Each route holds the whole configuration of its filters, and a
//! composite filter runs it. So a check applies to exactly the requests of that route, however they came to match it.

use envoy_types::pb::{
    envoy::{
        config::{
            core::v3::{BackoffStrategy, HttpUri, RetryPolicy, TypedExtensionConfig, http_uri::HttpUpstreamType},
            route::v3::{Route, RouteMatch, route_match::PathSpecifier},
        },
        extensions::{
            common::matching::v3::{ExtensionWithMatcher, ExtensionWithMatcherPerRoute},
            filters::http::{
                composite::v3::{Composite, ExecuteFilterAction},
                ext_authz::v3::{AuthorizationResponse, ExtAuthz, HttpService, ext_authz::Services},
                jwt_authn::v3::{
                    self as jwt, JwtAuthentication, JwtHeader, JwtRequirement, JwtRequirementOrList, RemoteJwks,
                    RequirementRule, jwt_provider::JwksSourceSpecifier, jwt_requirement::RequiresType,
                    requirement_rule::RequirementType,
                },
                oauth2::v3::{
                    OAuth2 as EnvoyOAuth2, OAuth2Config, OAuth2Credentials,
                    o_auth2_credentials::{CookieNames, TokenFormation},
                },
            },
        },
        r#type::{
            matcher::v3::{ListStringMatcher, PathMatcher, path_matcher},
            v3::HttpStatus,
        },
    },
    google::protobuf::Any,
};
use prost::Message;

use super::{
    filter_config::on_route,
    headers::{literal, set_header},
    matcher, retries,
    string_match::{exactly, header},
    tls::by_sds,
    wire::{any, any_of_bytes, duration, number},
};
use crate::ir::{Auth, Authorizer, Endpoint, JwtProvider, OAuth2, PathMatch, Token, TokenCookies, UpstreamConnections};

/// This filter runs OAuth2 or ext_authz. It comes before the JWT filter, because OAuth2 supplies the token and the JWT
/// filter removes it.
pub const AUTHORIZATION_FILTER: &str = "fleetgate.gate";
pub const JWT_FILTER: &str = "fleetgate.jwt";
pub const JWT_TYPE: &str = "envoy.extensions.filters.http.jwt_authn.v3.JwtAuthentication";
pub const OAUTH2_TYPE: &str = "envoy.extensions.filters.http.oauth2.v3.OAuth2";

const USER_HEADER: &str = "x-current-user";
/// This header carries a JWT's claims into the cache key. It does not reach the upstream.
const CLAIMS_HEADER: &str = "x-fleetgate-claims";
/// The scheme `Bearer` may come in any letter case. Envoy looks for a `value_prefix` anywhere in the header, so
/// matching the scheme's last letter and the space is enough.
const ENDS_OF_BEARER: [&str; 2] = ["r ", "R "];
/// A provider need not say how long its token lasts (RFC 6749, 5.1), and Envoy would then refuse the login.
const USUAL_TOKEN_LIFETIME: std::time::Duration = std::time::Duration::from_secs(3600);
const KEY_LIFETIME: std::time::Duration = std::time::Duration::from_secs(300);

fn extension(name: &str, config: Any) -> Option<TypedExtensionConfig> {
    Some(TypedExtensionConfig { name: name.to_owned(), typed_config: Some(config) })
}

pub fn filter() -> Any {
    let composite = any("envoy.extensions.filters.http.composite.v3.Composite", &Composite::default());
    let config = ExtensionWithMatcher { extension_config: extension("composite", composite), ..Default::default() };
    any("envoy.extensions.common.matching.v3.ExtensionWithMatcher", &config)
}

fn always_run(filter: &str, config: Any) -> Vec<u8> {
    let action = ExecuteFilterAction { typed_config: extension(filter, config), ..Default::default() };
    let run = any("envoy.extensions.filters.http.composite.v3.ExecuteFilterAction", &action);
    let config = ExtensionWithMatcherPerRoute { xds_matcher: Some(matcher::always(run)) };
    on_route(filter, &any("envoy.extensions.common.matching.v3.ExtensionWithMatcherPerRoute", &config))
}

pub fn route_part(auth: &Auth) -> Vec<u8> {
    let mut part = Vec::new();
    if let Some(settings) = &auth.oauth2 {
        part.extend(always_run(AUTHORIZATION_FILTER, oauth2(settings)));
    }
    if let Some(authorizer) = &auth.authorizer {
        part.extend(always_run(AUTHORIZATION_FILTER, ext_authz(authorizer)));
        part.extend(user_from_authorizer().encode_to_vec());
    }
    if !auth.jwt.is_empty() {
        part.extend(always_run(JWT_FILTER, jwt_authn(&auth.jwt)));
        part.extend(
            Route { request_headers_to_remove: vec![CLAIMS_HEADER.to_owned()], ..Default::default() }.encode_to_vec(),
        );
    }
    part
}

fn http_uri(Endpoint { url, upstream }: &Endpoint, timeout: std::time::Duration) -> Option<HttpUri> {
    let cluster = HttpUpstreamType::Cluster(upstream.cluster_name());
    Some(HttpUri { uri: url.clone(), timeout: Some(duration(timeout)), http_upstream_type: Some(cluster) })
}

/// Returns the retry policy for a call that a filter makes. By default Envoy waits a second before such a retry, so
/// this sets the shorter back-off that routes have.
fn retry_policy(retry_on: &str, timeout: std::time::Duration) -> Option<RetryPolicy> {
    let base_interval = Some(duration(std::time::Duration::from_millis(25)));
    // Envoy also uses `max_interval` as the timeout of each try.
    let max_interval = Some(duration(timeout));
    Some(RetryPolicy {
        retry_on: retry_on.to_owned(),
        num_retries: number(UpstreamConnections::default().retries),
        retry_back_off: Some(BackoffStrategy { base_interval, max_interval }),
        ..Default::default()
    })
}

fn jwt_authn(providers: &[JwtProvider]) -> Any {
    let requiring = |kind| JwtRequirement { requires_type: Some(kind) };
    let names = (0..providers.len()).map(|index| index.to_string());
    let mut each: Vec<_> = names.clone().map(|name| requiring(RequiresType::ProviderName(name))).collect();
    let requirement = match each.len() {
        1 => each.remove(0),
        _ => requiring(RequiresType::RequiresAny(JwtRequirementOrList { requirements: each })),
    };
    let rule = RequirementRule {
        r#match: Some(RouteMatch { path_specifier: Some(PathSpecifier::Prefix(String::new())), ..Default::default() }),
        requirement_type: Some(RequirementType::Requires(requirement)),
    };
    let mut config = JwtAuthentication { rules: vec![rule], ..Default::default() }.encode_to_vec();
    for (name, provider) in names.zip(providers) {
        let keys = RemoteJwks {
            http_uri: http_uri(&provider.jwks, Auth::FETCH_TIMEOUT),
            cache_duration: Some(duration(KEY_LIFETIME)),
            retry_policy: retry_policy(retries::WITHOUT_RESPONSE, Auth::FETCH_TIMEOUT),
            ..Default::default()
        };
        let provider = jwt::JwtProvider {
            issuer: provider.issuer.clone(),
            audiences: provider.audiences.clone(),
            forward: provider.forwards_token,
            from_headers: ENDS_OF_BEARER
                .map(|end| JwtHeader { name: "authorization".to_owned(), value_prefix: end.to_owned() })
                .into(),
            from_params: vec!["access_token".to_owned()],
            forward_payload_header: CLAIMS_HEADER.to_owned(),
            jwks_source_specifier: Some(JwksSourceSpecifier::RemoteJwks(keys)),
            ..Default::default()
        };
        config.extend(JwtAuthentication { providers: [(name, provider)].into(), ..Default::default() }.encode_to_vec());
    }
    any_of_bytes(JWT_TYPE, config)
}

fn ext_authz(Authorizer { upstream, path_prefix }: &Authorizer) -> Any {
    let endpoint = Endpoint { url: format!("http://{}", upstream.host_header()), upstream: upstream.clone() };
    let service = HttpService {
        server_uri: http_uri(&endpoint, Auth::AUTHORIZER_TIMEOUT),
        path_prefix: path_prefix.trim_end_matches('/').to_owned(),
        // A check is safe to repeat, whatever the method of the request that is checked.
        retry_policy: retry_policy(retries::WITHOUT_RESPONSE, Auth::AUTHORIZER_TIMEOUT),
        authorization_response: Some(AuthorizationResponse {
            dynamic_metadata_from_headers: Some(ListStringMatcher { patterns: vec![exactly(USER_HEADER)] }),
            ..Default::default()
        }),
        ..Default::default()
    };
    let config = ExtAuthz {
        services: Some(Services::HttpService(service)),
        status_on_error: Some(HttpStatus { code: 503 }),
        ..Default::default()
    };
    any("envoy.extensions.filters.http.ext_authz.v3.ExtAuthz", &config)
}

/// Returns the route fields that replace `x-current-user` with the authorizer's value. If ext_authz copied the header
/// itself, the client's own value would stay whenever the authorizer sends none.
fn user_from_authorizer() -> Route {
    let user = format!("%DYNAMIC_METADATA(envoy.filters.http.ext_authz:{USER_HEADER})%");
    Route {
        request_headers_to_remove: vec![USER_HEADER.to_owned()],
        request_headers_to_add: vec![set_header(USER_HEADER, &user)],
        ..Default::default()
    }
}

fn oauth2(oauth2: &OAuth2) -> Any {
    let path = |path: &PathMatch| Some(PathMatcher { rule: Some(path_matcher::Rule::Path(exactly(path.as_str()))) });
    let origin = if oauth2.redirect_uri.starts_with('/') { "%REQ(x-forwarded-proto)%://%REQ(:authority)%" } else { "" };
    let credentials = OAuth2Credentials {
        client_id: oauth2.client_id.clone(),
        token_secret: Some(by_sds(&oauth2.client_secret)),
        token_formation: Some(TokenFormation::HmacSecret(by_sds(&oauth2.cookie_key))),
        cookie_names: Some(cookie_names(&oauth2.cookie_names)),
        ..Default::default()
    };
    let keeps_no_token = oauth2.token_cookies == TokenCookies::None;
    let config = OAuth2Config {
        token_endpoint: http_uri(&oauth2.token_endpoint, Auth::FETCH_TIMEOUT),
        // A provider redeems a code only once, and may revoke its tokens if it sees the code again.
        retry_policy: retry_policy(retries::NEVER_PROCESSED, Auth::FETCH_TIMEOUT),
        authorization_endpoint: oauth2.authorization_endpoint.clone(),
        credentials: Some(credentials),
        redirect_uri: format!("{origin}{}", literal(&oauth2.redirect_uri)),
        redirect_path_matcher: path(&oauth2.callback),
        signout_path: path(&oauth2.signout),
        forward_bearer_token: oauth2.forwards_token,
        pass_through_matcher: oauth2.open_targets.iter().map(|target| header(":path", Some(target))).collect(),
        auth_scopes: oauth2.scopes.clone(),
        resources: oauth2.resources.clone(),
        default_expires_in: Some(duration(USUAL_TOKEN_LIFETIME)),
        // Encryption makes a cookie a third longer, and a browser drops one above 4,096 bytes.
        disable_token_encryption: oauth2.token_cookies == TokenCookies::Plain,
        disable_access_token_set_cookie: keeps_no_token,
        disable_id_token_set_cookie: keeps_no_token,
        disable_refresh_token_set_cookie: keeps_no_token,
        ..Default::default()
    };
    any(OAUTH2_TYPE, &EnvoyOAuth2 { config: Some(config) })
}

/// Envoy has four cookies that Kusk's options cannot name. Their names are derived from the HMAC cookie's, so that two
/// OAuth2 configurations on one host do not share them.
fn cookie_names(names: &crate::ir::CookieNames) -> CookieNames {
    let named = |name: &Option<Token>, suffix: &str| {
        name.as_ref().map(|it| it.as_str().to_owned() + suffix).unwrap_or_default()
    };
    CookieNames {
        bearer_token: named(&names.bearer_token, ""),
        oauth_hmac: named(&names.hmac, ""),
        oauth_expires: named(&names.expires, ""),
        id_token: named(&names.hmac, "IdToken"),
        refresh_token: named(&names.hmac, "RefreshToken"),
        oauth_nonce: named(&names.hmac, "Nonce"),
        code_verifier: named(&names.hmac, "CodeVerifier"),
    }
}
