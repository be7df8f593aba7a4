//! Decides what to write to the store, which is a set of segments: files in a directory, or objects in a cluster.
//!
//! A segment holds any number of entries, and is never changed. The history is the union of all segments, and a segment is
//! deleted only after its live entries have been written to another. So a writer may be killed between any two writes,
//! and a first start with 20,000 routes writes a few dozen objects.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{BuildHasher, RandomState},
    mem,
    sync::Arc,
};

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Entry, History};
use crate::api::{Key, Kind};

const FORMAT_VERSION: u32 = 1;
/// An object in a cluster may have about a megabyte, and base64 makes a Secret a third larger.
const SEGMENT_BYTES: usize = 600 << 10;
const MAX_SMALL_SEGMENTS: usize = 32;
/// An entry that has left the history, such as a replaced private key, leaves the store within this time.
const SWEEP_PERIOD: SignedDuration = SignedDuration::from_hours(1);

#[derive(Deserialize)]
struct Stored<'a> {
    version: u32,
    #[serde(borrow)]
    entries: &'a RawValue,
}

pub struct Segment {
    pub name: Arc<str>,
    pub text: String,
    /// The segment holds Secrets.
    pub is_private: bool,
    entries: Vec<(Key, i64, i64)>,
}

#[derive(Default)]
pub struct Plan {
    pub segments: Vec<Segment>,
    /// These segments may be deleted once all of `segments` have been written.
    pub obsolete: Vec<Arc<str>>,
}

struct Size {
    entries: usize,
    bytes: usize,
    /// A plan has moved the segment's entries, so its deletion needs no search of the history.
    is_released: bool,
}

#[derive(Default)]
pub struct Store {
    pub history: History,
    segments: BTreeMap<Arc<str>, Size>,
    /// Each segment that cannot be read has the cause. It is left for its owner to inspect.
    pub unreadable: BTreeMap<Arc<str>, String>,
    swept_at: Option<Timestamp>,
    /// So many segments were left after the last merge.
    kept_segments: usize,
}

impl Store {
    pub fn names(&self) -> impl Iterator<Item = &Arc<str>> {
        self.segments.keys().chain(self.unreadable.keys())
    }

    pub fn bytes(&self) -> usize {
        self.segments.values().map(|it| it.bytes).sum()
    }

    pub fn is_written(&self) -> bool {
        self.history.unwritten.is_empty()
    }

    /// Takes in a segment, and returns the resources that it has news of.
    pub fn read(&mut self, name: &str, text: &[u8]) -> BTreeSet<Key> {
        let name = Arc::<str>::from(name);
        if self.segments.contains_key(&name) {
            return BTreeSet::new();
        }
        // The parser's error is left out, because it could quote a Secret.
        let damaged = |_| "it is damaged; delete it".to_owned();
        let entries = serde_json::from_slice::<Stored>(text).map_err(damaged).and_then(|it| match it.version {
            FORMAT_VERSION => serde_json::from_str::<Vec<Entry>>(it.entries.get()).map_err(damaged),
            other => Err(format!("it has the format {other} of a later release; upgrade fleetgate, or delete it")),
        });
        let Ok(entries) = entries.map_err(|cause| self.unreadable.insert(name.clone(), cause)) else {
            return BTreeSet::new();
        };
        self.segments.insert(name.clone(), Size { entries: entries.len(), bytes: text.len(), is_released: false });
        let changed: BTreeSet<_> = entries
            .into_iter()
            .filter_map(|it| self.history.merge(Entry { segment: Some(name.clone()), ..it }))
            .collect();
        changed.iter().for_each(|key| self.history.trim(key));
        changed
    }

    /// Notes that a segment is gone. Returns whether entries were lost with it, which the next plan writes again.
    pub fn forget(&mut self, name: &str) -> bool {
        // A replica that only reads the store makes no plans, so this is where it forgets.
        self.limit_deleted();
        self.unreadable.remove(name);
        self.segments.remove(name).is_some_and(|it| !it.is_released) && self.release(|it| **it == *name)
    }

    /// A sweep must follow, or a resource's earlier entry could outlast its deletion in the store.
    fn limit_deleted(&mut self) {
        if self.history.limit_deleted() {
            self.swept_at = None;
        }
    }

    fn release(&mut self, is_released: impl Fn(&Arc<str>) -> bool) -> bool {
        let is_in = |it: &Entry| it.segment.as_ref().is_some_and(&is_released);
        let keys: Vec<_> =
            self.history.all().filter(|(_, entries)| entries.iter().any(is_in)).map(|(key, _)| key.clone()).collect();
        for key in &keys {
            self.history.entries_mut(key).iter_mut().filter(|it| is_in(it)).for_each(|it| it.segment = None);
        }
        let has_any = !keys.is_empty();
        self.history.unwritten.extend(keys);
        has_any
    }

