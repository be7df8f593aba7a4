//! This module defines the guards of a RoutePolicy, which decide whether a request may pass.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::common::{By, LocalRef};

/// These fields list the client addresses that may pass. Behind a proxy, set the fleet's `front`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct IpFilter {
    /// `allow` lists up to 4096 addresses or CIDR ranges, and every other address is refused. By default, every address
    /// that `deny` does not list is allowed.
    #[schemars(extend("x-refuses-null" = true))]
    pub allow: Option<Vec<String>>,
    /// `deny` lists up to 4096 addresses or CIDR ranges that are refused even if `allow` has them.
    #[serde(default)]
    pub deny: Vec<String>,
}

/// These fields configure HTTP Basic authentication.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BasicAuth {
    /// `secretRef` names a Secret whose entry `auth` lists up to 10,000 users as `htpasswd` writes them, with apr1, SHA
    /// or bcrypt of cost 12 or less.
    pub secret_ref: LocalRef,
    /// `realm` is the name that a browser may show when it asks for the password. The default is `Restricted`.
    pub realm: Option<String>,
    /// `clientHeader` names a header in which the backend gets the user's name. By default, none is added.
    pub client_header: Option<String>,
    /// When `forwardCredentials` is true, the backend gets the `Authorization` header. The default is false.
    #[serde(default)]
    pub forward_credentials: bool,
}

/// These fields configure API keys.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApiKey {
    /// `secretRef` names a Secret with an entry for each of up to 10,000 clients. The entry's name is the client's, and
    /// its value is the key.
    pub secret_ref: LocalRef,
    /// `header` names the header that holds the key. The default is `x-api-key`. In `authorization`, the key may follow
    /// `Bearer`.
    pub header: Option<String>,
    /// `clientHeader` names a header in which the backend gets the client's name. By default, none is added.
    pub client_header: Option<String>,
    /// When `forwardCredentials` is true, the backend gets the header with the key. The default is false.
    #[serde(default)]
    pub forward_credentials: bool,
}

/// These fields configure the verification of JSON Web Tokens.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Jwt {
    /// `providers` lists 1 to 16 token issuers. A valid token from any of them is enough.
    pub providers: Vec<JwtProvider>,
    /// `requireClaims` maps each claim that the token needs to the values that are allowed, and any other token gets
    /// 403. A claim that is a list needs one allowed member. Write a nested claim as `realm_access.roles`.
    #[serde(default)]
    #[schemars(extend("x-refuses-null" = true))]
    pub require_claims: BTreeMap<String, Vec<String>>,
    /// `claimsToHeaders` maps a claim to the header in which the backend gets it. A client's own copy of that header is
    /// removed.
    #[serde(default)]
    pub claims_to_headers: BTreeMap<String, String>,
    /// When `forwardToken` is true, the default, the backend gets the `Authorization` header.
    pub forward_token: Option<bool>,
}

/// A provider issues JSON Web Tokens and publishes the keys that verify them.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JwtProvider {
    /// `name` identifies the provider to the policy's readers. It has no other effect.
    #[expect(dead_code, reason = "The field is for people who read the policy.")]
    pub name: Option<String>,
    /// `issuer` is the value that the token's `iss` claim must have. By default, the issuer is not checked.
    #[schemars(extend("x-refuses-null" = true))]
    pub issuer: Option<String>,
    /// `jwksURL` is the `http` or `https` URL of the provider's JSON Web Key Set.
    #[serde(rename = "jwksURL")]
    pub jwks_url: String,
    /// `audiences` lists values, one of which the token's `aud` claim must have. By default, the audience is not
    /// checked.
    #[serde(default)]
    #[schemars(extend("x-refuses-null" = true))]
    pub audiences: Vec<String>,
    /// `caSecretRef` names a Secret whose entry `ca.crt` verifies the server of `jwksURL`. The default is the system's
    /// root certificates where fleetgate runs.
    pub ca_secret_ref: Option<LocalRef>,
}

