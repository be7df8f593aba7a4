//! Tracks the controller's state for the readiness probe and the metrics.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::Relaxed},
    },
    time::Instant,
};

use parking_lot::Mutex;

use crate::{common::metrics::Scrape, control::Source};

/// The time at which a watch last heard from the API server.
pub type LastResponse = Arc<Mutex<Instant>>;

#[derive(Default)]
pub struct Health {
    watches: Mutex<Vec<(&'static str, LastResponse)>>,
    pub(super) awaits_webhook: AtomicBool,
    pub(super) is_leading: AtomicBool,
    pub(super) certificate_expiry: AtomicI64,
    pub(super) status_writes: AtomicU64,
    pub(super) admitted: AtomicU64,
    pub(super) denied: AtomicU64,
}

impl Health {
    pub fn new(serves_webhook: bool) -> Self {
        Self { awaits_webhook: serves_webhook.into(), ..Self::default() }
    }

    pub(super) fn track_watch(&self, kind: &'static str) -> LastResponse {
        let last_response = Arc::new(Mutex::new(Instant::now()));
        self.watches.lock().push((kind, last_response.clone()));
        last_response
    }
}

impl Source for Health {
    fn is_ready(&self) -> bool {
        !self.awaits_webhook.load(Relaxed)
    }

    fn add_metrics(&self, scrape: &mut Scrape) {
        let mut staleness = BTreeMap::<_, f64>::new();
        for (kind, last_response) in self.watches.lock().iter() {
            let worst = staleness.entry(*kind).or_default();
            *worst = worst.max(last_response.lock().elapsed().as_secs_f64());
        }
        scrape.gauges(
            "watch_staleness_seconds",
            "Time since a watch last heard from the API server",
            "kind",
            staleness,
        );
        scrape.gauge("leader", "1 on the replica that writes", self.is_leading.load(Relaxed));
        scrape.counter("status_writes", "Statuses written", self.status_writes.load(Relaxed));
        let reviews = [("allowed", self.admitted.load(Relaxed)), ("denied", self.denied.load(Relaxed))];
        scrape.counters("admission_reviews", "Answers of the webhooks", "outcome", reviews);
        if let expiry @ 1.. = self.certificate_expiry.load(Relaxed) {
            scrape.gauge("webhook_certificate_expiry_timestamp_seconds", "When the served certificate expires", expiry);
        }
    }
}
