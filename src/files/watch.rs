//! Watches a directory, and decides when a changed file is complete and can be read.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    fs, io,
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use notify::{
    EventKind, RecursiveMode, Watcher as _,
    event::{AccessKind, AccessMode, ModifyKind, RenameMode},
};
use tracing::warn;

use super::{
    FileError,
    catalog::Catalog,
    documents::Documents,
    links::Links,
    read::names_in,
    walk::{self, Stamp},
};
use crate::{
    api::{Event, Key, Object},
    common::parallel,
};

/// A file that is written in place is read once it has not changed for this long.
const QUIET: Duration = Duration::from_millis(100);
/// A file that has become shorter gets more time, because it may hold only the first of several writes.
const QUIET_AFTER_SHRINKING: Duration = Duration::from_millis(500);
/// Linux reports when the writer closes a file, so on Linux the watcher waits up to this long for that event.
const QUIET_WHILE_OPEN: Duration = if cfg!(target_os = "linux") { Duration::from_secs(30) } else { QUIET };
/// Files written together, as by a checkout, are applied together, unless the writing goes on this long.
const MAX_BATCH_WAIT: Duration = Duration::from_secs(2);
/// A deletion is delayed, because a resource that vanishes may be moving to another file.
const DELETION_DELAY: Duration = Duration::from_secs(1);
const MAX_DELETION_DELAY: Duration = Duration::from_secs(5);
/// Rescans find the changes that raise no event: those on network filesystems, and those in the target of a symlink.
const MIN_RESCAN_PERIOD: Duration = Duration::from_secs(2);
const RESCAN_PERIOD_PER_SCAN_TIME: u32 = 500;

#[derive(Default)]
pub struct Update {
    pub events: Vec<Event>,
    /// This list holds every file that cannot be read now, and not only the new failures.
    pub unreadable: Vec<FileError>,
    pub files_read: u64,
    /// These waiters are to be notified once the update has been applied.
    pub waiters: Vec<Waiter>,
}

impl Update {
    pub fn extend(&mut self, later: Self) {
        self.events.extend(later.events);
        self.unreadable = later.unreadable;
        self.files_read += later.files_read;
        self.waiters.extend(later.waiters);
    }
}

/// A waiter is notified once everything that the directory held when it began to wait has been applied.
pub type Waiter = tokio::sync::oneshot::Sender<Result<(), String>>;

enum Message {
    Change(notify::Result<notify::Event>),
    Waiter(Waiter),
}

/// The way in which a file was last changed, as far as the watcher knows.
#[derive(Clone, Copy, PartialEq)]
enum WriteKind {
    /// The file was renamed into place, so it is complete.
    Renamed,
    Open,
    InPlace,
}

struct Pending {
    write_kind: WriteKind,
    stamp: Option<Stamp>,
    since: Instant,
    quiet_at: Instant,
}

type Resources = Result<Vec<Arc<Object>>, FileError>;

/// A file that is due to be read, which any thread may do.
struct Reading {
    path: Arc<Path>,
    pending: Pending,
    stamp: Stamp,
    documents: Documents,
}

impl Reading {
    /// There is no outcome if the file has not stopped changing, since it may be half-written.
    fn run(mut self) -> (Self, Option<Resources>) {
        let is_steady = self.pending.write_kind == WriteKind::Renamed || self.pending.stamp == Some(self.stamp);
        let outcome =
            is_steady.then(|| self.documents.read(&self.path)).filter(|_| stamp_of(&self.path) == Some(self.stamp));
        (self, outcome)
    }
}

pub struct Watcher {
    root: PathBuf,
    /// Filesystem events name their paths under this form of the root.
    absolute_root: PathBuf,
    notifier: Option<notify::RecommendedWatcher>,
    messages: mpsc::Receiver<Message>,
    sender: mpsc::Sender<Message>,
    waiters: Vec<(Instant, Waiter)>,
    directories: BTreeSet<PathBuf>,
    links: Links,
    catalog: Catalog,
    documents: HashMap<Arc<Path>, Documents>,
    stamps: HashMap<Arc<Path>, Stamp>,
    pending: BTreeMap<Arc<Path>, Pending>,
    /// Each unreadable file has its error, and the names of the resources that it seems to define.
    unreadable: BTreeMap<Arc<Path>, (FileError, HashSet<String>)>,
    unlistable: Vec<FileError>,
    vanished_at: BTreeMap<Key, Instant>,
    /// This field is set when a rescan is due at once. It tells how the files that the rescan finds were written.
    rescan: Option<WriteKind>,
    next_rescan: Instant,
}

