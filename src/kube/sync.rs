//! Applies the events from the Kubernetes watches to the engine.

use std::{collections::HashMap, mem, sync::Arc, time::Duration};

use anyhow::bail;
use serde_json::value::RawValue;
use tokio::{
    sync::{mpsc, oneshot},
    task::{AbortHandle, JoinSet},
    time::{self, Instant},
};

use super::{
    api::Collection,
    context::Context,
    decode::{self, PartialObject},
    discoveries, gateway_settings,
    reflect::{Presence, Reflector, WatchBatch},
    secrets::{self, SecretReferences},
    store::CachedObject,
};
use crate::{
    api::{Event, Key, Kind},
    common::FleetId,
};

/// The watches wait while the queue is full, so a burst of events does not increase memory use.
const QUEUE_LEN: usize = 256;

/// When a resource refers to a new Secret, all changes wait up to this long for that Secret to be listed.
const SECRET_TIMEOUT: Duration = Duration::from_secs(2);

type ObjectEvent = (Event, Option<CachedObject>);

pub async fn run(context: Arc<Context>, has_revisions: oneshot::Receiver<()>) -> anyhow::Result<()> {
    let (sender, mut receiver) = mpsc::channel(QUEUE_LEN);
    let mut watches = Watches {
        context: context.clone(),
        sender,
        tasks: JoinSet::new(),
        unsynced: 0,
        secret_watches: HashMap::new(),
    };
    for kind in Kind::all().filter(|kind| !is_read_by_name(*kind)) {
        collections(&context, kind).into_iter().for_each(|collection| _ = watches.start(kind, collection, false));
    }
    gateway_settings::restore(&context).await;
    discoveries::restore(&context).await;
    has_revisions.await?;
    let (mut references, mut have_references_changed) = (SecretReferences::default(), false);
    let mut secret_deadline = Instant::now();
    let (mut batches, mut pending) = (Vec::<WatchBatch<ObjectEvent>>::new(), Vec::new());
    loop {
        tokio::select! {
            _ = receiver.recv_many(&mut batches, QUEUE_LEN) => {}
            () = time::sleep_until(secret_deadline), if !pending.is_empty() && context.control.is_loaded() => {}
            () = context.control.engine_is_stale.notified() => {}
            Some(ended) = watches.tasks.join_next() => {
                if ended.is_err_and(|error| error.is_panic()) {
                    bail!("a watch of the API server panicked");
                }
                continue;
            }
        }
        watches.unsynced -= batches.iter().filter(|batch| batch.is_first_list).count();
        tokio::task::block_in_place(|| {
            for change in batches.drain(..).flat_map(|batch| batch.changes) {
                have_references_changed |= references.update(&context, &change.0);
                pending.extend(watches.is_current(&change.0).then_some(change));
            }
            if have_references_changed && watches.start_secret_watches(&references) && secret_deadline <= Instant::now()
            {
                secret_deadline = Instant::now() + SECRET_TIMEOUT;
            }
            // Events are held back until every initial list has arrived, because a Service or a Secret that is not
            // listed yet would look deleted.
            if watches.unsynced > 0 && (!context.control.is_loaded() || Instant::now() < secret_deadline) {
                pending = latest_of_each(mem::take(&mut pending), context.control.is_loaded());
                return;
            }
            // Watches are stopped only when all have listed. A watch that was stopped before its initial list would
            // delay every later batch.
            if watches.unsynced == 0 && mem::take(&mut have_references_changed) {
                pending.extend(watches.stop_secret_watches(&references));
            }
            secret_deadline = Instant::now();
            apply(&context, mem::take(&mut pending).into_iter());
            if references.drop_unused_older(&context) {
                have_references_changed = true;
                context.control.engine_is_stale.notify_one();
            }
        });
    }
}

struct Watches {
    context: Arc<Context>,
    sender: mpsc::Sender<WatchBatch<ObjectEvent>>,
    tasks: JoinSet<()>,
    /// This many watches have not delivered their initial list yet.
    unsynced: usize,
    secret_watches: HashMap<Key, AbortHandle>,
}

impl Watches {
    fn start(&mut self, kind: Kind, collection: Collection, is_root_key: bool) -> AbortHandle {
        let convert = move |name, raw: Option<&RawValue>| object_event(Key { kind, name }, raw);
        let (context, is_optional) = (self.context.clone(), kind.is_checked_only_in_use() || kind.is_shared());
        let (timeout, last_response) = (
            context.settings.watch_timeout,
            (!is_optional && !kind.is_policy()).then(|| context.health.track_watch(kind.as_str())),
        );
        // A policy that may not be read could hold a guard, so only the lack of its CRD counts as there being none.
        let presence = match kind {
            _ if is_optional => Presence::Optional,
            _ if kind.is_policy() => Presence::IfInstalled,
            _ => Presence::Required,
        };
        let reflector =
            Reflector { collection, timeout, last_response, presence, convert, sender: self.sender.clone() };
        self.unsynced += 1;
        self.tasks.spawn(async move {
            if is_root_key {
                secrets::create_root_key(&context).await;
            }
            reflector.run().await;
        })
    }

