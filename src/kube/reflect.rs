//! Lists a collection and then follows it, for ever. kube's own watcher hides bookmarks and
//! restarts, and without them a quiet watch cannot be told from a dead one.

use std::{
    collections::HashSet,
    pin::pin,
    time::{Duration, Instant},
};

use futures_util::TryStreamExt;
use kube::api::WatchEvent;
use serde_json::value::RawValue;
use tokio::{sync::mpsc, time};
use tracing::{info, warn};

use super::{
    api::{ApiError, Collection, FORBIDDEN, GONE, NOT_FOUND, Reply},
    backoff::Backoff,
    decode::{Head, Metadata},
    health::Contact,
};
use crate::common::Name;

/// How long past its timeout a watch may stay silent before it counts as dead.
const SILENCE_MARGIN: Duration = Duration::from_secs(5);
const MIN_WATCH_TIME: Duration = Duration::from_secs(1);

/// One event, or the whole difference that a list found.
pub struct WatchBatch<T> {
    pub changes: Vec<T>,
    pub is_first_list: bool,
}

pub struct Reflector<T, F> {
    pub collection: Collection,
    pub timeout: Duration,
    pub contact: Option<Contact>,
    /// If it is not installed, or not ours to read, it counts as empty until that changes.
    pub is_optional: bool,
    /// Gets an object, or `None` for one that is gone.
    pub convert: F,
    pub sender: mpsc::Sender<WatchBatch<T>>,
}

#[derive(Default)]
struct Position {
    known: HashSet<Name>,
    has_listed: bool,
    /// `None` when a list is needed.
    version: Option<String>,
    backoff: Backoff,
}

impl<T, F: Fn(Name, Option<&RawValue>) -> Option<T>> Reflector<T, F> {
    pub async fn run(self) {
        let mut position = Position::default();
        let mut last_fault = None;
        let kind = self.collection.plural;
        loop {
            let outcome = match position.version.clone() {
                None => self.list(&mut position).await,
                Some(version) => self.watch(version, &mut position).await,
            };
            let Err(error) = outcome else {
                position.backoff = Backoff::default();
                last_fault.take().inspect(|_| info!(kind, "reading from the API server again"));
                continue;
            };
            if self.is_optional && !position.has_listed && [FORBIDDEN, NOT_FOUND].contains(&error.code) {
                position.has_listed = true;
                _ = self.sender.send(WatchBatch { changes: Vec::new(), is_first_list: true }).await;
            }
            // A server that has been restored may not have reached our version.
            if error.code == GONE
                || error.message.contains("Too large resource version")
                || (self.is_optional && error.code == NOT_FOUND)
            {
                position.version = None;
            } else if last_fault.replace(error.code) != Some(error.code) {
                let remedy = if error.code == NOT_FOUND {
                    "; install the CRDs with `fleetgate crds | kubectl apply -f -`"
                } else {
                    ""
                };
                warn!(kind, "cannot read from the API server, so what is known goes on serving: {error}{remedy}");
            }
            time::sleep(position.backoff.next()).await;
        }
    }

    fn note_contact(&self) {
        self.contact.iter().for_each(|contact| *contact.lock() = Instant::now());
    }

    /// Tells nothing until the last page is in, so that a failure halfway deletes nothing.
    async fn list(&self, position: &mut Position) -> Reply<()> {
        let (mut changes, mut present, mut token) = (Vec::new(), HashSet::new(), String::new());
        let version = loop {
            let page = self.collection.page(&token).await?;
            for item in page.items.iter().flatten() {
                let name = Head::of(item).metadata.name();
                changes.extend((self.convert)(name.clone(), Some(item)));
                present.insert(name);
            }
            token = page.metadata.r#continue;
            if token.is_empty() {
                break page.metadata.resource_version;
            }
        };
        changes.extend(position.known.difference(&present).filter_map(|name| (self.convert)(name.clone(), None)));
        self.note_contact();
        _ = self.sender.send(WatchBatch { changes, is_first_list: !position.has_listed }).await;
        (position.known, position.has_listed, position.version) = (present, true, Some(version));
        Ok(())
    }

    async fn watch(&self, from: String, position: &mut Position) -> Reply<()> {
        let start = Instant::now();
        let deadline = (start + self.timeout + SILENCE_MARGIN).into();
        let silent = |_| ApiError::unanswered("the watch went silent");
        let mut events =
            pin!(time::timeout_at(deadline, self.collection.watch(&from, self.timeout)).await.map_err(silent)??);
        while let Some(event) = time::timeout_at(deadline, events.try_next()).await.map_err(silent)?? {
            let (object, exists) = match event {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => (object, true),
                WatchEvent::Deleted(object) => (object, false),
                WatchEvent::Bookmark(bookmark) => {
                    position.version = Some(bookmark.metadata.resource_version);
                    self.note_contact();
                    continue;
                }
                WatchEvent::Error(status) => return Err(ApiError { code: status.code, message: status.message }),
            };
            self.note_contact();
            self.pass_on(Head::of(&object).metadata, exists.then_some(&object), position).await;
        }
        // Starting the next at once could spin, and such a watch proves no contact.
        if start.elapsed() < MIN_WATCH_TIME.min(self.timeout / 2) {
            return Err(ApiError::unanswered("the watch ended at once"));
        }
        self.note_contact();
        Ok(())
    }

    async fn pass_on(&self, metadata: Metadata, object: Option<&RawValue>, position: &mut Position) {
        let name = metadata.name();
        if object.is_some() {
            position.known.insert(name.clone())
        } else {
            position.known.remove(&name)
        };
        position.version = Some(metadata.resource_version);
        let changes = Vec::from_iter((self.convert)(name, object));
        _ = self.sender.send(WatchBatch { changes, is_first_list: false }).await;
    }
}
