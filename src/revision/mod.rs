//! Decides which form of a resource is in force, and keeps the recent forms of each outside the process.
//!
//! Every kind of resource that can fall back on its last good form holds its forms in a [`Revisions`]. Each kind
//! decides what makes a form good, and what a fallback must give up in order to fail closed.

mod entry;
mod history;
mod store;

use std::collections::{BTreeMap, btree_map};

pub use self::{entry::*, history::*, store::*};

#[derive(Clone, Debug)]
pub struct Revisions<T> {
    latest: T,
    last_good: LastGood<T>,
}

#[derive(Clone, Debug)]
enum LastGood<T> {
    None,
    Latest,
    Older(T),
}

impl<T> Revisions<T> {
    pub fn new(latest: T) -> Self {
        Self { latest, last_good: LastGood::None }
    }

    /// Records an edit in the map, and returns the resource's revisions.
    pub fn put<K: Ord>(map: &mut BTreeMap<K, Self>, key: K, latest: T) -> &mut Self {
        match map.entry(key) {
            btree_map::Entry::Vacant(entry) => entry.insert(Self::new(latest)),
            btree_map::Entry::Occupied(entry) => {
                let revisions = entry.into_mut();
                revisions.edit(latest);
                revisions
            }
        }
    }

    /// Records a new form, which is not good until it is [accepted](Self::accept).
    pub fn edit(&mut self, latest: T) {
        let previous = std::mem::replace(&mut self.latest, latest);
        if matches!(self.last_good, LastGood::Latest) {
            self.last_good = LastGood::Older(previous);
        }
    }

    pub fn accept(&mut self) {
        self.last_good = LastGood::Latest;
    }

    pub fn latest(&self) -> &T {
        &self.latest
    }

    pub fn last_good(&self) -> Option<&T> {
        if matches!(self.last_good, LastGood::Latest) { Some(&self.latest) } else { self.fallback() }
    }

    /// Returns the last good form, if an edit that is not accepted has followed it.
    pub fn fallback(&self) -> Option<&T> {
        if let LastGood::Older(older) = &self.last_good { Some(older) } else { None }
    }

    pub fn in_force(&self) -> &T {
        self.fallback().unwrap_or(&self.latest)
    }

    /// Calls `restrict` with the fallback and the latest form. Once an author has asked for a check, such as
    /// authentication, the form without that check must never come back. So the restriction lasts even if another
    /// refused edit removes the check again.
    pub fn restrict_fallback(&mut self, restrict: impl FnOnce(&mut T, &T)) {
        if let LastGood::Older(older) = &mut self.last_good {
            restrict(older, &self.latest);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_accepted_form_is_in_force_until_another_is_accepted() {
        let mut revisions = Revisions::new("good");
        revisions.accept();
        assert_eq!((revisions.last_good(), revisions.fallback()), (Some(&"good"), None));
        revisions.edit("bad");
        revisions.edit("worse");
        assert_eq!((revisions.in_force(), revisions.latest()), (&"good", &"worse"));
        revisions.edit("better");
        revisions.accept();
        assert_eq!((revisions.in_force(), revisions.fallback()), (&"better", None));
    }

    #[test]
    fn a_restriction_of_the_fallback_outlasts_the_edit_that_caused_it() {
        let mut revisions = Revisions::new("open");
        revisions.accept();
        revisions.edit("bad auth");
        revisions.restrict_fallback(|older, _| *older = "closed");
        revisions.edit("bad path");
        assert_eq!(revisions.in_force(), &"closed");
    }
}
