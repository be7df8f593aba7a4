//! Compares two versions of a map of the IR, at a cost that follows what differs between them.

use imbl::{OrdMap, ordmap::DiffItem};

/// Returns each key whose value differs, with its new value if it has one.
pub fn changes<'a, K: Ord, V: PartialEq>(
    older: &'a OrdMap<K, V>,
    newer: &'a OrdMap<K, V>,
) -> impl Iterator<Item = (&'a K, Option<&'a V>)> {
    older.diff(newer).map(|change| match change {
        DiffItem::Add(key, value) | DiffItem::Update { new: (key, value), .. } => (key, Some(value)),
        DiffItem::Remove(key, _) => (key, None),
    })
}
