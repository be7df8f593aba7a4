//! A watch lags a moment behind, and `kubectl apply -f` sends its next object within that moment.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use crate::{
    api::{Key, Kind},
    common::FleetId,
    compile::RulesByHost,
    engine::DryRun,
    kube::{
        api::{ApiError, Reply},
        catch_up::{arrive_within, list_into},
        context::Context,
        decode::Metadata,
        store::Store,
    },
};

/// Well within the time that the API server gives a webhook.
const CATCH_UP_TIME: Duration = Duration::from_secs(5);
/// An admitted object that has not shown by then was most likely stopped by something else.
const ARRIVAL_TIME: Duration = Duration::from_secs(1);

/// Returns when the engine has the fleets, the domains and this namespace, as they are now or newer.
pub async fn catch_up(context: &Context, namespace: &str) -> Reply<()> {
    let catching_up = async {
        loop {
            let mut current = HashMap::new();
            for kind in [Kind::EnvoyFleet, Kind::CustomDomain] {
                for collection in context.watched(kind.api_version(), kind.plural()) {
                    list_into(&mut current, kind, collection).await?;
                }
            }
            list_into(&mut current, Kind::Namespace, context.of_kind(Kind::Namespace).named(namespace)).await?;
            // An object that is deleted meanwhile never arrives, so after a while we look again.
            if arrive_within(ARRIVAL_TIME / 4, context, &current, |store| has_no_others(store, &current)).await {
                return Ok(());
            }
        }
    };
    let outcome = tokio::time::timeout(CATCH_UP_TIME, catching_up).await;
    outcome.unwrap_or_else(|_| Err(ApiError::unanswered("fleetgate's watch is behind")))
}

fn has_no_others(store: &Store, current: &HashMap<Key, u128>) -> bool {
    store.fleets_and_domains.iter().filter(|key| key.kind.is_ours()).all(|key| current.contains_key(key))
}

struct Admitted {
    key: Key,
    uid: String,
    generation: i64,
    fleet: Option<FleetId>,
    by_host: RulesByHost,
    expected_by: Instant,
}

impl Admitted {
    fn has_arrived(&self, store: &Store) -> bool {
        store.objects.get(&self.key).is_some_and(|live| live.uid == self.uid && live.generation >= self.generation)
    }
}

/// The routes that this replica has just admitted.
#[derive(Default)]
pub struct Recent(Mutex<VecDeque<Arc<Admitted>>>);

impl Recent {
    pub fn remember(&self, DryRun { verdict, by_host }: &DryRun, Metadata { uid, generation, .. }: Metadata) {
        let now = Instant::now();
        let mut recent = self.0.lock();
        recent.retain(|admitted| admitted.expected_by > now);
        let (key, fleet) = (verdict.key.clone(), verdict.fleet.clone());
        recent.push_back(Arc::new(Admitted {
            key,
            uid,
            generation,
            fleet,
            by_host: by_host.clone(),
            expected_by: now + ARRIVAL_TIME,
        }));
    }

    /// Waits until the engine has those that share a path with this route. True if there were any.
    pub async fn await_rivals(&self, context: &Context, DryRun { verdict, by_host }: &DryRun) -> bool {
        let is_rival = |it: &&Arc<Admitted>| {
            it.key != verdict.key && it.fleet == verdict.fleet && it.by_host.shares_a_path_with(by_host)
        };
        let duplicates: Vec<_> = self.0.lock().iter().filter(is_rival).cloned().collect();
        let mut batches = context.control.batches();
        for rival in &duplicates {
            while !rival.has_arrived(&context.store.lock())
                && timeout_at(rival.expected_by, batches.changed()).await.is_ok()
            {}
        }
        !duplicates.is_empty()
    }
}
