//! Ranges of IP addresses, and the filter that admits clients by them.

use std::{fmt, net::IpAddr, str::FromStr};

use ipnet::IpNet;

use crate::common::{Invalid, invalid, text::quoted};

/// A range of addresses, in which no bit is set beyond the prefix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cidr(IpNet);

impl Cidr {
    pub fn address(self) -> IpAddr {
        self.0.addr()
    }

    pub fn prefix_len(self) -> u8 {
        self.0.prefix_len()
    }

    pub fn covers(self, other: Self) -> bool {
        self.0.contains(&other.0)
    }
}

impl From<IpAddr> for Cidr {
    fn from(address: IpAddr) -> Self {
        Self(address.to_canonical().into())
    }
}

impl FromStr for Cidr {
    type Err = Invalid;

    fn from_str(written: &str) -> Result<Self, Invalid> {
        let text = written.trim();
        // `IpAddr` refuses leading zeros, which some programs read as octal.
        let (address, length) = text.split_once('/').map_or((text, None), |(address, length)| (address, Some(length)));
        let range = match (address.parse::<IpAddr>(), length) {
            (Ok(address), None) => return Ok(address.into()),
            (Ok(address), Some(length)) => length.parse().ok().and_then(|length| IpNet::new(address, length).ok()),
            (Err(_), _) => None,
        };
        match range {
            None => invalid!(
                "{} is not an address or a CIDR range; write one such as `10.0.0.0/8` or `2001:db8::/32`",
                quoted(written)
            ),
            Some(range) if range.addr().to_canonical() != range.addr() => {
                invalid!(
                    "{} would never match, since Envoy sees such a client as IPv4; write it as IPv4",
                    quoted(written)
                )
            }
            Some(range) if range.trunc() != range => invalid!(
                "{} has bits set beyond its prefix; write `{}` for the range, or `{}` for the one address",
                quoted(written),
                range.trunc(),
                range.addr()
            ),
            Some(range) => Ok(Self(range)),
        }
    }
}

impl fmt::Display for Cidr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// At least one of the two lists has an entry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IpFilter {
    /// An empty list allows every address that is not denied.
    pub allow: Vec<Cidr>,
    pub deny: Vec<Cidr>,
}

impl IpFilter {
    pub fn admits(&self, client: Cidr) -> bool {
        let has_client = |ranges: &[Cidr]| ranges.iter().any(|it| it.covers(client));
        (self.allow.is_empty() || has_client(&self.allow)) && !has_client(&self.deny)
    }
}
