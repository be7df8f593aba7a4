//! The root key that each installation generates, and the keys that are derived from it.

use base64::{Engine, prelude::BASE64_STANDARD};
use ring::hmac;

use crate::{
    common::{FleetId, Name},
    ir::SecretBytes,
};

#[derive(Clone, Default)]
pub enum RootKey {
    /// There is no key, because resources are only being checked. Keys derived in this state must never reach an Envoy.
    #[default]
    NotServing,
    /// The key was read from the state directory. The error tells why reading it failed.
    Read(Result<SecretBytes, String>),
    InSecret(Name),
}

impl RootKey {
    /// Returns the key if it comes from the state directory.
    pub fn as_read(&self) -> Option<&SecretBytes> {
        if let Self::Read(Ok(key)) = self { Some(key) } else { None }
    }
}

/// Derives the key that signs OAuth2 cookies. It differs by fleet and by purpose, so one fleet's Envoys cannot forge a
/// cookie for another fleet or for another OAuth2 configuration.
pub fn cookie_key(root: &SecretBytes, fleet: &FleetId, purpose: &SecretBytes) -> SecretBytes {
    let message = [format!("cookie key\n{fleet}\n").as_bytes(), purpose.reveal()].concat();
    BASE64_STANDARD.encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, root.reveal()), &message)).as_bytes().into()
}
