//! Certificates as Envoy takes them.

use std::sync::{Arc, LazyLock};

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use rustls::{
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};
use x509_parser::{extensions::GeneralName, parse_x509_certificate, public_key::PublicKey};

use crate::model::{Certificate, Host, KeyAlgorithm, SecretBytes};

/// Envoy rejects a certificate that must come with an OCSP answer, and does not.
const MUST_STAPLE: &str = "1.3.6.1.5.5.7.1.24";

#[expect(deprecated, reason = "the Kubernetes client already uses ring, and its successor takes minutes more to build")]
pub fn crypto() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

pub fn is_certificate(der: &CertificateDer) -> bool {
    parse_x509_certificate(der).is_ok_and(|(rest, _)| rest.is_empty())
        && rustls::RootCertStore::empty().add(der.clone()).is_ok()
}

fn block(label: &str, der: &[u8]) -> String {
    const BYTES_PER_LINE: usize = 48;
    let lines: String = der.chunks(BYTES_PER_LINE).map(|chunk| BASE64_STANDARD.encode(chunk) + "\n").collect();
    format!("-----BEGIN {label}-----\n{lines}-----END {label}-----\n")
}

pub fn certificates(all: &[CertificateDer]) -> String {
    all.iter().map(|der| block("CERTIFICATE", der)).collect()
}

/// `None` unless there is at least one, and all are sound.
pub fn read_certificates(text: &[u8]) -> Option<Vec<CertificateDer<'static>>> {
    let all: Vec<_> = CertificateDer::pem_slice_iter(text).collect::<Result<_, _>>().ok()?;
    (!all.is_empty() && all.iter().all(is_certificate)).then_some(all)
}

/// The error completes "the certificate of this Secret …", and quotes nothing.
pub fn server_certificate(chain: &[u8], key: &[u8]) -> Result<Certificate, &'static str> {
    const UNREADABLE: &str = "is not one or more PEM certificates";
    let chain = read_certificates(chain).ok_or(UNREADABLE)?;
    let key =
        PrivateKeyDer::from_pem_slice(key).map_err(|_| "has a `tls.key` that is no PEM key, or an encrypted one")?;
    let (_, leaf) = parse_x509_certificate(&chain[0]).map_err(|_| UNREADABLE)?;
    let is_supported = matches!(leaf.public_key().parsed(), Ok(PublicKey::RSA(_) | PublicKey::EC(_)));
    let signer = crypto().key_provider.load_private_key(key.clone_key()).ok().filter(|_| is_supported);
    let signer = signer.ok_or("needs a key of RSA with 2048 to 4096 bits, or of ECDSA with P-256 or P-384")?;
    CertifiedKey::new(chain.clone(), signer).keys_match().map_err(|_| "does not match `tls.key`")?;
    if leaf.extensions().iter().any(|extension| extension.oid.to_id_string() == MUST_STAPLE) {
        return Err("requires OCSP stapling, which is not supported");
    }
    let alternatives = leaf.subject_alternative_name().ok().flatten();
    let names = alternatives.iter().flat_map(|it| &it.value.general_names).filter_map(|name| match name {
        GeneralName::DNSName(name) if !name.strip_prefix("*.").unwrap_or(name).contains('*') => {
            name.parse::<Host>().ok()
        }
        _ => None,
    });
    let names: Vec<_> = names.filter(|name| name.as_str() != "*").collect();
    if alternatives.is_none() && leaf.subject().iter_common_name().next().is_none() {
        return Err("has neither a common name nor a subject alternative name");
    }
    let label = match key {
        PrivateKeyDer::Pkcs1(_) => "RSA PRIVATE KEY",
        PrivateKeyDer::Sec1(_) => "EC PRIVATE KEY",
        _ => "PRIVATE KEY",
    };
    // Written anew, so that Envoy gets nothing that we did not check.
    let pem = (certificates(&chain) + &block(label, key.secret_der())).as_bytes().into();
    let expires = Timestamp::from_second(leaf.validity().not_after.timestamp()).unwrap_or(Timestamp::MAX);
    let is_rsa = matches!(leaf.public_key().parsed(), Ok(PublicKey::RSA(_)));
    Ok(Certificate { pem, names, expires, algorithm: if is_rsa { KeyAlgorithm::Rsa } else { KeyAlgorithm::Ecdsa } })
}

/// The chain and the key of a [`Certificate`].
pub fn split_off_key(pem: &[u8]) -> (&[u8], &[u8]) {
    pem.split_at(memchr::memmem::rfind(pem, b"-----BEGIN").unwrap_or(0))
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
