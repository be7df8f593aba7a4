//! Tells when the watches have brought all that the API server has now.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::time::{Instant, timeout_at};

use super::{
    api::{Collection, Reply},
    context::Context,
    decode::Head,
    store::Store,
    sync::collections,
};
use crate::{
    api::{Key, Kind},
    files::Waiter,
};

/// An object that is deleted meanwhile never arrives, so after this long we list again.
const ARRIVAL_TIME: Duration = Duration::from_secs(2);

pub fn serve(context: Arc<Context>, mut waiter: Waiter) {
    tokio::spawn(async move {
        tokio::select! {
            () = waiter.closed() => {}
            outcome = everything(&context) => {
                _ = waiter.send(outcome.map_err(|error| format!("cannot ask the API server: {error}")));
            }
        }
    });
}

/// Of the kinds that have a status: the fleets, the domains and the routes.
async fn everything(context: &Context) -> Reply<()> {
    loop {
        let known =
            context.store.lock().objects.iter().map(|(key, live)| (key.clone(), live.uid.clone())).collect::<Vec<_>>();
        let mut current = HashMap::new();
        for kind in Kind::all().filter(|kind| kind.has_status()) {
            for collection in collections(context, kind) {
                match list_into(&mut current, kind, collection).await {
                    // Its CRD is not installed, or we may not read it. Then we do not watch it either.
                    Err(error) if kind.is_gateway_api() && matches!(error.code, 403 | 404) => {}
                    listed => listed?,
                }
            }
        }
        let deleted: Vec<_> =
            known.iter().filter(|(key, _)| key.kind.has_status() && !current.contains_key(key)).collect();
        let are_gone =
            |store: &Store| deleted.iter().all(|(key, uid)| store.objects.get(key).is_none_or(|live| live.uid != *uid));
        if arrive_within(ARRIVAL_TIME, context, &current, are_gone).await {
            return Ok(());
        }
    }
}

/// Whether the store comes to have these versions or newer ones, while `also` holds of it.
pub async fn arrive_within(
    patience: Duration,
    context: &Context,
    versions: &HashMap<Key, u128>,
    also: impl Fn(&Store) -> bool,
) -> bool {
    let (mut batches, deadline) = (context.control.batches(), Instant::now() + patience);
    let have_arrived = || {
        let store = context.store.lock();
        versions.iter().all(|(key, version)| store.objects.get(key).is_some_and(|live| live.seen_version >= *version))
            && also(&store)
    };
    while !have_arrived() {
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
        let listed = page.items.iter().flatten().map(|item| Head::of(item).metadata);
        versions.extend(listed.map(|metadata| (Key { kind, name: metadata.name() }, metadata.version())));
        token = page.metadata.r#continue;
        if token.is_empty() {
            return Ok(());
        }
    }
}
