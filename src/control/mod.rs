//! Runs the control plane: applies events to the engine, renders the fleets that changed, and publishes their snapshots
//! to the xDS streams.

mod compile_queue;
mod directory_store;
pub mod discovery;
mod follow;
mod missing_fleet;
mod revisions;
mod rollouts;
mod staging;
mod takeovers;

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use tokio::sync::{Notify, oneshot, watch};
use tracing::{error, info, warn};

pub use self::{
    compile_queue::CompileQueue,
    directory_store::DirectoryStore,
    follow::{Follower, POLL_PERIOD},
    missing_fleet::MissingFleet,
    revisions::{Recorder, Segments},
    rollouts::{Hold, Report, why_no_canary},
};
use self::{rollouts::Watch, staging::Staging, takeovers::Takeovers};
use crate::{
    api::{Event, Key, Kind},
    common::{FleetId, metrics::Scrape},
    engine::{Changes, Engine, Options, Verdict},
    files::{FileError, Waiter},
    identity::Identities,
    ir::Incarnations,
    render::{RenderedFleet, Renderer},
    snapshot::{FleetSnapshots, Version},
    xds::{Registry, SnapshotCache},
};

/// Every fleet has this incarnation when deletions are not tracked.
pub const FIRST_INCARNATION: &str = "0";

/// A source of resources other than files, which adds to the readiness probe and to the metrics.
pub trait Source: Send + Sync {
    fn is_ready(&self) -> bool;
    fn add_metrics(&self, scrape: &mut Scrape);
}

/// The changes that one batch of events caused.
pub struct Applied {
    pub changes: Changes,
    /// This map holds each fleet that has new configuration for its Envoys. A deleted fleet maps to `None`.
    pub snapshots: BTreeMap<FleetId, Option<Arc<RenderedFleet>>>,
    /// During a rollout, some Envoys of these fleets get these routing versions instead.
    pub staged_versions: BTreeMap<FleetId, Vec<Version>>,
}

#[derive(Clone)]
pub enum Undeployed {
    /// The status is that of an earlier generation, or the Service has yet to get its new ports.
    Pending,
    Failed(String),
}

pub struct Control {
    source: Option<Arc<dyn Source>>,
    engine: RwLock<Engine>,
    /// The renderer is updated only under the engine's write lock, so a reader of the engine finds the two consistent.
    renderer: RwLock<Renderer>,
    /// The same holds for this, which is locked after the engine and before the recorder's store.
    staging: RwLock<Staging>,
    pub recorder: Recorder,
    watch: Mutex<Watch>,
    pub takeovers: Mutex<Takeovers>,
    /// This holds each EnvoyFleet and Gateway in a cluster whose status does not say that its workload is as written.
    pub undeployed: Mutex<BTreeMap<Key, Undeployed>>,
    is_batch_requested: AtomicBool,
    /// The next batch compares every resource with the history.
    reviews_all: AtomicBool,
    pub identities: Arc<Identities>,
    pub cache: Arc<SnapshotCache>,
    pub registry: Arc<Registry>,
    /// This tells a source that does not poll to apply a batch, even if it has no event.
    pub engine_is_stale: Notify,
    unreadable_files: Mutex<Vec<FileError>>,
    missing_fleets: Mutex<Vec<MissingFleet>>,
    files_read: AtomicU64,
    /// This counter grows with each applied batch, and with each change to the lists of unreadable files and missing
    /// fleets. The first batch is the complete initial load.
    batches: watch::Sender<u64>,
    /// The revision starts at the current time, so that no other process has used the same value.
    revision: AtomicU64,
    add_waiter: OnceLock<Box<dyn Fn(Waiter) + Send + Sync>>,
}

