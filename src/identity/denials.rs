//! Counts and logs the callers that are refused.

use std::{
    net::SocketAddr,
    sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed},
};

use jiff::Timestamp;
use tonic::Status;
use tracing::warn;

use super::{
    denial::Denial,
    turned_away::{Caller, TurnedAway},
};
use crate::common::FleetId;

#[derive(Default)]
pub struct Denials {
    counts: [AtomicU64; Denial::ALL.len()],
    last_logged: [AtomicI64; Denial::ALL.len()],
    pub turned_away: TurnedAway,
}

impl Denials {
    pub fn count(&self, denial: Denial) -> u64 {
        self.counts[denial as usize].load(Relaxed)
    }

    /// Counts and logs the denial, and records the caller for `fleetgate status`.
    pub fn reject(&self, denial: Denial, peer: SocketAddr, fleet: Option<FleetId>) -> Status {
        self.turned_away.record(Caller { address: peer.ip().to_canonical(), fleet, denial });
        self.record(denial, peer)
    }

    /// Counts and logs the denial. Anyone can cause denials, so each kind is logged at most once in ten seconds.
    pub fn record(&self, denial: Denial, peer: SocketAddr) -> Status {
        self.counts[denial as usize].fetch_add(1, Relaxed);
        let period = Timestamp::now().as_second() / 10;
        if self.last_logged[denial as usize].swap(period, Relaxed) != period {
            warn!(%peer, reason = ?denial, "an xDS client is refused: {}", denial.message());
        }
        match denial {
            Denial::TokenUnchecked => Status::unavailable(denial.message()),
            Denial::TooManyStreams => Status::resource_exhausted(denial.message()),
            Denial::OtherFleet | Denial::MethodNotAllowed => Status::permission_denied(denial.message()),
            _ => Status::unauthenticated(denial.message()),
        }
    }
}
