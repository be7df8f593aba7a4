//! Decides which certificates, keys and CA bundles Envoy would accept, and re-encodes them for Envoy.
//!
//! `tests/e2e/certificates` checks these rules against real Envoys. No error quotes anything from a file.

mod blocks;
mod der;
mod key;
mod x509;

use std::sync::{Arc, LazyLock};

use rustls::{crypto::CryptoProvider, pki_types::CertificateDer};

use self::{
    blocks::Block,
    key::{PrivateKey, PublicKey},
    x509::X509,
};
use crate::ir::{Certificate, Host, KeyAlgorithm, SecretBytes};

#[expect(deprecated, reason = "the Kubernetes client already uses ring, and its successor takes minutes more to build")]
pub fn crypto() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

pub fn certificates(all: &[CertificateDer]) -> String {
    all.iter().map(|der| blocks::write("CERTIFICATE", der)).collect()
}

/// Reads certificates for the connection to fleetgate, which both Envoy and fleetgate's own TLS library must
/// understand. The error completes "the file …".
pub fn control_plane_certificates(file: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    let check = |(block, number): (CertificateBlock, usize)| {
        let der = CertificateDer::from(block.der);
        let problem = match rustls::RootCertStore::empty().add(der.clone()) {
            _ if block.with_trust_settings.is_some() => "has trust settings; remove them with `openssl x509`",
            Ok(()) => return Ok(der),
            Err(_) => {
                "fleetgate's own TLS cannot use; have it issued again without unusual fields or critical extensions"
            }
        };
        Err(format!("has a certificate, number {number}, that {problem}"))
    };
    let all = certificate_blocks(file)?;
    // Blocks with trust settings are skipped if there are others, since only Envoy could obey the settings.
    let has_plain = all.iter().any(|block| block.with_trust_settings.is_none());
    all.into_iter().zip(1..).filter(|(block, _)| !has_plain || block.with_trust_settings.is_none()).map(check).collect()
}

pub fn read_certificates(file: &[u8]) -> Option<Vec<CertificateDer<'static>>> {
    control_plane_certificates(file).ok()
}

/// A certificate that Envoy can parse.
struct CertificateBlock {
    der: Vec<u8>,
    /// For a `TRUSTED CERTIFICATE` block, this holds the whole content, including the trust settings.
    with_trust_settings: Option<Vec<u8>>,
}

impl CertificateBlock {
    fn read(block: &Block) -> Result<Self, String> {
        let content = block.der()?;
        let certificate = if block.has_trust_settings() {
            let der = x509::without_trust_settings(&content).ok_or_else(|| malformed("its DER encoding"))?;
            Self { der: der.to_vec(), with_trust_settings: Some(content) }
        } else {
            Self { der: content, with_trust_settings: None }
        };
        X509::parse(&certificate.der).map_err(malformed)?;
        Ok(certificate)
    }
}

fn malformed(part: &str) -> String {
    format!("cannot be read by Envoy, because {part} is malformed; use an intact copy, or have it issued again")
}

/// Returns at least one certificate. The error completes "the file …".
fn certificate_blocks(file: &[u8]) -> Result<Vec<CertificateBlock>, String> {
    let read = |(block, number)| {
        CertificateBlock::read(&block).map_err(|problem| format!("has a certificate, number {number}, that {problem}"))
    };
    let found = blocks::read(file).into_iter().filter(Block::is_certificate);
    let all: Vec<_> = found.zip(1..).map(read).collect::<Result<_, _>>()?;
    if all.is_empty() { Err(blocks::describe_lack(file, "certificate")) } else { Ok(all) }
}

/// Re-encodes a CA bundle, so that Envoy gets nothing that fleetgate did not check, and no stray private key. The error
/// completes "the file …".
pub fn ca_bundle(file: &[u8]) -> Result<SecretBytes, String> {
    let write = |block: &CertificateBlock| match &block.with_trust_settings {
        // The settings may reject the authority, so dropping them could widen the trust.
        Some(content) => blocks::write("TRUSTED CERTIFICATE", content),
        None => blocks::write("CERTIFICATE", &block.der),
    };
    Ok(certificate_blocks(file)?.iter().map(write).collect::<String>().as_bytes().into())
}

/// A chain and its key, which Envoy can present to a backend.
#[derive(Clone, Debug)]
pub struct KeyPair {
    pub certificate: Arc<Certificate>,
    /// This gives the reason if Envoy cannot present the certificate to clients. Envoy has stricter rules for a
    /// server's certificate.
    pub server_problem: Option<&'static str>,
}

