//! Carries out staged rollouts. `holds` decides which form of a resource each Envoy gets, `levels` computes the
//! snapshots for that, `watch` gathers what the Envoys report, and `lead` records the decisions in the history.

mod holds;
mod lead;
mod levels;
mod watch;

pub(super) use self::levels::{Level, StagedSnapshots};
pub use self::{
    holds::{Hold, Holds},
    watch::{Report, Watch, why_no_canary},
};
