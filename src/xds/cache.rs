//! The latest snapshot of each fleet, for streams to follow.

use std::{sync::Arc, time::Instant};

use dashmap::DashMap;
use tokio::sync::watch;

use crate::snapshot::FleetSnapshots;

/// With the time at which its change reached us.
type Latest = Option<(Arc<dyn FleetSnapshots>, Instant)>;

/// Keyed by what an Envoy states in `node.cluster`, which need not be a fleet yet.
#[derive(Default)]
pub struct SnapshotCache {
    fleets: DashMap<String, watch::Sender<Latest>>,
}

impl SnapshotCache {
    pub fn publish(&self, fleet: &str, snapshot: Option<Arc<dyn FleetSnapshots>>, changed_at: Instant) {
        self.fleets.entry(fleet.to_owned()).or_default().send_replace(snapshot.map(|it| (it, changed_at)));
        self.prune(fleet);
    }

    pub fn follow(self: &Arc<Self>, fleet: &str) -> Follower {
        let receiver = self.fleets.entry(fleet.to_owned()).or_default().subscribe();
        Follower { receiver, _pruner: Pruner { cache: self.clone(), fleet: fleet.to_owned() } }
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
    cache: Arc<SnapshotCache>,
    fleet: String,
}

impl Drop for Pruner {
    fn drop(&mut self) {
        self.cache.prune(&self.fleet);
    }
}
