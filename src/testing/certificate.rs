//! Generates a Secret with a certificate, so that the repository holds no private key.

use std::sync::Arc;

use rcgen::{CertificateParams, IsCa, KeyPair};
use serde_json::json;

use super::object;
use crate::api::Object;

/// PKCS#8 puts these bytes before the 32 bytes of an Ed25519 key (RFC 8410, section 10.3).
const ED25519_PREFIX: [u8; 16] = [0x30, 0x2e, 2, 1, 0, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 4, 0x22, 4, 0x20];

/// An Ed25519 signature uses no random numbers, so the same seed gives the same certificate on every run.
pub fn certificate_secret(name: &str, dns_name: &str, seed: u8, is_ca: IsCa) -> Arc<Object> {
    let key = KeyPair::try_from([&ED25519_PREFIX[..], &[seed; 32]].concat()).unwrap();
    let mut params = CertificateParams::new([dns_name.to_owned()]).unwrap();
    params.is_ca = is_ca;
    let certificate = params.self_signed(&key).unwrap().pem();
    let entries = json!({"tls.crt": certificate, "tls.key": key.serialize_pem(), "ca.crt": certificate});
    object("Secret", name, "", &format!("stringData: {entries}"))
}
