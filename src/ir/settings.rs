//! The settings that apply to a whole fleet.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
};

use super::{
    Cidr, Connections, LogFormat, Port, RateLimitService, TlsSettings, TrustedHeaders, Tunnel, Upstream,
    redirect::PublicAddress,
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FleetSettings {
    pub ports: BTreeSet<Port>,
    pub ip_family: IpFamily,
    pub layout: TableLayout,
    /// The fleet has no `routeTables`, so the layout follows the number of its hosts and what each Envoy supports.
    pub is_layout_automatic: bool,
    pub access_log: Option<AccessLog>,
    pub merge_slashes: bool,
    pub escaped_slashes: EscapedSlashes,
    pub validator: ValidatorLocation,
    pub tls: TlsSettings,
    pub front: Front,
    pub connections: Connections,
    pub public: PublicAddress,
    pub telemetry: Telemetry,
    pub tunnel: Option<Tunnel>,
    pub rate_limit_service: Option<RateLimitService>,
    pub rollout: Option<super::Rollout>,
}

impl FleetSettings {
    /// Tells whether the Envoys send their access log to fleetgate. A rollout is judged by it.
    pub fn reports_requests(&self) -> bool {
        !self.telemetry.withholds_reports || self.rollout.is_some()
    }
}

/// The access log that fleetgate gets names a request's route in this tag.
pub const ROUTE_TAG: &str = "route";
pub const GRPC_STATUS_HEADER: &str = "grpc-status";
/// Envoy keeps the client's `Host` in this header when it rewrites that.
pub const ORIGINAL_HOST_HEADER: &str = "x-envoy-original-host";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Telemetry {
    pub metrics_port: Option<Port>,
    pub has_route_stats: bool,
    /// The Envoys do not tell fleetgate about their requests and the health of their endpoints.
    pub withholds_reports: bool,
    pub tracing: Option<Tracing>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tracing {
    /// The collector speaks OTLP over gRPC.
    pub collector: Upstream,
    pub service_name: String,
    pub sampled_per_million: u32,
}

/// The proxies and load balancers that stand between the clients and the Envoys.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Front {
    pub trusted_hops: u8,
    /// This list is empty unless `trusted_hops` is 0.
    pub trusted_cidrs: Vec<Cidr>,
    pub speaks_proxy_protocol: bool,
    /// A plaintext request on one of these ports was HTTPS until a proxy in front terminated its TLS.
    pub ends_tls_on: BTreeSet<Port>,
    pub trusts_current_user: bool,
}

impl Front {
    pub fn trusts_proxies(&self) -> bool {
        self.trusted_hops > 0 || !self.trusted_cidrs.is_empty()
    }

    pub fn trusted_headers(&self) -> TrustedHeaders {
        TrustedHeaders {
            of_proxies: self.trusts_proxies(),
            has_direct_clients: !self.trusted_cidrs.is_empty(),
            current_user: self.trusts_current_user,
        }
    }
}

/// The ways in which a fleet's Envoys may authenticate to the xDS server. At least one is allowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Authentications {
    pub mtls: bool,
    pub token: bool,
}

/// The process that validates a fleet's requests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ValidatorLocation {
    #[default]
    ControlPlane,
    Sidecar,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum IpFamily {
    #[default]
    V4,
    V6,
    /// Envoy listens on both families, and prefers IPv4 when it connects to backends.
    Dual,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum TableLayout {
    #[default]
    Shared,
    PerHost,
}

/// A declared port and the address that Envoy binds for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ListenAddress {
    pub port: Port,
    pub address: SocketAddr,
}

impl ListenAddress {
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

/// The way in which Envoy treats `%2F` in a request's path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EscapedSlashes {
    #[default]
    Keep,
    Reject,
    Unescape,
}

/// With this many exact hosts, a change of one shared route table takes Envoy about twice as long as that of one host's
/// table. A smaller fleet gains little from scopes, and would pay for them with each request.
pub const HOSTS_FOR_PER_HOST: usize = 200;
