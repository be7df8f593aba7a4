//! Certificates as Envoy takes them.

use std::sync::LazyLock;

use base64::{Engine, prelude::BASE64_STANDARD};
use rustls::pki_types::CertificateDer;

use crate::model::SecretBytes;

pub fn is_certificate(der: &CertificateDer) -> bool {
    x509_parser::parse_x509_certificate(der).is_ok_and(|(rest, _)| rest.is_empty())
        && rustls::RootCertStore::empty().add(der.clone()).is_ok()
}

pub fn certificates(all: &[CertificateDer]) -> String {
    const BYTES_PER_LINE: usize = 48;
    let one = |der: &CertificateDer| {
        let lines: String = der.chunks(BYTES_PER_LINE).map(|chunk| BASE64_STANDARD.encode(chunk) + "\n").collect();
        format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
    };
    all.iter().map(one).collect()
}

/// Those of this machine, or of `$SSL_CERT_FILE`, read once. Where an Envoy keeps its own is unknown, and
/// naming a file that it lacks would make it reject the cluster.
pub fn system_roots() -> Option<SecretBytes> {
    static ROOTS: LazyLock<Option<SecretBytes>> = LazyLock::new(|| {
        let mut found = rustls_native_certs::load_native_certs().certs;
        found.retain(is_certificate);
        found.sort_by(|a, b| a[..].cmp(b));
        (!found.is_empty()).then(|| certificates(&found).as_bytes().into())
    });
    ROOTS.clone()
}
