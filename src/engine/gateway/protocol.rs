//! The resolved protocol and TLS settings of each listener of a Gateway.

use std::collections::BTreeMap;

use crate::{
    compile::gateway::{ListenerKey, ProtocolFamily},
    ir::DownstreamTls,
};

pub type ListenerProtocols = BTreeMap<ListenerKey, ListenerProtocol>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ListenerProtocol {
    Http,
    Https(DownstreamTls),
    Passthrough,
    Terminate(DownstreamTls),
    /// The listener is for TCP or for UDP, as its key says.
    Layer4,
    /// The listener's TLS settings cannot be built. It keeps its hostname, or its traffic would go to a broader
    /// listener.
    Closed,
}

impl ListenerProtocol {
    pub fn family(&self) -> ProtocolFamily {
        match self {
            Self::Http => ProtocolFamily::Http,
            Self::Layer4 => ProtocolFamily::Layer4,
            _ => ProtocolFamily::Tls,
        }
    }

    pub fn speaks_http(&self) -> bool {
        matches!(self, Self::Http | Self::Https(_))
    }

    pub fn takes_tls_routes(&self) -> bool {
        matches!(self, Self::Passthrough | Self::Terminate(_))
    }

    pub fn tls(&self) -> Option<&DownstreamTls> {
        if let Self::Https(tls) | Self::Terminate(tls) = self { Some(tls) } else { None }
    }
}
