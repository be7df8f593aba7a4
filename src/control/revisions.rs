//! Records each change in the history, and gives an engine back the last good forms that the history holds.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, watch};
use tracing::{error, info};

use crate::{
    api::{Event, Key, Kind, Object},
    common::FleetId,
    compile::Platform,
    engine::{Changes, Engine},
    revision::{Entry, History, Outcome, Progress, Segment, Store, is_listed, revision_of},
};

/// The changes of this time are written together, which also keeps the writer out of the way of their push.
const BATCH_WINDOW: Duration = Duration::from_millis(50);
const RETRY_PERIOD: Duration = Duration::from_secs(2);
const IDLE_PERIOD: Duration = Duration::from_secs(60);

/// The latest form of every resource.
pub type Objects = BTreeMap<Key, Arc<Object>>;

/// The place that holds the segments.
pub trait Segments {
    fn write(&self, segment: &Segment) -> impl Future<Output = Result<(), String>> + Send;
    fn delete(&self, name: &str) -> impl Future<Output = Result<(), String>> + Send;
}

/// What became of one form of a resource. Turning it into an entry is left to the writer.
pub(super) struct Observation {
    pub key: Key,
    pub object: Option<Arc<Object>>,
    pub outcome: Outcome,
    pub message: String,
    pub fleets: BTreeSet<FleetId>,
    pub progress: Option<Box<Progress>>,
}

#[derive(Default)]
pub struct Recorder {
    store: Mutex<Store>,
    /// This is `None` unless this process writes the store.
    observations: Mutex<Option<Vec<(Timestamp, Observation)>>>,
    /// Another process has written news of these resources.
    news: Mutex<BTreeSet<Key>>,
    is_due: Notify,
    /// This counts the writer's passes.
    passes: watch::Sender<u64>,
    write_fault: Mutex<Option<String>>,
    read_fault: Mutex<Option<String>>,
}

