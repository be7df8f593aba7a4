//! How long one stream takes to acknowledge each change.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use crate::snapshot::Version;

/// For an Envoy that is stuck, the newest of them stands for all later ones.
const MAX_AWAITED: usize = 64;

#[derive(Default)]
pub struct Lag {
    latest: Option<Version>,
    awaited: VecDeque<(Version, Instant)>,
}

impl Lag {
    /// The first snapshot of a stream is no change, and neither are new endpoints.
    pub fn offer(&mut self, routing: Version, changed_at: Instant) {
        if self.latest.replace(routing).is_some_and(|last| last != routing) {
            self.awaited.truncate(MAX_AWAITED - 1);
            self.awaited.push_back((routing, changed_at));
        }
    }

    /// The time for each change that this version includes.
    pub fn acknowledge(&mut self, applied: Version, now: Instant) -> impl Iterator<Item = Duration> {
        let count = self.awaited.iter().position(|(version, _)| *version == applied).map_or(0, |at| at + 1);
        self.awaited.drain(..count).map(move |(_, changed_at)| now.saturating_duration_since(changed_at))
    }
}
