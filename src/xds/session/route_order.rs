//! Orders the changes of scoped routes, so that a route that moves between a host's table and the wildcard table is always
//! in one of them. Each of these three steps waits until the client has accepted the one before:
//!
//! 1. The new scopes and the tables of hosts are sent. A table that falls through has a copy of the new wildcard routes.
//! 2. The wildcard table is sent.
//! 3. The copies and the old scopes are removed.

use std::time::Instant;

use super::{ROUTING_TYPES, Session, Step, WARMING_TIMEOUT};
use crate::{
    snapshot::{
        ResourceSet,
        ResourceType::{Listener, Routes, Scopes},
        Snapshot, WILDCARD_TABLE,
    },
    xds::channel::{BEFORE_CONNECTING, Channel},
};

/// If more tables than this change at once, they get no copies. Such a change comes from the fleet's settings or from a
/// policy, which move no route, and the copies would multiply Envoy's memory.
const MAX_INLINED_TABLES: usize = 64;

impl Session {
    /// Offers as much of a snapshot's listeners and routes as is due.
    pub(super) fn offer_routes(&mut self, Step { snapshot, number }: &Step) {
        let tables = self.due_tables(snapshot);
        let has_scopes = snapshot[Scopes].len() > 0;
        // The channel itself holds the wildcard table back from a reconnecting client.
        self.awaits_scopes = tables.version() != snapshot[Routes].version() || (self.holds_first_routes && has_scopes);
        for kind in ROUTING_TYPES {
            self.channel_mut(kind).advance_to(if kind == Routes { &tables } else { &snapshot[kind] }, *number);
        }
        self.of_offered_listeners = snapshot.clone();
        let has_left_scopes = !has_scopes && snapshot[Listener].len() > 0;
        if !self.awaits_scopes && !has_left_scopes {
            self.channel_mut(Scopes).retire(BEFORE_CONNECTING..=*number);
        }
    }

    fn due_tables(&self, snapshot: &Snapshot) -> ResourceSet {
        let (channel, mut tables) = (self.channel(Routes), snapshot[Routes].clone());
        let (wildcards, hosts): (Vec<_>, Vec<_>) =
            channel.outdated_by(&tables).into_iter().partition(|name| name.starts_with(WILDCARD_TABLE));
        if wildcards.is_empty() {
            return tables;
        }
        let mut is_first_step = self.channel(Scopes).current().version() != snapshot[Scopes].version();
        let inliner = snapshot.inliner.as_ref().filter(|_| hosts.len() <= MAX_INLINED_TABLES);
        for (name, inlined) in hosts.iter().filter_map(|name| Some((name, inliner?.inlined(name)?))) {
            is_first_step |= channel.lookup(name) != Some(&inlined);
            tables.put(name, inlined);
        }
        for name in wildcards.iter().filter(|_| is_first_step && !channel.is_resuming()) {
            channel.lookup(name).into_iter().for_each(|old| tables.put(name, old.clone()));
        }
        tables
    }

    /// Tells whether `next` would replace a listener that may still wait for its scopes and their tables. In Envoy, only the
    /// listener that subscribed to the scopes waits for them, so its replacement would go live at once, and answer 404.
    ///
    /// Envoy requests what a response names before it acknowledges that response, so it is never idle while it loads.
    pub(super) fn would_interrupt_loading(&self, next: &Snapshot) -> bool {
        let offered = &self.of_offered_listeners;
        offered[Scopes].len() > 0
            && next[Scopes].len() > 0
            && offered[Listener].version() != next[Listener].version()
            && !self.holds_first_routes
            && !self.routing().all(Channel::is_idle)
    }

    pub(super) fn finish_scopes_at(&self) -> Option<Instant> {
        let (_, since) = self.released.as_ref().filter(|_| self.awaits_scopes)?;
        Some(if self.routing().all(Channel::is_complete) { *since } else { *since + WARMING_TIMEOUT })
    }

    pub(super) fn finish_scopes(&mut self, now: Instant) -> bool {
        let is_due = self.finish_scopes_at().is_some_and(|at| at <= now);
        let Some((step, _)) = self.released.clone().filter(|_| is_due) else { return false };
        self.offer_routes(&step);
        true
    }
}
