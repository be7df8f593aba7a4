//! The address of a server, by name or by IP.

use std::{fmt, str::FromStr};

use super::{Host, Port};
use crate::common::{Invalid, invalid, text::quoted};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServerAddress {
    pub host: Host,
    pub port: Port,
}

impl FromStr for ServerAddress {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let parts = text.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse::<i64>().ok()?)));
        match parts {
            Some((host, port)) if !host.contains('*') => Ok(Self { host: host.parse()?, port: Port::new(port)? }),
            _ => invalid!("{} is not an address; write HOST:PORT, such as `127.0.0.1:18000`", quoted(text)),
        }
    }
}

impl fmt::Display for ServerAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}
