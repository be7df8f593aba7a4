//! What reaches Envoy by SDS, so that it never stands in a route or a cluster.

use std::{fmt, sync::Arc};

use crate::common::Name;

/// Shows in no log, not even through `Debug`.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct SecretBytes(Arc<[u8]>);

impl SecretBytes {
    pub fn reveal(&self) -> &[u8] {
        &self.0
    }
}

impl From<&[u8]> for SecretBytes {
    fn from(bytes: &[u8]) -> Self {
        Self(bytes.into())
    }
}

impl fmt::Debug for SecretBytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[redacted]")
    }
}

/// An `owner` stands for one `auth` block of one resource.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SecretRef {
    SystemRoots,
    Roots(Name),
    /// The authorities of several objects together. The owner has a colon.
    Bundle {
        owner: Arc<str>,
        value: SecretBytes,
    },
    Certificate(Name),
    /// The certificate that Envoy presents to backends.
    ClientCertificate(Name),
    ClientSecret(Name),
    WrittenClientSecret {
        owner: u128,
        value: SecretBytes,
    },
    /// Logins with the same `purpose` accept each other's cookies.
    CookieKey {
        owner: u128,
        purpose: SecretBytes,
    },
}

impl SecretRef {
    pub fn sds_name(&self) -> String {
        match self {
            Self::SystemRoots => "roots/system".to_owned(),
            Self::Roots(secret) => format!("roots/{secret}"),
            Self::Bundle { owner, .. } => format!("roots/{owner}"),
            Self::Certificate(secret) => format!("certificate/{secret}"),
            Self::ClientCertificate(secret) => format!("client-certificate/{secret}"),
            Self::ClientSecret(secret) => format!("client-secret/{secret}"),
            Self::WrittenClientSecret { owner, .. } => format!("client-secret/{owner:032x}"),
            Self::CookieKey { owner, .. } => format!("cookie-key/{owner:032x}"),
        }
    }

    pub fn is_for_oauth2(&self) -> bool {
        matches!(self, Self::ClientSecret(_) | Self::WrittenClientSecret { .. } | Self::CookieKey { .. })
    }

    /// The certificates of authorities hold no key.
    pub fn is_ca_bundle(&self) -> bool {
        matches!(self, Self::SystemRoots | Self::Roots(_) | Self::Bundle { .. })
    }

    /// The Secret that a user named for it.
    pub fn stored_in(&self) -> Option<&Name> {
        match self {
            Self::Roots(secret)
            | Self::Certificate(secret)
            | Self::ClientCertificate(secret)
            | Self::ClientSecret(secret) => Some(secret),
            Self::SystemRoots | Self::Bundle { .. } | Self::WrittenClientSecret { .. } | Self::CookieKey { .. } => None,
        }
    }
}
