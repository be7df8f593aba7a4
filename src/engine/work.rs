//! Counters that show that a change costs only what it touches.

/// How many objects the engine has compiled, how many routes it has planned, and how often it has reconciled the fleets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Work {
    pub compiled: u64,
    pub placed: u64,
    pub fleet_reconciles: u64,
}
