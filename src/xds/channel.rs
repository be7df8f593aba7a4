//! The state of one resource type on one stream: what the client has, what is still to be sent, and what it answered.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    ops::RangeInclusive,
    sync::Arc,
};

use envoy_types::pb::envoy::config::endpoint::v3::ClusterLoadAssignment;
use prost::Message;

use super::{
    subscription::{Subscription, SubscriptionChange},
    wire::{Interest, Protocol, Request, Response},
};
use crate::{
    common::text::printable,
    snapshot::{Change, Resource, ResourceName, ResourceSet, ResourceType, Version, WILDCARD_TABLE},
};

/// A client with this many unanswered responses gets no more, which bounds what it costs fleetgate.
const MAX_UNANSWERED: usize = 16;
pub const MAX_ERROR_CHARS: usize = 4096;
/// A resource that the client got from another server counts as removed in this step. A stream's own steps start at 1.
pub const BEFORE_CONNECTING: u64 = 0;

/// The state of a channel, as the registry shows it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    pub sent: Option<Version>,
    pub acked: Option<Version>,
    pub rejected: Option<(Version, Arc<str>)>,
}

/// A resource that has left the snapshot. It is kept until its replacement has been accepted.
struct Kept {
    /// The content is `None` if the client got the resource from another server.
    resource: Option<Resource>,
    removed_in: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum PendingUpdate {
    Content,
    Removal,
}

struct Sent {
    nonce: u64,
    version: Version,
    /// The resources that were new in the response.
    names: Vec<ResourceName>,
}

/// The client's first request for a type, which always gets a response.
struct FirstRequest {
    held: HashMap<String, String>,
    /// A state-of-the-world client reports only the version of the whole set.
    held_version: Option<Version>,
    is_resuming: bool,
    /// Envoy holds back its CDS request while a cluster warms, and that cluster needs its endpoints
    /// whether or not they changed.
    may_be_warming: bool,
}

pub struct Channel {
    kind: ResourceType,
    protocol: Protocol,
    current: ResourceSet,
    kept: BTreeMap<ResourceName, Kept>,
    subscription: Option<Subscription>,
    first_request: Option<FirstRequest>,
    pending: BTreeMap<ResourceName, PendingUpdate>,
    unanswered: VecDeque<Sent>,
    last_nonce: Option<u64>,
    rejected: BTreeSet<ResourceName>,
    /// The resources that were added and that the client has not yet accepted in any version.
    never_accepted: BTreeSet<ResourceName>,
    /// The route tables that the client will request once it has their scope or listener.
    unrequested: BTreeSet<ResourceName>,
    /// The wildcard tables that are held back. A reconnecting client first gets the tables of the hosts that are new to
    /// it or have changed.
    withheld: Vec<ResourceName>,
    /// The resources that the first response must include even if the client already holds their version.
    due_in_first_response: BTreeSet<ResourceName>,
    progress: Progress,
}

impl Channel {
    pub fn new(kind: ResourceType, protocol: Protocol) -> Self {
        Self {
            kind,
            protocol,
            current: ResourceSet::default(),
            kept: BTreeMap::new(),
            subscription: None,
            first_request: None,
            pending: BTreeMap::new(),
            unanswered: VecDeque::new(),
            last_nonce: None,
            rejected: BTreeSet::new(),
            never_accepted: BTreeSet::new(),
            unrequested: BTreeSet::new(),
            withheld: Vec::new(),
            due_in_first_response: BTreeSet::new(),
            progress: Progress::default(),
        }
    }

    pub fn progress(&self) -> Option<&Progress> {
        self.subscription.as_ref().map(|_| &self.progress)
    }

    /// Returns how many resource names are held in memory for the client.
    pub fn name_count(&self) -> usize {
        self.pending.len()
            + self.kept.len()
            + self.subscription.as_ref().map_or(0, |subscription| subscription.names().len())
    }

    pub fn subscribed_names(&self) -> impl Iterator<Item = &ResourceName> {
        self.subscription.iter().flat_map(|it| it.names().iter())
    }

    pub fn current(&self) -> &ResourceSet {
        &self.current
    }

