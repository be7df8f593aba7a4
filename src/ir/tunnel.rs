//! Reverse tunnels: a site's Envoys dial a hub's, which then send requests back over those connections.

use super::{Port, ServerAddress, Subject};
use crate::common::{FleetId, TunnelRole};

/// The part that a fleet declares for itself in a tunnel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Tunnel {
    Hub { accept_port: Port },
    Site { hub: FleetId, address: ServerAddress },
}

impl Tunnel {
    pub fn role(&self) -> TunnelRole {
        if self.hub().is_some() { TunnelRole::Site } else { TunnelRole::Hub }
    }

    pub fn hub(&self) -> Option<&FleetId> {
        if let Self::Site { hub, .. } = self { Some(hub) } else { None }
    }

    pub fn accept_port(&self) -> Option<Port> {
        if let Self::Hub { accept_port } = self { Some(*accept_port) } else { None }
    }
}

/// A [`Tunnel`] that has been resolved, so that it holds the identities of its peers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TunnelEnd {
    Hub { address: std::net::SocketAddr, sites: Vec<Subject> },
    Site { own: Subject, hub: Subject, address: ServerAddress },
}

impl TunnelEnd {
    pub fn role(&self) -> TunnelRole {
        if matches!(self, Self::Hub { .. }) { TunnelRole::Hub } else { TunnelRole::Site }
    }
}
