//! Counts the users of clusters and secrets, so that each exists for exactly as long as something needs it.

use std::collections::{BTreeMap, btree_map::Entry};

pub struct UseCounts<T>(BTreeMap<T, usize>);

impl<T> Default for UseCounts<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Ord + Clone> UseCounts<T> {
    /// Adds or removes one use, and tells whether it was the first use of the value, or the last.
    pub fn count(&mut self, value: &T, is_added: bool) -> bool {
        match (self.0.entry(value.clone()), is_added) {
            (Entry::Vacant(entry), true) => *entry.insert(1) == 1,
            (Entry::Vacant(_), false) => false,
            (Entry::Occupied(entry), false) if *entry.get() == 1 => entry.remove() == 1,
            (Entry::Occupied(mut entry), _) => {
                *entry.get_mut() = if is_added { entry.get() + 1 } else { entry.get() - 1 };
                false
            }
        }
    }

    pub fn contains(&self, value: &T) -> bool {
        self.0.contains_key(value)
    }

    /// Returns the values that are in use, in order.
    pub fn values(&self) -> impl DoubleEndedIterator<Item = &T> {
        self.0.keys()
    }

    pub fn values_from(&self, first: T) -> impl Iterator<Item = &T> {
        self.0.range(first..).map(|(value, _)| value)
    }
}
