//! Applies the changes in a directory to a running server, and keeps a fleet whose manifest has vanished for a grace
//! period.
//!
//! Deleting a fleet closes its listeners and revokes its identities, which cannot be undone. A checkout,
//! an `rsync --delete` or a volume that is mounted late must not do that.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use tracing::{info, warn};

use super::{CompileQueue, Control, missing_fleet::MissingFleet};
use crate::{
    api::{Event, Key, Kind},
    common::FleetId,
    files::{Update, Watcher},
    identity::{Absence, IdentityStore},
};

/// The follower checks its deadlines and the state directory this often.
pub const POLL_PERIOD: Duration = Duration::from_millis(200);
/// An empty directory is more likely a lost volume than a deliberate deletion, so its grace period is this many times
/// as long.
const EMPTY_DIRECTORY_FACTOR: u32 = 20;
/// A resource whose deletion comes this soon after a fleet has vanished is kept along with that fleet.
const KEEP_WITH_FLEET_WINDOW: Duration = Duration::from_secs(10);
/// Once the missing fleets are back, the other kept resources have this long to return. Each one that returns restarts
/// the timeout.
const RETURN_TIMEOUT: Duration = Duration::from_secs(5);
/// A fleet that was missing at the start is loaded when the directory has been quiet this long.
const RELOAD_QUIET: Duration = Duration::from_secs(2);
const MAX_RELOAD_WAIT: Duration = Duration::from_secs(10);

/// A batch collects several updates so that they are applied as one.
struct Batch {
    update: Update,
    began: Instant,
    last_event: Instant,
}

pub struct Follower<'a> {
    control: &'a Control,
    watcher: Watcher,
    identities: IdentityStore,
    grace_period: Duration,
    /// This map gives the fleet that each fleet-defining resource in the engine defines.
    definitions: BTreeMap<Key, FleetId>,
    /// The watcher has reported these resources as deleted, but the engine still has them.
    kept: BTreeSet<Key>,
    /// The kept resources are deleted at this time. It is set only while no missing fleet keeps them.
    release_at: Option<Instant>,
    /// This map holds the time at which each missing or recently missing fleet was last seen to be missing.
    last_missing: BTreeMap<FleetId, Instant>,
    /// This flag is set until a directory that was empty at startup gets its first resources.
    awaits_first_resources: bool,
    batch: Option<Batch>,
    missing: Vec<MissingFleet>,
    waiters: Vec<super::Waiter>,
}

impl<'a> Follower<'a> {
    pub fn new(control: &'a Control, watcher: Watcher, identities: IdentityStore, grace_period: Duration) -> Self {
        Self {
            control,
            awaits_first_resources: watcher.is_empty(),
            watcher,
            identities,
            grace_period,
            definitions: BTreeMap::new(),
            kept: BTreeSet::new(),
            release_at: None,
            last_missing: BTreeMap::new(),
            batch: None,
            missing: Vec::new(),
            waiters: Vec::new(),
        }
    }

    /// Applies the first load, and then every change.
    pub fn run(mut self, first: Update) -> ! {
        /// While an API compiles, the follower looks this often whether it is done.
        const COMPILE_POLL_PERIOD: Duration = Duration::from_millis(1);
        self.apply(first, true);
        let mut queue = CompileQueue::default();
        loop {
            let update = self.watcher.next_update(if queue.is_empty() { POLL_PERIOD } else { COMPILE_POLL_PERIOD });
            if let Some(update) = self.collect(update).and_then(|update| self.enqueue(update, &mut queue)) {
                self.step(update);
            }
            while let Some((mut update, _compilation)) = queue.pop() {
                update.unreadable = self.watcher.unreadable_files();
                self.step(update);
            }
        }
    }

    /// Returns the update if it can be applied at once. The files of one update are always applied together.
    fn enqueue(&self, update: Update, queue: &mut CompileQueue<Update>) -> Option<Update> {
        let engine = self.control.engine();
        if !queue.is_empty() && update.waiters.is_empty() && update.events.iter().all(|it| queue.lets_pass(it, &engine))
        {
            return (update.files_read > 0 || !update.events.is_empty()).then_some(update);
        }
        queue.push(update, |it| it.events.iter().collect(), &engine)
    }

