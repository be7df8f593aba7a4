//! The certificate authority that signs fleetgate's xDS server certificate and the fleets' certificates.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PublicKeyData, SanType,
};
use rustls::{
    RootCertStore, ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, UnixTime},
    server::{NoServerSessionStorage, WebPkiClientVerifier, danger::ClientCertVerifier},
};
use time::OffsetDateTime;
use x509_parser::parse_x509_certificate;

use super::{
    Credentials,
    credentials::{BACKDATING, expiry, renewal_time},
};
use crate::{
    compile::Secret,
    ir::{SERVER_NAME, SecretBytes, Subject},
    pem,
};

const AUTHORITY_LIFETIME: Duration = Duration::from_secs(20 * 365 * 86_400);

/// An authority as it is stored, in PEM.
#[derive(Clone, PartialEq)]
pub struct Material {
    pub chain: Vec<u8>,
    pub key: SecretBytes,
    /// Further authorities that are trusted, for example while one authority replaces another.
    pub others: Vec<u8>,
}

impl Material {
    pub fn generate() -> anyhow::Result<Self> {
        let key = KeyPair::generate()?;
        let mut params = params(&format!("fleetgate xDS {}", Timestamp::now()), AUTHORITY_LIFETIME);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let chain = params.self_signed(&key)?.pem().into_bytes();
        Ok(Self { chain, key: key.serialize_pem().as_bytes().into(), others: Vec::new() })
    }

    /// Reads the material through `entry`, which returns the content of the named file or Secret key, or no bytes if
    /// that is absent.
    pub fn from_entries(entry: impl Fn(&str) -> anyhow::Result<Vec<u8>>) -> anyhow::Result<Self> {
        Ok(Self { chain: entry(Secret::CHAIN)?, key: entry(Secret::KEY)?[..].into(), others: entry(Secret::ROOTS)? })
    }

    pub fn entries(&self) -> [(&str, &[u8]); 2] {
        [(Secret::CHAIN, &self.chain), (Secret::KEY, self.key.reveal())]
    }
}

fn params(common_name: &str, lifetime: Duration) -> CertificateParams {
    let (mut params, now) = (CertificateParams::default(), OffsetDateTime::now_utc());
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    (params.not_before, params.not_after) = (now - BACKDATING, now + lifetime);
    params
}

pub struct Authority {
    pub material: Material,
    pub expires: Timestamp,
    issuer: Issuer<'static, KeyPair>,
    chain: Vec<CertificateDer<'static>>,
    trusted: Vec<CertificateDer<'static>>,
}

impl Authority {
    pub fn read(material: Material) -> anyhow::Result<Self> {
        let chain =
            pem::read_certificates(&material.chain).context("its `tls.crt` is not one or more PEM certificates")?;
        let key = str::from_utf8(material.key.reveal()).ok().and_then(|text| KeyPair::from_pem(text).ok());
        let key = key.context("its `tls.key` is not a PKCS#8 key; convert it with `openssl pkcs8 -topk8 -nocrypt`")?;
        let (_, own) = parse_x509_certificate(&chain[0])?;
        ensure!(own.is_ca(), "its `tls.crt` is not a CA certificate; use a certificate with `CA:TRUE`");
        ensure!(own.validity().is_valid(), "its `tls.crt` has expired, or is not yet valid; renew it");
        ensure!(
            *own.public_key().subject_public_key.data == *key.der_bytes(),
            "its `tls.key` does not match `tls.crt`"
        );

        let mut trusted = match &material.others[..] {
            [] => Vec::new(),
            others => pem::read_certificates(others).context("its `ca.crt` is not one or more PEM certificates")?,
        };
        trusted.push(chain[0].clone());
        trusted.sort_by(|a, b| a[..].cmp(b));
        trusted.dedup();
        Ok(Self { expires: expiry(&own), issuer: Issuer::from_ca_cert_der(&chain[0], key)?, chain, trusted, material })
    }

    /// Returns the roots that a fleet's Envoys trust: the fleet's `caBundle` if it has one, or else the trusted
    /// authorities.
    pub fn roots(&self, ca_bundle: Option<&String>) -> String {
        ca_bundle.cloned().unwrap_or_else(|| pem::certificates(&self.trusted))
    }

    pub fn issue(
        &self,
        subject: &Subject,
        ca_bundle: Option<&String>,
        lifetime: Duration,
    ) -> anyhow::Result<Credentials> {
        let name = SanType::URI(subject.uri().try_into()?);
        // Each end of a tunnel acts as a server to the other. The certificate's only name is a URI, so it cannot be
        // used to impersonate fleetgate.
        let purposes = vec![ExtendedKeyUsagePurpose::ClientAuth, ExtendedKeyUsagePurpose::ServerAuth];
        let (chain, key) = self.sign(params("fleetgate fleet", lifetime), name, purposes)?;
        let identity = (pem::certificates(&chain) + &key.serialize_pem()).as_bytes().into();
        Ok(Credentials { identity, roots: self.roots(ca_bundle) })
    }

    fn sign(
        &self,
        mut params: CertificateParams,
        name: SanType,
        purposes: Vec<ExtendedKeyUsagePurpose>,
    ) -> anyhow::Result<(Vec<CertificateDer<'static>>, KeyPair)> {
        (params.subject_alt_names, params.extended_key_usages) = (vec![name], purposes);
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let leaf = params.signed_by(&key, &self.issuer)?.into();
        Ok(([leaf].into_iter().chain(self.chain.iter().cloned()).collect(), key))
    }
}

/// The xDS server certificate of one replica. It is never stored.
pub struct ServerIdentity {
    pub authority: Authority,
    pub config: Arc<ServerConfig>,
    pub expires: Timestamp,
    renew_at: Timestamp,
    verifier: Arc<dyn ClientCertVerifier>,
}

impl ServerIdentity {
    pub(super) fn new(authority: Authority, lifetime: Duration) -> anyhow::Result<Self> {
        let name = SanType::DnsName(SERVER_NAME.try_into()?);
        let (chain, key) =
            authority.sign(params(SERVER_NAME, lifetime), name, vec![ExtendedKeyUsagePurpose::ServerAuth])?;
        let (_, leaf) = parse_x509_certificate(&chain[0])?;
        let (expires, renew_at) = (expiry(&leaf), renewal_time(&leaf));

        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(authority.trusted.iter().cloned());
        // A caller without a certificate may have a token.
        let verifier =
            WebPkiClientVerifier::builder_with_provider(roots.into(), pem::crypto()).allow_unauthenticated().build()?;
        let mut config = ServerConfig::builder_with_provider(pem::crypto())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier.clone())
            .with_single_cert(chain, PrivateKeyDer::Pkcs8(key.serialize_der().into()))?;
        config.alpn_protocols = vec![b"h2".to_vec()];
        // A resumed session would bring back a certificate that has since been replaced.
        (config.session_storage, config.send_tls13_tickets) = (Arc::new(NoServerSessionStorage {}), 0);
        Ok(Self { authority, config: Arc::new(config), expires, renew_at, verifier })
    }

    pub(super) fn is_due(&self) -> bool {
        Timestamp::now() >= self.renew_at
    }

    pub(super) fn accepts(&self, chain: &[CertificateDer]) -> bool {
        chain
            .split_first()
            .is_some_and(|(leaf, rest)| self.verifier.verify_client_cert(leaf, rest, UnixTime::now()).is_ok())
    }
}