    pub fn plan(&mut self, now: Timestamp) -> Plan {
        let obsolete = self.obsolete(now);
        if !obsolete.is_empty() {
            self.release(|it| obsolete.contains(it));
            self.segments.iter_mut().for_each(|(name, it)| it.is_released |= obsolete.contains(name));
        }
        Plan { segments: self.additions(now), obsolete: obsolete.into_iter().collect() }
    }

    /// Returns the segments for the entries that none holds yet.
    pub fn additions(&mut self, now: Timestamp) -> Vec<Segment> {
        let (mut segments, mut open) = (Vec::new(), [None, None]);
        for key in &self.history.unwritten {
            for entry in self.history.of(key).iter().filter(|it| it.segment.is_none()) {
                let (text, is_private) = (serde_json::to_string(entry).unwrap_or_default(), key.kind == Kind::Secret);
                let slot: &mut Option<Segment> = &mut open[usize::from(is_private)];
                segments.extend(slot.take_if(|it| it.text.len() + text.len() > SEGMENT_BYTES));
                slot.get_or_insert_with(|| Segment::new(is_private, now)).push(key, entry, &text);
            }
        }
        segments.extend(open.into_iter().flatten());
        segments.iter_mut().for_each(|it| it.text += "\n]}\n");
        if segments.is_empty() {
            self.history.unwritten.clear();
        }
        segments
    }

    /// Returns the segments to merge: the small ones once there are many, and now and then those with dead entries.
    fn obsolete(&mut self, now: Timestamp) -> BTreeSet<Arc<str>> {
        self.limit_deleted();
        let is_small = |size: &Size| size.bytes < SEGMENT_BYTES / 4;
        let has_many = self.segments.values().filter(|it| is_small(it)).count() > MAX_SMALL_SEGMENTS;
        let is_sweep_due = self.swept_at.is_none_or(|at| now.duration_since(at) >= SWEEP_PERIOD);
        // Looking at every entry is worth its time only after several writes.
        if !has_many && !is_sweep_due && self.segments.len() < self.kept_segments + MAX_SMALL_SEGMENTS {
            return BTreeSet::new();
        }

        if is_sweep_due {
            self.swept_at = Some(now);
            self.history.forget_deleted(now);
        }
        let mut live = BTreeMap::<_, usize>::new();
        self.history
            .all()
            .flat_map(|(_, entries)| entries)
            .flat_map(|it| &it.segment)
            .for_each(|it| *live.entry(it).or_default() += 1);
        let is_obsolete = |(name, size): &(&Arc<str>, &Size)| {
            let live = live.get(name).copied().unwrap_or(0);
            (has_many && is_small(size))
                || (is_sweep_due && live < size.entries)
                || (2 * live < size.entries && !is_small(size))
        };
        let obsolete: BTreeSet<_> = self.segments.iter().filter(is_obsolete).map(|(name, _)| name.clone()).collect();
        self.kept_segments = self.segments.len() - obsolete.len();
        obsolete
    }

    /// Call this once a segment of a plan has been written.
    pub fn confirm(&mut self, mut segment: Segment) {
        self.segments.insert(
            segment.name.clone(),
            Size { entries: segment.entries.len(), bytes: segment.text.len(), is_released: false },
        );
        for (key, time, updated) in mem::take(&mut segment.entries) {
            let entries = self.history.entries_mut(&key);
            entries
                .iter_mut()
                .filter(|it| (it.time, it.updated) == (time, updated))
                .for_each(|it| it.segment = Some(segment.name.clone()));
            if entries.iter().all(|it| it.segment.is_some()) {
                self.history.unwritten.remove(&key);
            }
        }
    }
}

