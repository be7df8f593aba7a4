//! Decides where a check runs and how much it may cost. The validator may share its process with the xDS server, so
//! checks must leave threads and memory for that, and costly checks must not hold up ordinary ones.

use std::thread::available_parallelism;

use tokio::{sync::Semaphore, task::block_in_place};

use super::request::Outcome;
use crate::common::budget::{Budget, Exhausted};

/// A message up to this size is checked directly on the async thread. A larger one could hold up that thread's other
/// tasks.
const SMALL_BYTES: usize = 16 << 10;
/// The messages that wait for their turn may take this much memory in all.
const MAX_WAITING_BYTES: usize = 128 << 20;
/// Even the shortest waiting message counts as this many bytes, because it keeps a stream open.
const MIN_WAITING_BYTES: usize = 64 << 10;
const MAX_ORDINARY_CHECKS: usize = 4;

/// Returns the most that checking a message of this size may cost. A step takes some tens of nanoseconds.
pub fn full_budget(bytes: usize) -> Budget {
    Budget::new(1_000_000 + 64 * bytes)
}

fn ordinary_budget(bytes: usize) -> Budget {
    Budget::new(50_000 + 12 * bytes)
}

pub fn too_complex() -> Outcome {
    Outcome::Refused(400, "the request is too complex to be checked within the limit for its size".to_owned())
}

pub struct Scheduler {
    waiting_bytes: Semaphore,
    ordinary: Semaphore,
    costly: Semaphore,
}

impl Default for Scheduler {
    fn default() -> Self {
        let ordinary = available_parallelism().map_or(1, usize::from).min(MAX_ORDINARY_CHECKS);
        Self {
            waiting_bytes: Semaphore::new(MAX_WAITING_BYTES),
            ordinary: Semaphore::new(ordinary),
            costly: Semaphore::new(1),
        }
    }
}

impl Scheduler {
    /// Runs a check. One that exceeds the ordinary budget starts again with the full budget, so the answer does not
    /// depend on the load.
    pub async fn run(&self, bytes: usize, check: impl Fn(&Budget) -> Result<Outcome, Exhausted>) -> Outcome {
        let attempt = || {
            let budget = ordinary_budget(bytes);
            check(&budget).ok().filter(|_| budget.left() > 0)
        };
        if bytes <= SMALL_BYTES
            && let Some(outcome) = attempt()
        {
            return outcome;
        }
        let Ok(_memory) =
            self.waiting_bytes.try_acquire_many(bytes.max(MIN_WAITING_BYTES).try_into().unwrap_or(u32::MAX))
        else {
            return Outcome::Refused(503, "too many large requests are waiting to be checked; try again".to_owned());
        };
        if bytes > SMALL_BYTES {
            let _permit = self.ordinary.acquire().await;
            if let Some(outcome) = block_in_place(attempt) {
                return outcome;
            }
        }
        let _permit = self.costly.acquire().await;
        block_in_place(|| check(&full_budget(bytes))).unwrap_or_else(|Exhausted| too_complex())
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn costly_checks_wait_within_a_limit_and_hold_up_no_others() {
        let scheduler = Scheduler::default();
        let taking = |steps| move |budget: &Budget| budget.spend(steps).map(|()| Outcome::Valid);
        let running = scheduler.costly.acquire().await;
        let mut waiting: Vec<_> = (0..128).map(|_| Box::pin(scheduler.run(1 << 20, taking(20_000_000)))).collect();
        assert!(waiting[1..].iter_mut().all(|check| tokio::task::unconstrained(check).now_or_never().is_none()));
        assert!(matches!(scheduler.run(1 << 20, taking(1)).await, Outcome::Valid));

        assert!((&mut waiting[0]).now_or_never().is_none());
        assert!(matches!(scheduler.run(1 << 20, taking(1)).await, Outcome::Refused(503, _)));
        assert!(matches!(scheduler.run(100, taking(1)).await, Outcome::Valid));

        drop(running);
        assert!(futures_util::future::join_all(waiting).await.iter().all(|it| matches!(it, Outcome::Valid)));
        assert!(matches!(scheduler.run(100, taking(20_000_000)).await, Outcome::Refused(400, _)));
    }
}
