//! A backend is the Service, DNS name or IP address to which a rule sends requests.

use std::{
    fmt,
    net::{IpAddr, SocketAddr},
};

use super::DnsName;
use crate::common::{Invalid, Name, invalid};

const SERVICE_SUFFIX: &str = ".svc.cluster.local.";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Port(u16);

impl Port {
    /// Envoy listens on this port when a fleet gives no numeric `targetPort`.
    pub const DEFAULT_LISTENER: Self = Self(8080);

    pub const HTTP: Self = Self(80);
    pub const HTTPS: Self = Self(443);

    pub fn new(number: impl Into<i64>) -> Result<Self, Invalid> {
        let number = number.into();
        match u16::try_from(number) {
            Ok(port) if port > 0 => Ok(Self(port)),
            _ => invalid!("{number} is not a port; use a number from 1 to 65535"),
        }
    }

    /// Returns the port that Envoy binds for this port of a Gateway. Ports below 1024 are shifted, so that Envoy needs
    /// no privilege.
    pub fn unprivileged(self) -> Self {
        Self(if self.0 < 1024 { self.0 + 10_000 } else { self.0 })
    }

    pub fn get(self) -> u16 {
        self.0
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Backend {
    Service(Name, Port),
    Dns(DnsName, Port),
    Ip(IpAddr, Port),
}

impl Backend {
    pub(super) fn cluster_name(&self) -> String {
        match self {
            Self::Service(service, port) => format!("{}-{port}", Self::service_dns_name(service)),
            // The suffix keeps this cluster apart from the cluster of the Service with that name, which may use EDS.
            Self::Dns(name, port) if name.as_str().ends_with(SERVICE_SUFFIX) => format!("{name}-{port}-dns"),
            Self::Dns(name, port) => format!("{name}-{port}"),
            Self::Ip(address, port) => format!("{address}-{port}"),
        }
    }

    /// Returns the backend's DNS name or IP address.
    pub fn host_name(&self) -> String {
        match self {
            Self::Service(service, _) => Self::service_dns_name(service),
            Self::Dns(name, _) => name.to_string(),
            Self::Ip(address, _) => address.to_string(),
        }
    }

    pub fn service_dns_name(service: &Name) -> String {
        format!("{}.{}{SERVICE_SUFFIX}", service.name, service.namespace)
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Service(service, port) => write!(f, "{service}:{port}"),
            Self::Dns(name, port) => write!(f, "{name}:{port}"),
            Self::Ip(address, port) => SocketAddr::new(*address, port.get()).fmt(f),
        }
    }
}

/// The way in which Envoy learns a backend's addresses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Discovery {
    Fixed(SocketAddr),
    Dns(String, Port),
    /// Envoy gets these addresses by EDS. They are sorted and free of duplicates.
    Endpoints(Vec<SocketAddr>),
}
