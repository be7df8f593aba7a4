//! What a fleet's listeners are made from. No route contributes, so no route edit drains a connection.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
};

use super::{LogFormat, Port};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FleetSettings {
    pub ports: BTreeSet<Port>,
    pub ip_family: IpFamily,
    pub layout: TableLayout,
    pub access_log: Option<AccessLog>,
    pub merge_slashes: bool,
    pub escaped_slashes: EscapedSlashes,
    pub validator: ValidatorPlace,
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
