//! What a fleet's listeners are made from. No route contributes, so no route edit drains a connection.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
};

use super::{Connections, Host, LogFormat, Port, Scheme, TlsSettings, TrustedHeaders, Tunnel, Upstream};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FleetSettings {
    pub ports: BTreeSet<Port>,
    pub ip_family: IpFamily,
    pub layout: TableLayout,
    pub access_log: Option<AccessLog>,
    pub merge_slashes: bool,
    pub escaped_slashes: EscapedSlashes,
    pub validator: ValidatorPlace,
    pub tls: TlsSettings,
    pub front: Front,
    pub connections: Connections,
    pub public: PublicAddress,
    pub telemetry: Telemetry,
    pub tunnel: Option<Tunnel>,
}

impl FleetSettings {
    pub fn for_routes(&self) -> RouteSettings {
        RouteSettings {
            public: self.public.clone(),
            has_stats: self.telemetry.has_route_stats,
            connections: self.connections,
        }
    }
}

/// What of a fleet shows in each of its routes.
#[derive(Clone, Default, PartialEq)]
pub struct RouteSettings {
    pub public: PublicAddress,
    pub has_stats: bool,
    pub connections: Connections,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Telemetry {
    pub metrics_port: Option<Port>,
    pub has_route_stats: bool,
    pub tracing: Option<Tracing>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tracing {
    /// It speaks OTLP over gRPC.
    pub collector: Upstream,
    pub service_name: String,
    pub sampled_per_million: u32,
}

/// What stands between the clients and the Envoys.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Front {
    pub trusted_hops: u8,
    pub speaks_proxy_protocol: bool,
    /// Listening ports whose plain requests were HTTPS to the client.
    pub ends_tls_on: BTreeSet<Port>,
    pub trusts_current_user: bool,
}

impl Front {
    pub fn trusted_headers(&self) -> TrustedHeaders {
        TrustedHeaders { of_proxies: self.trusted_hops > 0, current_user: self.trusts_current_user }
    }
}

/// Where redirects send clients.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicAddress {
    pub hostname: Option<Host>,
    pub http_port: Port,
    pub https_port: Port,
    /// The schemes whose port is known to lead to the fleet.
    pub schemes: Vec<Scheme>,
    /// The fleet has `external`, so the port in a request's `Host` is not to be believed.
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

/// The ways in which a fleet's Envoys may prove it on xDS. Never none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Authentications {
    pub mtls: bool,
    pub token: bool,
}

/// Who validates a fleet's requests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ValidatorPlace {
    #[default]
    ControlPlane,
    Sidecar,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum IpFamily {
    #[default]
    V4,
    V6,
    /// Listens on both, and prefers IPv4 towards backends.
    Dual,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TableLayout {
    #[default]
    Shared,
    PerHost,
}

/// A declared port and the address that Envoy binds for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Listening {
    pub port: Port,
    pub address: SocketAddr,
}

impl Listening {
    pub fn on_every_address(port: Port, family: IpFamily) -> Self {
        let address = match family {
            IpFamily::V4 => (Ipv4Addr::UNSPECIFIED, port.get()).into(),
            IpFamily::V6 | IpFamily::Dual => (Ipv6Addr::UNSPECIFIED, port.get()).into(),
        };
        Self { port, address }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AccessLog {
    Text(LogFormat),
    Json(BTreeMap<String, LogFormat>),
}

/// What happens to `%2F` in a request's path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EscapedSlashes {
    #[default]
    Keep,
    Reject,
    Unescape,
}
