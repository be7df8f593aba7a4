//! Counters that show that a change renders only what it touches.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Work {
    pub paths: u64,
    pub tables: u64,
    pub clusters: u64,
}
