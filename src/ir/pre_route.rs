//! The routes that come before all others of a virtual host: redirects to HTTPS, and the check of client certificates.
//!
//! SNI chooses the filter chain that checks a client certificate, while `Host` chooses the route, and the two can
//! differ. So each TLS filter chain marks its requests with the check that they passed, and a virtual host refuses any
//! other mark.

use std::sync::LazyLock;

use super::{
    headers::{HeaderMatch, PATH_HEADER, StringMatch},
    redirect::Redirect,
    regex::Regex,
};

pub const MARK_HEADER: &str = "x-fleetgate-connection";
/// A plaintext request normally has no mark. It has this one if it arrived on a listener of an earlier release that is
/// still draining.
pub const PLAIN_MARK: &str = "plain";

/// An ACME server fetches this path over plain HTTP, before the host has a certificate (RFC 8555, 8.3).
static ACME_CHALLENGE: LazyLock<Option<Regex>> =
    LazyLock::new(|| r"/\.well-known/acme-challenge/[A-Za-z0-9_-]+".parse().ok());

pub fn not_a_challenge() -> HeaderMatch {
    HeaderMatch::new(PATH_HEADER, ACME_CHALLENGE.clone().map(StringMatch::Regex)).negated()
}

/// A pre-route matches every path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PreRoute {
    pub headers: Vec<HeaderMatch>,
    pub action: PreRouteAction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PreRouteAction {
    /// With `is_for_any_host`, the request's `Host` need not be a public name.
    RedirectToHttps { is_for_any_host: bool },
    /// The connection was opened for another listener of the Gateway.
    WrongListener,
    /// The connection passed a client validation other than the host's.
    WrongClientValidation,
    /// The host requires a client certificate, and the connection is plain.
    NoCertificate,
    /// The host's client validation cannot be built.
    UnusableClientValidation,
}

impl PreRouteAction {
    pub fn status(self) -> u32 {
        match self {
            Self::RedirectToHttps { .. } => Redirect::TO_HTTPS.status.code(),
            Self::WrongListener | Self::WrongClientValidation => 421,
            Self::NoCertificate => 403,
            Self::UnusableClientValidation => 500,
        }
    }
}
