//! Moves one stream from snapshot to snapshot in make-before-break order. This module does no I/O.
//!
//! Clusters, their endpoints and secrets are sent first. Listeners and routes follow when those are acknowledged.
//! Clusters and listeners that are no longer needed are removed last, once no request can still be on its way to them.

mod reconnection;
mod removal;
mod report;
mod resending;
mod route_order;

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

pub use self::report::{Report, SyncState};
use super::{
    channel::Channel,
    isolation::SecretIsolation,
    revival,
    wire::{Interest, Protocol, Request, Response},
};
use crate::snapshot::{
    ResourceName,
    ResourceType::{self, Cluster, Endpoints, Extension, Listener, Routes, Scopes, Secret},
    Snapshot, Version,
};

/// The longest that routes wait for their clusters. One slow cluster delays every CDS ACK, and must not delay every
/// route for long.
pub const WARMING_TIMEOUT: Duration = Duration::from_secs(5);
/// Changes that arrive while Envoy is still applying the previous one are merged, and wait no longer than this.
const ROUTES_TIMEOUT: Duration = Duration::from_secs(1);
/// The longest that a changed listener waits for Envoy to load its scoped routes. That takes about 40 s with 10,000 hosts.
const LOADING_TIMEOUT: Duration = Duration::from_secs(180);
/// How long a reconnecting client has to request clusters before fleetgate assumes that it wants none.
const RESUMING_TIMEOUT: Duration = Duration::from_millis(500);
/// The time that a change of a Service's port gets to reach every node.
const PORT_GRACE: Duration = Duration::from_secs(3);
/// The longest that a removal waits, which is Envoy's default time for draining a listener.
const MAX_REMOVAL_GRACE: Duration = Duration::from_secs(600);
/// These types are sent without waiting for any other, since a client requests them by name when it needs them.
const EAGER_TYPES: [ResourceType; 2] = [Endpoints, Secret];
const ROUTING_TYPES: [ResourceType; 4] = [Listener, Routes, Scopes, Extension];

/// A snapshot, numbered in the order in which this stream saw them.
#[derive(Clone)]
struct Step {
    snapshot: Arc<Snapshot>,
    number: u64,
}

/// A change whose clusters have been offered, while the routes that use them wait.
struct Warming {
    step: Step,
    since: Instant,
    /// The resources that await an answer, each with the first nonce that counts. An answer to an earlier nonce may
    /// concern the resource's removal.
    awaited: HashMap<(ResourceType, ResourceName), u64>,
}

pub struct Session {
    protocol: Protocol,
    channels: [Channel; ResourceType::ALL.len()],
    isolation: SecretIsolation,
    nonce: u64,
    latest: Option<Step>,
    fleet_exists: bool,
    eager_step: u64,
    clusters_step: u64,
    warming: Option<Warming>,
    /// The snapshot whose listeners and routes are offered, and the time at which that began.
    released: Option<(Step, Instant)>,
    /// Whether the client connected with routes, which must not change until their new clusters are warm.
    holds_first_routes: bool,
    /// The CDS version that a reconnecting state-of-the-world client holds. It is cleared once its clusters are
    /// revived.
    held_clusters: Option<String>,
    /// Whether the wildcard table, or what must follow it, is waiting for the routes that are offered now to serve.
    awaits_scopes: bool,
    applied: Option<Version>,
    removal_is_unscheduled: bool,
    /// The next clusters to be removed may still be in use for this long.
    in_use_for: Duration,
    removals: VecDeque<(Instant, u64)>,
    /// The clusters that the client got from another server, and that no route uses any more, stay until this time.
    inherited_until: Option<Instant>,
    /// The secrets and the ECDS resources of the snapshot whose listeners were last sent, and of the one now offered.
    of_sent_listeners: Option<Arc<Snapshot>>,
    of_offered_listeners: Arc<Snapshot>,
}

impl Session {
    pub fn new(protocol: Protocol) -> Self {
        Self {
            protocol,
            held_clusters: None,
            awaits_scopes: false,
            channels: ResourceType::ALL.map(|kind| Channel::new(kind, protocol)),
            isolation: SecretIsolation::default(),
            nonce: 0,
            latest: None,
            fleet_exists: false,
            eager_step: 0,
            clusters_step: 0,
            warming: None,
            released: None,
            holds_first_routes: false,
            applied: None,
            removal_is_unscheduled: false,
            in_use_for: Duration::ZERO,
            removals: VecDeque::new(),
            inherited_until: None,
            of_sent_listeners: None,
            of_offered_listeners: Arc::default(),
        }
    }

    fn channel(&self, kind: ResourceType) -> &Channel {
        &self.channels[kind as usize]
    }

    fn channel_mut(&mut self, kind: ResourceType) -> &mut Channel {
        &mut self.channels[kind as usize]
    }