/// Reads the entries `tls.crt` and `tls.key` of a Secret. The error is a sentence with the cause and the remedy.
pub fn key_pair(chain_file: &[u8], key_file: &[u8]) -> Result<KeyPair, String> {
    let chain = certificate_blocks(chain_file).map_err(|problem| format!("`tls.crt` {problem}"))?;
    let key = blocks::read(key_file).into_iter().filter(Block::is_private_key).min_by_key(Block::is_encrypted);
    let key = key.ok_or_else(|| format!("`tls.key` {}", blocks::describe_lack(key_file, "private key")))?;
    let key = PrivateKey::read(&key).map_err(|problem| format!("`tls.key` holds {problem}"))?;

    let parsed: Vec<_> = chain.iter().map(|block| X509::parse(&block.der)).collect::<Result<_, _>>()?;
    let has_the_key = |it: &X509| PublicKey::of_certificate(&it.public_key).is_ok_and(|public| key.belongs_to(&public));
    if let Some(index @ 1..) = parsed.iter().position(has_the_key) {
        return Err(format!(
            "`tls.crt` is in the wrong order, since `tls.key` belongs to its certificate number {}; \
             put that one first, and its issuers after it",
            index + 1
        ));
    }
    let leaf = &parsed[0];
    let public_key = PublicKey::of_certificate(&leaf.public_key)
        .map_err(|problem| format!("the first certificate of `tls.crt` has {problem}"))?;
    if !key.belongs_to(&public_key) {
        return Err("`tls.key` does not match any certificate of `tls.crt`; \
            use the key for which the certificate was issued"
            .into());
    }
    let algorithm = match public_key {
        PublicKey::Ecdsa { .. } => check_key_usage(leaf).map(|()| KeyAlgorithm::Ecdsa)?,
        // Among the certificates of one name, Envoy only tells ECDSA from the rest, so Ed25519 counts as RSA.
        PublicKey::Rsa { .. } | PublicKey::Ed25519(_) => KeyAlgorithm::Rsa,
    };

    let chain_pem: String = chain.iter().map(|block| blocks::write("CERTIFICATE", &block.der)).collect();
    let pem = (chain_pem + &key.pem).as_bytes().into();
    let certificate = Certificate { pem, names: host_names(leaf), expires: leaf.expires, algorithm };
    Ok(KeyPair { certificate: Arc::new(certificate), server_problem: server_problem(leaf) })
}

/// Envoy checks the key usage of ECDSA certificates only.
fn check_key_usage(leaf: &X509) -> Result<(), &'static str> {
    match leaf.allows_signatures() {
        Some(true) => Ok(()),
        Some(false) => Err("its key usage lacks `digitalSignature`, which Envoy requires of an ECDSA certificate; \
            have it issued again with that usage"),
        None => Err("its key usage extension is malformed; have it issued again"),
    }
}

fn server_problem(leaf: &X509) -> Option<&'static str> {
    let is_name = |name: &der::Element| matches!(name.tag, x509::DNS_NAME | x509::URI | x509::IP_ADDRESS);
    match leaf.common_name() {
        Some([]) => Some("its common name is empty; have it issued again with a common name, or without that field"),
        None if !leaf.alternative_names().iter().any(is_name) => Some(
            "it has neither a common name nor a DNS name, IP address or URI as a subject alternative name; \
             have it issued again with a DNS name",
        ),
        _ => leaf.must_staple().then_some(
            "it requires OCSP stapling, which fleetgate does not support; have it issued again without Must-Staple",
        ),
    }
}

fn host_names(leaf: &X509) -> Vec<Host> {
    let dns_names = leaf.alternative_names().into_iter().filter(|name| name.tag == x509::DNS_NAME);
    dns_names
        .filter_map(|name| str::from_utf8(name.content).ok())
        .filter(|name| !name.strip_prefix("*.").unwrap_or(name).contains('*'))
        .filter_map(|name| name.parse::<Host>().ok())
        .filter(|name| name.as_str() != "*")
        .collect()
}

/// Splits the PEM of a [`Certificate`] into the chain and the key.
pub fn split_off_key(pem: &[u8]) -> (&[u8], &[u8]) {
    pem.split_at(memchr::memmem::rfind(pem, b"-----BEGIN").unwrap_or(0))
}

/// Returns the root certificates of this machine, or those in `$SSL_CERT_FILE`, which are read only once. fleetgate
/// does not know where an Envoy keeps its own roots, and naming a file that the Envoy lacks would make it reject the
/// cluster.
pub fn system_roots() -> Option<SecretBytes> {
    static ROOTS: LazyLock<Option<SecretBytes>> = LazyLock::new(|| {
        let mut found = rustls_native_certs::load_native_certs().certs;
        found.retain(|der| X509::parse(der).is_ok());
        found.sort_by(|a, b| a[..].cmp(b));
        (!found.is_empty()).then(|| certificates(&found).as_bytes().into())
    });
    ROOTS.clone()
}
