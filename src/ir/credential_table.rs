//! The hashed passwords or API keys of one Secret, in the form in which they travel.
//!
//! Envoy gets a table by SDS, which keeps it out of routes and dumps. It names the table's version in each call to the
//! sidecar or to fleetgate, and sends the whole table only if that version is unknown there. So whoever checks
//! credentials needs no state of its own, and no connection to the control plane.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use ring::{
    aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey},
    digest::{SHA256, digest},
    hmac,
};
use serde::{Deserialize, Serialize};

use super::SecretBytes;

/// This header holds the encoded table while a request is being checked.
pub const TABLE_HEADER: &str = "x-fleetgate-credentials";
/// This entry of a call's gRPC metadata holds the start of the encoded table, which is its version.
pub const VERSION_METADATA: &str = "x-fleetgate-version";
/// This entry of a call's gRPC metadata holds the [`CheckRequest`] as JSON.
pub const REQUEST_METADATA: &str = "x-fleetgate-check";
/// This key of the answer's dynamic metadata is true if the table was known, and so the request has been checked.
pub const CHECKED_KEY: &str = "fleetgate-checked";
pub const VERSION_LEN: usize = 32;
/// One check at this cost takes about a quarter of a second, and each step doubles that.
pub const MAX_BCRYPT_COST: u32 = 12;

const PLAIN: char = '.';
const SEALED: char = '~';

/// What a route asks of the checker. A sidecar of another release may read it, so its format must stay compatible.
#[derive(Deserialize, Serialize)]
pub struct CheckRequest {
    pub header: String,
    /// Only Basic authentication has a realm.
    pub realm: Option<String>,
    pub client_header: Option<String>,
    /// The answer's dynamic metadata gives the client's name under this key.
    pub client_key: String,
}

#[derive(Deserialize, Serialize)]
pub enum CredentialTable {
    /// Each user's name maps to a hash as `htpasswd` writes it.
    Passwords(BTreeMap<String, String>),
    /// The [digest](key_digest) of each key maps to its client's name.
    ApiKeys(BTreeMap<String, String>),
}

pub fn key_digest(key: &[u8]) -> String {
    BASE64.encode(digest(&SHA256, key))
}

impl CredentialTable {
    /// Returns the table as the value of a header.
    pub fn encode(&self) -> SecretBytes {
        with_version(PLAIN, &serde_json::to_vec(self).unwrap_or_default())
    }

    /// Returns `None` unless the text has the version that it starts with. A sealed table needs the root key.
    pub fn decode(encoded: &str, root_key: Option<&SecretBytes>) -> Option<Self> {
        let (version, rest) = encoded.split_at_checked(VERSION_LEN)?;
        let mut content = BASE64.decode(rest.get(1..).filter(|_| version_of(rest) == version)?).ok()?;
        if rest.starts_with(PLAIN) {
            return serde_json::from_slice(&content).ok();
        }
        let (nonce, sealed) = content.split_first_chunk_mut::<NONCE_LEN>()?;
        let opened = sealing_key(root_key?)?.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), sealed);
        Self::decode(str::from_utf8(opened.ok()?).ok()?, None)
    }

    /// Encrypts an encoded table so that only fleetgate can read it. An Envoy without an identity gets this form.
    pub fn seal(encoded: &SecretBytes, root_key: &SecretBytes) -> Option<SecretBytes> {
        // The nonce follows from the content, so that equal input gives equal bytes.
        let nonce = *derive(root_key, b"credential table nonce\n", encoded.reveal()).as_ref().first_chunk()?;
        let mut content = encoded.reveal().to_vec();
        let key = sealing_key(root_key)?;
        key.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut content).ok()?;
        Some(with_version(SEALED, &[&nonce[..], &content].concat()))
    }
}

fn with_version(form: char, content: &[u8]) -> SecretBytes {
    let rest = format!("{form}{}", BASE64.encode(content));
    (version_of(&rest) + &rest).as_bytes().into()
}

fn version_of(rest: &str) -> String {
    key_digest(rest.as_bytes())[..VERSION_LEN].to_owned()
}

fn derive(root_key: &SecretBytes, purpose: &[u8], content: &[u8]) -> hmac::Tag {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, root_key.reveal()), &[purpose, content].concat())
}

fn sealing_key(root_key: &SecretBytes) -> Option<LessSafeKey> {
    let key = derive(root_key, b"credential table key\n", &[]);
    UnboundKey::new(&CHACHA20_POLY1305, key.as_ref()).ok().map(LessSafeKey::new)
}
