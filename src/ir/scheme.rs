//! The scheme of a request or a URL.

use super::Port;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    Http,
    Https,
}

impl Scheme {
    pub const ALL: [Self; 2] = [Self::Http, Self::Https];

    pub fn as_str(self) -> &'static str {
        if self == Self::Https { "https" } else { "http" }
    }

    pub fn default_port(self) -> Port {
        if self == Self::Https { Port::HTTPS } else { Port::HTTP }
    }

    /// Returns the port as a URL writes it, such as `:8443`. The result is empty for the scheme's default port.
    pub fn port_suffix(self, port: Port) -> String {
        if port == self.default_port() { String::new() } else { format!(":{port}") }
    }
}
