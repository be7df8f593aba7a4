//! Counters that show that a change costs only what it touches.

/// The engine has done this much since it started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Work {
    pub compiled: u64,
    pub placed: u64,
}
