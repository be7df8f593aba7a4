//! Digests that must resist collisions.

/// Returns the SHA-256 digest in hexadecimal digits.
pub fn sha256(content: impl AsRef<[u8]>) -> String {
    let hash = ring::digest::digest(&ring::digest::SHA256, content.as_ref());
    hash.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}
