//! The secrets that reach Envoy by SDS, so that their values never appear in a route or a cluster.

use std::{fmt, sync::Arc};

use crate::common::Name;

/// Bytes that never appear in a log, not even through `Debug`.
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

/// A reference to one SDS secret. A numeric `owner` identifies one `auth` block of one resource.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SecretRef {
    SystemRoots,
    Roots(Name),
    /// This is the CA certificates of several objects joined together. The owner contains a colon, so it cannot collide
    /// with the name of a Secret.
    Bundle {
        owner: Arc<str>,
        value: SecretBytes,
    },
    Certificate(Name),
    /// Envoy presents this certificate to backends.
    ClientCertificate(Name),
    ClientSecret(Name),
    /// This and the next two hold an encoded [`super::credential_table::CredentialTable`].
    Passwords(Name),
    /// Each entry of the Secret is one user's hash.
    PasswordMap(Name),
    ApiKeys(Name),
    WrittenClientSecret {
        owner: u128,
        value: SecretBytes,
    },
    /// OAuth2 filters with the same `purpose` accept each other's cookies.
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
            Self::Passwords(secret) => format!("passwords/{secret}"),
            Self::PasswordMap(secret) => format!("password-map/{secret}"),
            Self::ApiKeys(secret) => format!("api-keys/{secret}"),
            Self::WrittenClientSecret { owner, .. } => format!("client-secret/{owner:032x}"),
            Self::CookieKey { owner, .. } => format!("cookie-key/{owner:032x}"),
        }
    }

    /// Tells whether an HTTP filter uses the secret. Envoy calls such a secret generic.
    pub fn is_generic(&self) -> bool {
        self.is_credential_table()
            || matches!(self, Self::ClientSecret(_) | Self::WrittenClientSecret { .. } | Self::CookieKey { .. })
    }

    pub fn is_credential_table(&self) -> bool {
        matches!(self, Self::Passwords(_) | Self::PasswordMap(_) | Self::ApiKeys(_))
    }

    /// Tells whether the secret holds only CA certificates, and so no private key.
    pub fn is_ca_bundle(&self) -> bool {
        matches!(self, Self::SystemRoots | Self::Roots(_) | Self::Bundle { .. })
    }

    /// Returns every reference that is [stored in](Self::stored_in) this Secret.
    pub fn all_stored_in(secret: &Name) -> [Self; 7] {
        [
            Self::Roots,
            Self::Certificate,
            Self::ClientCertificate,
            Self::ClientSecret,
            Self::Passwords,
            Self::PasswordMap,
            Self::ApiKeys,
        ]
        .map(|it| it(secret.clone()))
    }

    /// Returns the Kubernetes Secret that holds the value, if the user named one.
    pub fn stored_in(&self) -> Option<&Name> {
        match self {
            Self::Roots(secret)
            | Self::Certificate(secret)
            | Self::ClientCertificate(secret)
            | Self::ClientSecret(secret)
            | Self::Passwords(secret)
            | Self::PasswordMap(secret)
            | Self::ApiKeys(secret) => Some(secret),
            Self::SystemRoots | Self::Bundle { .. } | Self::WrittenClientSecret { .. } | Self::CookieKey { .. } => None,
        }
    }
}