    /// Sets the latest snapshot, which is `None` while the fleet does not exist. In that case a client that was never
    /// served gets nothing, and any other gets `empty_fleet`, so that it stops serving the fleet's routes.
    pub fn set_snapshot(&mut self, snapshot: Option<Arc<Snapshot>>, empty_fleet: &Arc<Snapshot>) {
        self.fleet_exists = snapshot.is_some();
        let number = self.latest.as_ref().map_or(1, |latest| latest.number + 1);
        let snapshot = snapshot.or_else(|| self.latest.as_ref().map(|_| empty_fleet.clone()));
        self.latest = snapshot.map(|snapshot| Step { snapshot, number });
    }

    /// Returns `None` until the fleet has a snapshot.
    pub fn has_scopes(&self) -> Option<bool> {
        Some(self.latest.as_ref()?.snapshot[Scopes].len() > 0)
    }

    /// Lets the latest snapshot take the place of the one whose routes wait, so that those routes are never sent.
    pub fn skip_to_latest_routes(&mut self) {
        if let Some((warming, latest)) = self.warming.as_mut().zip(self.latest.as_ref()) {
            self.channels[Cluster as usize].advance_to(&latest.snapshot[Cluster], latest.number);
            (warming.step, self.clusters_step) = (latest.clone(), latest.number);
        }
    }

    pub fn receive(&mut self, mut request: Request) {
        let (kind, nonce) = (request.kind, request.nonce);
        let clusters_were_requested = self.channel(Cluster).is_subscribed();
        if let (Cluster, false, Interest::StateOfTheWorld { held, .. }) =
            (kind, clusters_were_requested, &request.interest)
        {
            self.held_clusters = Some(held.clone()).filter(|held| !held.is_empty());
        }
        let secrets = self.latest.as_ref().map(|latest| &latest.snapshot[Secret]);
        self.isolation.receive(&mut request, &self.channels[Secret as usize], secrets);
        let answered = self.channel_mut(kind).receive(request, clusters_were_requested);
        if kind == Secret {
            self.isolation.forget_unwanted(&self.channels[Secret as usize]);
        }
        if let Some(warming) = &mut self.warming {
            for key in answered.into_iter().map(|name| (kind, name)) {
                if warming.awaited.get(&key).is_some_and(|from| Some(*from) <= nonce) {
                    warming.awaited.remove(&key);
                }
            }
        }
        if self.channel(kind).is_resuming() {
            self.holds_first_routes |= self.released.is_none();
            self.removal_is_unscheduled = true;
        }
    }

    /// Returns how many resource names are held in memory for the client.
    pub fn name_count(&self) -> usize {
        self.channels.iter().map(Channel::name_count).sum()
    }

    /// Returns the next response to send. Call this until it returns `None` after every request, snapshot and deadline.
    pub fn next_response(&mut self, now: Instant) -> Option<Response> {
        let latest = self.latest.clone()?;
        loop {
            if self.eager_step != latest.number && EAGER_TYPES.iter().all(|kind| self.channel(*kind).has_room()) {
                for kind in EAGER_TYPES {
                    self.channel_mut(kind).advance_to(&latest.snapshot[kind], latest.number);
                }
                self.eager_step = latest.number;
            }
            if let Some(response) = ResourceType::ALL.into_iter().find_map(|kind| self.respond(kind)) {
                return Some(response);
            }
            self.record_applied();
            if !(self.retry_after_bad_secret()
                || self.revive(now)
                || self.release(now)
                || self.finish_scopes(now)
                || self.remove_old(now)
                || self.remove_inherited(now)
                || self.begin_change(&latest, now))
            {
                return None;
            }
        }
    }

    fn respond(&mut self, kind: ResourceType) -> Option<Response> {
        let is_held = if kind == Cluster {
            self.held_clusters.is_some()
        } else {
            self.holds_first_routes && ROUTING_TYPES.contains(&kind)
        };
        if self.clusters_step == 0 || is_held {
            return None;
        }
        if kind == Secret {
            let response = self.isolation.respond(&mut self.channels[Secret as usize], self.nonce + 1);
            return response.inspect(|_| self.nonce += 1);
        }
        let (mut response, names) = self.channels[kind as usize].respond(self.nonce + 1)?;
        self.nonce += 1;
        if kind == Listener && response.resources.is_empty() {
            // A reconnecting client already has the listeners that are offered.
            self.of_sent_listeners.get_or_insert_with(|| self.of_offered_listeners.clone());
        }
        if kind == Listener && !response.resources.is_empty() {
            self.resend_what_listeners_name();
        } else if kind == Cluster {
            let names = names.to_vec();
            self.await_clusters(names);
            if self.protocol == Protocol::StateOfTheWorld {
                let endpoints = self.channel(Endpoints);
                let without_eds =
                    response.resources.iter().map(|(name, _)| &**name).filter(|name| !endpoints.offers(name));
                response.version_suffix = revival::version_suffix(without_eds);
            }
        }
        Some(response)
    }

