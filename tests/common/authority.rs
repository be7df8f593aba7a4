//! Provides a certificate authority, and the Secrets that hold its certificates.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, SanType};

use super::manifest;

pub struct Authority(pub CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// Returns a Secret with the authority's certificate in `ca.crt`.
    pub fn secret(&self, name: &str) -> String {
        manifest::secret(name, "ca.crt", &self.pem())
    }

    /// Issues a certificate for `names`. A name that has a colon and is no IP address becomes a URI.
    pub fn issue(&self, names: &[&str]) -> Leaf {
        self.issue_until(names, rcgen::date_time_ymd(2040, 1, 1))
    }

    pub fn issue_until(&self, names: &[&str], expiry: time::OffsetDateTime) -> Leaf {
        let (key, mut params) = (KeyPair::generate().unwrap(), CertificateParams::default());
        let alternative = |name: &&str| match name.parse() {
            Ok(address) => SanType::IpAddress(address),
            Err(_) if name.contains(':') => SanType::URI((*name).try_into().unwrap()),
            Err(_) => SanType::DnsName((*name).try_into().unwrap()),
        };
        params.subject_alt_names = names.iter().map(alternative).collect();
        params.not_after = expiry;
        Leaf { certificate: params.signed_by(&key, &self.0).unwrap().pem(), key: key.serialize_pem() }
    }
}

/// A leaf holds a certificate and its key, both in PEM.
#[derive(Clone)]
pub struct Leaf {
    pub certificate: String,
    pub key: String,
}

impl Leaf {
    pub fn secret(&self, name: &str) -> String {
        let entries = serde_json::json!({"tls.crt": self.certificate, "tls.key": self.key});
        manifest::document("Secret", name, "", &format!("stringData: {entries}"))
    }
}
