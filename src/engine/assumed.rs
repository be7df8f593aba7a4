//! The certificates that a review assumes in place of Secrets that are not among its manifests.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;

use crate::{
    common::Name,
    ir::{Certificate, Host, KeyAlgorithm, SecretBytes},
};

/// These certificates have no key, so an engine that uses them must never serve an Envoy.
pub struct AssumedSecrets {
    known: BTreeMap<Name, Arc<Certificate>>,
    /// This certificate has no names, and is assumed to have each one that it is needed for.
    unknown: Arc<Certificate>,
}

impl AssumedSecrets {
    /// `known` gives the names and the algorithm of the certificates for which another source tells them.
    pub fn new(known: impl IntoIterator<Item = (Name, Vec<Host>, KeyAlgorithm)>) -> Self {
        let certificate = |names, algorithm| {
            Arc::new(Certificate { pem: SecretBytes::default(), names, expires: Timestamp::MAX, algorithm })
        };
        Self {
            known: known
                .into_iter()
                .map(|(secret, names, algorithm)| (secret, certificate(names, algorithm)))
                .collect(),
            unknown: certificate(Vec::new(), KeyAlgorithm::Rsa),
        }
    }

    pub fn certificate(&self, secret: &Name) -> &Arc<Certificate> {
        self.known.get(secret).unwrap_or(&self.unknown)
    }
}
