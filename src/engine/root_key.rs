//! The key that an installation makes for itself, and the keys that are derived from it.

use base64::{Engine, prelude::BASE64_STANDARD};
use ring::hmac;

use crate::{
    common::{FleetId, Name},
    ir::SecretBytes,
};

#[derive(Clone, Default)]
pub enum RootKey {
    /// For judging resources. What is made from it must never reach an Envoy.
    #[default]
    NotServing,
    /// From the state directory, or why that failed.
    Read(Result<SecretBytes, String>),
    InSecret(Name),
}

/// One fleet's Envoys cannot make a cookie for another fleet, or for another login.
pub fn cookie_key(root: &SecretBytes, fleet: &FleetId, purpose: &SecretBytes) -> SecretBytes {
    let message = [format!("cookie key\n{fleet}\n").as_bytes(), purpose.reveal()].concat();
    BASE64_STANDARD.encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, root.reveal()), &message)).as_bytes().into()
}
