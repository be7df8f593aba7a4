//! Compares two versions of a map.

use std::collections::BTreeMap;

/// Returns the keys that only one of the maps has, or that have another value in each.
pub fn differing_keys<'a, K: Ord, V: PartialEq>(
    one: &'a BTreeMap<K, V>,
    other: &'a BTreeMap<K, V>,
) -> impl Iterator<Item = &'a K> {
    let changed = one.iter().filter(|(key, value)| other.get(key) != Some(value)).map(|(key, _)| key);
    changed.chain(other.keys().filter(|key| !one.contains_key(key)))
}