    /// Tells whether the client has requested and accepted every resource.
    pub fn is_complete(&self) -> bool {
        let has_asked = if self.is_subscribed() { self.unrequested.is_empty() } else { self.current.len() == 0 };
        has_asked && self.is_idle() && !self.is_rejected()
    }

    /// Records which resources a reconnecting client holds. Those that the snapshot lacks are rebuilt, and responses
    /// list them until they are retired.
    pub fn adopt(&mut self, held: &BTreeMap<ResourceName, impl Fn() -> Option<Resource>>) {
        self.never_accepted =
            self.current.iter().map(|(name, _)| name).filter(|name| !held.contains_key(*name)).cloned().collect();
        for (name, rebuild) in held {
            if !self.offers(name)
                && let Some(resource) = rebuild()
            {
                self.kept.insert(name.clone(), Kept { resource: Some(resource), removed_in: BEFORE_CONNECTING });
            }
        }
    }

    pub fn is_subscribed(&self) -> bool {
        self.subscription.is_some()
    }

    /// Tells whether the client connected with an existing configuration and has not had a response yet.
    pub fn is_resuming(&self) -> bool {
        self.first_request.as_ref().is_some_and(|request| request.is_resuming)
    }

    /// Returns the names of the resources in `newer` that the client may hold in another version.
    pub fn outdated_by(&self, newer: &ResourceSet) -> Vec<ResourceName> {
        let Some(first) = self.first_request.as_ref().filter(|it| it.is_resuming) else {
            let updated =
                |change| if let Change::Updated(name) = change { Some(ResourceName::clone(name)) } else { None };
            return self.current.changes_to(newer).filter_map(updated).collect();
        };
        let is_outdated = |name: &ResourceName, resource: &Resource| match self.protocol {
            Protocol::Delta => first.held.get(&**name).is_some_and(|it| Version::parse(it) != Some(resource.version)),
            Protocol::StateOfTheWorld => first.held_version != Some(newer.version()),
        };
        newer.iter().filter(|(name, it)| is_outdated(name, it)).map(|(name, _)| name.clone()).collect()
    }

    pub fn has_room(&self) -> bool {
        self.unanswered.len() < MAX_UNANSWERED
    }

    pub fn has_pending_updates(&self) -> bool {
        self.first_request.is_some() || !self.pending.is_empty()
    }

    pub fn has_kept(&self) -> bool {
        !self.kept.is_empty()
    }

    pub fn count_kept_from_another_server(&self) -> usize {
        self.kept.values().filter(|it| it.removed_in == BEFORE_CONNECTING).count()
    }

    pub fn is_idle(&self) -> bool {
        !self.has_pending_updates() && self.unanswered.is_empty() && self.withheld.is_empty()
    }

    pub fn is_rejected(&self) -> bool {
        self.progress.rejected.is_some()
    }

    pub fn rejected_names(&self) -> impl Iterator<Item = &ResourceName> {
        self.rejected.iter()
    }

    pub fn offers(&self, name: &str) -> bool {
        self.lookup(name).is_some()
    }

    /// Returns the named resource if it exists and the client has subscribed to it.
    pub fn wanted(&self, name: &str) -> Option<&Resource> {
        self.lookup(name).filter(|_| self.subscription.as_ref().is_some_and(|it| it.wants(name)))
    }

    /// Tells whether each response must list every resource, so that leaving one out deletes it.
    fn sends_everything(&self) -> bool {
        self.protocol == Protocol::StateOfTheWorld && self.kind.is_listed_whole()
    }

    fn defers_removal(&self) -> bool {
        self.kind != ResourceType::Routes
    }

    fn enqueue(&mut self, name: &ResourceName, update: PendingUpdate) {
        if !self.subscription.as_ref().is_some_and(|subscription| subscription.wants(name)) {
            return;
        }
        // This resource may be why a batch was rejected, so the rest of that batch is sent again too.
        if self.rejected.contains(name) {
            for other in &self.rejected {
                self.pending.entry(other.clone()).or_insert(PendingUpdate::Content);
            }
        }
        self.pending.insert(name.clone(), update);
    }

