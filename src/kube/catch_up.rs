//! Waits until the watches have delivered everything that the API server has now.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::time::{Instant, timeout_at};

use super::{
    api::{Collection, Reply},
    context::Context,
    decode::PartialObject,
    store::Store,
    sync::collections,
};
use crate::{
    api::{Key, Kind},
    files::Waiter,
};

/// The objects are listed again after this long, because the watch never delivers the listed version of an object that
/// was deleted in the meantime.
const CACHE_SYNC_TIMEOUT: Duration = Duration::from_secs(2);

pub fn serve(context: Arc<Context>, mut waiter: Waiter) {
    tokio::spawn(async move {
        tokio::select! {
            () = waiter.closed() => {}
            outcome = wait_for_all_kinds(&context) => {
                _ = waiter.send(outcome.map_err(|error| format!("cannot list resources from the API server: {error}")));
            }
        }
    });
}

/// Waits until the store is up to date for the kinds that have a status: the fleets, the domains and the routes.
async fn wait_for_all_kinds(context: &Context) -> Reply<()> {
    loop {
        let known = context
            .store
            .lock()
            .objects
            .iter()
            .map(|(key, cached)| (key.clone(), cached.uid.clone()))
            .collect::<Vec<_>>();
        let mut current = HashMap::new();
        for kind in Kind::all().filter(|kind| kind.has_status()) {
            for collection in collections(context, kind) {
                match list_into(&mut current, kind, collection).await {
                    // The kind's CRD is not installed, or fleetgate may not read the kind. In both cases no watch
                    // delivers it either.
                    Err(error) if kind.is_shared() && matches!(error.code, 403 | 404) => {}
                    listed => listed?,
                }
            }
        }
        let deleted: Vec<_> =
            known.iter().filter(|(key, _)| key.kind.has_status() && !current.contains_key(key)).collect();
        let are_gone = |store: &Store| {
            deleted.iter().all(|(key, uid)| store.objects.get(key).is_none_or(|cached| cached.uid != *uid))
        };
        if wait_for_cache_sync(CACHE_SYNC_TIMEOUT, context, &current, are_gone).await {
            return Ok(());
        }
    }
}

/// Waits until the store has these resource versions or newer ones and also satisfies `condition`. Returns false on
/// timeout.
pub async fn wait_for_cache_sync(
    timeout: Duration,
    context: &Context,
    versions: &HashMap<Key, u128>,
    condition: impl Fn(&Store) -> bool,
) -> bool {
    let (mut batches, deadline) = (context.control.batches(), Instant::now() + timeout);
    let is_synced = || {
        let store = context.store.lock();
        versions
            .iter()
            .all(|(key, version)| store.objects.get(key).is_some_and(|cached| cached.seen_version >= *version))
            && condition(&store)
    };
    while !is_synced() {
        if timeout_at(deadline, batches.changed()).await.is_err() {
            return false;
        }
    }
    true
}

pub async fn list_into(versions: &mut HashMap<Key, u128>, kind: Kind, collection: Collection) -> Reply<()> {
    let mut token = String::new();
    loop {
        let page = collection.page_of_metadata(&token).await?;
        let listed = page.items.iter().flatten().map(|item| PartialObject::of(item).metadata);
        versions.extend(listed.map(|metadata| (Key { kind, name: metadata.name() }, metadata.version())));
        token = page.metadata.r#continue;
        if token.is_empty() {
            return Ok(());
        }
    }
}
