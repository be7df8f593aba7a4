//! Certificates, and the settings with which a listener terminates TLS.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Host, SecretBytes, SecretRef};
use crate::common::Name;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TlsVersion {
    V1_0,
    V1_1,
    V1_2,
    V1_3,
}

/// The TLS versions and ciphers of a listener or a cluster. A setting that is absent keeps Envoy's default.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct TlsSettings {
    pub min_version: Option<TlsVersion>,
    pub max_version: Option<TlsVersion>,
    pub ciphers: Vec<String>,
}

/// A chain and the key that matches it, which Envoy is sure to accept.
#[derive(Debug, PartialEq, Eq)]
pub struct Certificate {
    /// The PEM holds the chain, followed by the private key.
    pub pem: SecretBytes,
    /// Each name is exact, or starts with `*.`.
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

/// The TLS settings of one filter chain.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DownstreamTls {
    /// These are the names of Secrets. There is at least one.
    pub certificates: Vec<Name>,
    pub client_validation: Option<Arc<ClientValidation>>,
}

impl DownstreamTls {
    pub fn secrets(&self) -> impl Iterator<Item = SecretRef> {
        let roots = self.client_validation.as_ref().map(|it| it.roots.clone());
        self.certificates.iter().cloned().map(SecretRef::Certificate).chain(roots)
    }

    /// Tells whether a client's certificate, if it shows one, is sure to come from the named authorities.
    pub fn verifies_clients(&self) -> bool {
        self.client_validation.as_ref().is_some_and(|it| it.mode != ClientValidationMode::AllowUntrusted)
    }
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClientValidation {
    pub roots: SecretRef,
    pub mode: ClientValidationMode,
    /// Any subject alternative name will do if this is empty.
    pub allowed_names: Vec<String>,
    /// A chain may have this many certificates below its root.
    pub max_depth: Option<u32>,
}

impl ClientValidation {
    pub fn is_required(&self) -> bool {
        self.mode == ClientValidationMode::Required
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ClientValidationMode {
    /// A client may show no certificate, but one that it shows must be valid.
    Optional,
    Required,
    /// Envoy asks for a certificate, and accepts any or none.
    AllowUntrusted,
}
