//! Follows any number of Secrets or ConfigMaps over a few connections. One watch reports the metadata of all objects of the
//! kind, and only the content of those that a resource names is fetched, whenever their resource version changes.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    time::Duration,
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use serde_json::value::RawValue;
use tokio::{
    sync::mpsc,
    task::{AbortHandle, JoinSet},
};
use tracing::warn;

use super::{
    api::{Collection, FORBIDDEN},
    backoff::Backoff,
    decode::PartialObject,
    reflect::{Presence, Reflector, WatchBatch},
};
use crate::common::Name;

const CONCURRENT_FETCHES: usize = 8;

pub enum Interest {
    /// The follower answers this with one batch that counts as a first list.
    Add(Name),
    Drop(Name),
}

pub struct NamedObjects<T, F> {
    pub collection: Collection,
    pub timeout: Duration,
    /// This function converts an object to a change. It receives `None` for a deleted object.
    pub convert: F,
    pub sender: mpsc::Sender<WatchBatch<T>>,
    pub interests: mpsc::UnboundedReceiver<Interest>,
}

#[derive(Default)]
struct Followed {
    has_answered: bool,
    /// There is no version while the object does not exist.
    version: Option<String>,
}

impl<T: Send + 'static, F: Fn(Name, Option<&RawValue>) -> Option<T> + Copy + Send + Sync + 'static> NamedObjects<T, F> {
    pub async fn run(self) {
        let (metadata, mut backoff) = (self.collection.clone().metadata_only(), Backoff::default());
        loop {
            match metadata.page("").await {
                Ok(_) => return self.follow_metadata(metadata).await,
                Err(error) if error.code == FORBIDDEN => return self.watch_each().await,
                Err(_) => tokio::time::sleep(backoff.next()).await,
            }
        }
    }

    async fn follow_metadata(mut self, collection: Collection) {
        let (sender, mut events) = mpsc::channel(64);
        let convert = |name, raw: Option<&RawValue>| Some((name, raw.map(version_of)));
        let reflector = Reflector {
            collection,
            timeout: self.timeout,
            last_response: None,
            presence: Presence::Required,
            convert,
            sender,
        };
        let fetching = async {
            let (mut followed, mut stale) = (HashMap::<Name, Followed>::new(), BTreeSet::<Name>::new());
            let (mut fetches, mut being_fetched, mut is_watching) =
                (FuturesUnordered::new(), HashSet::<Name>::new(), false);
            loop {
                // A fetch must begin after the watch, and after the one before it, or a change could be missed.
                while is_watching
                    && fetches.len() < CONCURRENT_FETCHES
                    && let Some(name) = stale.extract_if(.., |it| !being_fetched.contains(it)).next()
                {
                    being_fetched.insert(name.clone());
                    fetches.push(fetch(&self.collection, name));
                }
                tokio::select! {
                    Some(interest) = self.interests.recv() => match interest {
                        Interest::Add(name) => _ = (stale.insert(name.clone()), followed.insert(name, Followed::default())),
                        Interest::Drop(name) => _ = (stale.remove(&name), followed.remove(&name)),
                    },
                    Some(WatchBatch { changes, .. }) = events.recv() => {
                        is_watching = true;
                        let may_be_news = |(name, version): &(Name, Option<String>)| {
                            followed.get(name).is_some_and(|it| it.version != *version || being_fetched.contains(name))
                        };
                        stale.extend(changes.into_iter().filter(may_be_news).map(|(name, _)| name));
                    }
                    Some((name, object)) = fetches.next() => {
                        being_fetched.remove(&name);
                        let Some(known) = followed.get_mut(&name) else { continue };
                        let now = Followed { has_answered: true, version: object.as_deref().map(version_of) };
                        let before = std::mem::replace(known, now);
                        let change = (before.version != known.version).then(|| (self.convert)(name, object.as_deref()));
                        let batch = WatchBatch { changes: Vec::from_iter(change.flatten()), is_first_list: !before.has_answered };
                        _ = self.sender.send(batch).await;
                    }
                    else => return,
                }
            }
        };
        tokio::join!(reflector.run(), fetching);
    }

    /// A role may grant objects only by name, or only in some namespaces. Each object then needs a watch of its own.
    async fn watch_each(mut self) {
        warn!(
            kind = self.collection.plural,
            "fleetgate may not list this kind, so each object that it needs takes a connection"
        );
        let (mut tasks, mut watches) = (JoinSet::new(), HashMap::<Name, AbortHandle>::new());
        while let Some(interest) = self.interests.recv().await {
            match interest {
                Interest::Add(name) => {
                    let reflector = Reflector {
                        collection: self.collection.within(&name.namespace).named(&name.name),
                        timeout: self.timeout,
                        last_response: None,
                        presence: Presence::Optional,
                        convert: self.convert,
                        sender: self.sender.clone(),
                    };
                    watches.insert(name, tasks.spawn(reflector.run()));
                }
                Interest::Drop(name) => watches.remove(&name).iter().for_each(AbortHandle::abort),
            }
            while tasks.try_join_next().is_some() {}
        }
    }
}

fn version_of(object: &RawValue) -> String {
    PartialObject::of(object).metadata.resource_version
}

/// Tries until the API server answers. It lists the object by name, which takes no permission beyond that for the watch.
async fn fetch(collection: &Collection, name: Name) -> (Name, Option<Box<RawValue>>) {
    let (collection, mut backoff) = (collection.within(&name.namespace).named(&name.name), Backoff::default());
    loop {
        match collection.page("").await {
            Ok(page) => return (name, page.items.and_then(|mut it| it.pop())),
            // No object can have a name that the API server refuses.
            Err(error) if matches!(error.code, 400 | 404 | 422) => return (name, None),
            Err(_) => tokio::time::sleep(backoff.next()).await,
        }
    }
}
