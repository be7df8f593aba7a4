//! This module defines the `auth` block of a StaticRoute and of `x-kusk`, in every spelling that Kusk Gateway had. An
//! empty string means unset, because Kusk stored unset fields that way. The doc comments become the descriptions in the
//! CRDs, in docs/reference and in the JSON Schemas. The last two treat a field as mandatory if its comment says "This
//! field is required."

use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Opaque, object_ref::ObjectRef};

/// These fields configure how requests are authenticated.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Auth {
    /// Set `enabled` to false, with no other field, to turn off the `auth` of an outer level. The default is true.
    pub enabled: Option<bool>,
    /// `jwt` requires a JSON Web Token. It may be combined with `custom` or `oauth2`, and a request must then pass
    /// both. It needs Envoy 1.40 or later.
    pub jwt: Option<Jwt>,
    /// `custom` makes Envoy ask your authorisation service about each request, and a 200 admits the request. It cannot
    /// be combined with `oauth2`.
    pub custom: Option<Custom>,
    /// `oauth2` sends browsers to an OAuth2 provider to log in. It cannot be combined with `custom`, and needs Envoy
    /// 1.40 or later.
    pub oauth2: Option<Box<OAuth2>>,
    /// `cloudentity` is not supported, and a resource that sets it is refused. Point `custom` at the Cloudentity
    /// authorizer instead.
    pub cloudentity: Option<Opaque>,
    /// `scheme` selected the kind of auth up to Kusk 1.3, and is no longer needed. It is `basic` beside `auth-upstream`
    /// or `custom`, or `oauth2` beside `oauth2`.
    pub scheme: String,
    /// `auth-upstream` is the older spelling of `custom`.
    #[serde(rename = "auth-upstream")]
    pub auth_upstream: Option<Custom>,
    /// `path_prefix` is the older spelling of `custom.path_prefix`.
    pub path_prefix: String,
}

/// These fields configure the verification of JSON Web Tokens.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Jwt {
    /// `providers` lists one or more token issuers. A request passes with a valid token from any of them, in
    /// `Authorization: Bearer` or in the query parameter `access_token`. This field is required.
    pub providers: Vec<JwtProvider>,
}

/// A provider issues JSON Web Tokens and publishes the keys that verify them.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct JwtProvider {
    /// `name` identifies the provider. This field is required.
    pub name: String,
    /// `jwks` is the `http` or `https` URL of the provider's JSON Web Key Set. This field is required.
    pub jwks: String,
    /// `issuer` is the value that the token's `iss` claim must have. By default, the issuer is not checked.
    pub issuer: String,
    /// `audiences` lists values, one of which the token's `aud` claim must have. By default, the audience is not
    /// checked.
    pub audiences: Vec<String>,
    /// When `forwardJWT` is true, the token is forwarded to the backend. The default is false.
    #[serde(rename = "forwardJWT")]
    pub forward_jwt: bool,
    /// `default` has no effect, because every provider is tried.
    pub default: bool,
    /// `ca_secret` names a Secret whose entry `ca.crt` verifies the certificate of the `jwks` server. The default is
    /// the system's root certificates where fleetgate runs.
    pub ca_secret: Option<ObjectRef>,
}

/// These fields configure an external authorisation service.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Custom {
    /// `host` is the address of the authorisation service, which Envoy calls by plain HTTP. This field is required.
    pub host: CustomHost,
    /// `path_prefix` is put before the request's path in the call to the authorisation service. By default, the path is
    /// unchanged.
    pub path_prefix: String,
}

/// These fields give the address of an authorisation service.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CustomHost {
    /// `hostname` is the DNS name or IP address of the authorisation service. This field is required.
    pub hostname: String,
    /// `port` is the TCP port of the authorisation service, from 1 to 65535. This field is required.
    pub port: i64,
    /// `path` has no effect, as in Kusk. Use `path_prefix` instead.
    pub path: String,
}

