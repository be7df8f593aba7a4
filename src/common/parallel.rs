//! Spreads the parsing and compiling of many resources over the cores.

use std::{num::NonZero, sync::LazyLock, thread::available_parallelism};

use rayon::{ThreadPool, ThreadPoolBuilder, prelude::*};

/// A thread needs this much stack to parse text that is nested to the limit, even in an unoptimised build.
pub const STACK_BYTES: usize = 8 << 20;
/// The rest of a start runs on one thread, so more than these would only take memory.
const MAX_THREADS: usize = 8;

static FOREGROUND: LazyLock<Option<ThreadPool>> = LazyLock::new(new_pool);
/// Long jobs have threads of their own, so that they never make a caller of [`map`] wait.
static BACKGROUND: LazyLock<Option<ThreadPool>> = LazyLock::new(new_pool);

/// There is no pool if the process may start no threads, and the caller then does the work.
fn new_pool() -> Option<ThreadPool> {
    let threads = available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS);
    ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES).build().ok()
}

/// Converts each item, and keeps their order. Fewer than `worthwhile` items are converted on the caller's thread.
pub fn map<T: Send, U: Send>(items: Vec<T>, worthwhile: usize, convert: impl Fn(T) -> U + Send + Sync) -> Vec<U> {
    let is_worthwhile = items.len() >= worthwhile;
    if is_worthwhile && rayon::current_thread_index().is_some() {
        return items.into_par_iter().map(convert).collect();
    }
    match is_worthwhile.then(|| FOREGROUND.as_ref()).flatten() {
        Some(pool) => pool.install(|| items.into_par_iter().map(convert).collect()),
        None => items.into_iter().map(convert).collect(),
    }
}

pub fn spawn(job: impl FnOnce() + Send + 'static) {
    match BACKGROUND.as_ref() {
        Some(pool) => pool.spawn(job),
        None => job(),
    }
}

#[cfg(test)]
mod tests {
    use std::{sync::mpsc, time::Duration};

    use super::*;

    #[test]
    fn long_jobs_do_not_hold_back_other_work() {
        let (ended, outcomes) = mpsc::channel();
        let start = |_| {
            let ((release, released), ended) = (mpsc::channel::<()>(), ended.clone());
            spawn(move || _ = ended.send(released.recv_timeout(Duration::from_secs(10)).is_ok()));
            release
        };
        let jobs: Vec<_> = (0..MAX_THREADS).map(start).collect();
        assert_eq!(map(vec![1, 2, 3], 2, |it| it * 2), [2, 4, 6]);
        jobs.iter().for_each(|release| _ = release.send(()));
        assert!(outcomes.iter().take(MAX_THREADS).all(|was_released| was_released));
    }
}
