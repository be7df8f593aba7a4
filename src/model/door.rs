//! A Gateway's listeners, as its Envoys know them. Envoy's own listeners are one for each port.

use std::collections::BTreeMap;

use super::{Host, Name, Port, SecretUse};

/// On its port, it gets the names that it covers and that no narrower one does.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Door {
    /// As the Gateway has it.
    pub port: Port,
    pub hostname: Host,
}

pub type Doors = BTreeMap<Door, DoorUse>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DoorUse {
    Http,
    Https(Secure),
    Passthrough,
    Terminate(Secure),
    /// Its TLS cannot be built. It keeps its names, or they would go to a broader one.
    Shut,
}

impl DoorUse {
    pub fn speaks_http(&self) -> bool {
        matches!(self, Self::Http | Self::Https(_))
    }

    pub fn secure(&self) -> Option<&Secure> {
        if let Self::Https(secure) | Self::Terminate(secure) = self { Some(secure) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Secure {
    /// Never empty.
    pub certificates: Vec<Name>,
    pub check: Option<PeerCheck>,
}

impl Secure {
    pub fn secrets(&self) -> impl Iterator<Item = SecretUse> {
        self.certificates
            .iter()
            .cloned()
            .map(SecretUse::Certificate)
            .chain(self.check.as_ref().map(|it| it.roots.clone()))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PeerCheck {
    pub roots: SecretUse,
    /// If not, a certificate is asked for, and any or none will do.
    pub is_enforced: bool,
}