    pub fn resend(&mut self, name: &ResourceName) {
        if self.last_nonce.is_none() {
            self.due_in_first_response.insert(name.clone());
        }
        self.enqueue(name, PendingUpdate::Content);
    }

    /// Switches to a newer set of resources. `step` orders the sets that this stream has seen.
    pub fn advance_to(&mut self, newer: &ResourceSet, step: u64) {
        let older = std::mem::replace(&mut self.current, newer.clone());
        self.subscription.iter_mut().for_each(|it| it.compact(newer));
        if self.subscription.is_none() && (!self.defers_removal() || older.len() == 0) {
            return;
        }
        for change in older.changes_to(newer) {
            match change {
                Change::Added(name, resource) => {
                    if self.kind == ResourceType::Routes && self.subscription.as_ref().is_some_and(|it| !it.wants(name))
                    {
                        self.unrequested.insert(name.clone());
                    }
                    let kept = self.kept.remove(name);
                    if kept.is_none()
                        && self.first_request.is_none()
                        && self.subscription.as_ref().is_some_and(|it| it.is_wildcard())
                    {
                        self.never_accepted.insert(name.clone());
                    }
                    if kept.and_then(|kept| kept.resource).as_ref() != Some(resource) {
                        self.enqueue(name, PendingUpdate::Content);
                    }
                }
                Change::Updated(name) => self.enqueue(name, PendingUpdate::Content),
                Change::Removed(name, resource) if self.defers_removal() => {
                    self.kept.insert(name.clone(), Kept { resource: Some(resource.clone()), removed_in: step });
                }
                Change::Removed(name, _) => {
                    self.unrequested.remove(name);
                    self.enqueue(name, PendingUpdate::Removal);
                }
            }
        }
        self.drop_never_accepted();
    }

    /// Drops the kept resources that the client rejected and never accepted. Nothing can be using them, and keeping
    /// them could get every later response rejected.
    fn drop_never_accepted(&mut self) {
        let dropped: Vec<_> = self
            .rejected
            .intersection(&self.never_accepted)
            .filter(|name| self.kept.contains_key(*name))
            .cloned()
            .collect();
        for name in dropped {
            self.kept.remove(&name);
            self.never_accepted.remove(&name);
            self.enqueue(&name, PendingUpdate::Removal);
        }
    }

    /// Removes the resources that left the snapshot in one of these steps.
    pub fn retire(&mut self, steps: RangeInclusive<u64>) {
        let retired: Vec<_> = self.kept.extract_if(.., |_, kept| steps.contains(&kept.removed_in)).collect();
        for (name, kept) in retired {
            self.never_accepted.remove(&name);
            // A state-of-the-world client may still be waiting for a first response about this resource.
            let was_never_answered = kept.resource.is_none() && self.protocol == Protocol::StateOfTheWorld;
            self.enqueue(&name, if was_never_answered { PendingUpdate::Content } else { PendingUpdate::Removal });
        }
    }

    /// Handles a request, and returns the names of the resources that it accepts or rejects.
    pub fn receive(&mut self, request: Request, clusters_were_requested: bool) -> Vec<ResourceName> {
        let answered = request.nonce.map(|nonce| self.record_answer(nonce, request.error)).unwrap_or_default();
        let is_first = self.subscription.is_none();
        let held_version =
            if let Interest::StateOfTheWorld { held, .. } = &request.interest { Version::parse(held) } else { None };
        let (change, held, is_resuming) = match request.interest {
            // The nonce is stale. The client will repeat its subscription once it has seen the last response.
            Interest::StateOfTheWorld { .. }
                if request.nonce.zip(self.last_nonce).is_some_and(|(nonce, last)| nonce != last) =>
            {
                return answered;
            }
            Interest::StateOfTheWorld { names, held } => {
                let subscription =
                    self.subscription.get_or_insert_with(|| Subscription::new(self.kind, names.is_empty()));
                (subscription.replace(&names, &self.current), HashMap::new(), !held.is_empty())
            }
            Interest::Delta { subscribe, unsubscribe, held } => {
                let subscription =
                    self.subscription.get_or_insert_with(|| Subscription::new(self.kind, subscribe.is_empty()));
                let is_resuming = !held.is_empty();
                (subscription.update(&subscribe, &unsubscribe, &self.current), held, is_resuming)
            }
        };
        if is_first {
            let may_be_warming = self.kind == ResourceType::Endpoints && !clusters_were_requested;
            self.first_request = Some(FirstRequest { held, held_version, is_resuming, may_be_warming });
        } else {
            self.apply_subscription_change(change);
        }
        self.subscription.iter_mut().for_each(|it| it.compact(&self.current));
        self.forget_unwanted();
        let has_new_hosts = self.unrequested.is_empty() && self.pending.is_empty() && self.unanswered.is_empty();
        if has_new_hosts {
            std::mem::take(&mut self.withheld).iter().for_each(|table| self.resend(table));
        }
        answered
    }