impl Segment {
    /// Names sort by time, and their random part keeps two writers apart.
    fn new(is_private: bool, now: Timestamp) -> Self {
        let (class, random) =
            (if is_private { "certificates" } else { "revisions" }, RandomState::new().hash_one(now) >> 32);
        let name = format!("fleetgate-{class}-{:014x}-{random:08x}", now.as_microsecond()).into();
        Self { name, text: format!(r#"{{"version": {FORMAT_VERSION}, "entries": ["#), is_private, entries: Vec::new() }
    }

    fn push(&mut self, key: &Key, entry: &Entry, text: &str) {
        self.text.extend([if self.entries.is_empty() { "\n" } else { ",\n" }, text]);
        self.entries.push((key.clone(), entry.time, entry.updated));
    }

    pub fn is_private_name(name: &str) -> bool {
        name.starts_with("fleetgate-certificates-")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::revision::{Outcome, object_of};

    type Disk = BTreeMap<Arc<str>, String>;

    fn open(disk: &Disk) -> Store {
        let mut store = Store::default();
        disk.iter().for_each(|(name, text)| _ = store.read(name, text.as_bytes()));
        store
    }

    fn content(store: &Store) -> Vec<Entry> {
        store.history.all().flat_map(|(_, entries)| entries).map(|it| Entry { segment: None, ..it.clone() }).collect()
    }

    fn record(store: &mut Store, (name, form): (u8, u8), now: Timestamp) {
        let manifest = format!(
            r#"{{"apiVersion": "gateway.kusk.io/v1alpha1", "kind": "API", "metadata": {{"name": "r{name}"}}, "spec": {form}}}"#
        );
        let object = object_of(&manifest).unwrap();
        let outcome = [Outcome::Deleted, Outcome::Refused].get(usize::from(form)).copied().unwrap_or(Outcome::Accepted);
        store.history.record(object.key(), Entry::new(object.key(), Some(&object).filter(|_| form > 0), outcome, now));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(8))]

        /// The store is opened after every single write and deletion, as it would be after a kill at that moment.
        #[test]
        fn what_was_written_opens_whole_after_a_kill_at_any_write(edits in prop::collection::vec((0..3u8, 0..6u8, 0..200i64), 90)) {
            let (mut store, mut disk, mut now) = (Store::default(), Disk::new(), Timestamp::UNIX_EPOCH);
            for (name, form, seconds) in edits {
                now += SignedDuration::from_secs(1 + seconds);
                let before = content(&store);
                record(&mut store, (name, form), now);
                let (after, Plan { segments, obsolete }) = (content(&store), store.plan(now));
                let assert_opens = |disk: &Disk| {
                    let opened = content(&open(disk));
                    assert!(before.iter().filter(|it| after.contains(it)).all(|it| opened.contains(it)));
                };
                for segment in segments {
                    disk.insert(segment.name.clone(), segment.text.clone());
                    assert_opens(&disk);
                    store.confirm(segment);
                }
                for name in obsolete {
                    disk.remove(&name);
                    assert_opens(&disk);
                    assert!(!store.forget(&name));
                }
                assert!(store.is_written() && disk.len() <= MAX_SMALL_SEGMENTS + 2);
                assert_eq!(content(&open(&disk)), after);
            }
        }
    }

    #[test]
    fn a_lost_segment_is_written_again_and_a_deleted_resource_expires() {
        let (mut store, start) = (Store::default(), Timestamp::UNIX_EPOCH);
        [(0, 2), (0, 0), (1, 2)].into_iter().for_each(|edit| record(&mut store, edit, start));
        let [segment] = <[_; 1]>::try_from(store.plan(start).segments).ok().unwrap();
        let name = segment.name.clone();
        store.confirm(segment);
        assert!(store.forget(&name) && !store.is_written());
        let entries_after = |store: &mut Store, days: i64| {
            store.plan(start + SignedDuration::from_hours(24 * days)).segments[0].entries.len()
        };
        assert_eq!([entries_after(&mut store, 6), entries_after(&mut store, 8)], [3, 1]);
    }

    #[test]
    fn the_oldest_deleted_resources_leave_the_store_whole_beyond_the_limit() {
        let (mut store, mut disk, mut now) = (Store::default(), Disk::new(), Timestamp::UNIX_EPOCH);
        store.history.limits.deleted = 8;
        record(&mut store, (200, 2), now);
        for edit in (0..200).flat_map(|name| [(name, 2), (name, 0)]) {
            now += SignedDuration::from_secs(1);
            record(&mut store, edit, now);
            let Plan { segments, obsolete } = store.plan(now);
            for segment in segments {
                disk.insert(segment.name.clone(), segment.text.clone());
                store.confirm(segment);
            }
            obsolete.iter().for_each(|name| _ = (disk.remove(name), store.forget(name)));
        }
        let opened = open(&disk);
        let names = Vec::from_iter(opened.history.all().map(|(key, _)| &*key.name.name));
        assert!(names.len() <= 8 + MAX_SMALL_SEGMENTS && names.ends_with(&["r199", "r200"]), "{names:?}");
        let is_undeleted = |(_, entries): &(_, &[Entry])| entries.last().unwrap().outcome != Outcome::Deleted;
        assert_eq!(opened.history.all().filter(is_undeleted).count(), 1);
    }

    #[test]
    fn the_first_format_opens_and_a_damaged_or_later_one_is_reported() {
        let (mut store, fixture) = (Store::default(), include_str!("../../tests/fixtures/revisions-v1.json"));
        assert_eq!(store.read("whole", fixture.as_bytes()).len(), 1);
        let entries = content(&store);
        assert_eq!(Vec::from_iter(entries.iter().map(|it| it.outcome)), [Outcome::Accepted, Outcome::RolledBack]);
        assert!(entries.iter().all(|it| crate::revision::revision_of(&it.object().unwrap()) == it.revision));
        assert_eq!(entries[1].progress.as_ref().unwrap().stable, entries[0].revision);
        store.read("cut", &fixture.as_bytes()[..200]);
        store.read("later", br#"{"version": 2, "entries": {}}"#);
        assert!(store.unreadable["cut"].contains("damaged") && store.unreadable["later"].contains("later release"));
        assert!(store.plan(Timestamp::now()).obsolete.is_empty());
    }
}
