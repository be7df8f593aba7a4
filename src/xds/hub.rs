//! The latest snapshot of each fleet, for streams to follow.

use std::{sync::Arc, time::Instant};

use dashmap::DashMap;
use tokio::sync::watch;

use crate::snapshot::Snapshot;

/// With the time at which its change reached us.
type Latest = Option<(Arc<Snapshot>, Instant)>;

/// Keyed by what an Envoy states in `node.cluster`, which need not be a fleet yet.
#[derive(Default)]
pub struct Hub {
    fleets: DashMap<String, watch::Sender<Latest>>,
}

impl Hub {
    pub fn publish(&self, fleet: &str, snapshot: Option<Arc<Snapshot>>, changed_at: Instant) {
        self.fleets.entry(fleet.to_owned()).or_default().send_replace(snapshot.map(|it| (it, changed_at)));
        self.prune(fleet);
    }

    pub fn follow(self: &Arc<Self>, fleet: &str) -> Follower {
        let receiver = self.fleets.entry(fleet.to_owned()).or_default().subscribe();
        Follower { receiver, _pruner: Pruner { hub: self.clone(), fleet: fleet.to_owned() } }
    }

    fn prune(&self, fleet: &str) {
        self.fleets.remove_if(fleet, |_, sender| sender.receiver_count() == 0 && sender.borrow().is_none());
    }
}

pub struct Follower {
    pub receiver: watch::Receiver<Latest>,
    /// Declared last, so that it is dropped after the receiver.
    _pruner: Pruner,
}

struct Pruner {
    hub: Arc<Hub>,
    fleet: String,
}

impl Drop for Pruner {
    fn drop(&mut self) {
        self.hub.prune(&self.fleet);
    }
}
