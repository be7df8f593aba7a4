//! Applies the events from the Kubernetes watches to the engine.

use std::{
    collections::{HashMap, HashSet},
    mem,
    sync::Arc,
    time::Duration,
};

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
    named_objects::{Interest, NamedObjects},
    reflect::{Presence, Reflector, WatchBatch},
    secrets::{self, SecretReferences},
    store::CachedObject,
};
use crate::{
    api::{Event, Key, Kind},
    common::FleetId,
    compile::SERVICE_NAME_LABEL,
    control::CompileQueue,
    engine::Engine,
};

/// The watches wait while the queue is full, so a burst of events does not increase memory use.
const QUEUE_LEN: usize = 256;

/// When a resource refers to a new Secret, all changes wait up to this long for that Secret to be listed.
const SECRET_TIMEOUT: Duration = Duration::from_secs(2);
/// This many Secrets and ConfigMaps have a watch, and so a connection, of their own. An installation that needs no more never
/// sees even the names of the others.
const MAX_OWN_WATCHES: usize = 32;

type ObjectEvent = (Event, Option<CachedObject>);

pub async fn run(context: Arc<Context>, has_revisions: oneshot::Receiver<()>) -> anyhow::Result<()> {
    let (sender, mut receiver) = mpsc::channel(QUEUE_LEN);
    let mut watches = Watches {
        context: context.clone(),
        sender,
        tasks: JoinSet::new(),
        unsynced: 0,
        secret_watches: HashMap::new(),
        shared_watches: HashMap::new(),
        own_watches: 0,
    };
    for kind in Kind::all().filter(|kind| !is_read_by_name(*kind)) {
        collections(&context, kind).into_iter().for_each(|collection| _ = watches.start(kind, collection, false));
    }
    gateway_settings::restore(&context).await;
    discoveries::restore(&context).await;
    has_revisions.await?;
    let (mut references, mut have_references_changed) = (SecretReferences::default(), false);
    let (mut secret_deadline, mut compacted_len) = (Instant::now(), 0);
    let mut queue = CompileQueue::default();
    let has_compiled = queue.has_compiled.clone();
    let (mut batches, mut pending) = (Vec::<WatchBatch<ObjectEvent>>::new(), Vec::new());
    loop {
        tokio::select! {
            _ = receiver.recv_many(&mut batches, QUEUE_LEN) => {}
            () = time::sleep_until(secret_deadline), if !pending.is_empty() && context.control.is_loaded() => {}
            () = context.control.engine_is_stale.notified() => {}
            () = has_compiled.notified() => {}
            Some(ended) = watches.tasks.join_next() => {
                if ended.is_err_and(|error| error.is_panic()) {
                    bail!("a watch of the API server panicked");
                }
                continue;
            }
        }
        watches.unsynced -= batches.iter().filter(|batch| batch.is_first_list).count();
        tokio::task::block_in_place(|| {
            let mut has_new_references = false;
            for change in batches.drain(..).flat_map(|batch| batch.changes) {
                has_new_references |= references.update(&context, &change.0);
                pending.extend(watches.is_current(&change.0).then_some(change));
            }
            have_references_changed |= has_new_references;
            if has_new_references && watches.start_secret_watches(&references) && secret_deadline <= Instant::now() {
                secret_deadline = Instant::now() + SECRET_TIMEOUT;
            }
            while let Some((batch, _compilation)) = queue.pop() {
                apply(&context, batch);
            }
            // Events are held back until every initial list has arrived, because a Service or a Secret that is not
            // listed yet would look deleted.
            if watches.unsynced > 0 && (!context.control.is_loaded() || Instant::now() < secret_deadline) {
                if pending.len() > 2 * compacted_len {
                    pending = latest_of_each(mem::take(&mut pending), context.control.is_loaded());
                    compacted_len = pending.len();
                }
                return;
            }
            // Watches are stopped only when all have listed. A watch that was stopped before its initial list would
            // delay every later batch.
            if watches.unsynced == 0 && mem::take(&mut have_references_changed) {
                pending.extend(watches.stop_secret_watches(&references));
            }
            secret_deadline = Instant::now();
            compacted_len = 0;
            enqueue(&context, mem::take(&mut pending), &mut queue).into_iter().for_each(|it| apply(&context, it));
            if queue.is_empty() && references.drop_unused_older(&context) {
                have_references_changed = true;
                context.control.engine_is_stale.notify_one();
            }
        });
    }
}

enum SecretWatch {
    Own(AbortHandle),
    Shared(mpsc::UnboundedSender<Interest>),
}

