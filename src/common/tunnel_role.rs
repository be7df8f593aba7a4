//! The two ends of a reverse tunnel. Both a fleet's settings and an Envoy's node metadata name one.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TunnelRole {
    Hub,
    Site,
}

impl TunnelRole {
    pub fn as_str(self) -> &'static str {
        if self == Self::Hub { "hub" } else { "site" }
    }
}
