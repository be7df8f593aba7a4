//! Verifies a password against a hash as `htpasswd` writes it.

use base64::{Engine, prelude::BASE64_STANDARD};
use md5::{Digest, Md5};
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use subtle::ConstantTimeEq;

use crate::ir::credential_table::MAX_BCRYPT_COST;

const APR1: &str = "$apr1$";

pub fn matches(password: &[u8], hash: &str) -> bool {
    let is_same = |found: String, stored: &str| bool::from(found.as_bytes().ct_eq(stored.as_bytes()));
    if let Some(stored) = hash.strip_prefix("{SHA}") {
        is_same(BASE64_STANDARD.encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, password)), stored)
    } else if let Some((salt, stored)) = hash.strip_prefix(APR1).and_then(|it| it.split_once('$')) {
        is_same(apr1(password, salt.as_bytes()), stored)
    } else {
        // A table comes from an Envoy, which must not be able to ask for hours of work.
        let is_bounded = hash.parse::<bcrypt::HashParts>().is_ok_and(|it| it.get_cost() <= MAX_BCRYPT_COST);
        is_bounded && bcrypt::verify(password, hash).unwrap_or(false)
    }
}

/// Computes Apache's variant of MD5-crypt. The crates that have it depend on abandoned cryptography.
fn apr1(password: &[u8], salt: &[u8]) -> String {
    const ALPHABET: &[u8; 64] = b"./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    const OUTPUT_ORDER: [&[usize]; 6] = [&[0, 6, 12], &[1, 7, 13], &[2, 8, 14], &[3, 9, 15], &[4, 10, 5], &[11]];

    let alternate = Md5::digest([password, salt, password].concat());
    let mut start = [password, APR1.as_bytes(), salt].concat();
    start.extend(alternate.iter().cycle().take(password.len()));
    let length_bits = (0..usize::BITS - password.len().leading_zeros()).map(|bit| password.len() >> bit & 1);
    start.extend(length_bits.map(|bit| if bit == 1 { 0 } else { password[0] }));

    let sum = (0..1000).fold(Md5::digest(start), |sum, round| {
        let (first, last) = if round % 2 == 1 { (password, &sum[..]) } else { (&sum[..], password) };
        let middle = [(3, salt), (7, password)].map(|(period, part)| if round % period == 0 { &[] } else { part });
        Md5::digest([first, middle[0], middle[1], last].concat())
    });
    let groups = OUTPUT_ORDER.into_iter().flat_map(|indexes| {
        let bits = indexes.iter().fold(0, |bits, index| bits << 8 | usize::from(sum[*index]));
        (0..=indexes.len()).map(move |place| char::from(ALPHABET[bits >> (6 * place) & 63]))
    });
    groups.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The hashes come from `openssl passwd -apr1`. The lengths cover both branches of the algorithm's first step.
    #[test]
    fn apr1_agrees_with_openssl() {
        for (password, hash) in [
            ("a", "$apr1$s$EpqI6uEp3OR4bun9kSXHW/"),
            ("sixteen letters!", "$apr1$12345678$/hxkpIWfcfUDOXsr8MLxB1"),
            ("a pässword that is longer than two blocks of the digest", "$apr1$ab./Cd$5aKbnYHFPN.penEpPjOIo0"),
        ] {
            assert!(matches(password.as_bytes(), hash), "{password}");
            assert!(!matches(format!("{password}x").as_bytes(), hash), "{password}");
        }
    }

    #[test]
    fn a_hash_that_is_unknown_or_too_costly_matches_nothing() {
        for hash in ["", "plain", "$apr1$", "{SHA}", &format!("$2y$31${}", ".".repeat(53))] {
            assert!(!matches(b"plain", hash), "{hash}");
        }
    }
}
