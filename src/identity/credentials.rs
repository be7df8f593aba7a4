//! A fleet's client certificate, in the form in which its Envoys store it.

use std::time::Duration;

use jiff::Timestamp;
use x509_parser::{
    certificate::X509Certificate, oid_registry::OID_X509_EXT_AUTHORITY_KEY_IDENTIFIER, parse_x509_certificate,
};

use crate::{
    ir::{SecretBytes, Subject},
    pem,
};

pub struct Credentials {
    /// The chain and the key are one file, so that they change together.
    pub identity: SecretBytes,
    pub roots: String,
}

impl Credentials {
    /// Returns the certificate's subject, its issuer, and the time at which it is due for renewal.
    fn examine(&self) -> Option<((Subject, Vec<u8>), Timestamp)> {
        let chain = pem::read_certificates(self.identity.reveal())?;
        let (_, leaf) = parse_x509_certificate(&chain[0]).ok()?;
        let signer = leaf.get_extension_unique(&OID_X509_EXT_AUTHORITY_KEY_IDENTIFIER).ok()??.value;
        Some(((Subject::of_certificate(&leaf)?, [leaf.issuer().as_raw(), signer].concat()), renewal_time(&leaf)))
    }

    pub fn renew_at(&self) -> Option<Timestamp> {
        Some(self.examine()?.1)
    }

    /// Tells whether these credentials can stay in use rather than be replaced with `fresh`.
    pub fn is_as_good_as(&self, fresh: &Self) -> bool {
        let both = self.examine().zip(fresh.examine());
        self.roots == fresh.roots
            && both.is_some_and(|((own_names, renew_at), (fresh_names, _))| {
                own_names == fresh_names && Timestamp::now() < renew_at
            })
    }
}

/// Returns the time at which a certificate that fleetgate issued has a third of its lifetime left.
pub fn renewal_time(certificate: &X509Certificate) -> Timestamp {
    let made = certificate.validity().not_before.timestamp().saturating_add_unsigned(BACKDATING.as_secs());
    let expires = expiry(certificate).as_second();
    Timestamp::from_second(expires - expires.saturating_sub(made) / 3).unwrap_or_default()
}

/// A certificate is valid from this long before it is issued, to allow for clock skew.
pub const BACKDATING: Duration = Duration::from_secs(3600);

pub fn expiry(certificate: &X509Certificate) -> Timestamp {
    Timestamp::from_second(certificate.validity().not_after.timestamp()).unwrap_or(Timestamp::MAX)
}
