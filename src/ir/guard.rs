//! A guard decides whether a request may pass. Kusk's `auth` and `rate_limit`, Gateway API's ExternalAuth filter and the
//! guards of a RoutePolicy all compile to these.

use std::{sync::Arc, time::Duration};

use super::{
    Authorizer, CountedBy, CredentialCheck, ExternalAuth, FETCH_TIMEOUT, ForwardAuth, IpFilter, Jwt, OAuth2, PathMatch,
    PolicySource, RateLimit, RateLimitScope, SecretRef, Token, Upstream,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Guard {
    pub check: Arc<Check>,
    /// The guard does not apply to these paths. Each is exact or a prefix.
    pub exempt_paths: Arc<[PathMatch]>,
    /// The guard does not apply to the clients that this filter admits. Only credentials, forward auth and a limit for
    /// each Envoy can have it.
    pub exempt_clients: Option<Arc<IpFilter>>,
    /// The source is `None` if the route itself has the guard.
    pub source: Option<PolicySource>,
}

impl From<Check> for Guard {
    fn from(check: Check) -> Self {
        Self { check: Arc::new(check), exempt_paths: Arc::default(), exempt_clients: None, source: None }
    }
}

/// A request passes the guards of a rule in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Addresses,
    RateLimits,
    Credentials,
    /// A JWT is verified after the other credentials, because a login or an authorizer may supply it.
    Tokens,
    /// These limits count by the name that an earlier guard has given the client.
    ClientRateLimits,
}

impl Guard {
    /// A path under an exempt prefix is not exempt if it has one of these, in any letter case. Some backends decode or
    /// strip them, and would then resolve `/public/..%2Fadmin` or `/public/..;/admin` to `/admin`.
    pub const AMBIGUOUS_IN_PATH: [&str; 5] = ["%2f", "%5c", "%25", "\\", ";"];

    /// The guards of one rule may make a request wait this many times. A listener has a filter for each wait.
    pub const MAX_WAITS: usize = 12;

    /// Tells whether an exempt prefix covers a path, which has no query.
    pub fn is_safely_below(prefix: &str, path: &str) -> bool {
        let lower_case = path.to_ascii_lowercase();
        path.starts_with(prefix) && !Self::AMBIGUOUS_IN_PATH.iter().any(|it| lower_case.contains(it))
    }

    pub fn stage(&self) -> Stage {
        match &*self.check {
            Check::Addresses(_) | Check::ClientSubject(_) => Stage::Addresses,
            Check::RateLimit(RateLimit { by: CountedBy::Client, .. }) => Stage::ClientRateLimits,
            Check::RateLimit(_) => Stage::RateLimits,
            Check::Jwt(_) => Stage::Tokens,
            _ => Stage::Credentials,
        }
    }

    pub fn is_auth(&self) -> bool {
        matches!(self.stage(), Stage::Credentials | Stage::Tokens)
    }

    pub fn rate_limit(&self) -> Option<&RateLimit> {
        if let Check::RateLimit(limit) = &*self.check { Some(limit) } else { None }
    }

    pub fn oauth2(&self) -> Option<&OAuth2> {
        if let Check::OAuth2(oauth2) = &*self.check { Some(oauth2) } else { None }
    }