    /// Holds updates back while the files of a fleet that was missing at startup are arriving. The fleet's Envoys still
    /// serve the configuration from an earlier process, and publishing the fleet without its routes would remove those
    /// routes.
    fn collect(&mut self, update: Update) -> Option<Update> {
        let now = Instant::now();
        if self.batch.is_none() && !update.events.iter().any(|event| self.may_restore_a_fleet(event)) {
            return Some(update);
        }
        let batch = self.batch.get_or_insert_with(|| Batch { update: Update::default(), began: now, last_event: now });
        if !update.events.is_empty() {
            batch.last_event = now;
        }
        batch.update.extend(update);
        let due = (batch.last_event + RELOAD_QUIET).min(batch.began + MAX_RELOAD_WAIT);
        self.awaits_first_resources = false;
        self.batch.take_if(|_| due <= now).map(|batch| batch.update)
    }

    fn may_restore_a_fleet(&self, event: &Event) -> bool {
        let Event::Put(object) = event else { return false };
        let (key, mut unserved) = (object.key(), self.identities.missing().keys().filter(|id| !self.is_in_engine(id)));
        self.awaits_first_resources
            || unserved.any(|id| key.kind == Kind::CustomDomain || (key.kind.is_fleet() && key.name == id.0))
    }

    fn is_in_engine(&self, id: &FleetId) -> bool {
        self.definitions.values().any(|defined| defined == id)
    }

    fn step(&mut self, mut update: Update) {
        let events = mem::take(&mut update.events);
        // Every deleted resource is kept at first, because whether to delete it depends on which fleets are missing.
        let (mut deleted, mut has_one_returned) = (BTreeSet::new(), false);
        for event in events {
            match event {
                Event::Delete(key) => _ = (self.kept.insert(key.clone()), deleted.insert(key)),
                Event::Put(object) => {
                    has_one_returned |= self.kept.remove(object.key());
                    deleted.remove(object.key());
                    update.events.push(Event::Put(object));
                }
            }
        }
        let now = Timestamp::now();
        // This looks at every fleet, and can find nothing new while no resource is missing.
        if !self.kept.is_empty() || self.watcher.has_vanishing() || !self.identities.missing().is_empty() {
            self.record_defined_fleets(now);
        }
        let revoked = self.identities.read_revocations();
        revoked.iter().for_each(|id| warn!(fleet = %id, "the fleet's identities have been revoked"));
        // Whether these events bring a fleet back is known only once the engine has them.
        let may_restore = update.events.iter().any(|event| self.may_restore_a_fleet(event));
        let has_deleted_a_fleet = !may_restore && self.delete_overdue_fleets(now);
        let released = self.release(&deleted, has_one_returned, has_deleted_a_fleet, now);
        update.events.extend(released.into_iter().map(Event::Delete));
        self.apply(update, has_deleted_a_fleet || !revoked.is_empty());
    }

    fn record_defined_fleets(&mut self, now: Timestamp) {
        let is_in_a_file = |key: &Key| !self.kept.contains(key) && !self.watcher.is_vanishing(key);
        let defined = self.definitions.iter().filter(|(key, _)| is_in_a_file(key)).map(|(_, id)| id).collect();
        self.identities.record_defined(&defined, self.watcher.is_empty(), now);
    }

    fn deadline(&self, absence: &Absence) -> Timestamp {
        let factor = if self.watcher.is_empty() { EMPTY_DIRECTORY_FACTOR } else { 1 };
        absence.since.checked_add(self.grace_period * factor).unwrap_or(Timestamp::MAX)
    }

    /// Deletes the missing fleets that are revoked or past their grace period, and returns whether there were any.
    fn delete_overdue_fleets(&mut self, now: Timestamp) -> bool {
        let is_overdue = |(id, absence): &(&FleetId, &Absence)| {
            let mut keys = self.definitions.iter().filter(|(_, defined)| defined == id).map(|(key, _)| key);
            let has_run_out = self.deadline(absence) <= now && !self.watcher.may_be_unreadable(&id.0.name);
            (absence.is_revoked || has_run_out) && keys.all(|key| self.kept.contains(key))
        };
        let overdue: Vec<_> = self.identities.missing().iter().filter(is_overdue).map(|(id, _)| id.clone()).collect();
        for id in &overdue {
            warn!(fleet = %id, "this fleet is deleted, and its identities are revoked");
            self.identities.delete(id);
            self.last_missing.remove(id);
        }
        !overdue.is_empty()
    }

