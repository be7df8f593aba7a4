//! The Secrets that every golden case may name. They are generated, so that the repository holds no private key.

use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};
use serde_json::json;

use crate::{api::Event, testing::object};

/// PKCS#8 puts these bytes before the 32 bytes of an Ed25519 key (RFC 8410, section 10.3).
const ED25519_PREFIX: [u8; 16] = [0x30, 0x2e, 2, 1, 0, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 4, 0x22, 4, 0x20];

pub fn secrets() -> [Event; 3] {
    [
        secret("shop-certificate", "shop.example.com", 1, IsCa::NoCa),
        secret("wildcard-certificate", "*.example.com", 2, IsCa::NoCa),
        secret("authority", "authority.example.com", 3, IsCa::Ca(BasicConstraints::Unconstrained)),
    ]
}

/// An Ed25519 signature uses no random numbers, so the same seed gives the same certificate on every run.
fn secret(name: &str, dns_name: &str, seed: u8, is_ca: IsCa) -> Event {
    let key = KeyPair::try_from([&ED25519_PREFIX[..], &[seed; 32]].concat()).unwrap();
    let mut params = CertificateParams::new([dns_name.to_owned()]).unwrap();
    params.is_ca = is_ca;
    let certificate = params.self_signed(&key).unwrap().pem();
    let entries = json!({"tls.crt": certificate, "tls.key": key.serialize_pem(), "ca.crt": certificate});
    Event::Put(object("Secret", name, "", &format!("stringData: {entries}")))
}
