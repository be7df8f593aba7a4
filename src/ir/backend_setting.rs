//! The settings that a BackendPolicy, or a Service's own fields, give a cluster.

use std::{sync::Arc, time::Duration};

use super::{Applied, Token};

/// No field occurs twice among the settings of a cluster.
pub type BackendSettings = Arc<[Applied<BackendSetting>]>;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BackendSetting {
    LoadBalancer(LoadBalancer),
    StickyCookie(Arc<Session>),
    HealthCheck(HealthCheck),
    OutlierDetection(OutlierDetection),
    MaxConnections(u32),
    MaxPendingRequests(u32),
    MaxRequests(u32),
    ConnectTimeout(Duration),
    IdleTimeout(Duration),
    MaxRequestsPerConnection(u32),
    /// The version is 1 or 2.
    ProxyProtocol(u8),
    PrefersLocalZone(bool),
}

impl BackendSetting {
    /// Returns the name of the field, as `explain` shows it.
    pub fn field(&self) -> &'static str {
        match self {
            Self::LoadBalancer(_) => "loadBalancer",
            Self::StickyCookie(_) => "stickyCookie",
            Self::HealthCheck(_) => "healthCheck",
            Self::OutlierDetection(_) => "outlierDetection",
            Self::MaxConnections(_) => "limits.connections",
            Self::MaxPendingRequests(_) => "limits.pendingRequests",
            Self::MaxRequests(_) => "limits.requests",
            Self::ConnectTimeout(_) => "connection.connectTimeout",
            Self::IdleTimeout(_) => "connection.idleTimeout",
            Self::MaxRequestsPerConnection(_) => "connection.maxRequests",
            Self::ProxyProtocol(_) => "connection.proxyProtocol",
            Self::PrefersLocalZone(_) => "zones",
        }
    }
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LoadBalancer {
    RoundRobin { slow_start: Option<Duration> },
    LeastRequest { slow_start: Option<Duration> },
    Random,
    ConsistentHash(HashKey),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum HashKey {
    ClientIp,
    Header(Token),
    Cookie(Token),
    QueryParameter(Token),
    /// This is the path with its query.
    Path,
    Host,
}

/// A session keeps a client on one endpoint. The client sends back the cookie or the header that names the endpoint.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Session {
    /// Without `max_age`, the cookie lasts until the browser closes.
    Cookie {
        name: Token,
        max_age: Option<Duration>,
        attributes: CookieAttributes,
    },
    Header(Token),
}

/// No value holds a `;` or a control character.
#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct CookieAttributes {
    /// The default path is `/`.
    pub path: Option<String>,
    /// Each of these has a name, and a value that may be empty.
    pub others: Vec<(&'static str, String)>,
    /// A client of a traffic split may get another cluster with each request.
    pub ignores_split: bool,
}

/// No duration and no count is zero.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HealthCheck {
    pub probe: Probe,
    pub interval: Duration,
    pub timeout: Duration,
    pub unhealthy_after: u32,
    pub healthy_after: u32,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Probe {
    Http { path: String },
    Grpc { service: String },
    Tcp,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct OutlierDetection {
    pub consecutive_errors: u32,
    pub eject_for: Duration,
    pub max_ejected_percent: u32,
}
