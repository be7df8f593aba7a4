//! Redirects, and the public address to which they send the client.

use super::{Host, Interpolation, Port, Rewrite, Scheme};
use crate::common::{Invalid, invalid};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Redirect {
    pub scheme: Option<Scheme>,
    pub host: Option<Host>,
    pub port: Option<Port>,
    pub path: Option<RedirectPath>,
    pub status: RedirectStatus,
    pub strip_query: bool,
    /// Without a `port`, the redirect takes the one that Gateway API implies on its listener.
    pub inherits_listener_port: bool,
    /// This is the whole `Location`. If it is set, no other field but `status` is.
    pub location: Option<Interpolation>,
}

/// The values that replace parts of the `Location` header that Envoy builds.
pub struct PublicLocation<'a> {
    /// Each of [`Scheme::ALL`] has a port suffix here, such as `:8443`. The suffix is empty for the default port.
    pub ports: [String; 2],
    pub host: Option<&'a Host>,
    /// If this is false, the port is replaced only when the scheme changes.
    pub always_replaces_port: bool,
}

impl Redirect {
    pub const TO_HTTPS: Self = Self {
        scheme: Some(Scheme::Https),
        host: None,
        port: None,
        path: None,
        status: RedirectStatus::MovedPermanently,
        strip_query: false,
        inherits_listener_port: false,
        location: None,
    };

    pub(super) fn text_len(&self) -> usize {
        match &self.path {
            Some(RedirectPath::Replace(path)) => path.len(),
            Some(RedirectPath::Rewrite(rewrite)) => rewrite.text_len(),
            None => self.location.as_ref().map_or(0, |it| it.to_string().len()),
        }
    }

    /// Returns `None` if the `Location` that Envoy builds is already right. `is_for_any_host` means that the request's
    /// `Host` need not be a public name.
    pub fn public_location<'a>(&self, is_for_any_host: bool, public: &'a PublicAddress) -> Option<PublicLocation<'a>> {
        if self.location.is_some() {
            return None;
        }
        let is_to_fleet = self.host.is_none() || self.host == public.hostname;
        let has_default_port = Scheme::ALL.into_iter().any(|scheme| self.port == Some(scheme.default_port()));
        let changes_fleet_port = is_to_fleet && (public.is_declared || (self.scheme.is_some() && self.port.is_none()));
        let port =
            |scheme: Scheme| self.port.unwrap_or(if is_to_fleet { public.port(scheme) } else { scheme.default_port() });
        (has_default_port || changes_fleet_port || public.is_scheme_forwarded).then(|| PublicLocation {
            ports: Scheme::ALL.map(|scheme| scheme.port_suffix(port(scheme))),
            host: public.hostname.as_ref().filter(|_| is_for_any_host && self.host.is_none()),
            always_replaces_port: public.is_declared || self.port.is_some(),
        })
    }

    /// Returns this redirect with the port that Gateway API implies on the given listener, unless it already has a
    /// port.
    pub fn on_listener(&self, port: Port, scheme: Scheme, public: &PublicAddress) -> Self {
        let usual = match self.scheme {
            given if public.is_declared && self.host.is_none() => public.port(given.unwrap_or(scheme)),
            Some(given) => given.default_port(),
            None => port,
        };
        Self { port: self.port.or(Some(usual)), ..self.clone() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RedirectPath {
    Replace(String),
    Rewrite(Rewrite),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RedirectStatus {
    MovedPermanently = 301,
    Found = 302,
    SeeOther = 303,
    Temporary = 307,
    Permanent = 308,
}

impl RedirectStatus {
    pub fn from_code(code: i64) -> Result<Self, Invalid> {
        let all = [Self::MovedPermanently, Self::Found, Self::SeeOther, Self::Temporary, Self::Permanent];
        let found = all.into_iter().find(|it| i64::from(it.code()) == code);
        found.map_or_else(|| invalid!("{code} is not a redirect status; use 301, 302, 303, 307 or 308"), Ok)
    }

    pub fn code(self) -> u32 {
        self as u32
    }
}

/// The address at which clients reach a fleet, and to which redirects send them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicAddress {
    pub hostname: Option<Host>,
    pub http_port: Port,
    pub https_port: Port,
    /// The ports of these schemes are known to lead to the fleet.
    pub schemes: Vec<Scheme>,
    /// The fleet sets `external`, so the port in a request's `Host` is not trusted.
    pub is_declared: bool,
    /// The scheme that the client used may differ from that of the connection.
    pub is_scheme_forwarded: bool,
}

impl Default for PublicAddress {
    fn default() -> Self {
        let [http_port, https_port] = Scheme::ALL.map(Scheme::default_port);
        Self {
            hostname: None,
            http_port,
            https_port,
            schemes: Vec::new(),
            is_declared: false,
            is_scheme_forwarded: false,
        }
    }
}

impl PublicAddress {
    pub fn port(&self, scheme: Scheme) -> Port {
        if scheme == Scheme::Https { self.https_port } else { self.http_port }
    }
}
