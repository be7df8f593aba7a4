//! The recent revisions of every resource.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;

use super::{Entry, Outcome};
use crate::api::{Key, Kind};

#[derive(Clone, Copy)]
pub struct Limits {
    pub revisions: usize,
    pub deleted_for: Duration,
    /// At most so many deleted resources of each kind are kept.
    pub deleted: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { revisions: 10, deleted_for: Duration::from_hours(7 * 24), deleted: 1000 }
    }
}

#[derive(Default)]
pub struct History {
    pub limits: Limits,
    /// Each resource's entries are ordered by time.
    entries: BTreeMap<Key, Vec<Entry>>,
    /// These resources may have an entry that no segment holds.
    pub(super) unwritten: BTreeSet<Key>,
    /// This many deletions have been recorded since the limit on them was last applied.
    new_deletions: usize,
}

/// Tells whether `history` lists the kind. The others change too often or may be secret, and are kept only for a restart.
pub fn is_listed(kind: Kind) -> bool {
    !matches!(kind, Kind::Secret | Kind::ConfigMap | Kind::EndpointSlice | Kind::Namespace)
}

impl History {
    pub fn of(&self, key: &Key) -> &[Entry] {
        self.entries.get(key).map_or(&[], Vec::as_slice)
    }

    pub fn all(&self) -> impl Iterator<Item = (&Key, &[Entry])> {
        self.entries.iter().map(|(key, entries)| (key, entries.as_slice()))
    }

    pub(super) fn entries_mut(&mut self, key: &Key) -> &mut [Entry] {
        self.entries.get_mut(key).map_or(&mut [], Vec::as_mut_slice)
    }

    /// Returns the last accepted entry of a resource, and those that followed it. A deletion ends a resource's
    /// revisions, except that a certificate goes on serving without its Secret.
    pub fn since_last_good(&self, key: &Key) -> Option<(&Entry, &[Entry])> {
        let entries = self.of(key);
        let ends_search = |it: &Entry| {
            it.outcome == Outcome::Accepted || (it.outcome == Outcome::Deleted && key.kind != Kind::Secret)
        };
        let (good, later) = entries[entries.iter().rposition(ends_search)?..].split_first()?;
        (good.outcome == Outcome::Accepted).then_some((good, later))
    }

    /// Records what this process has seen of a resource. Returns the entry if its revision or its outcome is new.
    pub fn record(&mut self, key: &Key, mut seen: Entry) -> Option<&Entry> {
        if seen.outcome == Outcome::Deleted && self.of(key).is_empty() {
            return None;
        }
        let (now, entries) =
            (Timestamp::from_microsecond(seen.time).ok()?, self.entries.entry(key.clone()).or_default());
        let mut is_news = true;
        match entries.last_mut() {
            Some(last) if last.revision == seen.revision => {
                // A form stays good when its Secret vanishes, and stays rolled back until someone decides otherwise.
                is_news = last.outcome != seen.outcome
                    && (seen.outcome == Outcome::Accepted
                        || (seen.outcome, last.outcome) == (Outcome::RollingOut, Outcome::Refused));
                let has_new_fleets = !seen.fleets.is_empty() && last.fleets != seen.fleets;
                if !is_news && !has_new_fleets && last.file == seen.file {
                    return None;
                }
                let (outcome, message) =
                    if is_news { (seen.outcome, seen.message) } else { (last.outcome, last.message.clone()) };
                last.set_outcome(outcome, message, now);
                last.progress = if is_news { seen.progress } else { last.progress.take() };
                last.fleets = if has_new_fleets { seen.fleets } else { last.fleets.clone() };
                last.file = seen.file;
            }
            last => {
                if let Some(last) = last {
                    seen.time = seen.time.max(last.time + 1);
                    if seen.fleets.is_empty() {
                        seen.fleets.clone_from(&last.fleets);
                    }
                    if last.outcome == Outcome::RollingOut {
                        last.set_outcome(Outcome::Superseded, String::new(), now);
                    }
                }
                self.new_deletions += usize::from(seen.outcome == Outcome::Deleted);
                // Most resources have one entry, and a vector would make room for four.
                entries.reserve_exact(1);
                entries.push(seen);
            }
        }
        self.unwritten.insert(key.clone());
        self.trim(key);
        self.of(key).last().filter(|_| is_news)
    }

