//! The callers that are being turned away from the xDS address, for `fleetgate status`.

use std::{
    collections::BTreeMap,
    net::IpAddr,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::watch;

use super::Refusal;
use crate::common::FleetId;

/// An Envoy on our bootstrap tries again within 3 s.
const MIN_SHOWN_FOR: Duration = Duration::from_secs(6);
/// By default, Envoy waits up to 30 s between two tries.
const MAX_SHOWN_FOR: Duration = Duration::from_secs(60);
/// Anyone who reaches the address can add an entry.
const MAX_CALLERS: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Caller {
    pub address: IpAddr,
    /// The fleet that its certificate or its token is for, if that is known.
    pub fleet: Option<FleetId>,
    pub refusal: Refusal,
}

struct Tries {
    last: Instant,
    longest_pause: Duration,
}

impl Tries {
    /// A caller counts until it has been silent for clearly longer than it used to be.
    fn are_ongoing(&self) -> bool {
        self.last.elapsed() < (self.longest_pause * 2).clamp(MIN_SHOWN_FOR, MAX_SHOWN_FOR)
    }
}

#[derive(Default)]
pub struct TurnedAway {
    callers: Mutex<BTreeMap<Caller, Tries>>,
    changes: watch::Sender<()>,
}

impl TurnedAway {
    pub(super) fn note(&self, caller: Caller) {
        let mut callers = self.callers.lock();
        callers.retain(|_, tries| tries.last.elapsed() < MAX_SHOWN_FOR);
        let before = callers.remove(&caller);
        if before.as_ref().is_none_or(|tries| !tries.are_ongoing()) {
            self.changes.send_replace(());
        }
        let longest_pause = before.map_or(Duration::ZERO, |tries| tries.longest_pause.max(tries.last.elapsed()));
        // Callers that have proved nothing must not crowd out an Envoy that has.
        if callers.len() < MAX_CALLERS * if caller.fleet.is_some() { 2 } else { 1 } {
            callers.insert(caller, Tries { last: Instant::now(), longest_pause });
        }
    }

    /// An Envoy of this fleet has been let in from this address, so it is most likely the one that was refused.
    /// If it is another, the refused one shows again at its next try.
    pub(super) fn forget(&self, address: IpAddr, fleet: &str) {
        let is_it = |it: &Caller| it.address == address && it.fleet.as_ref().is_none_or(|id| id.to_string() == fleet);
        self.callers.lock().retain(|caller, _| !is_it(caller));
    }

    pub fn callers(&self) -> Vec<Caller> {
        self.callers.lock().iter().filter(|(_, tries)| tries.are_ongoing()).map(|(caller, _)| caller.clone()).collect()
    }

    /// Marked as changed when a caller is added, and not when one has given up.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }
}
