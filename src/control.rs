//! A running control plane: the engine, and the streams that follow it.

use std::{
    collections::BTreeSet,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Instant,
};

use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use tokio::sync::{oneshot, watch};
use tracing::{error, info, warn};

use crate::{
    engine::{Changes, Engine, Options, Verdict},
    files::{FileError, Update, Waiter},
    identity::{Identities, Incarnations, state::Register},
    metrics::Scrape,
    model::FleetId,
    resources::{Event, Kind},
    xds::{Hub, Registry},
};

/// Of every fleet, where no record of deletions is kept.
pub const FIRST_INCARNATION: &str = "0";

/// What a source other than files adds to the probes and the metrics.
pub trait Source: Send + Sync {
    fn is_ready(&self) -> bool;
    fn add_metrics(&self, scrape: &mut Scrape);
}

pub struct Control {
    source: Option<Arc<dyn Source>>,
    engine: RwLock<Engine>,
    pub identities: Arc<Identities>,
    pub hub: Arc<Hub>,
    pub registry: Arc<Registry>,
    unreadable_files: Mutex<Vec<FileError>>,
    files_read: AtomicU64,
    /// Counts the batches applied. The first is the complete load.
    batches: watch::Sender<u64>,
    /// Starts at the time, so that no other process has had the same.
    revision: AtomicU64,
    waiting_room: OnceLock<Box<dyn Fn(Waiter) + Send + Sync>>,
}

impl Control {
    pub fn new(options: Options, identities: Identities, source: Option<Arc<dyn Source>>) -> Self {
        Self {
            source,
            engine: RwLock::new(Engine::new(options)),
            identities: Arc::new(identities),
            hub: Arc::default(),
            registry: Arc::default(),
            unreadable_files: Mutex::default(),
            files_read: AtomicU64::default(),
            batches: watch::Sender::default(),
            revision: jiff::Timestamp::now().as_microsecond().unsigned_abs().into(),
            waiting_room: OnceLock::new(),
        }
    }

    pub fn engine(&self) -> RwLockReadGuard<'_, Engine> {
        self.engine.read()
    }

    pub fn source(&self) -> Option<&dyn Source> {
        self.source.as_deref()
    }

    /// Ends when the first load is complete.
    pub async fn loaded(&self) {
        _ = self.batches().wait_for(|count| *count > 0).await;
    }

    pub fn is_loaded(&self) -> bool {
        *self.batches.borrow() > 0
    }

    pub fn is_ready(&self) -> bool {
        self.is_loaded() && self.identities.is_ready() && self.source().is_none_or(|source| source.is_ready())
    }

    /// Changes with everything but endpoints, and only while the engine is locked.
    pub fn revision(&self) -> u64 {
        self.revision.load(Relaxed)
    }

    pub fn catch_up_by(&self, waiting_room: impl Fn(Waiter) + Send + Sync + 'static) {
        _ = self.waiting_room.set(Box::new(waiting_room));
    }

    /// Ends when every change that the source has now has been applied.
    pub async fn catch_up(&self) -> Result<(), String> {
        let Some(waiting_room) = self.waiting_room.get() else { return Ok(()) };
        let (waiter, answer) = oneshot::channel();
        waiting_room(waiter);
        answer.await.unwrap_or_else(|_| Err("fleetgate is shutting down".to_owned()))
    }

    pub fn batches(&self) -> watch::Receiver<u64> {
        self.batches.subscribe()
    }

    pub fn unreadable_files(&self) -> Vec<FileError> {
        self.unreadable_files.lock().clone()
    }

    pub fn files_read(&self) -> u64 {
        self.files_read.load(Relaxed)
    }

    /// `incarnate` is asked about the fleets that exist, whenever those may have changed.
    pub fn apply(&self, events: Vec<Event>, incarnate: impl FnOnce(BTreeSet<FleetId>) -> Incarnations) -> Changes {
        let began = Instant::now();
        let mut engine = self.engine.write();
        self.revision.fetch_add(events.iter().any(|it| it.key().kind != Kind::EndpointSlice).into(), Relaxed);
        let mut changes = engine.apply(events);
        if changes.touches_fleets || !self.is_loaded() {
            let incarnations = incarnate(engine.fleet_ids());
            engine.settle_tunnels(&incarnations, &mut changes);
            self.identities.enrol(incarnations, &engine);
        }
        for (fleet, snapshot) in &changes.snapshots {
            self.hub.publish(&fleet.to_string(), snapshot.clone(), began);
        }
        log(&changes, &parking_lot::RwLockWriteGuard::downgrade(engine));
        self.batches.send_modify(|count| *count += 1);
        changes
    }

    pub fn apply_files(&self, update: Update, register: Option<&mut Register>) {
        let before = std::mem::replace(&mut *self.unreadable_files.lock(), update.unreadable.clone());
        self.apply(update.events, |fleets| match register {
            Some(register) => register.update(fleets),
            None => fleets.into_iter().map(|id| (id, FIRST_INCARNATION.into())).collect(),
        });
        for fault in update.unreadable.iter().filter(|fault| !before.contains(fault)) {
            error!("{fault}. What was last read from it goes on serving, but a restart would fail");
        }
        for mended in before.iter().filter(|old| !update.unreadable.iter().any(|it| it.place.file == old.place.file)) {
            info!(file = ?mended.place.file, "no longer unreadable");
        }
        self.files_read.fetch_add(update.files_read, Relaxed);
        update.waiters.into_iter().for_each(|waiter| _ = waiter.send(Ok(())));
    }
}

fn log(changes: &Changes, engine: &Engine) {
    for verdict in changes.verdicts.iter().filter_map(|key| engine.verdict(key)) {
        log_verdict(verdict, changes.formerly_refused.contains(&verdict.key));
    }
    for (fleet, snapshot) in &changes.snapshots {
        match snapshot {
            Some(snapshot) => info!(%fleet, version = %snapshot.version(), "configuration changed"),
            None => warn!(%fleet, "this fleet is gone, so its Envoys stop listening"),
        }
    }
}

pub fn log_verdict(verdict: &Verdict, was_refused: bool) {
    let resource = &verdict.key;
    match verdict.reason().map(|reason| reason.as_str()) {
        Some(reason) if verdict.serves_older_form => error!(
            %resource, reason,
            "edit refused; the last accepted form goes on serving, but a restart would forget it: {}", verdict.message()
        ),
        Some(reason) => error!(%resource, reason, "refused: {}", verdict.message()),
        None if was_refused => info!(%resource, "accepted"),
        None => {}
    }
    for warning in &verdict.findings.warnings {
        warn!(%resource, "{}", verdict.locate(&warning.field, &warning.message));
    }
}