impl Watcher {
    /// Starts to watch the directory, and reads every file in it.
    pub fn start(root: &Path) -> io::Result<(Self, Update)> {
        let (sender, messages) = mpsc::channel();
        let changes = sender.clone();
        let notifier = notify::recommended_watcher(move |change| _ = changes.send(Message::Change(change)))
            .inspect_err(|error| warn!("cannot watch the directory ({error}), so only rescans will find changes"));
        let now = Instant::now();
        let mut watcher = Self {
            root: root.to_owned(),
            absolute_root: std::path::absolute(root)?,
            notifier: notifier.ok(),
            messages,
            sender,
            waiters: Vec::new(),
            directories: BTreeSet::new(),
            links: Links::new([]),
            catalog: Catalog::default(),
            documents: HashMap::new(),
            stamps: HashMap::new(),
            pending: BTreeMap::new(),
            unreadable: BTreeMap::new(),
            unlistable: Vec::new(),
            vanished_at: BTreeMap::new(),
            rescan: None,
            next_rescan: now,
        };
        let dangling = watcher.scan(WriteKind::Renamed, now);
        let mut update = watcher.apply_due(now);
        update.unreadable.extend(dangling);
        Ok((watcher, update))
    }

    /// Puts what an unreadable file held earlier in its place. Resources that another file now defines are left out.
    pub fn restore(&mut self, file: &Arc<Path>, mut objects: Vec<Arc<Object>>) -> Vec<Event> {
        objects.retain(|it| !self.catalog.defines(it.key()));
        self.catalog.set_file(file, objects);
        self.catalog.take_edits()
    }

    pub fn add_waiter(&self) -> impl Fn(Waiter) + Send + Sync + use<> {
        let sender = self.sender.clone();
        move |waiter| _ = sender.send(Message::Waiter(waiter))
    }

    /// Tells whether no file defines any resource.
    pub fn is_empty(&self) -> bool {
        self.catalog.is_empty()
    }

    /// Tells whether no file defines this resource any more, while its deletion has yet to be reported.
    pub fn is_vanishing(&self, key: &Key) -> bool {
        self.vanished_at.contains_key(key)
    }

    pub fn has_vanishing(&self) -> bool {
        !self.vanished_at.is_empty()
    }

    /// Tells whether a resource of this name may be in a file or a directory that cannot be read.
    pub fn may_be_unreadable(&self, name: &str) -> bool {
        !self.unlistable.is_empty() || self.is_named_by_an_unreadable_file(name)
    }

    fn is_named_by_an_unreadable_file(&self, name: &str) -> bool {
        self.unreadable.values().any(|(_, names)| names.contains(name))
    }

    /// Blocks until something has changed, a waiter can be notified, or `max_wait` has passed.
    pub fn next_update(&mut self, max_wait: Duration) -> Update {
        let (unreadable, deadline) = (self.unreadable_files(), Instant::now() + max_wait);
        loop {
            let timeout = self.next_deadline().min(deadline).saturating_duration_since(Instant::now());
            let mut message = self.messages.recv_timeout(timeout).ok();
            let now = Instant::now();
            while let Some(next) = message {
                match next {
                    Message::Change(change) => self.on_change(change, now),
                    Message::Waiter(waiter) => {
                        self.waiters.push((now, waiter));
                        self.rescan = Some(WriteKind::InPlace);
                    }
                }
                message = (now.elapsed() < QUIET).then(|| self.messages.try_recv().ok()).flatten();
            }
            if self.links.has_one_moved(now) {
                // The watches are on the old directories, whose events would be mistaken for events of the new ones.
                self.unwatch_all_but(BTreeSet::new());
                self.rescan.get_or_insert(WriteKind::InPlace);
            }
            if let Some(write_kind) = self.rescan.take().or((self.next_rescan <= now).then_some(WriteKind::InPlace)) {
                self.scan(write_kind, now);
            }
            let update = self.apply_due(now);
            let has_changes = update.files_read > 0 || !update.events.is_empty() || update.unreadable != unreadable;
            if has_changes || !update.waiters.is_empty() || deadline <= now {
                return update;
            }
        }
    }

