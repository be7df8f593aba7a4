//! Tracks which resources of one type a client has subscribed to.
//! See <https://www.envoyproxy.io/docs/envoy/latest/api-docs/xds_protocol#how-the-client-specifies-what-resources-to-return>.

use std::collections::HashSet;

use super::name_set::NameSet;
use crate::snapshot::{ResourceName, ResourceSet, ResourceType};

const WILDCARD: &str = "*";

pub struct Subscription {
    names: NameSet,
    wildcard: bool,
    /// For some types, a request without names subscribes to everything, until the client first names a resource.
    implied_wildcard: bool,
}

/// A request makes this change to a subscription. The resources that it adds must be sent.
#[derive(Default)]
pub struct SubscriptionChange {
    pub added: Vec<ResourceName>,
    pub adds_everything: bool,
    pub dropped: Vec<ResourceName>,
}

impl Subscription {
    pub fn new(kind: ResourceType, names_nothing: bool) -> Self {
        let implied = names_nothing && kind.is_listed_whole();
        Self { names: NameSet::default(), wildcard: implied, implied_wildcard: implied }
    }

    pub fn is_wildcard(&self) -> bool {
        self.wildcard
    }

    pub fn wants(&self, name: &str) -> bool {
        self.wildcard || self.names.contains(name)
    }

    pub fn names(&self) -> &NameSet {
        &self.names
    }

    /// Call this with the current resources after they or the subscription have changed.
    pub fn compact(&mut self, known: &ResourceSet) {
        self.names.compact(known);
    }

    /// Applies a state-of-the-world request, in which `names` lists everything that the client wants now.
    pub fn replace(&mut self, names: &[String], known: &ResourceSet) -> SubscriptionChange {
        self.implied_wildcard &= names.is_empty();
        let wanted: HashSet<&str> = names.iter().map(String::as_str).collect();
        let wildcard = self.implied_wildcard || wanted.contains(WILDCARD);
        let dropped: Vec<_> = self.names.iter().filter(|name| !wanted.contains(&***name)).cloned().collect();
        dropped.iter().for_each(|name| _ = self.names.take(name));
        let mut change = SubscriptionChange { added: Vec::new(), adds_everything: wildcard && !self.wildcard, dropped };
        self.wildcard = wildcard;
        for name in wanted {
            if name != WILDCARD && !self.names.contains(name) {
                change.added.push(self.insert(name, known));
            }
        }
        change
    }

    /// Applies a delta request. A name counts as added even if it was already subscribed, since the client may have
    /// lost the resource.
    pub fn update(&mut self, subscribe: &[String], unsubscribe: &[String], known: &ResourceSet) -> SubscriptionChange {
        let mut change = SubscriptionChange::default();
        if unsubscribe.iter().any(|name| name == WILDCARD) {
            self.wildcard = false;
        }
        for name in unsubscribe {
            // The client cannot tell whether the wildcard still covers this resource, so it needs a response.
            let list = if self.wildcard { &mut change.added } else { &mut change.dropped };
            list.extend(self.names.take(name.as_str()));
        }
        for name in subscribe {
            match name.as_str() {
                WILDCARD => (self.wildcard, change.adds_everything) = (true, true),
                name => change.added.push(self.insert(name, known)),
            }
        }
        change
    }

    fn insert(&mut self, name: &str, known: &ResourceSet) -> ResourceName {
        // Every stream of a fleet wants the same names, so they share the snapshot's copy.
        let name = known.get(name).map_or_else(|| name.into(), |(name, _)| name.clone());
        self.names.insert(name.clone());
        name
    }
}
