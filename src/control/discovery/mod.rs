//! Keeps the engine supplied with the discovery documents of OpenID Connect providers. A document that has been read
//! stays in force while its provider is down.

mod fetch;
mod stored;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::{
    task::{JoinSet, block_in_place},
    time::{Instant, sleep_until},
};
use tracing::warn;

pub use self::stored::{Documents, StoredDocuments};
use super::Control;
use crate::engine::{Discovered, Discoveries, WantedDiscovery};

const REFRESH_PERIOD: Duration = Duration::from_secs(3600);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(60);
const MAX_CONCURRENT_FETCHES: usize = 32;

impl Control {
    pub fn documents(&self) -> Documents {
        self.engine().discoveries().into_iter().filter_map(|(id, it)| Some((id, it.ok()?))).collect()
    }

    /// Call this before the first batch.
    pub fn restore_documents(&self, documents: Documents) {
        self.prepare(|engine| engine.set_discoveries(documents.into_iter().map(|(id, it)| (id, Ok(it))).collect()));
    }
}

struct Provider {
    wanted: WantedDiscovery,
    /// This is `None` while a fetch is under way.
    due: Option<Instant>,
    retry_after: Duration,
}

/// Runs until its future is dropped. `store` is called whenever the documents may have changed.
pub async fn follow_providers(
    control: Arc<Control>,
    allows_private: bool,
    store: impl Fn(&Documents),
) -> anyhow::Result<()> {
    control.loaded().await;
    let (mut batches, mut revision) = (control.batches(), None);
    let (mut providers, mut fetches) = (BTreeMap::<String, Provider>::new(), JoinSet::new());
    let mut known = control.engine().discoveries();
    loop {
        let before = known.clone();
        if revision.replace(control.revision()) != revision {
            let (wanted, named) = block_in_place(|| control.engine().wanted_discoveries());
            update_providers(&mut providers, wanted);
            known.retain(|id, _| named.contains(id));
        }
        let due = providers.iter_mut().filter(|(_, it)| it.due.is_some_and(|at| at <= Instant::now()));
        for (id, provider) in due.take(MAX_CONCURRENT_FETCHES - fetches.len()) {
            let (id, wanted) = (id.clone(), provider.wanted.clone());
            provider.due = None;
            fetches.spawn(async move { (id, fetch::fetch(&wanted, allows_private).await) });
        }
        let next = providers.values().filter_map(|it| it.due).min().filter(|_| fetches.len() < MAX_CONCURRENT_FETCHES);
        if known == before {
            tokio::select! {
                changed = batches.changed() => changed?,
                () = sleep_until(next.unwrap_or_else(Instant::now)), if next.is_some() => {}
                Some(fetched) = fetches.join_next() => {
                    let (id, outcome) = fetched?;
                    providers.get_mut(&id).into_iter().for_each(|it| record(it, &id, outcome.clone(), &mut known));
                }
            }
        }
        if known != before {
            block_in_place(|| {
                control.prepare(|engine| engine.set_discoveries(known.clone()));
                store(&control.documents());
            });
            control.engine_is_stale.notify_one();
        }
    }
}

fn update_providers(providers: &mut BTreeMap<String, Provider>, wanted: BTreeMap<String, WantedDiscovery>) {
    providers.retain(|id, it| wanted.get(id) == Some(&it.wanted));
    for (id, wanted) in wanted {
        providers.entry(id).or_insert(Provider { wanted, due: Some(Instant::now()), retry_after: FIRST_RETRY });
    }
}

fn record(provider: &mut Provider, id: &str, outcome: Result<Discovered, String>, known: &mut Discoveries) {
    let wait = if outcome.is_ok() { REFRESH_PERIOD } else { provider.retry_after };
    provider.due = Some(Instant::now() + wait);
    provider.retry_after = if outcome.is_ok() { FIRST_RETRY } else { (2 * wait).min(LONGEST_RETRY) };
    match (outcome, known.get(id)) {
        (Err(cause), Some(Ok(_))) if wait == FIRST_RETRY => {
            warn!("a provider's last endpoints stay in force, since {cause}")
        }
        (Err(_), Some(Ok(_))) => {}
        (outcome, _) => _ = known.insert(id.to_owned(), outcome),
    }
}
