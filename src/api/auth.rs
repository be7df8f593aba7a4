//! `auth`, of a StaticRoute and of `x-kusk`, in every spelling that Kusk Gateway had. An empty text means
//! unset, as Kusk stored it. The doc comments here become the descriptions in the CRDs.

use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Opaque, object_ref::ObjectRef};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Auth {
    /// False turns off the auth of an outer level.
    pub enabled: Option<bool>,
    /// Requires a JSON Web Token.
    pub jwt: Option<Jwt>,
    /// Asks a service of yours about each request.
    pub custom: Option<Custom>,
    /// Sends browsers to log in.
    pub oauth2: Option<Box<OAuth2>>,
    /// Refused. Use `custom`.
    pub cloudentity: Option<Opaque>,
    /// Up to Kusk 1.3: `basic` for `auth-upstream`, or `oauth2`.
    pub scheme: String,
    /// The older spelling of `custom`.
    #[serde(rename = "auth-upstream")]
    pub auth_upstream: Option<Custom>,
    /// The older spelling of `custom.path_prefix`.
    pub path_prefix: String,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Jwt {
    /// A token of any one of them will do.
    pub providers: Vec<JwtProvider>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct JwtProvider {
    /// Required.
    pub name: String,
    /// The URL of its keys. Required.
    pub jwks: String,
    /// Unchecked if absent.
    pub issuer: String,
    /// The token must have one of them. Unchecked if absent.
    pub audiences: Vec<String>,
    /// Keeps the token for the upstream.
    #[serde(rename = "forwardJWT")]
    pub forward_jwt: bool,
    /// Has no effect.
    pub default: bool,
    /// A Secret whose entry `ca.crt` replaces the system's roots for `jwks`.
    pub ca_secret: Option<ObjectRef>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Custom {
    /// The service, which is called by plain HTTP. Required.
    pub host: CustomHost,
    /// Put before the request's path in the check.
    pub path_prefix: String,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CustomHost {
    /// A DNS name or an IP address.
    pub hostname: String,
    /// The port to connect to.
    pub port: i64,
    /// Has no effect.
    pub path: String,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct OAuth2 {
    /// The URL to which browsers are sent. Required.
    pub authorization_endpoint: String,
    /// The URL at which Envoy redeems the code. Required.
    pub token_endpoint: String,
    /// A Secret whose entry `ca.crt` replaces the system's roots for `token_endpoint`.
    pub ca_secret: Option<ObjectRef>,
    /// Required.
    pub credentials: Credentials,
    /// Where the provider sends the browser back to: a path on the request's host, or a URL. Required.
    pub redirect_uri: String,
    /// The path of that callback, as Envoy sees it. Required.
    pub redirect_path_matcher: String,
    /// The path that logs out. Required.
    pub signout_path: String,
    /// Sends the token upstream as `Authorization: Bearer`.
    pub forward_bearer_token: bool,
    /// The default is `user`.
    pub auth_scopes: Vec<String>,
    /// Sent to the provider as `resource`.
    pub resources: Vec<String>,
    /// Request targets, with their query, that need no login.
    pub pass_through_matcher: Vec<String>,
    /// How the browser's cookies hold the tokens. The default is `Plain`, which fits tokens of up to 4,000 bytes.
    /// `Encrypted` fits 3,000. `None` keeps no token, so it fits any, but Envoy can neither forward nor refresh one.
    pub token_cookies: Option<TokenCookies>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
pub enum TokenCookies {
    Plain,
    Encrypted,
    None,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Credentials {
    /// Required.
    pub client_id: String,
    /// Whoever may read this resource can read it. Prefer `client_secret_ref`.
    pub client_secret: SecretText,
    /// A Secret with the entry `client_secret`.
    pub client_secret_ref: Option<ObjectRef>,
    /// Mixed into the cookie key, so changing it logs everyone out.
    pub hmac_secret: SecretText,
    /// Of Kusk 1.2 and 1.3. Has no effect.
    pub token_secret: SecretText,
    /// For two logins on one host.
    pub cookie_names: CookieNames,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CookieNames {
    /// The default is `BearerToken`.
    pub bearer_token: String,
    /// The default is `OauthHMAC`.
    pub oauth_hmac: String,
    /// The default is `OauthExpires`.
    pub oauth_expires: String,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct SecretText(pub String);

impl fmt::Debug for SecretText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[redacted]")
    }
}