impl Control {
    pub fn new(options: Options, identities: Identities, source: Option<Arc<dyn Source>>) -> Self {
        Self {
            source,
            engine: RwLock::new(Engine::new(options)),
            renderer: RwLock::default(),
            staging: RwLock::default(),
            recorder: Recorder::default(),
            watch: Mutex::default(),
            takeovers: Mutex::default(),
            undeployed: Mutex::default(),
            is_batch_requested: false.into(),
            reviews_all: true.into(),
            identities: Arc::new(identities),
            cache: Arc::default(),
            registry: Arc::default(),
            engine_is_stale: Notify::new(),
            unreadable_files: Mutex::default(),
            missing_fleets: Mutex::default(),
            files_read: AtomicU64::default(),
            batches: watch::Sender::default(),
            revision: jiff::Timestamp::now().as_microsecond().unsigned_abs().into(),
            add_waiter: OnceLock::new(),
        }
    }

    pub fn engine(&self) -> RwLockReadGuard<'_, Engine> {
        self.engine.read()
    }

    pub fn renderer(&self) -> RwLockReadGuard<'_, Renderer> {
        self.renderer.read()
    }

    pub fn staging(&self) -> RwLockReadGuard<'_, Staging> {
        self.staging.read()
    }

    /// Makes the source apply a batch, even if it has no event.
    pub fn request_batch(&self) {
        self.is_batch_requested.store(true, Relaxed);
        self.engine_is_stale.notify_one();
    }

    /// Counts the requests that this replica's Envoys have logged, and returns its report if a rollout is under way.
    pub fn rollout_report(&self) -> Option<Report> {
        self.watch.lock().update(&self.engine(), &self.staging(), &self.registry).cloned()
    }

    /// A call before the first batch saves a second review of every resource.
    pub fn start_recording(&self) {
        if !self.recorder.is_recording() {
            self.recorder.set_recording(true);
            self.reviews_all.store(true, Relaxed);
            self.request_batch();
        }
    }

    pub fn source(&self) -> Option<&dyn Source> {
        self.source.as_deref()
    }

    /// Returns the rates of the limits that a rate limit service counts, on any fleet.
    pub fn fleet_rates(&self) -> BTreeSet<(u32, Duration)> {
        self.engine().fleets().flat_map(|view| view.ir.fleet_rates.iter().copied()).collect()
    }

    /// Waits until the first load is complete.
    pub async fn loaded(&self) {
        _ = self.batches().wait_for(|count| *count > 0).await;
    }

    pub fn is_loaded(&self) -> bool {
        *self.batches.borrow() > 0
    }

    pub fn is_ready(&self) -> bool {
        self.is_loaded() && self.identities.is_ready() && self.source().is_none_or(|source| source.is_ready())
    }

    /// Returns a number that grows with every change except one to endpoints. It changes only while the engine is
    /// locked.
    pub fn revision(&self) -> u64 {
        self.revision.load(Relaxed)
    }

    pub fn set_catch_up_handler(&self, add_waiter: impl Fn(Waiter) + Send + Sync + 'static) {
        _ = self.add_waiter.set(Box::new(add_waiter));
    }

    /// Waits until every change that the source has at this moment has been applied.
    pub async fn catch_up(&self) -> Result<(), String> {
        let Some(add_waiter) = self.add_waiter.get() else { return Ok(()) };
        let (waiter, answer) = oneshot::channel();
        add_waiter(waiter);
        answer.await.unwrap_or_else(|_| Err("fleetgate is shutting down".to_owned()))?;
        self.recorder.flush().await;
        Ok(())
    }

    pub fn batches(&self) -> watch::Receiver<u64> {
        self.batches.subscribe()
    }

    pub fn unreadable_files(&self) -> Vec<FileError> {
        self.unreadable_files.lock().clone()
    }

    pub fn missing_fleets(&self) -> Vec<MissingFleet> {
        self.missing_fleets.lock().clone()
    }

    pub fn files_read(&self) -> u64 {
        self.files_read.load(Relaxed)
    }

    /// Changes a setting of the engine, which takes effect with the next batch.
    pub fn prepare(&self, change: impl FnOnce(&mut Engine)) {
        change(&mut self.engine.write());
    }

    /// Applies a batch of events, and publishes the snapshots that changed. Calls `incarnations_of` whenever the set of
    /// fleets may have changed.
    pub fn apply(&self, events: Vec<Event>, incarnations_of: impl FnOnce(&Engine) -> Incarnations) -> Applied {
        let began = Instant::now();
        let mut engine = self.engine.write();
        let may_change_routing = events.iter().any(|it| it.key().kind != Kind::EndpointSlice);
        let mut staging = self.staging.write();
        let was_requested = self.is_batch_requested.swap(false, Relaxed);
        let mut changes = staging.apply(events, &mut engine, &self.recorder, self.reviews_all.swap(false, Relaxed));
        self.revision.fetch_add((may_change_routing || was_requested || changes.touches_fleets).into(), Relaxed);
        if changes.touches_fleets || !self.is_loaded() {
            staging.incarnations = incarnations_of(&engine);
            engine.reconcile_tunnels(&staging.incarnations, &mut changes);
            self.identities.register_fleets(staging.incarnations.clone(), &engine);
        }
        let mut renderer = self.renderer.write();
        for (id, newer) in &changes.fleets {
            self.takeovers.lock().update(id, renderer.fleet(id).map(|it| &**it.ir()), newer.as_deref(), &engine);
        }
        let of_main = renderer.update(&changes.fleets);
        let (mut snapshots, mut staged_versions) = (BTreeMap::new(), BTreeMap::new());
        for (fleet, staged) in staging.render(&engine, &renderer, &of_main, changes.touches_fleets) {
            snapshots.insert(fleet.clone(), staged.as_ref().map(|it| it.levels[0].clone()));
            staged_versions.insert(fleet.clone(), staging.versions(&fleet).collect());
            self.cache.publish(&fleet.to_string(), staged.map(|it| Arc::new(it) as Arc<dyn FleetSnapshots>), began);
        }
        drop((renderer, staging));
        let applied = Applied { changes, snapshots, staged_versions };
        log(&applied, &parking_lot::RwLockWriteGuard::downgrade(engine));
        self.batches.send_modify(|count| *count += 1);
        applied
    }

    /// Records the files that are unreadable and the fleets that are missing now, and adds to the count of files read.
    pub fn report_files(&self, unreadable: Vec<FileError>, files_read: u64, missing: &[MissingFleet]) {
        let before = mem::replace(&mut *self.unreadable_files.lock(), unreadable.clone());
        for fault in unreadable.iter().filter(|fault| !before.contains(fault)) {
            error!("{fault}. Anything that was read from the file earlier goes on serving");
        }
        for fixed in before.iter().filter(|old| !unreadable.iter().any(|it| it.place.file == old.place.file)) {
            info!(file = ?fixed.place.file, "the file is no longer unreadable");
        }
        let missing_before = mem::replace(&mut *self.missing_fleets.lock(), missing.to_vec());
        self.files_read.fetch_add(files_read, Relaxed);
        if self.is_loaded() && (before != unreadable || missing_before != missing) {
            self.batches.send_modify(|count| *count += 1);
        }
    }
}

fn log(Applied { changes, snapshots, .. }: &Applied, engine: &Engine) {
    for verdict in changes.verdicts.iter().filter_map(|key| engine.verdict(key)) {
        log_verdict(verdict, changes.formerly_refused.contains(&verdict.key));
    }
    for (fleet, snapshot) in snapshots {
        match snapshot {
            Some(rendered) => {
                info!(%fleet, version = %rendered.snapshot().version(), "the fleet's configuration changed")
            }
            None => warn!(%fleet, "this fleet is gone, so its Envoys stop listening"),
        }
    }
}

pub fn log_verdict(verdict: &Verdict, was_refused: bool) {
    let resource = &verdict.key;
    match verdict.reason().map(|reason| reason.as_str()) {
        Some(reason) if verdict.serves_older_form => error!(
            %resource, reason,
            "the edit is refused; the last accepted form goes on serving: {}",
            verdict.message()
        ),
        Some(reason) => error!(%resource, reason, "the resource is refused: {}", verdict.message()),
        None if was_refused => info!(%resource, "the resource is accepted"),
        None => {}
    }
    for warning in &verdict.findings.warnings {
        warn!(%resource, "{}", verdict.locate(&warning.field, &warning.message));
    }
}
