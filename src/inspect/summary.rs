//! Builds the messages that describe policies. Values that may be secret only enter a digest.

use std::time::Duration;

use super::proto::Policy;
use crate::common::sha256;

pub fn digest(content: &[u8]) -> String {
    sha256(content)[..16].to_owned()
}

pub fn plain(kind: &str, summary: impl Into<String>) -> Policy {
    Policy { kind: kind.to_owned(), summary: summary.into(), ..Policy::default() }
}

/// `diff` compares the digests of different versions of fleetgate, so the parts of a policy must stay as they are.
pub fn with_digest<T: AsRef<str>>(policy: Policy, parts: impl IntoIterator<Item = T>) -> Policy {
    let joined: String = parts.into_iter().flat_map(|it| [it.as_ref().to_owned(), "\0".to_owned()]).collect();
    Policy { digest: digest(joined.as_bytes()), ..policy }
}

pub fn joined<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|it| it.as_ref().to_owned()).collect::<Vec<_>>().join(", ")
}

/// Formats a duration as a manifest writes it, such as `1m30s`.
pub fn span(duration: Duration) -> String {
    gateway_api::Duration::try_from(duration).map_or_else(|_| format!("{duration:?}"), |it| it.to_string())
}
