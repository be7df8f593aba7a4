//! Tracks which files define which resources. A resource is identified by its kind and name, not by its file.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    mem,
    path::Path,
    sync::Arc,
};

use xxhash_rust::xxh3::xxh3_128;

use crate::api::{Event, Key, Object, Reason};

const MAX_LISTED_LOCATIONS: usize = 5;

#[derive(Default)]
pub struct Catalog {
    by_file: HashMap<Arc<Path>, Box<[Arc<Object>]>>,
    definitions: BTreeMap<Key, Vec<Arc<Object>>>,
    edited: BTreeSet<Key>,
    vanished: BTreeSet<Key>,
}

impl Catalog {
    /// An object that the file already had, as the same `Arc`, does not count as written.
    pub fn set_file(&mut self, file: &Arc<Path>, objects: Vec<Arc<Object>>) {
        let older = self.by_file.remove(file).unwrap_or_default();
        let [old, new] = [&older[..], &objects].map(|it| it.iter().map(Arc::as_ptr).collect::<HashSet<_>>());
        for removed in older.iter().filter(|it| !new.contains(&Arc::as_ptr(it))) {
            if let Some(definitions) = self.definitions.get_mut(removed.key()) {
                definitions.retain(|it| !Arc::ptr_eq(it, removed));
            }
            self.edited.insert(removed.key().clone());
        }
        for added in objects.iter().filter(|it| !old.contains(&Arc::as_ptr(it))) {
            self.edited.insert(added.key().clone());
            self.definitions.entry(added.key().clone()).or_insert_with(|| Vec::with_capacity(1)).push(added.clone());
        }
        if !objects.is_empty() {
            self.by_file.insert(file.clone(), objects.into());
        }
    }

    /// Returns an event for each resource that was written since the last call.
    pub fn take_edits(&mut self) -> Vec<Event> {
        let mut events = Vec::new();
        for key in mem::take(&mut self.edited) {
            match self.definitions.get(&key).and_then(|definitions| merge(definitions)) {
                Some(object) => {
                    self.vanished.remove(&key);
                    events.push(Event::Put(object));
                }
                None => {
                    self.definitions.remove(&key);
                    self.vanished.insert(key);
                }
            }
        }
        events
    }

    pub fn defines(&self, key: &Key) -> bool {
        self.definitions.contains_key(key)
    }

    pub fn is_empty(&self) -> bool {
        self.definitions.is_empty()
    }

    /// Returns the resources that no file defines any more.
    pub fn vanished(&self) -> &BTreeSet<Key> {
        &self.vanished
    }

    pub fn delete(&mut self, key: &Key) -> Option<Event> {
        self.vanished.take(key).map(Event::Delete)
    }
}

/// Merges all definitions of a resource into one object, which does not depend on their order.
fn merge(definitions: &[Arc<Object>]) -> Option<Arc<Object>> {
    if let [only] = definitions {
        return Some(only.clone());
    }
    // A file that several symlinks lead to counts only once, with the content that was read last.
    let mut readings = HashMap::new();
    let mut sorted: Vec<_> = definitions.iter().rev().cloned().collect();
    sorted.retain(|object| {
        let file = object.origin.file.as_ref();
        *readings.entry(file.and_then(|file| file.canonicalize().ok()).ok_or(file.cloned())).or_insert(file.cloned())
            == file.cloned()
    });
    if let [only] = &sorted[..] {
        return Some(only.clone());
    }
    sorted.sort_by_key(|object| (object.fingerprint, object.origin.start()));
    let locations: Vec<_> =
        sorted.iter().skip(1).filter_map(|object| object.origin.start()).take(MAX_LISTED_LOCATIONS).collect();
    sorted.dedup_by_key(|object| object.fingerprint);
    let (first, duplicates) = sorted.split_first()?;
    // The manifests of several apps often repeat one Namespace or Service, and kubectl accepts that.
    if duplicates.is_empty() && !first.key().kind.has_status() {
        return Some(first.clone());
    }
    let locations = locations.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    let how = if duplicates.is_empty() { "" } else { ", differently," };
    let message = format!("this resource is also defined{how} at {locations}; keep one, or give each its own name");
    let fingerprints: Vec<_> = sorted.iter().map(|object| object.fingerprint).collect();

    let mut merged = Object::clone(first);
    merged.fingerprint = xxh3_128(format!("{fingerprints:?}{message}").as_bytes());
    merged.findings.refuse(Reason::DuplicateResource, "metadata.name", message);
    merged.duplicates = duplicates.to_vec();
    Some(Arc::new(merged))
}
