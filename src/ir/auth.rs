//! The guards that authenticate a request.

use std::{sync::Arc, time::Duration};

use super::{Interpolation, PathMatch, SecretRef, Token, Upstream};

/// This timeout applies to fetching a JWKS, and to calling an OAuth2 token endpoint.
pub const FETCH_TIMEOUT: Duration = Duration::from_secs(5);

/// A URL that Envoy calls.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub url: String,
    pub upstream: Upstream,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Jwt {
    /// A valid token from any one of these providers is enough.
    pub providers: Vec<JwtProvider>,
    /// The token may also come in the query parameter `access_token`.
    pub reads_query: bool,
    /// Each of these claims must have one of its values. No list of values is empty.
    pub required_claims: Vec<(String, Vec<String>)>,
    pub claims_to_headers: Vec<(String, Token)>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct JwtProvider {
    /// An empty issuer accepts any issuer, and an empty list of audiences accepts any audience.
    pub issuer: String,
    pub audiences: Vec<String>,
    pub jwks: Endpoint,
    pub forwards_token: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Authorizer {
    pub upstream: Upstream,
    pub path_prefix: String,
}

impl Authorizer {
    pub const TIMEOUT: Duration = Duration::from_secs(32);
}

/// The settings of Gateway API's ExternalAuth filter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExternalAuth {
    pub upstream: Upstream,
    /// The path prefix is `None` if the service speaks gRPC.
    pub path_prefix: Option<String>,
    /// A gRPC service gets every header if this list is empty.
    pub request_headers: Vec<Token>,
    /// The backend gets these headers of an HTTP service's answer.
    pub response_headers: Vec<Token>,
    /// The service gets no body if this is 0.
    pub max_body_bytes: u32,
}

/// A service that gets a GET about each request, in the convention of nginx and Traefik.
#[derive(Debug, PartialEq, Eq)]
pub struct ForwardAuth {
    pub endpoint: Endpoint,
    pub request_headers: Vec<Token>,
    pub response_headers: Vec<Token>,
    pub sign_in_url: Option<String>,
    pub timeout: Duration,
    /// An Ingress asks with this request, which takes the place of `request_headers` and `sign_in_url`.
    pub request: Option<Box<AuthRequest>>,
}

/// A request to a [`ForwardAuth`] service that has all of the client's headers.
#[derive(Debug, PartialEq, Eq)]
pub struct AuthRequest {
    pub method: Token,
    pub url: Interpolation,
    pub headers: Vec<(Token, Interpolation)>,
    /// A 401 is answered with a redirect to this URL, as it is.
    pub sign_in_url: Option<Interpolation>,
}

/// A check of a password or an API key against a Secret. The sidecar or fleetgate carries it out.
#[derive(Debug, PartialEq, Eq)]
pub struct CredentialCheck {
    /// This is a [`SecretRef::Passwords`] or a [`SecretRef::ApiKeys`].
    pub table: SecretRef,
    /// This lower-case header holds the credentials.
    pub header: Token,
    /// Only Basic authentication has a realm. It is printable ASCII without `"` or `\`.
    pub realm: Option<Arc<str>>,
    pub client_header: Option<Token>,
    pub forwards_credentials: bool,
}

impl CredentialCheck {
    pub const TIMEOUT: Duration = Duration::from_secs(10);
}

/// The authorisation-code flow of OAuth2.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OAuth2 {
    /// Only a login by OpenID Connect has an issuer.
    pub issuer: Option<String>,
    pub authorization_endpoint: String,
    pub token_endpoint: Endpoint,
    pub client_id: String,
    pub client_secret: SecretRef,
    pub cookie_key: SecretRef,
    pub cookie_names: CookieNames,
    pub token_cookies: TokenCookies,
    /// The redirect URI is either a path or a whole URL.
    pub redirect_uri: String,
    /// The callback path and the sign-out path are both exact matches.
    pub callback: PathMatch,
    pub signout: PathMatch,
    pub forwarded_token: Option<ForwardedToken>,
    pub scopes: Vec<String>,
    pub resources: Vec<String>,
    /// These request targets (path and query) need no login.
    pub open_targets: Vec<String>,
}

impl OAuth2 {
    /// Tells whether a callback that one configuration answers also logs the user in to the other.
    pub fn shares_sessions_with(&self, other: &Self) -> bool {
        let have_one_key = matches!(
            (&self.cookie_key, &other.cookie_key),
            (SecretRef::CookieKey { purpose: ours, .. }, SecretRef::CookieKey { purpose: theirs, .. }) if ours == theirs
        );
        have_one_key
            && self.token_cookies == other.token_cookies
            && (&self.cookie_names, &self.redirect_uri, &self.callback, &self.signout)
                == (&other.cookie_names, &other.redirect_uri, &other.callback, &other.signout)
    }
}

/// The backend gets this token as `Authorization: Bearer`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ForwardedToken {
    Access,
    Id,
}

/// The form in which the browser's cookies hold the tokens of an OAuth2 session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenCookies {
    Plain,
    Encrypted,
    None,
}

/// The names of the OAuth2 cookies. A name that is `None` keeps Envoy's default.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CookieNames {
    pub bearer_token: Option<Token>,
    pub hmac: Option<Token>,
    pub expires: Option<Token>,
}