impl Recorder {
    pub fn store(&self) -> MutexGuard<'_, Store> {
        self.store.lock()
    }

    pub fn is_recording(&self) -> bool {
        self.observations.lock().is_some()
    }

    pub(super) fn set_recording(&self, is_recording: bool) {
        *self.observations.lock() = is_recording.then(Vec::new);
    }

    pub(super) fn observe(&self, observations: impl Iterator<Item = Observation>) {
        let now = Timestamp::now();
        self.observations
            .lock()
            .iter_mut()
            .zip([observations])
            .for_each(|(all, more)| all.extend(more.map(|it| (now, it))));
        self.is_due.notify_one();
    }

    pub fn wake(&self) {
        self.is_due.notify_one();
    }

    /// Takes in a segment that is in the store, and tells whether it has news.
    pub fn read(&self, name: &str, text: &[u8]) -> bool {
        let mut store = self.store();
        let (was_unreadable, news) = (store.unreadable.contains_key(name), store.read(name, text));
        if let Some(cause) = store.unreadable.get(name).filter(|_| !was_unreadable) {
            error!("the revisions in {name} are lost, since {cause}. The current forms go on serving");
        }
        let has_news = !news.is_empty();
        self.news.lock().extend(news);
        has_news
    }

    pub fn forget(&self, name: &str) {
        if self.store().forget(name) && self.is_recording() {
            error!("{name} has vanished from the store of revisions, so its revisions are written again");
            self.wake();
        }
    }

    pub(super) fn take_news(&self) -> BTreeSet<Key> {
        mem::take(&mut self.news.lock())
    }

    /// Sets why a segment cannot be opened now.
    pub fn set_read_fault(&self, fault: Option<String>) {
        set_fault(&self.read_fault, fault, "read");
    }

    pub fn faults(&self) -> Vec<String> {
        let unreadable: Vec<_> = self
            .store()
            .unreadable
            .iter()
            .map(|(name, cause)| format!("{name} cannot be read, since {cause}"))
            .collect();
        [&self.write_fault, &self.read_fault].into_iter().filter_map(|it| it.lock().clone()).chain(unreadable).collect()
    }

    /// Waits until what has been observed so far is written, or has failed to be.
    pub async fn flush(&self) {
        let mut passes = self.passes.subscribe();
        // The pass that is under way may have begun before the last observation.
        for _ in 0..2 {
            if !self.is_recording()
                || (self.observations.lock().as_ref().is_none_or(Vec::is_empty) && self.store().is_written())
            {
                return;
            }
            self.wake();
            _ = tokio::time::timeout(RETRY_PERIOD, passes.changed()).await;
        }
    }

    /// Moves the observations into the history.
    pub fn record(&self) {
        let mut store = self.store();
        let observations = self.observations.lock().as_mut().map(mem::take).unwrap_or_default();
        // A first start would otherwise log every resource.
        let is_first_start = store.history.all().next().is_none();
        for (time, Observation { key, object, outcome, message, fleets, progress }) in observations {
            let fleets = fleets.iter().map(ToString::to_string).collect();
            let entry = Entry { message, fleets, progress, ..Entry::new(&key, object.as_deref(), outcome, time) };
            if let Some(it) = store.history.record(&key, entry).filter(|_| is_listed(key.kind) && !is_first_start) {
                let by = if it.author.is_empty() { &it.file } else { &it.author };
                info!(resource = %key, revision = %it.revision, outcome = <&str>::from(it.outcome), by = ?by, "the resource changed");
            }
        }
    }

    /// Writes the history to the segments until its future is dropped.
    pub(super) async fn write_to(&self, segments: &impl Segments) {
        loop {
            let plan = tokio::task::block_in_place(|| {
                self.record();
                self.store().plan(Timestamp::now())
            });
            let mut fault = None;
            for segment in plan.segments {
                match segments.write(&segment).await {
                    Ok(()) => self.store().confirm(segment),
                    Err(cause) => fault = Some(cause),
                }
            }
            for name in plan.obsolete.iter().filter(|_| fault.is_none()).cloned().collect::<Vec<_>>() {
                match segments.delete(&name).await {
                    Ok(()) => _ = self.store().forget(&name),
                    Err(cause) => fault = Some(cause),
                }
            }
            let has_failed = fault.is_some();
            let fault = fault.map(|cause| format!("the store of revisions cannot be written: {cause}"));
            set_fault(&self.write_fault, fault, "written");
            self.passes.send_modify(|count| *count += 1);
            if has_failed {
                tokio::time::sleep(RETRY_PERIOD).await;
            } else {
                _ = tokio::time::timeout(IDLE_PERIOD, self.is_due.notified()).await;
                tokio::time::sleep(BATCH_WINDOW).await;
            }
        }
    }

    /// Applies the stored forms of those resources that are refused now, and then their latest forms again. The engine
    /// so passes through the same edits as the process that stored them, and closes the same routes.
    pub(super) fn replay<'a>(
        &self,
        keys: impl Iterator<Item = &'a Key>,
        objects: &Objects,
        engine: &mut Engine,
        changes: &mut Changes,
    ) {
        let (mut batches, mut gateways) = (Vec::<Vec<Event>>::new(), Vec::new());
        let store = self.store();
        for key in keys {
            let is_refused = match key.kind {
                Kind::Secret => !engine.holds_certificate(key),
                _ => engine.verdict(key).is_some_and(|it| !it.is_accepted()),
            };
            let Some((good, later)) = store.history.since_last_good(key).filter(|_| is_refused) else { continue };
            let (latest, Some(older)) = (objects.get(key), good.object()) else { continue };
            if key.kind == Kind::Gateway && !engine.gateway_settings().contains_key(&key.name) {
                gateways.extend(latest.is_some_and(|it| it.rank == older.rank).then(|| older.clone()));
            }
            // A resource that was deleted and created again in the meantime starts afresh.
            if latest.is_some_and(|it| {
                revision_of(it) == good.revision || (it.rank != older.rank && key.kind != Kind::Secret)
            }) {
                continue;
            }
            let refused = later.iter().filter(|it| it.outcome == Outcome::Refused).filter_map(Entry::object);
            let last = latest.cloned().map_or_else(|| Event::Delete(key.clone()), Event::Put);
            for (index, event) in [older].into_iter().chain(refused).map(Event::Put).chain([last]).enumerate() {
                batches.resize_with(batches.len().max(index + 1), Vec::new);
                batches[index].push(event);
            }
        }
        if !gateways.is_empty() {
            restore_settings(gateways, &store.history, objects, engine);
            changes.extend(engine.apply([]));
        }
        drop(store);
        batches.into_iter().for_each(|batch| changes.extend(engine.apply(batch)));
    }

    /// Returns what a file held when it was last read.
    pub fn last_read_from(&self, file: &std::path::Path) -> Vec<Arc<Object>> {
        let store = self.store();
        let latest = store.history.all().filter_map(|(_, entries)| entries.last());
        latest.filter(|it| *it.file == *file.as_os_str()).filter_map(Entry::object).collect()
    }
}

