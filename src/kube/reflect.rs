//! Lists a collection and then watches it indefinitely, like client-go's reflector. kube's own watcher is not used
//! because it hides bookmarks and restarts, and without them an idle watch cannot be told from a dead one.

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
    decode::{Metadata, PartialObject},
    health::LastResponse,
};
use crate::common::Name;

/// A watch counts as dead when it stays silent for this long past its timeout.
const SILENCE_MARGIN: Duration = Duration::from_secs(5);
const MIN_WATCH_TIME: Duration = Duration::from_secs(1);

/// The changes from one watch event, or all the changes that one list found.
pub struct WatchBatch<T> {
    pub changes: Vec<T>,
    pub is_first_list: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Presence {
    Required,
    /// The collection counts as empty for as long as its CRD is not installed.
    IfInstalled,
    /// The collection also counts as empty for as long as fleetgate may not read it.
    Optional,
}

pub struct Reflector<T, F> {
    pub collection: Collection,
    pub timeout: Duration,
    pub last_response: Option<LastResponse>,
    pub presence: Presence,
    /// This function converts an object to a change. It receives `None` for a deleted object.
    pub convert: F,
    pub sender: mpsc::Sender<WatchBatch<T>>,
}

#[derive(Default)]
struct ReflectorState {
    known: HashSet<Name>,
    has_listed: bool,
    /// The next watch starts from this resource version. `None` means that a list is needed first.
    version: Option<String>,
    backoff: Backoff,
}

impl<T, F: Fn(Name, Option<&RawValue>) -> Option<T>> Reflector<T, F> {
    pub async fn run(self) {
        let mut state = ReflectorState::default();
        let mut last_error_code = None;
        let kind = self.collection.plural;
        loop {
            let outcome = match state.version.clone() {
                None => self.list(&mut state).await,
                Some(version) => self.watch(version, &mut state).await,
            };
            let Err(error) = outcome else {
                state.backoff = Backoff::default();
                last_error_code.take().inspect(|_| info!(kind, "the API server can be read again"));
                continue;
            };
            if !state.has_listed && self.counts_as_empty(&error).await {
                state.has_listed = true;
                _ = self.sender.send(WatchBatch { changes: Vec::new(), is_first_list: true }).await;
            }
            // An API server that was restored from a backup may not have reached the last seen resource version.
            if error.code == GONE
                || error.message.contains("Too large resource version")
                || (self.presence != Presence::Required && error.code == NOT_FOUND)
            {
                state.version = None;
            } else if last_error_code.replace(error.code) != Some(error.code) {
                let remedy = if error.code == NOT_FOUND {
                    "; install the CRDs with `fleetgate crds | kubectl apply -f -`"
                } else {
                    ""
                };
                warn!(kind, "cannot read from the API server, so the cached state goes on serving: {error}{remedy}");
            }
            time::sleep(state.backoff.next()).await;
        }
    }

    async fn counts_as_empty(&self, error: &ApiError) -> bool {
        match (self.presence, error.code) {
            (Presence::Optional, FORBIDDEN | NOT_FOUND) | (Presence::IfInstalled, NOT_FOUND) => true,
            // The API server checks permissions first, and the role of an earlier release lacks the newer kinds.
            (Presence::IfInstalled, FORBIDDEN) => self.collection.lacks_its_group().await,
            _ => false,
        }
    }

    fn record_response(&self) {
        self.last_response.iter().for_each(|last_response| *last_response.lock() = Instant::now());
    }

    /// Lists the collection. Nothing is sent until the last page has arrived, so that a failure halfway deletes
    /// nothing.
    async fn list(&self, state: &mut ReflectorState) -> Reply<()> {
        let (mut changes, mut present, mut token) = (Vec::new(), HashSet::new(), String::new());
        let version = loop {
            let page = self.collection.page(&token).await?;
            for item in page.items.iter().flatten() {
                let name = PartialObject::of(item).metadata.name();
                changes.extend((self.convert)(name.clone(), Some(item)));
                present.insert(name);
            }
            token = page.metadata.r#continue;
            if token.is_empty() {
                break page.metadata.resource_version;
            }
        };
        changes.extend(state.known.difference(&present).filter_map(|name| (self.convert)(name.clone(), None)));
        self.record_response();
        _ = self.sender.send(WatchBatch { changes, is_first_list: !state.has_listed }).await;
        (state.known, state.has_listed, state.version) = (present, true, Some(version));
        Ok(())
    }

    async fn watch(&self, from: String, state: &mut ReflectorState) -> Reply<()> {
        let start = Instant::now();
        let deadline = (start + self.timeout + SILENCE_MARGIN).into();
        let silent = |_| ApiError::unanswered("the watch got no response before its deadline");
        let mut events =
            pin!(time::timeout_at(deadline, self.collection.watch(&from, self.timeout)).await.map_err(silent)??);
        while let Some(event) = time::timeout_at(deadline, events.try_next()).await.map_err(silent)?? {
            let (object, exists) = match event {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => (object, true),
                WatchEvent::Deleted(object) => (object, false),
                WatchEvent::Bookmark(bookmark) => {
                    state.version = Some(bookmark.metadata.resource_version);
                    self.record_response();
                    continue;
                }
                WatchEvent::Error(status) => return Err(ApiError { code: status.code, message: status.message }),
            };
            self.record_response();
            self.send_event(PartialObject::of(&object).metadata, exists.then_some(&object), state).await;
        }
        // A watch that ends immediately is an error, because restarting it without a backoff could busy-loop, and it
        // does not prove that the API server is responding.
        if start.elapsed() < MIN_WATCH_TIME.min(self.timeout / 2) {
            return Err(ApiError::unanswered("the API server closed the watch immediately"));
        }
        self.record_response();
        Ok(())
    }

    async fn send_event(&self, metadata: Metadata, object: Option<&RawValue>, state: &mut ReflectorState) {
        let name = metadata.name();
        if object.is_some() {
            state.known.insert(name.clone())
        } else {
            state.known.remove(&name)
        };
        state.version = Some(metadata.resource_version);
        let changes = Vec::from_iter((self.convert)(name, object));
        _ = self.sender.send(WatchBatch { changes, is_first_list: false }).await;
    }
}
