//! The host names that routes match, and the DNS names by which upstreams are looked up.

use std::{fmt, net::Ipv6Addr, str::FromStr, sync::Arc};

use crate::common::{
    Invalid, invalid,
    text::{quoted, split_port},
};

const MAX_NAME_LEN: usize = 253;
const MAX_LABEL_LEN: usize = 63;

/// A lower-case DNS name, with its trailing dot if it was written with one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DnsName(Arc<str>);

impl DnsName {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Returns the name without a trailing dot.
    pub fn relative(&self) -> &str {
        self.0.trim_end_matches('.')
    }

    /// Tells whether `name` is this domain or a subdomain of it.
    fn contains(&self, name: &str) -> bool {
        name.trim_end_matches('.')
            .strip_suffix(self.relative())
            .is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    }

    pub fn is_within(&self, domain: &Self) -> bool {
        domain.contains(&self.0)
    }
}

impl FromStr for DnsName {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.contains('*') {
            return invalid!("{} holds a wildcard; write the plain name, without `*`", quoted(text));
        }
        check_name(text, text)?;
        Ok(Self(text.to_ascii_lowercase().into()))
    }
}

impl fmt::Display for DnsName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// One entry of `hosts`: `*`, a name, an IP address, or a name with `*` at one end. It is kept in lower case, because
/// Envoy rejects a route table whose domains differ only in case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Host(Arc<str>);

impl Host {
    pub fn any() -> Self {
        Self("*".into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Parses the value of a `Host` header, which may have a port. The result serves only as such a value.
    pub fn with_port(text: &str) -> Result<Self, Invalid> {
        let (name, port) = split_port(text);
        match (name.parse::<Self>()?, port.strip_prefix(':').map(str::parse::<u16>)) {
            (name, None | Some(Ok(_))) if !name.is_wildcard() => Ok(Self(format!("{name}{port}").into())),
            _ => invalid!("{} is not a host; write one name, with or without a port", quoted(text)),
        }
    }

    /// Returns the host without the brackets of an IPv6 address, as a socket address needs it.
    pub fn unbracketed(&self) -> &str {
        self.0.trim_matches(['[', ']'])
    }

    pub fn is_wildcard(&self) -> bool {
        self.0.contains('*')
    }

    /// Tells whether every name that this host matches is `domain` or a subdomain of it.
    pub fn is_within(&self, domain: &DnsName) -> bool {
        domain.contains(&self.0)
    }

    /// Tells whether some name that this host matches may be `domain` or a subdomain of it.
    pub fn may_reach(&self, domain: &DnsName) -> bool {
        self.is_within(domain)
            || self.0.ends_with('*')
            || self.0.strip_prefix('*').is_some_and(|end| domain.relative().ends_with(end))
    }

    /// Tells whether this host matches every name that `other` matches.
    pub fn covers(&self, other: &Self) -> bool {
        let by_end = self.0.strip_prefix('*').is_some_and(|end| other.0.ends_with(end));
        self == other || by_end || self.0.strip_suffix('*').is_some_and(|start| other.0.starts_with(start))
    }

    /// Returns this host, then each `*.` wildcard that covers it, the most specific first, and then `*`.
    pub fn with_covering_wildcards(&self) -> Vec<Self> {
        let parents = self.0.match_indices('.').map(|(at, _)| Self(format!("*{}", &self.0[at..]).into()));
        let mut all: Vec<_> = [self.clone()].into_iter().chain(parents).chain([Self::any()]).collect();
        all.dedup();
        all
    }

    /// Returns each name that this host [is within](Self::is_within), the longest first.
    pub fn enclosing_names(&self) -> impl Iterator<Item = &str> {
        [&*self.0].into_iter().chain(self.0.match_indices('.').map(|(at, _)| &self.0[at + 1..]))
    }

    /// Returns the labels from the last to the first, each followed by a dot. The names within a domain then start with that
    /// domain's text, and so are neighbours in a sorted map.
    pub fn reversed(&self) -> String {
        self.0.rsplit('.').flat_map(|label| [label, "."]).collect()
    }

    /// Returns the name that a wildcard certificate needs in order to cover this host.
    pub fn wildcard_above(&self) -> Option<Self> {
        self.0.split_once('.').map(|(_, parent)| Self(format!("*.{parent}").into()))
    }
}

impl From<&DnsName> for Host {
    fn from(name: &DnsName) -> Self {
        Self(name.relative().into())
    }
}

impl FromStr for Host {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let unbracketed = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        if let Ok(address) = unbracketed.unwrap_or(text).parse::<Ipv6Addr>() {
            return Ok(Self(format!("[{address}]").into()));
        }
        let stars = text.matches('*').count();
        if stars > 1 || (stars == 1 && !text.starts_with('*') && !text.ends_with('*')) {
            return invalid!("{} has a misplaced `*`; use one, at the start or at the end", quoted(text));
        }
        check_name(&text.replace('*', "x"), text)?;
        // Listeners strip a request's trailing dot before matching.
        let name = text.strip_suffix('.').filter(|name| *name != "*").unwrap_or(text);
        Ok(Self(name.to_ascii_lowercase().into()))
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

fn check_name(name: &str, written: &str) -> Result<(), Invalid> {
    let name = name.strip_suffix('.').unwrap_or(name);
    // Underscores are not in RFC 1123, but Compose and internal zones use them.
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
    let problem = if name.contains('/') {
        "is a URL or has a path; write only the host name"
    } else if name.contains(':') {
        "has a port; write only the host name"
    } else if !name.is_ascii() {
        "is not ASCII; write an international name in its `xn--` form"
    } else if !name.chars().all(is_allowed) {
        "is not a host name; use only letters, digits, `-`, `_` and `.`"
    } else if name.split('.').any(str::is_empty) {
        "is empty or has an empty part; write a name such as `shop.example.com`"
    } else if name.len() > MAX_NAME_LEN || name.split('.').any(|label| label.len() > MAX_LABEL_LEN) {
        "is too long; keep it within 253 characters, and each part within 63"
    } else {
        return Ok(());
    };
    invalid!("{} {problem}", quoted(written))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_are_lower_cased_and_ipv6_is_bracketed() {
        for (written, parsed) in
            [("A.Test", "a.test"), ("*-Api.a.test", "*-api.a.test"), ("a.*", "a.*"), ("0::1", "[::1]")]
        {
            assert_eq!(written.parse::<Host>().unwrap().as_str(), parsed);
        }
    }

    #[test]
    fn bad_hosts_name_their_cause() {
        for (written, cause) in [
            ("a.test:80", "port"),
            ("https://a.test", "URL"),
            ("a.*.test", "misplaced"),
            ("*.a.*", "misplaced"),
            ("a\n.test", "not a host name"),
            ("", "empty"),
            ("bücher.test", "xn--"),
        ] {
            let message = written.parse::<Host>().unwrap_err().0;
            assert!(message.contains(cause), "{written:?}: {message}");
        }
    }

    #[test]
    fn a_host_is_within_a_domain_only_if_all_its_names_are() {
        let domain: DnsName = "a.test".parse().unwrap();
        let within = |host: &str| host.parse::<Host>().unwrap().is_within(&domain);
        assert!(["a.test", "x.a.test", "*.a.test", "*-x.a.test", "a.test."].into_iter().all(within));
        assert!(!["*", "*a.test", "xa.test", "a.test.*", "*.test", "test"].into_iter().any(within));
    }
}