/// These fields configure an OAuth2 login.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct OAuth2 {
    /// `authorization_endpoint` is the provider's URL to which browsers are sent to log in. This field is required.
    pub authorization_endpoint: String,
    /// `token_endpoint` is the provider's URL at which Envoy exchanges the authorization code for a token. This field
    /// is required.
    pub token_endpoint: String,
    /// `ca_secret` names a Secret whose entry `ca.crt` verifies the certificate of `token_endpoint`. The default is the
    /// system's root certificates where fleetgate runs.
    pub ca_secret: Option<ObjectRef>,
    /// `credentials` identifies the OAuth2 client and configures its cookies. It needs exactly one of
    /// `client_secret_ref` and `client_secret`. This field is required.
    pub credentials: Credentials,
    /// `redirect_uri` is where the provider sends the browser after the login: a path on the request's host, or a URL.
    /// This field is required.
    pub redirect_uri: String,
    /// `redirect_path_matcher` is the path of `redirect_uri` as it arrives at Envoy. This field is required.
    pub redirect_path_matcher: String,
    /// `signout_path` is the path that logs the user out. It must differ from `redirect_path_matcher`. This field is
    /// required.
    pub signout_path: String,
    /// When `forward_bearer_token` is true, the backend gets the token as `Authorization: Bearer`. The default is
    /// false.
    pub forward_bearer_token: bool,
    /// `auth_scopes` lists the scopes to request from the provider. The default is the single scope `user`.
    pub auth_scopes: Vec<String>,
    /// `resources` lists values that are sent to the provider as `resource` parameters. By default, none is sent.
    pub resources: Vec<String>,
    /// `pass_through_matcher` lists the request targets, each a path with its query, that need no login. By default,
    /// every request needs one.
    pub pass_through_matcher: Vec<String>,
    /// `token_cookies` sets how the browser's cookies hold the tokens. `Plain`, the default, fits tokens of up to 4,000
    /// bytes, and `Encrypted` fits 3,000. `None` stores no token, so any size works, but Envoy can neither forward nor
    /// refresh the token.
    pub token_cookies: Option<TokenCookies>,
}

/// A browser's cookies hold the OAuth2 tokens in one of these forms.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
pub enum TokenCookies {
    Plain,
    Encrypted,
    None,
}

/// These fields identify an OAuth2 client and configure its cookies.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Credentials {
    /// `client_id` is the client's id at the provider. This field is required.
    pub client_id: String,
    /// `client_secret` is the client's secret in plain text, visible to anyone who can read this resource. Prefer
    /// `client_secret_ref`.
    pub client_secret: SecretText,
    /// `client_secret_ref` names a Secret whose entry `client_secret` holds the client's secret.
    pub client_secret_ref: Option<ObjectRef>,
    /// `hmac_secret` is mixed into the key that signs the cookies, so changing it logs everyone out. It is optional,
    /// because fleetgate derives that key from its own root key.
    pub hmac_secret: SecretText,
    /// `token_secret` existed in Kusk 1.2 and 1.3. It has no effect, and causes a warning.
    pub token_secret: SecretText,
    /// `cookie_names` renames the login's cookies, so that two logins can share a host.
    pub cookie_names: CookieNames,
}

/// These fields rename the cookies of an OAuth2 login.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CookieNames {
    /// `bearer_token` is the name of the cookie that holds the access token. The default is `BearerToken`.
    pub bearer_token: String,
    /// `oauth_hmac` is the name of the cookie that holds the signature. The default is `OauthHMAC`.
    pub oauth_hmac: String,
    /// `oauth_expires` is the name of the cookie that holds the expiry time. The default is `OauthExpires`.
    pub oauth_expires: String,
}

/// This string holds a secret, so its `Debug` output is redacted.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct SecretText(pub String);

impl fmt::Debug for SecretText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[redacted]")
    }
}
