//! The settings of a fleet's staged rollouts.

use std::time::Duration;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rollout {
    /// There are between one and [`Self::MAX_STEPS`] steps.
    pub steps: Vec<Canaries>,
    pub bake: Duration,
    pub max_error_increase_ppm: u32,
    pub min_requests: u32,
}

impl Rollout {
    /// Each step needs a copy of the configuration in fleetgate's memory.
    pub const MAX_STEPS: usize = 3;
}

impl Default for Rollout {
    fn default() -> Self {
        Self {
            steps: vec![Canaries::Count(1)],
            bake: Duration::from_secs(60),
            max_error_increase_ppm: 50_000,
            min_requests: 20,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Canaries {
    Count(u32),
    Percent(u32),
}
