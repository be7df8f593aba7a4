//! Computes the exponential backoff between the retries of a failing request.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

/// Jitter can double each wait, so that the replicas and the watches do not all retry at once.
const FIRST_WAIT: Duration = Duration::from_millis(150);
const LONGEST_WAIT: Duration = Duration::from_secs(3);

pub struct Backoff {
    waits: ExponentialBackoff,
    failures: u32,
}

impl Default for Backoff {
    fn default() -> Self {
        let builder = ExponentialBuilder::new().with_min_delay(FIRST_WAIT).with_max_delay(LONGEST_WAIT);
        Self { waits: builder.with_jitter().without_max_times().build(), failures: 0 }
    }
}

impl Backoff {
    /// Counts a failure, and returns the wait before the next try.
    pub fn next(&mut self) -> Duration {
        self.failures = self.failures.saturating_add(1);
        self.waits.next().unwrap_or(LONGEST_WAIT)
    }

    /// Tells whether the failure just counted is the first in a row, and so worth logging.
    pub fn is_new(&self) -> bool {
        self.failures == 1
    }
}
