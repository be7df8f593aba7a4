//! Measures how long one stream takes to acknowledge each change.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use crate::snapshot::Version;

/// The most changes that are tracked for an Envoy that is stuck. Beyond this, each change replaces the newest entry.
const MAX_AWAITED: usize = 64;

#[derive(Default)]
pub struct Lag {
    latest: Option<Version>,
    awaited: VecDeque<(Version, Instant)>,
}

impl Lag {
    /// Starts timing a routing version. Neither a stream's first snapshot nor an update of endpoints counts as a
    /// change.
    pub fn offer(&mut self, routing: Version, changed_at: Instant) {
        if self.latest.replace(routing).is_some_and(|last| last != routing) {
            self.awaited.truncate(MAX_AWAITED - 1);
            self.awaited.push_back((routing, changed_at));
        }
    }

    /// Returns how long each change took that the `applied` version includes.
    pub fn acknowledge(&mut self, applied: Version, now: Instant) -> impl Iterator<Item = Duration> {
        let count = self.awaited.iter().position(|(version, _)| *version == applied).map_or(0, |at| at + 1);
        self.awaited.drain(..count).map(move |(_, changed_at)| now.saturating_duration_since(changed_at))
    }
}