    fn apply_subscription_change(&mut self, change: SubscriptionChange) {
        if self.kind == ResourceType::Routes {
            // The client drops a table with its scope. If the scope has come back meanwhile, it will ask again.
            self.unrequested.extend(change.dropped.into_iter().filter(|name| self.current.contains(name)));
        }
        let everything = change.adds_everything.then(|| self.current.iter().map(|(name, _)| name.clone()));
        for name in everything.into_iter().flatten().chain(change.added) {
            if self.kept.get(&name).is_some_and(|kept| kept.resource.is_none()) {
                self.kept.remove(&name);
            }
            self.unrequested.remove(&name);
            self.pending.insert(name, PendingUpdate::Content);
        }
    }

    fn forget_unwanted(&mut self) {
        let Some(subscription) = self.subscription.as_ref().filter(|it| !it.is_wildcard()) else { return };
        self.pending.retain(|name, _| subscription.wants(name));
        let had_rejected = !self.rejected.is_empty();
        self.rejected.retain(|name| subscription.wants(name));
        if had_rejected && self.rejected.is_empty() {
            self.progress.rejected = None;
        }
    }

    fn record_answer(&mut self, nonce: u64, error: Option<String>) -> Vec<ResourceName> {
        // Envoy may skip answers, so an answer also covers all earlier responses.
        let Some(position) = self.unanswered.iter().position(|sent| sent.nonce == nonce) else { return Vec::new() };
        let version = self.unanswered[position].version;
        let names: Vec<_> = self.unanswered.drain(..=position).flat_map(|sent| sent.names).collect();
        if let Some(error) = error {
            self.rejected.extend(names.iter().cloned());
            self.progress.rejected = Some((version, printable(&error, MAX_ERROR_CHARS).into()));
            self.drop_never_accepted();
            return names;
        }
        self.progress.acked = Some(version);
        if self.sends_everything() {
            std::mem::take(&mut self.rejected).iter().for_each(|name| _ = self.never_accepted.remove(name));
        }
        for name in &names {
            self.rejected.remove(name);
            if self.offers(name) {
                self.never_accepted.remove(name);
            }
        }
        if self.rejected.is_empty() {
            self.progress.rejected = None;
        }
        names
    }

