//! A set of resource names that takes next to no memory while it is close to the names in a snapshot. An Envoy subscribes
//! to every cluster's endpoints and every host's table by name, and a thousand streams must not each hold those names.

use std::collections::BTreeSet;

use crate::snapshot::{Change, ResourceName, ResourceSet};

#[derive(Default)]
pub struct NameSet {
    /// The set has the names of these resources, less `absent`, plus `extra`.
    base: ResourceSet,
    absent: BTreeSet<ResourceName>,
    extra: BTreeSet<ResourceName>,
}

impl NameSet {
    pub fn len(&self) -> usize {
        self.base.len() - self.absent.len() + self.extra.len()
    }

    pub fn contains(&self, name: &str) -> bool {
        self.extra.contains(name) || (self.base.contains(name) && !self.absent.contains(name))
    }

    pub fn iter(&self) -> impl Iterator<Item = &ResourceName> {
        self.base.iter().map(|(name, _)| name).filter(|name| !self.absent.contains(*name)).chain(&self.extra)
    }

    pub fn insert(&mut self, name: ResourceName) {
        if self.base.contains(&name) {
            self.absent.remove(&name)
        } else {
            self.extra.insert(name)
        };
    }

    pub fn take(&mut self, name: &str) -> Option<ResourceName> {
        let Some((name, _)) = self.base.get(name) else { return self.extra.take(name) };
        self.absent.insert(name.clone()).then(|| name.clone())
    }

    /// Stores the set as its difference from `known`, unless that would be larger. If `known` is derived from the last such
    /// set, the cost depends only on the number of changes.
    pub fn compact(&mut self, known: &ResourceSet) {
        if self.base.len() == 0 && 2 * self.extra.len() <= known.len() {
            return;
        }
        for change in std::mem::replace(&mut self.base, known.clone()).changes_to(known) {
            match change {
                Change::Added(name, _) if !self.extra.remove(name) => _ = self.absent.insert(name.clone()),
                Change::Removed(name, _) if !self.absent.remove(name) => _ = self.extra.insert(name.clone()),
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(200))]
        #[test]
        fn it_has_the_names_of_a_plain_set_whatever_it_is_stored_against(steps in prop::collection::vec((0..4u8, 0..6u8), 80)) {
            let (mut set, mut plain, mut known) = (NameSet::default(), BTreeSet::new(), ResourceSet::default());
            for (step, name) in steps {
                let name = ResourceName::from(name.to_string());
                match step {
                    0 => _ = (set.insert(name.clone()), plain.insert(name.clone())),
                    1 => prop_assert_eq!(set.take(&name), plain.take(&name)),
                    _ => known.set(&name, (step == 2).then(|| Vec::new().into())),
                }
                set.compact(&known);
                prop_assert_eq!((set.len(), set.contains(&name)), (plain.len(), plain.contains(&name)));
                prop_assert_eq!(&set.iter().cloned().collect::<BTreeSet<_>>(), &plain);
            }
        }
    }

    #[test]
    fn a_subscription_to_every_resource_holds_no_name_of_its_own() {
        let (mut set, mut known) = (NameSet::default(), ResourceSet::default());
        for name in (0..1000).map(|it| it.to_string()) {
            known.put(&name, Vec::new().into());
            set.insert(name.into());
        }
        set.compact(&known);
        assert_eq!((set.len(), set.absent.len() + set.extra.len()), (1000, 0));
    }
}