    /// Changes the latest entry of a resource, which `edit` must do through [`Entry::set_outcome`].
    pub fn edit_latest(&mut self, key: &Key, edit: impl FnOnce(&mut Entry)) {
        self.entries_mut(key).last_mut().map(edit);
        self.unwritten.insert(key.clone());
    }

    /// Adds an entry that was read from the store. Returns its resource if the entry is news.
    pub fn merge(&mut self, read: Entry) -> Option<Key> {
        let key = read.key()?;
        self.new_deletions += usize::from(read.outcome == Outcome::Deleted);
        let entries = self.entries.entry(key.clone()).or_default();
        let at = entries.partition_point(|it| it.time < read.time);
        match entries.get_mut(at).filter(|it| it.time == read.time) {
            Some(known) if known.updated > read.updated => return None,
            Some(known) if known.updated == read.updated => {
                known.segment = known.segment.take().max(read.segment);
                return None;
            }
            Some(known) => *known = read,
            None => {
                entries.reserve_exact(1);
                entries.insert(at, read);
            }
        }
        Some(key)
    }

    /// Drops the entries of a resource that are beyond the limit. Its last accepted one always stays.
    pub fn trim(&mut self, key: &Key) {
        let kept = if is_listed(key.kind) { self.limits.revisions } else { 1 };
        let good = self.since_last_good(key).map(|(it, _)| it.time);
        let Some(entries) = self.entries.get_mut(key) else { return };
        let mut beyond = entries.len().saturating_sub(
            kept + usize::from(is_listed(key.kind) && entries.last().is_some_and(|it| it.outcome == Outcome::Deleted)),
        );
        entries.retain(|it| {
            let is_old = beyond > 0;
            beyond = beyond.saturating_sub(1);
            !is_old || Some(it.time) == good
        });
    }

    /// Forgets the resources that were deleted first, of each kind that is beyond the limit, and tells whether there were
    /// any. It goes down to three quarters of the limit, since the store is rewritten afterwards.
    pub(super) fn limit_deleted(&mut self) -> bool {
        // Looking at every resource is worth its time only after many deletions.
        if self.new_deletions <= self.limits.deleted / 4 {
            return false;
        }
        self.new_deletions = 0;
        let mut by_kind = BTreeMap::<_, Vec<_>>::new();
        // A certificate may still be served without its Secret.
        for (key, entries) in self.entries.iter().filter(|(key, _)| key.kind != Kind::Secret) {
            let deletion = entries.last().filter(|it| it.outcome == Outcome::Deleted);
            by_kind.entry(key.kind).or_default().extend(deletion.map(|it| (it.time, key)));
        }
        let mut oldest = Vec::new();
        for mut deleted in by_kind.into_values().filter(|it| it.len() > self.limits.deleted) {
            deleted.sort_unstable();
            deleted.truncate(deleted.len() - self.limits.deleted * 3 / 4);
            oldest.extend(deleted.into_iter().map(|(_, key)| key.clone()));
        }
        for key in &oldest {
            self.entries.remove(key);
            self.unwritten.remove(key);
        }
        !oldest.is_empty()
    }

    pub fn forget_deleted(&mut self, now: Timestamp) {
        let oldest = now.checked_sub(self.limits.deleted_for).map_or(i64::MIN, Timestamp::as_microsecond);
        self.entries
            .retain(|_, entries| entries.last().is_some_and(|it| it.outcome != Outcome::Deleted || it.time > oldest));
    }
}
