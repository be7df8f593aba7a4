//! Keeps the old clusters of a reconnecting state-of-the-world Envoy until its routes no longer use them.
//!
//! Each CDS response must list every cluster that is to stay, but such an Envoy tells a new server only the version
//! that it holds. A cluster can be rebuilt from its name, though. The EDS subscription has the names of the EDS
//! clusters. fleetgate appends the other names to the CDS version, which the Envoy sends back when it reconnects.

use crate::snapshot::Version;

const SEPARATOR: char = ',';
/// The suffix is limited because Envoy keeps a copy of the version with every cluster.
const MAX_SUFFIX_LEN: usize = 8192;
/// This marker ends a suffix whose clusters have the limits of `connections`. No cluster can have it as its name.
const HAS_LIMITS: &str = ",+limits";

/// Returns the suffix for a CDS version, which lists as many of these cluster names as fit.
pub fn version_suffix<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let mut suffix = String::new();
    for name in names {
        if suffix.len() + name.len() >= MAX_SUFFIX_LEN {
            break;
        }
        suffix.extend([SEPARATOR].into_iter().chain(name.chars()));
    }
    if suffix.is_empty() { suffix } else { suffix + HAS_LIMITS }
}

/// Tells whether the version comes from a release whose clusters had no limits. Only a version with a suffix shows
/// that.
pub fn lacks_limits(held: &str) -> bool {
    held.contains(SEPARATOR) && !held.ends_with(HAS_LIMITS)
}

pub fn parse_version(held: &str) -> (Option<Version>, impl Iterator<Item = &str>) {
    let mut parts = held.strip_suffix(HAS_LIMITS).unwrap_or(held).split(SEPARATOR);
    (parts.next().and_then(Version::parse), parts.take(MAX_SUFFIX_LEN))
}