    /// Returns when the next change may start, or `None` if it has to wait for something else.
    fn next_change_at(&self, now: Instant) -> Option<Instant> {
        if !self.channels.iter().all(Channel::has_room) {
            return None;
        }
        match (&self.warming, &self.released) {
            (Some(_), None) if !self.holds_first_routes => Some(now),
            (Some(_), _) => self.is_blocked().then_some(now),
            (None, _) if self.awaits_scopes => None,
            (None, Some((_, since))) if !self.routing().all(Channel::is_idle) => Some(*since + ROUTES_TIMEOUT),
            _ => Some(now),
        }
    }

    fn routing(&self) -> impl Iterator<Item = &Channel> {
        ROUTING_TYPES.into_iter().map(|kind| self.channel(kind))
    }

    fn begin_change(&mut self, latest: &Step, now: Instant) -> bool {
        if self.clusters_step == latest.number || self.next_change_at(now).is_none_or(|at| at > now) {
            return false;
        }
        self.channel_mut(Cluster).advance_to(&latest.snapshot[Cluster], latest.number);
        if self.clusters_step == 0 {
            // A new Envoy waits for its clusters by itself, and has no requests to lose.
            self.offer_routes(latest);
        }
        self.clusters_step = latest.number;
        let awaited = self.warming.take().map(|blocked| blocked.awaited).unwrap_or_default();
        self.warming = Some(Warming { step: latest.clone(), since: now, awaited });
        true
    }

    /// Tells whether the new routes would move from a working cluster to one that the client rejected.
    fn is_blocked(&self) -> bool {
        let is_new = |name: &ResourceName| match &self.released {
            Some((released, _)) => !released.snapshot[Cluster].contains(name),
            None => self.holds_first_routes,
        };
        self.channel(Cluster).rejected_names().any(is_new)
    }

    /// Returns when the waiting routes may be sent if the client sends nothing more.
    fn release_at(&self) -> Option<Instant> {
        let warming = self.warming.as_ref().filter(|_| !self.is_blocked())?;
        let timeout = if self.would_interrupt_loading(&warming.step.snapshot) {
            LOADING_TIMEOUT
        } else if !warming.awaited.is_empty() || self.channel(Cluster).has_pending_updates() {
            WARMING_TIMEOUT
        } else if self.holds_first_routes && !self.channel(Cluster).is_subscribed() {
            // An Envoy that asks for endpoints but not for clusters is still warming one.
            if self.channel(Endpoints).is_subscribed() { WARMING_TIMEOUT } else { RESUMING_TIMEOUT }
        } else if self.holds_first_routes && !self.channel(Routes).is_subscribed() {
            // Envoy may request scopes first, and a scope must not be removed before the wildcard table has its routes.
            RESUMING_TIMEOUT
        } else {
            Duration::ZERO
        };
        Some(warming.since + timeout)
    }

    fn release(&mut self, now: Instant) -> bool {
        let is_due = self.release_at().is_some_and(|at| at <= now);
        let Some(Warming { step, .. }) = self.warming.take_if(|_| is_due) else { return false };
        self.offer_routes(&step);
        self.revive_scopes(&step.snapshot);
        let outgoing = self.released.as_ref().map_or(&step, |(released, _)| released);
        // After a switch to or from scoped routes, connections that are still draining keep using the old tables.
        let [had_scopes, has_scopes] = [outgoing, &step].map(|it| it.snapshot[Scopes].len() > 0);
        let in_use_for = if had_scopes == has_scopes { outgoing.snapshot.retry_window } else { MAX_REMOVAL_GRACE };
        let loses_a_port = outgoing.snapshot[Listener].iter().any(|(name, _)| !step.snapshot[Listener].contains(name));
        let in_use_for = if loses_a_port { in_use_for.max(PORT_GRACE) } else { in_use_for };
        self.in_use_for = self.in_use_for.max(in_use_for);
        if !self.fleet_exists {
            (self.in_use_for, self.removals) = Default::default();
            self.inherited_until = self.inherited_until.and(Some(now));
        }
        self.released = Some((step, now));
        self.holds_first_routes = false;
        self.removal_is_unscheduled = true;
        true
    }

    fn record_applied(&mut self) {
        if let Some((released, _)) = &self.released
            && !self.awaits_scopes
            && self.routing().all(Channel::is_complete)
            && self.channel(Secret).is_idle()
            && self.isolation.rejection().is_none()
            && !self.channel(Cluster).rejected_names().any(|name| released.snapshot[Cluster].contains(name))
        {
            self.applied = Some(released.snapshot.routing_version());
        }
    }

    /// Returns when [`Self::next_response`] will have more to do even if no request or snapshot arrives.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        let has_next = self.latest.as_ref().is_some_and(|latest| latest.number != self.clusters_step);
        let next_change = self.next_change_at(now).filter(|_| has_next);
        [
            self.revive_at(),
            self.release_at(),
            self.finish_scopes_at(),
            next_change,
            self.removals.front().map(|(at, _)| *at),
            self.inherited_until,
        ]
        .into_iter()
        .flatten()
        .min()
    }
}
