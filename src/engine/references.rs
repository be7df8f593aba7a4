//! Counts the references to Secrets and ConfigMaps, so that a change of any other one is known to concern nothing.

use std::collections::{BTreeSet, HashMap};

use super::use_counts::UseCounts;
use crate::api::Key;

/// The Secrets and ConfigMaps that resources other than routes name.
#[derive(Default)]
pub struct References {
    /// Each resource has those of its latest form, and those of the earlier forms that may still be in force.
    by_user: HashMap<Key, [BTreeSet<Key>; 2]>,
    counts: UseCounts<Key>,
}

impl References {
    /// `follows_a_good_form` tells that the form before this one was accepted, so that no earlier one can come back.
    pub fn put(&mut self, user: &Key, named: BTreeSet<Key>, follows_a_good_form: bool) {
        let [mut older, mut oldest] = self.remove(user);
        if !follows_a_good_form {
            older.append(&mut oldest);
        }
        older.retain(|it| !named.contains(it));
        if !named.is_empty() || !older.is_empty() {
            named.iter().chain(&older).for_each(|it| _ = self.counts.count(it, true));
            self.by_user.insert(user.clone(), [named, older]);
        }
    }

    /// Returns each resource with each Secret and ConfigMap that its latest form names.
    pub fn all(&self) -> impl Iterator<Item = (&Key, &Key)> {
        self.by_user.iter().flat_map(|(user, [named, _])| named.iter().map(move |it| (user, it)))
    }

    pub fn contains(&self, named: &Key) -> bool {
        self.counts.contains(named)
    }

    pub fn remove(&mut self, user: &Key) -> [BTreeSet<Key>; 2] {
        let removed = self.by_user.remove(user).unwrap_or_default();
        removed.iter().flatten().for_each(|it| _ = self.counts.count(it, false));
        removed
    }
}