/// Logs a fault when it begins or changes, and logs its end. `access` is "read" or "written".
fn set_fault(current: &Mutex<Option<String>>, fault: Option<String>, access: &str) {
    if mem::replace(&mut *current.lock(), fault.clone()) != fault {
        match fault {
            Some(cause) => {
                error!("{cause}. The current forms go on serving, but a restart may lose the last good ones")
            }
            None => info!("the store of revisions can be {access} again"),
        }
    }
}

/// Gives Gateways back the settings that they had before their class or their EnvoyFleet was deleted.
fn restore_settings(gateways: Vec<Arc<Object>>, history: &History, objects: &Objects, engine: &mut Engine) {
    let last_form = |(key, entries): (&Key, &[Entry])| {
        let stored = || entries.iter().rfind(|it| it.outcome == Outcome::Accepted)?.object();
        Some((key.clone(), objects.get(key).cloned().or_else(stored)?))
    };
    let sources = history.all().filter(|(key, _)| matches!(key.kind, Kind::GatewayClass | Kind::EnvoyFleet));
    let sources: Objects = sources.filter_map(last_form).collect();
    let mut before = Engine::new(engine.options().clone());
    before.apply(sources.values().cloned().chain(gateways).map(Event::Put));
    for (gateway, settings) in before.gateway_settings() {
        let source = settings.source.as_ref().and_then(|it| sources.get(&it.rank.key));
        engine.restore_gateway_settings(gateway.clone(), settings.created, source.map(Arc::as_ref));
    }
}

/// Returns what to record of a resource, or `None` if the history has no use for it.
pub(super) fn observation(key: &Key, object: Option<&Arc<Object>>, engine: &Engine) -> Option<Observation> {
    let (verdict, is_in_cluster) = (engine.verdict(key), engine.options().platform == Platform::Kubernetes);
    // The cluster itself keeps what needs no last good form. Files may become unreadable, so all of theirs is kept.
    if is_in_cluster && !(key.kind.has_status() || matches!(key.kind, Kind::Secret | Kind::ReferenceGrant)) {
        return None;
    }
    let fleets = if key.kind == Kind::Service { BTreeSet::new() } else { engine.fleets_shaped_by(key) };
    let outcome = match verdict {
        _ if object.is_none() => Outcome::Deleted,
        _ if key.kind == Kind::Secret && !engine.holds_certificate(key) => Outcome::Refused,
        Some(verdict) if !verdict.is_accepted() => Outcome::Refused,
        _ => Outcome::Accepted,
    };
    let is_anothers = (key.kind.is_route() || key.kind.is_fleet())
        && key.kind.is_shared()
        && outcome == Outcome::Accepted
        && fleets.is_empty();
    if is_in_cluster && (is_anothers || (key.kind == Kind::Secret && outcome == Outcome::Refused)) {
        return None;
    }
    let message = verdict.filter(|_| object.is_some()).map(|it| it.message()).unwrap_or_default();
    Some(Observation { key: key.clone(), object: object.cloned(), outcome, message, fleets, progress: None })
}