/// These fields configure a login with OpenID Connect.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Oidc {
    /// `issuer` is the provider's URL. fleetgate reads the endpoints that are not written here from the provider's
    /// discovery document, and the URL must then be `https`.
    pub issuer: String,
    /// `clientID` is the client's id at the provider.
    #[serde(rename = "clientID")]
    pub client_id: String,
    /// `clientSecretRef` names a Secret whose entry `client_secret` holds the client's secret.
    pub client_secret_ref: LocalRef,
    /// `authorizationEndpoint` is the URL to which browsers are sent to log in. By default, it is discovered.
    pub authorization_endpoint: Option<String>,
    /// `tokenEndpoint` is the URL at which Envoy exchanges the code for tokens. By default, it is discovered.
    pub token_endpoint: Option<String>,
    /// `caSecretRef` names a Secret whose entry `ca.crt` verifies the provider's servers. The default is the system's
    /// root certificates where fleetgate runs.
    pub ca_secret_ref: Option<LocalRef>,
    /// `scopes` lists the scopes to request, to which `openid` is added. The default is `profile` and `email`.
    pub scopes: Option<Vec<String>>,
    /// `callbackPath` is the path, on each host of the targets, to which the provider sends the browser back. The
    /// default is `/oauth2/callback`.
    pub callback_path: Option<String>,
    /// `signOutPath` is the path that logs the user out. The default is `/oauth2/signout`.
    pub sign_out_path: Option<String>,
    /// `forwardToken` chooses the token that the backend, and any `jwt` guard, gets as `Authorization: Bearer`: `ID`
    /// (the default), `Access` or `None`.
    pub forward_token: Option<ForwardedToken>,
}

/// A login passes one of these tokens on.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
pub enum ForwardedToken {
    #[serde(rename = "ID")]
    Id,
    Access,
    None,
}

/// These fields configure a service that decides about each request.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ForwardAuth {
    /// `url` gets a GET with the request's cookies and `Authorization`, and with `X-Forwarded-Method`, `-Proto`,
    /// `-Host`, `-Uri` and `-For`. Any 2xx admits the request, a 5xx or no answer gives 503, and any other response
    /// goes to the client.
    pub url: String,
    /// `requestHeaders` lists further headers of the request that the service gets.
    #[serde(default)]
    pub request_headers: Vec<String>,
    /// `responseHeaders` lists the headers of the service's answer that the backend gets. A client's own copy of them
    /// is removed, except for `Authorization` and `Cookie`, which the service needs and may replace.
    /// The first one names the client for a rate limit.
    #[serde(default)]
    pub response_headers: Vec<String>,
    /// `signInURL` is where the client is redirected if the service answers 401, with the request's URL in the query
    /// parameter `rd`. By default, the client gets the 401.
    #[serde(rename = "signInURL")]
    pub sign_in_url: Option<String>,
    /// `timeout` is how long the service may take, up to `1m`. The default is `10s`.
    pub timeout: Option<String>,
    /// `caSecretRef` names a Secret whose entry `ca.crt` verifies the server of `url`. The default is the system's root
    /// certificates where fleetgate runs.
    pub ca_secret_ref: Option<LocalRef>,
}

/// Each entry limits the rate of requests.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RateLimit {
    /// `requests` is how many requests may pass in each period, at least 1.
    pub requests: i64,
    /// `per` is the period, from `50ms` to `24h`. With `scope: Fleet` it is `1s`, `1m`, `1h` or `24h`.
    pub per: String,
    /// `by` says what has a count of its own: each `Route` resource (the default), each `ClientIP`, each `Client` as a
    /// guard named it, or each value of `{header: NAME}`.
    pub by: Option<By>,
    /// `scope` says who counts: each `Envoy` alone (the default), or the whole `Fleet` through its `rateLimitService`.
    pub scope: Option<RateLimitScope>,
    /// `onFailure` says what happens to a request while the rate limit service or its store is down: `Allow` (the
    /// default), or `Deny` with 503. It applies only to `scope: Fleet`.
    pub on_failure: Option<OnFailure>,
}

/// Requests are counted either by each Envoy or for the whole fleet.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
pub enum RateLimitScope {
    Envoy,
    Fleet,
}

/// A request that cannot be counted is either allowed or denied.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
pub enum OnFailure {
    Allow,
    Deny,
}
