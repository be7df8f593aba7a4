//! The authentication of a rule: JWT, an external authorizer and OAuth2. A request must pass each kind that the rule
//! has.

use std::time::Duration;

use super::{PathMatch, SecretRef, Token, Upstream};

#[derive(Debug, PartialEq, Eq)]
pub struct Auth {
    /// A valid token from any one of these providers is enough.
    pub jwt: Vec<JwtProvider>,
    /// A rule never has both an authorizer and `oauth2`.
    pub authorizer: Option<Authorizer>,
    pub oauth2: Option<OAuth2>,
    /// This estimates the bytes that the authentication adds to a route.
    pub text_len: usize,
}

impl Auth {
    /// This timeout applies to fetching a JWKS, and to calling an OAuth2 token endpoint.
    pub const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
    pub const AUTHORIZER_TIMEOUT: Duration = Duration::from_secs(32);

    pub fn upstreams(&self) -> impl Iterator<Item = &Upstream> {
        let endpoints = self.jwt.iter().map(|it| &it.jwks).chain(self.oauth2.iter().map(|it| &it.token_endpoint));
        endpoints.map(|endpoint| &endpoint.upstream).chain(self.authorizer.iter().map(|it| &it.upstream))
    }

    pub fn secrets(&self) -> impl Iterator<Item = &SecretRef> {
        let of_oauth2 = self.oauth2.iter().flat_map(|oauth2| [&oauth2.client_secret, &oauth2.cookie_key]);
        self.upstreams().filter_map(Upstream::roots).chain(of_oauth2)
    }

    pub(super) fn longest_wait(&self) -> Duration {
        let fetches = u32::from(!self.jwt.is_empty()) + u32::from(self.oauth2.is_some());
        Self::FETCH_TIMEOUT * fetches + Self::AUTHORIZER_TIMEOUT * u32::from(self.authorizer.is_some())
    }
}

/// A URL that Envoy calls.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub url: String,
    pub upstream: Upstream,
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

/// The authorisation-code flow of OAuth2.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OAuth2 {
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
    pub forwards_token: bool,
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
