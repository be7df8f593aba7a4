//! The latest snapshot of each fleet, which streams watch.

use std::{sync::Arc, time::Instant};

use dashmap::DashMap;
use tokio::sync::watch;

use crate::snapshot::FleetSnapshots;

/// A fleet's snapshots, and the time at which the change that caused them reached fleetgate.
type Latest = Option<(Arc<dyn FleetSnapshots>, Instant)>;

/// The cache is keyed by an Envoy's `node.cluster`, which may name a fleet that does not exist yet.
#[derive(Default)]
pub struct SnapshotCache {
    fleets: DashMap<String, watch::Sender<Latest>>,
}

impl SnapshotCache {
    pub fn publish(&self, fleet: &str, snapshot: Option<Arc<dyn FleetSnapshots>>, changed_at: Instant) {
        self.fleets.entry(fleet.to_owned()).or_default().send_replace(snapshot.map(|it| (it, changed_at)));
        self.prune(fleet);
    }

    pub fn watch(self: &Arc<Self>, fleet: &str) -> SnapshotWatch {
        let receiver = self.fleets.entry(fleet.to_owned()).or_default().subscribe();
        SnapshotWatch { receiver, _pruner: Pruner { cache: self.clone(), fleet: fleet.to_owned() } }
    }

    fn prune(&self, fleet: &str) {
        self.fleets.remove_if(fleet, |_, sender| sender.receiver_count() == 0 && sender.borrow().is_none());
    }
}

pub struct SnapshotWatch {
    pub receiver: watch::Receiver<Latest>,
    /// The pruner is declared last so that it is dropped after the receiver.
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
