//! Rebuilds the clusters and scopes that a reconnecting state-of-the-world client holds. A response without them would remove
//! them while the client's routes still use them.

use std::time::Instant;

use super::{RESUMING_TIMEOUT, Session};
use crate::{
    snapshot::{
        ResourceName,
        ResourceType::{Cluster, Endpoints, Routes, Scopes},
        Snapshot,
    },
    xds::{revival, wire::Protocol},
};

impl Session {
    /// Returns the time after which no more will be learned about a reconnecting client's clusters.
    pub(super) fn revive_at(&self) -> Option<Instant> {
        let (version, _) = revival::parse_version(self.held_clusters.as_ref()?);
        let since =
            self.warming.as_ref().map(|warming| warming.since).or(self.released.as_ref().map(|(_, since)| *since))?;
        let is_known =
            version == Some(self.channel(Cluster).current().version()) || self.channel(Endpoints).is_subscribed();
        Some(if is_known { since } else { since + RESUMING_TIMEOUT })
    }

    pub(super) fn revive(&mut self, now: Instant) -> bool {
        let is_due = self.revive_at().is_some_and(|at| at <= now);
        let (Some(held), Some(latest)) = (self.held_clusters.take_if(|_| is_due), &self.latest) else { return false };
        let (reviver, has_limits) = (latest.snapshot.reviver.clone(), !revival::lacks_limits(&held));
        let reviver = reviver.as_deref();
        let with_eds = self.channel(Endpoints).subscribed_names().map(|name| (name.clone(), true));
        let names = revival::parse_version(&held).1.map(|name| (ResourceName::from(name), false)).chain(with_eds);
        let rebuilders = names
            .map(|(name, uses_eds)| (name.clone(), move || reviver?.cluster(&name, uses_eds, has_limits)))
            .collect();
        self.channel_mut(Cluster).adopt(&rebuilders);
        true
    }

    /// Keeps the old scopes of a reconnecting state-of-the-world client until the last step. Each has the name of a table that
    /// the client subscribes to.
    pub(super) fn revive_scopes(&mut self, snapshot: &Snapshot) {
        if self.protocol == Protocol::StateOfTheWorld && self.holds_first_routes {
            let reviver = snapshot.reviver.as_deref();
            let rebuilder = |name: ResourceName| (name.clone(), move || reviver?.scope(&name));
            let rebuilders = self.channel(Routes).subscribed_names().cloned().map(rebuilder).collect();
            self.channel_mut(Scopes).adopt(&rebuilders);
        }
    }
}