    /// Removes the resources that are now due for deletion from `kept`, and returns them. `deleted` holds those that
    /// the current update added to `kept`.
    fn release(
        &mut self,
        deleted: &BTreeSet<Key>,
        has_one_returned: bool,
        has_deleted_a_fleet: bool,
        now: Timestamp,
    ) -> Vec<Key> {
        let missing = self.identities.missing();
        let served: Vec<_> = missing.iter().filter(|(id, _)| self.is_in_engine(id)).collect();
        self.last_missing.extend(served.iter().map(|(id, _)| ((*id).clone(), Instant::now())));
        self.last_missing.retain(|_, at| !self.kept.is_empty() || at.elapsed() < RETURN_TIMEOUT);
        let is_recent = |absence: &Absence| now.duration_since(absence.since).unsigned_abs() <= KEEP_WITH_FLEET_WINDOW;
        // A fleet may be back before the watcher has reported the deletion of the resources that vanished with it.
        let keeps_new_deletions = self.last_missing.iter().any(|(id, at)| match missing.get(id) {
            Some(absence) => self.watcher.is_empty() || is_recent(absence),
            None => at.elapsed() < RETURN_TIMEOUT,
        });
        let engine = self.control.engine();
        // A route that no file defines must not go on serving on a fleet that was never missing.
        let is_of_other_fleets = |key: &Key| {
            let fleets = engine.route(key).map(|route| route.fleets).unwrap_or_default();
            !fleets.is_empty() && fleets.iter().all(|id| !self.last_missing.contains_key(id))
        };
        self.release_at = match self.release_at {
            _ if !served.is_empty() => None,
            _ if has_deleted_a_fleet => Some(Instant::now()),
            Some(at) if !has_one_returned => Some(at),
            _ => Some(Instant::now() + RETURN_TIMEOUT),
        };
        let is_time = self.release_at.is_some_and(|at| at <= Instant::now());
        let is_released = |key: &Key| match self.definitions.get(key) {
            Some(id) => !missing.contains_key(id),
            None => is_time || (deleted.contains(key) && !keeps_new_deletions) || is_of_other_fleets(key),
        };
        let released = self.kept.extract_if(.., is_released).collect();
        self.release_at = self.release_at.filter(|_| !self.kept.is_empty());
        released
    }

    fn apply(&mut self, mut update: Update, have_identities_changed: bool) {
        self.waiters.append(&mut update.waiters);
        let control = self.control;
        let missing = self.identities.missing().keys().filter(|id| self.is_in_engine(id)).cloned().collect();
        let is_stale = have_identities_changed || *control.engine().missing_fleets() != missing;
        if is_stale {
            control.prepare(|engine| engine.set_missing_fleets(missing));
        }
        let is_requested = control.is_batch_requested.load(std::sync::atomic::Ordering::Relaxed);
        if is_stale || is_requested || control.engine().is_stale() || update.files_read > 0 || !update.events.is_empty()
        {
            control.apply(update.events, |engine| {
                self.definitions = engine.fleet_definitions();
                self.record_defined_fleets(Timestamp::now());
                // Missing fleets are reported before the first load counts as complete, or `status` could pass too
                // early.
                self.report_missing();
                control.report_files(update.unreadable.clone(), 0, &self.missing);
                // A template has no Envoys, so its deletion needs no grace period.
                self.identities.incarnations(self.definitions.values().filter(|id| !engine.is_template(id)))
            });
        }
        self.identities.store();
        self.report_missing();
        control.report_files(update.unreadable, update.files_read, &self.missing);
        if self.release_at.is_none() {
            self.waiters.drain(..).for_each(|waiter| _ = waiter.send(Ok(())));
        }
    }

    fn report_missing(&mut self) {
        let missing = self.identities.missing().iter().map(|(id, absence)| MissingFleet {
            id: id.clone(),
            deleted_at: self.deadline(absence),
            is_directory_empty: self.watcher.is_empty(),
        });
        let missing = missing.collect();
        let before = mem::replace(&mut self.missing, missing);
        for MissingFleet { id, deleted_at, .. } in self.missing.iter().filter(|it| !before.contains(it)) {
            warn!(
                fleet = %id,
                "no file defines this fleet; unless one does by {deleted_at:.0}, it is deleted and its identities \
                 are revoked"
            );
        }
        let is_back = |id: &FleetId| self.is_in_engine(id) && !self.identities.missing().contains_key(id);
        for MissingFleet { id, .. } in before.iter().filter(|it| is_back(&it.id)) {
            info!(fleet = %id, "this fleet is defined again");
        }
    }
}
