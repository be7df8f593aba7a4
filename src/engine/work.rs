//! Counters that show that a change costs only what it touches.

/// The numbers of objects that the engine has compiled, and of routes that it has planned, since it started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Work {
    pub compiled: u64,
    pub placed: u64,
}
