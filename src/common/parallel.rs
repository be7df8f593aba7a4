//! Spreads the parsing and compiling of many resources over the cores.

use std::{num::NonZero, sync::LazyLock, thread::available_parallelism};

use rayon::{ThreadPool, ThreadPoolBuilder, prelude::*};

/// A thread needs this much stack to parse text that is nested to the limit, even in an unoptimised build.
pub const STACK_BYTES: usize = 8 << 20;
/// The rest of a start runs on one thread, so more than these would only take memory.
const MAX_THREADS: usize = 8;

/// There is no pool if the process may start no threads, and the caller then does the work.
static POOL: LazyLock<Option<ThreadPool>> = LazyLock::new(|| {
    let threads = available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS);
    ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES).build().ok()
});

/// Converts each item, and keeps their order. Fewer than `worthwhile` items are converted on the caller's thread.
pub fn map<T: Send, U: Send>(items: Vec<T>, worthwhile: usize, convert: impl Fn(T) -> U + Send + Sync) -> Vec<U> {
    match (items.len() >= worthwhile).then(|| POOL.as_ref()).flatten() {
        Some(pool) => pool.install(|| items.into_par_iter().map(convert).collect()),
        None => items.into_iter().map(convert).collect(),
    }
}

pub fn spawn(job: impl FnOnce() + Send + 'static) {
    match POOL.as_ref() {
        Some(pool) => pool.spawn(job),
        None => job(),
    }
}