    /// Starts a watch for each referenced Secret or ConfigMap that has none, and returns whether it started any.
    fn start_secret_watches(&mut self, references: &SecretReferences) -> bool {
        let before = self.secret_watches.len();
        for key in references.all() {
            if let Some(collection) =
                secrets::watched_collection(&self.context, key).filter(|_| !self.secret_watches.contains_key(key))
            {
                let watch = self.start(key.kind, collection.named(&key.name.name), self.is_root_key(key));
                self.secret_watches.insert(key.clone(), watch);
            }
        }
        self.secret_watches.len() > before
    }

    fn is_root_key(&self, key: &Key) -> bool {
        key.kind == Kind::Secret && key.name == secrets::root_key_name(&self.context.namespace)
    }

    fn stop_secret_watches(&mut self, references: &SecretReferences) -> Vec<ObjectEvent> {
        let needed = references.all();
        let unneeded =
            self.secret_watches.extract_if(|name, _| !needed.contains(name)).inspect(|(_, watch)| watch.abort());
        unneeded.map(|(key, _)| (Event::Delete(key), None)).collect()
    }

    /// Returns false for a late event from a watch that has been stopped. If the event deletes the root key, this also
    /// creates a new root key.
    fn is_current(&mut self, event: &Event) -> bool {
        let key = event.key();
        if matches!(event, Event::Delete(_)) && self.is_root_key(key) {
            let context = self.context.clone();
            self.tasks.spawn(async move { secrets::create_root_key(&context).await });
        }
        !is_read_by_name(key.kind) || self.secret_watches.contains_key(key)
    }
}

fn is_read_by_name(kind: Kind) -> bool {
    matches!(kind, Kind::Secret | Kind::ConfigMap)
}

pub fn collections(context: &Context, kind: Kind) -> Vec<Collection> {
    let namespaces = &context.settings.watched_namespaces;
    match kind {
        Kind::Namespace if namespaces.is_empty() => vec![context.of_kind(kind)],
        Kind::Namespace => namespaces.iter().map(|name| context.of_kind(kind).named(name)).collect(),
        Kind::GatewayClass | Kind::IngressClass => vec![context.of_kind(kind)],
        Kind::EndpointSlice => {
            let all = context.watched(kind.api_version(), kind.plural());
            all.into_iter().map(|slices| slices.labelled("kubernetes.io/service-name")).collect()
        }
        _ => context.watched(kind.api_version(), kind.plural()),
    }
}

fn object_event(key: Key, raw: Option<&RawValue>) -> Option<ObjectEvent> {
    let Some(raw) = raw else { return Some((Event::Delete(key), None)) };
    let cached = (key.kind.has_status() || key.kind == Kind::Namespace).then(|| PartialObject::of(raw).into());
    Some((Event::Put(Arc::new(decode::raw_object(key.kind, raw)?)), cached))
}

/// Keeps only the latest event for each object, so that memory stays bounded while an initial list keeps failing.
fn latest_of_each(pending: Vec<ObjectEvent>, keeps_deletions: bool) -> Vec<ObjectEvent> {
    let latest: HashMap<_, _> = pending.into_iter().map(|change| (change.0.key().clone(), change)).collect();
    latest.into_values().filter(|(event, _)| keeps_deletions || matches!(event, Event::Put(_))).collect()
}

fn apply(context: &Context, pending: impl Iterator<Item = ObjectEvent>) {
    let mut store = context.store.lock();
    let record = |(event, cached): ObjectEvent| {
        match (&event, cached) {
            (Event::Put(object), Some(cached)) => store.put(object.key(), cached),
            (Event::Put(_), None) => {}
            (Event::Delete(key), _) => store.remove(key),
        }
        event
    };
    let events = pending.map(record).collect();
    let changes = context.control.apply(events, |engine| {
        let uid = |id: &FleetId| Some(store.objects.get(&store.fleet_key(id))?.uid.as_str().into());
        engine.fleet_definitions().into_values().filter_map(|id| Some((id.clone(), uid(&id)?))).collect()
    });
    if store.record_applied(&changes, &context.control.engine()) {
        context.status_is_due.notify_one();
    }
    if !store.stale_workloads.is_empty() {
        context.workloads_are_due.notify_one();
    }
}