struct Watches {
    context: Arc<Context>,
    sender: mpsc::Sender<WatchBatch<ObjectEvent>>,
    tasks: JoinSet<()>,
    /// This many watches have not delivered their initial list yet.
    unsynced: usize,
    secret_watches: HashMap<Key, SecretWatch>,
    /// This many of `secret_watches` are [`SecretWatch::Own`].
    own_watches: usize,
    /// The key has no namespace if all namespaces are watched.
    shared_watches: HashMap<(Kind, Option<Arc<str>>), mpsc::UnboundedSender<Interest>>,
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
                let watch = if self.own_watches < MAX_OWN_WATCHES || self.is_root_key(key) {
                    self.own_watches += 1;
                    SecretWatch::Own(self.start(key.kind, collection.named(&key.name.name), self.is_root_key(key)))
                } else {
                    self.add_to_shared_watch(key, collection)
                };
                self.secret_watches.insert(key.clone(), watch);
            }
        }
        self.secret_watches.len() > before
    }

    /// `of_namespace` is the collection of the object's namespace.
    fn add_to_shared_watch(&mut self, Key { kind, name }: &Key, of_namespace: Collection) -> SecretWatch {
        let (kind, context) = (*kind, &self.context);
        let scope = (!context.settings.watched_namespaces.is_empty()).then(|| name.namespace.clone());
        let collection = if scope.is_some() { of_namespace } else { context.of_kind(kind) };
        let shared = self.shared_watches.entry((kind, scope)).or_insert_with(|| {
            let (adding, interests) = mpsc::unbounded_channel();
            let convert = move |name, raw: Option<&RawValue>| object_event(Key { kind, name }, raw);
            let (timeout, sender) = (context.settings.watch_timeout, self.sender.clone());
            self.tasks.spawn(NamedObjects { collection, timeout, convert, sender, interests }.run());
            adding
        });
        _ = shared.send(Interest::Add(name.clone()));
        self.unsynced += 1;
        SecretWatch::Shared(shared.clone())
    }

    fn is_root_key(&self, key: &Key) -> bool {
        key.kind == Kind::Secret && key.name == secrets::root_key_name(&self.context.namespace)
    }

    fn stop_secret_watches(&mut self, references: &SecretReferences) -> Vec<ObjectEvent> {
        let needed = references.all();
        let stop = |(key, watch): (Key, SecretWatch)| {
            match watch {
                SecretWatch::Own(task) => {
                    task.abort();
                    self.own_watches -= 1;
                }
                SecretWatch::Shared(shared) => _ = shared.send(Interest::Drop(key.name.clone())),
            }
            (Event::Delete(key), None)
        };
        self.secret_watches.extract_if(|name, _| !needed.contains(name)).map(stop).collect()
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
            all.into_iter().map(|slices| slices.labelled(SERVICE_NAME_LABEL)).collect()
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

/// Returns the events that can be applied at once, and leaves the others to wait for a large API to be compiled.
fn enqueue(
    context: &Context,
    events: Vec<ObjectEvent>,
    queue: &mut CompileQueue<Vec<ObjectEvent>>,
) -> Option<Vec<ObjectEvent>> {
    if !context.control.is_loaded() {
        return Some(events);
    }
    let engine = context.control.engine();
    let may_split = !queue.is_empty() && events.iter().all(|(event, _)| event.key().kind != Kind::Service);
    let mut held_back = HashSet::new();
    let (passing, others): (Vec<_>, _) = events.into_iter().partition(|(event, _)| {
        let key = event.key();
        if !may_split || key.kind != Kind::EndpointSlice {
            return false;
        }
        // The events of one slice must keep their order.
        let passes = !held_back.contains(key) && queue.lets_pass(event, &engine);
        held_back.extend((!passes).then(|| key.clone()));
        passes
    });
    let at_once = queue.push(others, |all| all.iter().map(|(event, _)| event).collect(), &engine);
    at_once.or((!passing.is_empty()).then_some(passing))
}

fn apply(context: &Context, pending: Vec<ObjectEvent>) {
    let (mut store, mut has_new_owner) = (context.store.lock(), false);
    let record = |(event, cached): ObjectEvent| {
        if let key @ Key { kind: Kind::EnvoyFleet | Kind::Gateway | Kind::CustomDomain, .. } = event.key() {
            let mut all = context.control.undeployed.lock();
            match cached.as_ref().and_then(|it| super::deployed::undeployed(key.kind, it)) {
                Some(state) => all.insert(key.clone(), state),
                None => all.remove(key),
            };
        }
        match (&event, cached) {
            (Event::Put(object), Some(cached)) => has_new_owner |= store.put(object.key(), cached),
            (Event::Put(_), None) => {}
            (Event::Delete(key), _) => store.remove(key),
        }
        event
    };
    let events = pending.into_iter().map(record).collect();
    if has_new_owner {
        context.control.prepare(Engine::mark_fleets_stale);
    }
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
