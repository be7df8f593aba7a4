//! Tracks the callers that the xDS address is refusing, for `fleetgate status`.

use std::{
    collections::BTreeMap,
    net::IpAddr,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::watch;

use super::Denial;
use crate::common::FleetId;

/// The shortest time for which a caller is shown. An Envoy with fleetgate's bootstrap retries within 3 s.
const MIN_SHOWN_FOR: Duration = Duration::from_secs(6);
/// The longest time for which a silent caller is shown. By default, Envoy waits up to 30 s between attempts.
const MAX_SHOWN_FOR: Duration = Duration::from_secs(60);
/// The list is bounded because anyone who can reach the address can add an entry.
const MAX_CALLERS: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Caller {
    pub address: IpAddr,
    /// The fleet that the caller's certificate or token is for, if that is known.
    pub fleet: Option<FleetId>,
    pub denial: Denial,
}

struct Attempts {
    last: Instant,
    longest_pause: Duration,
}

impl Attempts {
    /// Tells whether the caller is still retrying, which it is until it has been silent for much longer than before.
    fn are_ongoing(&self) -> bool {
        self.last.elapsed() < (self.longest_pause * 2).clamp(MIN_SHOWN_FOR, MAX_SHOWN_FOR)
    }
}

#[derive(Default)]
pub struct TurnedAway {
    callers: Mutex<BTreeMap<Caller, Attempts>>,
    changes: watch::Sender<()>,
}

impl TurnedAway {
    pub(super) fn record(&self, caller: Caller) {
        let mut callers = self.callers.lock();
        callers.retain(|_, attempts| attempts.last.elapsed() < MAX_SHOWN_FOR);
        let before = callers.remove(&caller);
        if before.as_ref().is_none_or(|attempts| !attempts.are_ongoing()) {
            self.changes.send_replace(());
        }
        let longest_pause =
            before.map_or(Duration::ZERO, |attempts| attempts.longest_pause.max(attempts.last.elapsed()));
        // Unauthenticated callers must not crowd out an Envoy whose fleet is known.
        if callers.len() < MAX_CALLERS * if caller.fleet.is_some() { 2 } else { 1 } {
            callers.insert(caller, Attempts { last: Instant::now(), longest_pause });
        }
    }

    /// Forgets the denials at an address from which an Envoy of this fleet has been admitted, since that is most
    /// likely the Envoy that was refused. If it is another, the refused one shows again at its next attempt.
    pub(super) fn forget(&self, address: IpAddr, fleet: &str) {
        let is_same_caller =
            |it: &Caller| it.address == address && it.fleet.as_ref().is_none_or(|id| id.to_string() == fleet);
        self.callers.lock().retain(|caller, _| !is_same_caller(caller));
    }

    pub fn callers(&self) -> Vec<Caller> {
        self.callers
            .lock()
            .iter()
            .filter(|(_, attempts)| attempts.are_ongoing())
            .map(|(caller, _)| caller.clone())
            .collect()
    }

    /// Returns a receiver that is notified when a caller is added, but not when one stops retrying.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }
}
