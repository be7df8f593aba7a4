//! Lets admission wait for the watches. A watch lags slightly behind the API server, and `kubectl apply -f` sends its
//! next object within that lag.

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
        catch_up::{list_into, wait_for_cache_sync},
        context::Context,
        decode::Metadata,
        store::Store,
    },
};

/// This timeout is well within the time that the API server gives a webhook.
const CATCH_UP_TIME: Duration = Duration::from_secs(5);
/// An admitted object that the watch has not delivered after this long was most likely rejected by a later admission
/// step.
const CACHE_SYNC_TIMEOUT: Duration = Duration::from_secs(1);

/// Waits until the engine has the current or a newer version of every fleet, every domain and this Namespace.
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
            // The objects are listed again after a timeout, because the watch never delivers the listed version of an
            // object that was deleted in the meantime.
            if wait_for_cache_sync(CACHE_SYNC_TIMEOUT / 4, context, &current, |store| has_no_others(store, &current))
                .await
            {
                return Ok(());
            }
        }
    };
    let outcome = tokio::time::timeout(CATCH_UP_TIME, catching_up).await;
    outcome.unwrap_or_else(|_| Err(ApiError::unanswered("fleetgate's watch is behind the API server")))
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
    fn is_cached(&self, store: &Store) -> bool {
        store
            .objects
            .get(&self.key)
            .is_some_and(|cached| cached.uid == self.uid && cached.generation >= self.generation)
    }
}

/// The routes that this replica has just admitted.
#[derive(Default)]
pub struct RecentAdmissions(Mutex<VecDeque<Arc<Admitted>>>);

impl RecentAdmissions {
    pub fn remember(&self, DryRun { verdict, by_host }: &DryRun, Metadata { uid, generation, .. }: Metadata) {
        let now = Instant::now();
        let mut recent_admissions = self.0.lock();
        recent_admissions.retain(|admitted| admitted.expected_by > now);
        let (key, fleet) = (verdict.key.clone(), verdict.fleet.clone());
        recent_admissions.push_back(Arc::new(Admitted {
            key,
            uid,
            generation,
            fleet,
            by_host: by_host.clone(),
            expected_by: now + CACHE_SYNC_TIMEOUT,
        }));
    }

    /// Waits until the engine has the recently admitted routes that share a path with this route, and returns whether
    /// there were any.
    pub async fn await_conflicting_routes(&self, context: &Context, DryRun { verdict, by_host }: &DryRun) -> bool {
        let is_conflicting = |it: &&Arc<Admitted>| {
            it.key != verdict.key && it.fleet == verdict.fleet && it.by_host.shares_a_path_with(by_host)
        };
        let conflicting: Vec<_> = self.0.lock().iter().filter(is_conflicting).cloned().collect();
        let mut batches = context.control.batches();
        for route in &conflicting {
            while !route.is_cached(&context.store.lock())
                && timeout_at(route.expected_by, batches.changed()).await.is_ok()
            {}
        }
        !conflicting.is_empty()
    }
}
