//! How a fleet ends TLS, and what it asks of a request's connection.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;

use super::{DnsName, Host, Name, SecretBytes, SecretUse};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TlsVersion {
    V1_0,
    V1_1,
    V1_2,
    V1_3,
}

/// What is absent is left to Envoy.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TlsSettings {
    pub min_version: Option<TlsVersion>,
    pub max_version: Option<TlsVersion>,
    pub ciphers: Vec<String>,
}

/// A chain and the key that matches it, which Envoy is sure to accept.
#[derive(Debug, PartialEq, Eq)]
pub struct Certificate {
    /// The key comes last.
    pub pem: SecretBytes,
    /// Each is exact, or starts with `*.`.
    pub names: Vec<Host>,
    pub expires: Timestamp,
    pub algorithm: KeyAlgorithm,
}

/// The algorithm of a certificate's key. Envoy can serve one name with a certificate of each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum KeyAlgorithm {
    Ecdsa,
    Rsa,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClientValidation {
    pub roots: Name,
    pub is_required: bool,
    /// Empty if any will do.
    pub allowed_names: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ClientCheck {
    Certificate(Arc<ClientValidation>),
    /// It was asked for and cannot be built, so every request answers 500.
    Closed,
}

impl ClientCheck {
    pub fn validation(&self) -> Option<&Arc<ClientValidation>> {
        if let Self::Certificate(validation) = self { Some(validation) } else { None }
    }
}

/// The names that one check applies to: a domain, or all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Zone {
    pub domain: Option<DnsName>,
    pub check: ClientCheck,
}

/// What a request must meet before any route of its host.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Guards {
    /// The innermost first. Only the first that holds a name applies to it.
    pub zones: Vec<Zone>,
    pub redirects_every_host: bool,
    pub https_hosts: BTreeSet<Host>,
    pub https_domains: Vec<DnsName>,
}

impl Guards {
    pub fn close(&mut self, domain: &DnsName) {
        let place = self
            .zones
            .iter()
            .take_while(|zone| zone.domain.as_ref().is_some_and(|it| it.as_str().len() > domain.as_str().len()));
        self.zones.insert(place.count(), Zone { domain: Some(domain.clone()), check: ClientCheck::Closed });
    }

    pub fn zone_of(&self, host: &Host) -> Option<&Zone> {
        self.zones.iter().find(|zone| zone.domain.as_ref().is_none_or(|domain| host.is_within(domain)))
    }
}

/// One kind of handshake. Its connections last as long as it does, whichever names lead to it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Handshake {
    /// There is at least one, and at most one of each key algorithm.
    pub certificates: Vec<Name>,
    pub validation: Option<Arc<ClientValidation>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Termination {
    /// The keys are server names. `*` stands for every other name, and for a client that sends none.
    pub handshakes: BTreeMap<Host, Handshake>,
    pub guards: Guards,
}

impl Termination {
    pub fn secrets(&self) -> BTreeSet<SecretUse> {
        let of_one = |it: &Handshake| {
            let roots = it.validation.as_ref().map(|validation| SecretUse::Roots(validation.roots.clone()));
            it.certificates.iter().cloned().map(SecretUse::Certificate).chain(roots).collect::<Vec<_>>()
        };
        self.handshakes.values().flat_map(of_one).collect()
    }
}
