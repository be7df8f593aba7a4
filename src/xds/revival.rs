//! Keeps a returning state-of-the-world Envoy's old clusters until its routes have left them.
//!
//! Each CDS response must list every cluster that is to stay, and such an Envoy tells a new server
//! only a version. But a cluster follows from its name. The names of EDS clusters come with the EDS
//! subscription, and we write the others into the version, for the Envoy to hand back.

use crate::snapshot::Version;

const SEPARATOR: char = ',';
/// Envoy keeps a copy of the version with every cluster.
const MAX_NOTE_LEN: usize = 8192;
/// This ends a note whose clusters have the limits of `connections`. It is no cluster's name.
const HAS_LIMITS: &str = ",+limits";

/// What to add to a CDS version: as many of these names as fit.
pub fn note<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let mut note = String::new();
    for name in names {
        if note.len() + name.len() >= MAX_NOTE_LEN {
            break;
        }
        note.extend([SEPARATOR].into_iter().chain(name.chars()));
    }
    if note.is_empty() { note } else { note + HAS_LIMITS }
}

/// Whether the version is from a release whose clusters had no limits. Only a note tells.
pub fn lacks_limits(held: &str) -> bool {
    held.contains(SEPARATOR) && !held.ends_with(HAS_LIMITS)
}

pub fn read(held: &str) -> (Option<Version>, impl Iterator<Item = &str>) {
    let mut parts = held.strip_suffix(HAS_LIMITS).unwrap_or(held).split(SEPARATOR);
    (parts.next().and_then(Version::parse), parts.take(MAX_NOTE_LEN))
}
