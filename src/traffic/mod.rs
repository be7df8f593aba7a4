//! What the Envoys report about their requests: the figures of the last minutes, the causes of failures, and the
//! requests that `fleetgate tail` shows. Nothing here does I/O or reads a clock.

mod cause;
mod entry;
mod recent;
mod tail;

pub use self::{
    cause::Cause,
    entry::Entry,
    recent::{PERIOD_SECONDS, Period, Recent, WINDOW_SECONDS},
    tail::{Tail, TailFilter, TailedRequest, Tails},
};
