//! Counts and logs the callers that are refused.

use std::{
    net::SocketAddr,
    sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed},
};

use jiff::Timestamp;
use tonic::Status;
use tracing::warn;

use super::{
    refusal::Refusal,
    turned_away::{Caller, TurnedAway},
};
use crate::common::FleetId;

#[derive(Default)]
pub struct Refusals {
    counts: [AtomicU64; Refusal::ALL.len()],
    last_logged: [AtomicI64; Refusal::ALL.len()],
    pub turned_away: TurnedAway,
}

impl Refusals {
    pub fn count(&self, refusal: Refusal) -> u64 {
        self.counts[refusal as usize].load(Relaxed)
    }

    /// Counts and logs the refusal, and records the caller for `fleetgate status`.
    pub fn reject(&self, refusal: Refusal, peer: SocketAddr, fleet: Option<FleetId>) -> Status {
        self.turned_away.record(Caller { address: peer.ip().to_canonical(), fleet, refusal });
        self.record(refusal, peer)
    }

    /// Counts and logs the refusal. Anyone can cause refusals, so each kind is logged at most once in ten seconds.
    pub fn record(&self, refusal: Refusal, peer: SocketAddr) -> Status {
        self.counts[refusal as usize].fetch_add(1, Relaxed);
        let period = Timestamp::now().as_second() / 10;
        if self.last_logged[refusal as usize].swap(period, Relaxed) != period {
            warn!(%peer, reason = ?refusal, "an xDS client is refused: {}", refusal.message());
        }
        match refusal {
            Refusal::TokenUnchecked => Status::unavailable(refusal.message()),
            Refusal::TooManyStreams => Status::resource_exhausted(refusal.message()),
            Refusal::OtherFleet | Refusal::MethodNotAllowed => Status::permission_denied(refusal.message()),
            _ => Status::unauthenticated(refusal.message()),
        }
    }
}
