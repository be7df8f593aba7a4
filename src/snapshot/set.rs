//! The resources of one type.

use imbl::{OrdMap, ordmap::DiffItem};

use super::resource::{Resource, ResourceName, Version};

/// The names of the route tables of the `Shared` layout start with this text.
pub const SHARED_TABLE: &str = "local_route";
/// With scoped routes, the route table of this name serves the hosts that have no scope of their own. A Gateway has one
/// such table for each port, and their names start with this text.
pub const WILDCARD_TABLE: &str = "wildcard_hosts";

/// The resources of one type. A copy shares the memory of every member that it does not change.
#[derive(Clone, Debug, Default)]
pub struct ResourceSet {
    members: OrdMap<ResourceName, Resource>,
    version: Version,
}

pub enum Change<'a> {
    Added(&'a ResourceName, &'a Resource),
    Updated(&'a ResourceName),
    Removed(&'a ResourceName, &'a Resource),
}

impl ResourceSet {
    pub fn version(&self) -> Version {
        self.version
    }

    pub fn len(&self) -> usize {
        self.members.len()
    }

    pub fn get(&self, name: &str) -> Option<(&ResourceName, &Resource)> {
        self.members.get_key_value(name)
    }

    pub fn contains(&self, name: &str) -> bool {
        self.members.contains_key(name)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&ResourceName, &Resource)> {
        self.members.iter()
    }

    pub fn put(&mut self, name: &str, resource: Resource) {
        let (name, old_version) = match self.get(name) {
            Some((_, old)) if *old == resource => return,
            Some((name, old)) => (name.clone(), old.version),
            None => (name.into(), Version::default()),
        };
        self.version = self.version.without(old_version).with(resource.version);
        self.members.insert(name, resource);
    }

    pub fn set(&mut self, name: &str, resource: Option<Resource>) {
        match resource {
            Some(resource) => self.put(name, resource),
            None => self.remove(name),
        }
    }

    /// Replaces a member's content and keeps its version.
    pub fn substitute(&mut self, name: &str, bytes: Vec<u8>) {
        if let Some(member) = self.members.get_mut(name) {
            *member = member.with_content(bytes);
        }
    }

    /// Replaces a member and keeps the set's version.
    pub fn replace(&mut self, name: &str, resource: Resource) {
        self.members.get_mut(name).into_iter().for_each(|member| *member = resource.clone());
    }

    /// Returns the names of the members that `newer` has and this set lacks.
    pub fn added_in<'a>(&'a self, newer: &'a Self) -> impl Iterator<Item = &'a ResourceName> {
        self.changes_to(newer).filter_map(|it| if let Change::Added(name, _) = it { Some(name) } else { None })
    }

    /// Leaves a member out and keeps the set's version.
    pub fn withhold(&mut self, name: &str) {
        self.members.remove(name);
    }

    fn remove(&mut self, name: &str) {
        if let Some((_, old)) = self.get(name) {
            self.version = self.version.without(old.version);
            self.members.remove(name);
        }
    }

    /// Returns the differences from this set to `newer`. If `newer` was derived from this set, the cost depends on the
    /// number of changes and not on the size of the set.
    pub fn changes_to<'a>(&'a self, newer: &'a Self) -> impl Iterator<Item = Change<'a>> {
        self.members.diff(&newer.members).map(|item| match item {
            DiffItem::Add(name, resource) => Change::Added(name, resource),
            DiffItem::Update { new: (name, _), .. } => Change::Updated(name),
            DiffItem::Remove(name, resource) => Change::Removed(name, resource),
        })
    }
}