    pub fn ip_filter(&self) -> Option<&IpFilter> {
        if let Check::Addresses(filter) = &*self.check { Some(filter) } else { None }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Check {
    Addresses(IpFilter),
    /// The whole subject of the client's certificate must match. It is empty without a certificate.
    ClientSubject(super::Regex),
    RateLimit(RateLimit),
    Credentials(CredentialCheck),
    Jwt(Jwt),
    OAuth2(Box<OAuth2>),
    /// This is Kusk's `auth.custom`.
    Authorizer(Authorizer),
    ExternalAuth(ExternalAuth),
    ForwardAuth(ForwardAuth),
}

impl Check {
    /// Returns the upstreams that Envoy calls for this check.
    pub fn upstreams(&self) -> impl Iterator<Item = &Upstream> {
        let providers = if let Self::Jwt(jwt) = self { &jwt.providers[..] } else { &[] };
        let only = match self {
            Self::RateLimit(RateLimit { scope: RateLimitScope::Fleet { service, .. }, .. }) => {
                service.as_ref().map(|it| &it.upstream)
            }
            Self::OAuth2(oauth2) => Some(&oauth2.token_endpoint.upstream),
            Self::Authorizer(Authorizer { upstream, .. }) | Self::ExternalAuth(ExternalAuth { upstream, .. }) => {
                Some(upstream)
            }
            Self::ForwardAuth(auth) => Some(&auth.endpoint.upstream),
            Self::Addresses(_) | Self::ClientSubject(_) | Self::RateLimit(_) | Self::Credentials(_) | Self::Jwt(_) => {
                None
            }
        };
        providers.iter().map(|it| &it.jwks.upstream).chain(only)
    }

    pub fn secrets(&self) -> impl Iterator<Item = &SecretRef> {
        let own = match self {
            Self::OAuth2(oauth2) => [Some(&oauth2.client_secret), Some(&oauth2.cookie_key)],
            Self::Credentials(check) => [Some(&check.table), None],
            _ => [None, None],
        };
        self.upstreams().flat_map(Upstream::secrets).chain(own.into_iter().flatten())
    }

    /// Returns the headers in which this check tells the backend about the client, and which no client may supply.
    pub fn trusted_headers(&self) -> Vec<&Token> {
        let all: Vec<_> = match self {
            Self::Credentials(check) => check.client_header.iter().collect(),
            Self::Jwt(jwt) => jwt.claims_to_headers.iter().map(|(_, header)| header).collect(),
            Self::ExternalAuth(ExternalAuth { response_headers, .. })
            | Self::ForwardAuth(ForwardAuth { response_headers, .. }) => response_headers.iter().collect(),
            _ => Vec::new(),
        };
        // A service may replace the client's credentials, but it must get them first.
        let holds_credentials =
            |name: &Token| ["authorization", "cookie"].iter().any(|it| it.eq_ignore_ascii_case(name.as_str()));
        all.into_iter().filter(|name| !holds_credentials(name)).collect()
    }

    /// Tells whether the check gives each client that passes a name.
    pub fn names_clients(&self) -> bool {
        match self {
            Self::Credentials(_) | Self::Jwt(_) | Self::Authorizer(_) => true,
            _ => !self.trusted_headers().is_empty(),
        }
    }

    /// Returns how many times the check may make a request wait for an answer.
    pub fn waits(&self) -> usize {
        match self {
            Self::Addresses(_) | Self::ClientSubject(_) => 0,
            Self::Credentials(_) => 2,
            _ => 1,
        }
    }

    pub(super) fn longest_wait(&self) -> Duration {
        match self {
            Self::Addresses(_) | Self::ClientSubject(_) => Duration::ZERO,
            Self::RateLimit(RateLimit { scope: RateLimitScope::Fleet { service, .. }, .. }) => {
                service.as_ref().map(|it| it.timeout).unwrap_or_default()
            }
            Self::RateLimit(_) => Duration::ZERO,
            Self::Credentials(_) => 2 * CredentialCheck::TIMEOUT,
            Self::Jwt(_) | Self::OAuth2(_) => FETCH_TIMEOUT,
            Self::Authorizer(_) | Self::ExternalAuth(_) => Authorizer::TIMEOUT,
            Self::ForwardAuth(auth) => auth.timeout,
        }
    }

    /// Estimates the bytes that a check which a route can write adds to that route.
    pub(super) fn text_len(&self) -> usize {
        const PER_FILTER: usize = 256;
        let total = |texts: &[String]| texts.iter().map(|it| it.len() + 4).sum::<usize>();
        PER_FILTER
            + match self {
                Self::Jwt(jwt) => {
                    let providers = jwt.providers.iter();
                    providers.map(|it| PER_FILTER + it.issuer.len() + it.jwks.url.len() + total(&it.audiences)).sum()
                }
                Self::OAuth2(it) => {
                    let urls = it.authorization_endpoint.len() + it.token_endpoint.url.len() + it.redirect_uri.len();
                    urls + it.client_id.len() + total(&it.scopes) + total(&it.resources) + total(&it.open_targets)
                }
                Self::Authorizer(it) => it.path_prefix.len(),
                Self::Addresses(it) => 32 * (it.allow.len() + it.deny.len()),
                Self::ForwardAuth(it) => format!("{:?}", it.request).len(),
                Self::ExternalAuth(it) => {
                    it.request_headers.iter().chain(&it.response_headers).map(|name| 2 * name.as_str().len()).sum()
                }
                _ => 0,
            }
    }
}