    fn on_change(&mut self, event: notify::Result<notify::Event>, now: Instant) {
        let Some(event) = event.ok().filter(|event| !event.need_rescan()) else {
            self.rescan = Some(WriteKind::InPlace);
            return;
        };
        let write_kind = match event.kind {
            EventKind::Modify(ModifyKind::Name(RenameMode::To | RenameMode::Any)) => WriteKind::Renamed,
            // This event only repeats the two events that were already sent for the rename.
            EventKind::Modify(ModifyKind::Name(RenameMode::Both)) => return,
            EventKind::Modify(ModifyKind::Data(_)) => WriteKind::Open,
            EventKind::Access(AccessKind::Close(AccessMode::Write)) => WriteKind::InPlace,
            EventKind::Access(_) => return,
            _ => WriteKind::InPlace,
        };
        let is_attribute_change = matches!(event.kind, EventKind::Modify(ModifyKind::Metadata(_)));
        for absolute in &event.paths {
            let Ok(relative) = absolute.strip_prefix(&self.absolute_root) else { continue };
            let path = self.root.join(relative);
            // A link may lead to any number of manifests, as `..data` of a ConfigMap does.
            let is_link = path.is_symlink() && !walk::is_manifest(&path);
            if is_link || self.directories.contains(&path) || (path.is_dir() && !walk::is_hidden(&path)) {
                self.rescan =
                    Some(if write_kind == WriteKind::Renamed { write_kind } else { self.rescan.unwrap_or(write_kind) });
            } else if walk::is_manifest(&path) && !(is_attribute_change && self.pending.contains_key(&*path)) {
                self.schedule_read(path.into(), write_kind, now);
            }
        }
    }

    fn schedule_read(&mut self, path: Arc<Path>, write_kind: WriteKind, now: Instant) {
        let stamp = stamp_of(&path);
        let has_shrunk = stamp.zip(self.stamps.get(&path)).is_some_and(|(new, old)| new.len < old.len);
        let quiet = match write_kind {
            WriteKind::Renamed => Duration::ZERO,
            WriteKind::Open => QUIET_WHILE_OPEN,
            WriteKind::InPlace if has_shrunk => QUIET_AFTER_SHRINKING,
            WriteKind::InPlace => QUIET,
        };
        let since = self.pending.get(&path).map_or(now, |pending| pending.since);
        self.pending.insert(path, Pending { write_kind, stamp, since, quiet_at: now + quiet });
    }

    /// Compares every file's stamp with the stamp at which it was last read. Returns the dangling links, which count as
    /// absent files.
    fn scan(&mut self, write_kind: WriteKind, now: Instant) -> Vec<FileError> {
        let mut directories = BTreeSet::new();
        let listing = walk::list(&self.root, |directory| {
            // The watch is added again at each scan, because another directory may now have the same name. If that
            // fails, the periodic rescans still cover the directory.
            if let (Some(notifier), Ok(absolute)) = (&mut self.notifier, std::path::absolute(directory)) {
                _ = notifier.watch(&absolute, RecursiveMode::NonRecursive);
            }
            directories.insert(directory.to_owned());
        });
        self.unwatch_all_but(directories);

        let is_unknown = |path: &Path| listing.errors.iter().any(|error| path.starts_with(&error.place.file));
        let gone = self.stamps.keys().filter(|path| !listing.files.contains_key(*path) && !is_unknown(path));
        let changed = listing.files.iter().filter(|(path, stamp)| self.stamps.get(*path) != Some(stamp));
        let differing: Vec<_> = gone.chain(changed.map(|(path, _)| path)).cloned().collect();
        for path in differing {
            if !self.pending.contains_key(&path) {
                self.schedule_read(path, write_kind, now);
            }
        }
        (self.unlistable, self.links) = (listing.errors, Links::new(listing.linked));
        self.next_rescan = now + MIN_RESCAN_PERIOD.max(now.elapsed() * RESCAN_PERIOD_PER_SCAN_TIME);
        listing.dangling
    }

    fn unwatch_all_but(&mut self, directories: BTreeSet<PathBuf>) {
        for gone in self.directories.difference(&directories) {
            if let (Some(notifier), Ok(absolute)) = (&mut self.notifier, std::path::absolute(gone)) {
                _ = notifier.unwatch(&absolute);
            }
        }
        self.directories = directories;
    }

    /// Returns the time at which all files that were written in place will have been quiet for long enough.
    fn batch_quiet_at(&self) -> Option<Instant> {
        self.pending.values().filter(|pending| pending.write_kind != WriteKind::Renamed).map(|it| it.quiet_at).max()
    }

    /// Returns the time at which each vanished resource is deleted. A resource that may have moved into an unreadable
    /// file is left out.
    fn deletions(&self) -> impl Iterator<Item = (&Key, Instant)> {
        let delay = if self.pending.is_empty() { DELETION_DELAY } else { MAX_DELETION_DELAY };
        let deleted = self.vanished_at.iter().filter(|(key, _)| !self.is_named_by_an_unreadable_file(&key.name.name));
        deleted.map(move |(key, at)| (key, *at + delay))
    }