    /// Works out from the first request which resources the client lacks, and which it holds that the snapshot lacks.
    fn handle_first_request(&mut self, FirstRequest { held, is_resuming, may_be_warming, .. }: FirstRequest) {
        let Some(subscription) = &self.subscription else { return };
        let offered = self.current.iter().map(|(name, _)| name).chain(self.kept.keys());
        let mut names: BTreeSet<_> = subscription.names().iter().cloned().collect();
        if subscription.is_wildcard() {
            names.extend(offered.cloned());
            names.extend(held.keys().map(|name| ResourceName::from(name.as_str())));
        }
        if self.kind == ResourceType::Routes {
            self.unrequested =
                self.current.iter().map(|(name, _)| name).filter(|name| !names.contains(*name)).cloned().collect();
        }
        self.pending.clear();
        let due = std::mem::take(&mut self.due_in_first_response);
        for name in names {
            let may_skip = !may_be_warming && !due.contains(&name);
            let held_version = held.get(&*name);
            let may_hold_it = match self.protocol {
                Protocol::Delta => held_version.is_some(),
                Protocol::StateOfTheWorld => is_resuming && !may_be_warming && !self.sends_everything(),
            };
            match self.lookup(&name) {
                Some(resource)
                    if may_skip && held_version.and_then(|it| Version::parse(it)) == Some(resource.version) => {}
                None if may_hold_it && self.defers_removal() => {
                    self.kept.insert(name, Kept { resource: None, removed_in: BEFORE_CONNECTING });
                }
                resource => {
                    let is_new = resource.is_some()
                        && held_version.is_none()
                        && (self.protocol == Protocol::Delta || !is_resuming);
                    self.never_accepted.extend((is_new && self.defers_removal()).then(|| name.clone()));
                    self.pending.insert(name, PendingUpdate::Content);
                }
            }
        }
        let has_other_tables = || self.pending.keys().any(|name| !name.starts_with(WILDCARD_TABLE));
        if is_resuming && (!self.unrequested.is_empty() || has_other_tables()) {
            self.withheld = self
                .pending
                .extract_if(.., |name, _| name.starts_with(WILDCARD_TABLE))
                .map(|(table, _)| table)
                .collect();
        }
    }

    pub fn lookup(&self, name: &str) -> Option<&Resource> {
        self.current.get(name).map(|(_, resource)| resource).or_else(|| self.kept.get(name)?.resource.as_ref())
    }

    fn kept_resources(&self) -> impl Iterator<Item = (&ResourceName, &Resource)> {
        self.kept.iter().filter_map(|(name, kept)| Some((name, kept.resource.as_ref()?)))
    }

    /// Returns a response with all pending updates, and the names of the resources that are new in it.
    pub fn respond(&mut self, nonce: u64) -> Option<(Response, &[ResourceName])> {
        if !self.has_pending_updates() || !self.has_room() {
            return None;
        }
        let is_first_response = self.first_request.take().map(|request| self.handle_first_request(request)).is_some();
        let pending = std::mem::take(&mut self.pending);
        let mut response = Response::new(self.kind, nonce, self.current.version());
        if self.sends_everything() {
            let subscription = self.subscription.as_ref()?;
            let wanted = self.current.iter().chain(self.kept_resources()).filter(|(name, _)| subscription.wants(name));
            response.resources = wanted.map(|(name, resource)| (name.clone(), resource.clone())).collect();
            response.version = self.kept_resources().fold(response.version, |sum, (_, kept)| sum.with(kept.version));
        } else {
            pending.iter().for_each(|(name, update)| self.add_to_response(name, *update, &mut response));
            if response.resources.is_empty() && response.removed.is_empty() && !is_first_response {
                return None;
            }
        }
        self.record_sent(&response, pending.into_keys().collect());
        Some((response, &self.unanswered.back()?.names))
    }

    /// Records that a response was sent. `names` are the resources that are new in it.
    pub fn record_sent(&mut self, &Response { nonce, version, .. }: &Response, names: Vec<ResourceName>) {
        self.last_nonce = Some(nonce);
        self.progress.sent = Some(version);
        self.unanswered.push_back(Sent { nonce, version, names });
    }

    fn add_to_response(&self, name: &ResourceName, update: PendingUpdate, response: &mut Response) {
        match self.lookup(name) {
            Some(resource) => response.resources.push((name.clone(), resource.clone())),
            None if self.kept.contains_key(name) => {}
            // A cluster warms until it gets endpoints, even if fleetgate no longer knows that cluster.
            None if self.kind == ResourceType::Endpoints && update == PendingUpdate::Content => {
                let empty = ClusterLoadAssignment { cluster_name: name.to_string(), ..Default::default() };
                response.resources.push((name.clone(), empty.encode_to_vec().into()));
            }
            // Envoy would close the connections of a filter chain that still names this configuration. It drops the
            // configuration by itself, with the last such chain.
            None if self.kind == ResourceType::Extension => {}
            None if self.protocol == Protocol::Delta => response.removed.push(name.clone()),
            None => {}
        }
    }
}
