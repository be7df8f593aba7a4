//! Merges the changes that single samples show, so that each is listed once.

use std::collections::{BTreeMap, BTreeSet};

use super::change::{OTHER_METHOD, RequestChange};

/// The changes of one hostname and port. Changes that differ only in their method or scheme are merged.
#[derive(Default)]
pub struct MergedChanges(BTreeMap<String, Vec<RequestChange>>);

impl MergedChanges {
    pub fn add(&mut self, change: RequestChange) {
        let siblings = self.0.entry(change.target.clone()).or_default();
        match siblings.iter_mut().find(|it| it.scheme == change.scheme && it.has_effects_of(&change)) {
            Some(same) => same.methods.extend(change.methods),
            None => siblings.push(change),
        }
    }

    /// Tells whether the same change is already listed under this target.
    pub fn has(&self, target: &str, change: &RequestChange) -> bool {
        self.0.get(target).into_iter().flatten().any(|it| {
            it.scheme == change.scheme
                && it.has_effects_of(change)
                && change.methods.iter().all(|one| it.methods.contains(one))
        })
    }

    /// Returns the merged changes. `schemes` is how many were tried, and `named` has the methods that the host's rules
    /// name.
    pub fn finish(self, schemes: usize, named: &BTreeSet<&String>) -> Vec<RequestChange> {
        let mut all = Vec::new();
        for mut siblings in self.0.into_values() {
            // A narrowed template has the same target before and after, and the old form's samples show the whole
            // change.
            if siblings.iter().any(|it| it.before != it.after) {
                siblings.retain(|it| it.before != it.after);
            }
            let mut kept = Vec::<RequestChange>::new();
            for mut change in siblings {
                change.methods.sort();
                change.methods.dedup();
                let has_other = change.methods.iter().any(|it| it == OTHER_METHOD);
                if has_other {
                    let spared = named.iter().filter(|it| !change.methods.contains(it));
                    change.spared_methods = spared.map(|it| (*it).clone()).collect();
                }
                if (has_other && change.spared_methods.is_empty()) || change.target.is_empty() {
                    change.methods.clear();
                }
                match kept.iter_mut().find(|it| it.methods == change.methods && it.has_effects_of(&change)) {
                    Some(other_scheme) => other_scheme.scheme = "",
                    None => kept.push(RequestChange { scheme: if schemes > 1 { change.scheme } else { "" }, ..change }),
                }
            }
            all.extend(kept);
        }
        all
    }
}