    fn next_deadline(&self) -> Instant {
        let batch_quiet_at = self.batch_quiet_at();
        let reads = self.pending.values().map(|pending| pending.due_at(batch_quiet_at));
        let deletions = self.deletions().map(|(_, at)| at);
        reads.chain(deletions).fold(self.next_rescan, Instant::min)
    }

    fn apply_due(&mut self, now: Instant) -> Update {
        let batch_quiet_at = self.batch_quiet_at();
        let due: Vec<_> = self.pending.extract_if(.., |_, pending| pending.due_at(batch_quiet_at) <= now).collect();
        let readings = due.into_iter().filter_map(|(path, pending)| self.prepare_reading(path, pending)).collect();
        let readings = parallel::map(readings, 2, Reading::run);
        let files_read =
            readings.into_iter().map(|(it, outcome)| u64::from(self.finish_reading(it, outcome, now))).sum();

        let mut events = self.catalog.take_edits();
        let vanished = self.catalog.vanished();
        self.vanished_at.retain(|key, _| vanished.contains(key));
        vanished.iter().for_each(|key| _ = self.vanished_at.entry(key.clone()).or_insert(now));
        let deleted = self.deletions().filter(|(_, at)| *at <= now);
        for key in deleted.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.vanished_at.remove(&key);
            events.extend(self.catalog.delete(&key));
        }
        let (is_deleting, oldest) = (self.deletions().next().is_some(), self.pending.values().map(|it| it.since).min());
        let is_served = |(since, waiter): &mut (Instant, Waiter)| {
            waiter.is_closed() || (!is_deleting && oldest.is_none_or(|it| it > *since))
        };
        let waiters = self.waiters.extract_if(.., is_served).map(|(_, waiter)| waiter).collect();
        Update { events, unreadable: self.unreadable_files(), files_read, waiters }
    }

    /// Returns `None` if the file is gone, or has not changed.
    fn prepare_reading(&mut self, path: Arc<Path>, pending: Pending) -> Option<Reading> {
        let Some(stamp) = stamp_of(&path) else {
            // If the whole directory is gone, as when a volume is lost, nobody meant to delete the file.
            if self.root.is_dir() && !is_unreachable(&path) {
                self.stamps.remove(&path);
                self.unreadable.remove(&path);
                self.documents.remove(&path);
                self.catalog.set_file(&path, Vec::new());
            }
            return None;
        };
        let is_unchanged = self.stamps.get(&path) == Some(&stamp) && pending.write_kind == WriteKind::Renamed;
        (!is_unchanged).then(|| Reading {
            documents: self.documents.remove(&path).unwrap_or_default(),
            path,
            pending,
            stamp,
        })
    }

    /// Returns whether the file was read. If it was still changing, another reading is scheduled.
    fn finish_reading(&mut self, reading: Reading, outcome: Option<Resources>, now: Instant) -> bool {
        let Reading { path, pending, stamp, documents } = reading;
        self.documents.extend((!documents.is_empty()).then(|| (path.clone(), documents)));
        let Some(outcome) = outcome else {
            let write_kind = if stamp_of(&path).is_some_and(|new| new.is_other_file_than(&stamp)) {
                pending.write_kind
            } else {
                WriteKind::InPlace
            };
            self.schedule_read(path, write_kind, now);
            return false;
        };
        self.stamps.insert(path.clone(), stamp);
        match outcome {
            Ok(objects) => {
                self.unreadable.remove(&path);
                self.catalog.set_file(&path, objects);
            }
            Err(error) => _ = self.unreadable.insert(path.clone(), (error, names_in(&path))),
        }
        true
    }

    pub fn unreadable_files(&self) -> Vec<FileError> {
        self.unlistable.iter().chain(self.unreadable.values().map(|(error, _)| error)).cloned().collect()
    }
}

impl Pending {
    fn due_at(&self, batch_quiet_at: Option<Instant>) -> Instant {
        match batch_quiet_at {
            Some(batch) if self.write_kind != WriteKind::Renamed => {
                self.quiet_at.max(batch.min(self.since + MAX_BATCH_WAIT))
            }
            _ => self.quiet_at,
        }
    }
}

fn stamp_of(path: &Path) -> Option<Stamp> {
    Stamp::of(&fs::metadata(path).ok()?)
}

/// Tells whether a file's metadata cannot be read for a reason that leaves open whether the file exists.
fn is_unreachable(path: &Path) -> bool {
    fs::metadata(path)
        .is_err_and(|error| !matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory))
}
