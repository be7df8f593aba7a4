//! One type of resource on one stream: what the client has, what it is owed, and what it answered.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    sync::Arc,
};

use envoy_types::pb::envoy::config::endpoint::v3::ClusterLoadAssignment;
use prost::Message;

use super::{
    subscription::{Added, Subscription},
    wire::{Interest, Protocol, Request, Response},
};
use crate::{
    common::text::printable,
    snapshot::{Change, Resource, ResourceName, ResourceSet, ResourceType, Version, WILDCARD_TABLE},
};

/// A client with this many responses unanswered gets no more, which bounds what it costs us.
const MAX_UNANSWERED: usize = 16;
pub const MAX_ERROR_CHARS: usize = 4096;

/// What the registry shows of a channel.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    pub sent: Option<Version>,
    pub acked: Option<Version>,
    pub rejected: Option<(Version, Arc<str>)>,
}

/// A resource that left the snapshot, and stays until what replaces it has been accepted.
struct Kept {
    /// `None` if the client has it from another server.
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
    /// What was new in it.
    names: Vec<ResourceName>,
}

/// A first request, which is always answered.
struct Opening {
    held: HashMap<String, String>,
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
    opening: Option<Opening>,
    owed: BTreeMap<ResourceName, PendingUpdate>,
    unanswered: VecDeque<Sent>,
    last_nonce: Option<u64>,
    rejected: BTreeSet<ResourceName>,
    /// Added, and not yet accepted in any form.
    untried: BTreeSet<ResourceName>,
    /// Tables that the client will ask for once it has their scope or listener.
    unrequested: BTreeSet<ResourceName>,
    /// A returning client gets the wildcard table only after the tables of the hosts that are new to it.
    withheld: Vec<ResourceName>,
    /// These are to be sent at the opening even if the client holds their version.
    due_at_opening: BTreeSet<ResourceName>,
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
            opening: None,
            owed: BTreeMap::new(),
            unanswered: VecDeque::new(),
            last_nonce: None,
            rejected: BTreeSet::new(),
            untried: BTreeSet::new(),
            unrequested: BTreeSet::new(),
            withheld: Vec::new(),
            due_at_opening: BTreeSet::new(),
            progress: Progress::default(),
        }
    }

    pub fn progress(&self) -> Option<&Progress> {
        self.subscription.as_ref().map(|_| &self.progress)
    }

    /// How many names the client makes us hold.
    pub fn load(&self) -> usize {
        self.owed.len()
            + self.kept.len()
            + self.subscription.as_ref().map_or(0, |subscription| subscription.names().len())
    }

    pub fn subscribed_names(&self) -> impl Iterator<Item = &ResourceName> {
        self.subscription.iter().flat_map(Subscription::names)
    }

    pub fn current(&self) -> &ResourceSet {
        &self.current
    }

    /// Whether the client has asked for all that there is, and accepted it.
    pub fn is_complete(&self) -> bool {
        let has_asked = if self.is_subscribed() { self.unrequested.is_empty() } else { self.current.len() == 0 };
        has_asked && self.is_quiet() && !self.is_rejected()
    }

    /// Learns which resources a returning client holds. Those that we lack are rebuilt, and listed
    /// until they are retired.
    pub fn adopt(&mut self, held: &BTreeMap<ResourceName, impl Fn() -> Option<Resource>>) {
        self.untried =
            self.current.iter().map(|(name, _)| name).filter(|name| !held.contains_key(*name)).cloned().collect();
        for (name, rebuild) in held {
            if !self.offers(name)
                && let Some(resource) = rebuild()
            {
                self.kept.insert(name.clone(), Kept { resource: Some(resource), removed_in: 0 });
            }
        }
    }

    pub fn is_subscribed(&self) -> bool {
        self.subscription.is_some()
    }

    /// Whether the client came with a configuration, and has not been answered yet.
    pub fn is_resuming(&self) -> bool {
        self.opening.as_ref().is_some_and(|opening| opening.is_resuming)
    }

    pub fn has_room(&self) -> bool {
        self.unanswered.len() < MAX_UNANSWERED
    }

    pub fn has_pending_updates(&self) -> bool {
        self.opening.is_some() || !self.owed.is_empty()
    }

    pub fn has_kept(&self) -> bool {
        !self.kept.is_empty()
    }

    pub fn is_quiet(&self) -> bool {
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

    /// The resource of this name, if there is one and the client has asked for it.
    pub fn wanted(&self, name: &str) -> Option<&Resource> {
        self.lookup(name).filter(|_| self.subscription.as_ref().is_some_and(|it| it.wants(name)))
    }

    /// Whether each response must list all that exists, so that leaving a resource out deletes it.
    fn sends_everything(&self) -> bool {
        self.protocol == Protocol::StateOfTheWorld && self.kind.is_listed_whole()
    }

    fn defers_removal(&self) -> bool {
        self.kind != ResourceType::Routes
    }

    fn owe(&mut self, name: &ResourceName, debt: PendingUpdate) {
        if !self.subscription.as_ref().is_some_and(|subscription| subscription.wants(name)) {
            return;
        }
        // This may be what spoiled a rejected batch, so the rest of that batch gets another try.
        if self.rejected.contains(name) {
            for other in &self.rejected {
                self.owed.entry(other.clone()).or_insert(PendingUpdate::Content);
            }
        }
        self.owed.insert(name.clone(), debt);
    }

    pub fn resend(&mut self, name: &ResourceName) {
        if self.last_nonce.is_none() {
            self.due_at_opening.insert(name.clone());
        }
        self.owe(name, PendingUpdate::Content);
    }

    /// Moves on to a newer set. `step` orders the sets that this stream has seen.
    pub fn follow(&mut self, newer: &ResourceSet, step: u64) {
        let older = std::mem::replace(&mut self.current, newer.clone());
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
                        && self.opening.is_none()
                        && self.subscription.as_ref().is_some_and(|it| it.is_wildcard())
                    {
                        self.untried.insert(name.clone());
                    }
                    if kept.and_then(|kept| kept.resource).as_ref() != Some(resource) {
                        self.owe(name, PendingUpdate::Content);
                    }
                }
                Change::Updated(name) => self.owe(name, PendingUpdate::Content),
                Change::Removed(name, resource) if self.defers_removal() => {
                    self.kept.insert(name.clone(), Kept { resource: Some(resource.clone()), removed_in: step });
                }
                Change::Removed(name, _) => {
                    self.unrequested.remove(name);
                    self.owe(name, PendingUpdate::Removal);
                }
            }
        }
        self.drop_refused();
    }

    /// Nothing can be using what the client never accepted, and keeping it could spoil every response.
    fn drop_refused(&mut self) {
        let refused: Vec<_> =
            self.rejected.intersection(&self.untried).filter(|name| self.kept.contains_key(*name)).cloned().collect();
        for name in refused {
            self.kept.remove(&name);
            self.untried.remove(&name);
            self.owe(&name, PendingUpdate::Removal);
        }
    }

    /// Removes what left the snapshot up to `step`.
    pub fn retire(&mut self, step: u64) {
        let retired: Vec<_> = self.kept.extract_if(.., |_, kept| kept.removed_in <= step).collect();
        for (name, kept) in retired {
            self.untried.remove(&name);
            // A state-of-the-world client may have been waiting for it all along.
            let was_never_answered = kept.resource.is_none() && self.protocol == Protocol::StateOfTheWorld;
            self.owe(&name, if was_never_answered { PendingUpdate::Content } else { PendingUpdate::Removal });
        }
    }

    /// Gives the names that the request answers for, whether it accepts or rejects them.
    pub fn receive(&mut self, request: Request, clusters_were_requested: bool) -> Vec<ResourceName> {
        let answered = request.nonce.map(|nonce| self.note_answer(nonce, request.error)).unwrap_or_default();
        let is_first = self.subscription.is_none();
        let (added, held, is_resuming) = match request.interest {
            // The client has yet to see our last response, and will repeat its wishes when it has.
            Interest::World { .. } if request.nonce.zip(self.last_nonce).is_some_and(|(its, ours)| its != ours) => {
                return answered;
            }
            Interest::World { names, held } => {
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
            self.opening = Some(Opening { held, is_resuming, may_be_warming });
        } else {
            self.owe_added(added);
        }
        self.forget_unwanted();
        let has_new_hosts = self.unrequested.is_empty() && self.owed.is_empty() && self.unanswered.is_empty();
        if has_new_hosts {
            std::mem::take(&mut self.withheld).iter().for_each(|table| self.resend(table));
        }
        answered
    }

    fn owe_added(&mut self, added: Added) {
        let everything = added.everything.then(|| self.current.iter().map(|(name, _)| name.clone()));
        for name in everything.into_iter().flatten().chain(added.names) {
            if self.kept.get(&name).is_some_and(|kept| kept.resource.is_none()) {
                self.kept.remove(&name);
            }
            self.unrequested.remove(&name);
            self.owed.insert(name, PendingUpdate::Content);
        }
    }

    fn forget_unwanted(&mut self) {
        let Some(subscription) = self.subscription.as_ref().filter(|it| !it.is_wildcard()) else { return };
        self.owed.retain(|name, _| subscription.wants(name));
        let had_rejected = !self.rejected.is_empty();
        self.rejected.retain(|name| subscription.wants(name));
        if had_rejected && self.rejected.is_empty() {
            self.progress.rejected = None;
        }
    }

    fn note_answer(&mut self, nonce: u64, error: Option<String>) -> Vec<ResourceName> {
        // Envoy may skip answers; the one that it gives then stands for the earlier ones too.
        let Some(position) = self.unanswered.iter().position(|sent| sent.nonce == nonce) else { return Vec::new() };
        let version = self.unanswered[position].version;
        let names: Vec<_> = self.unanswered.drain(..=position).flat_map(|sent| sent.names).collect();
        if let Some(error) = error {
            self.rejected.extend(names.iter().cloned());
            self.progress.rejected = Some((version, printable(&error, MAX_ERROR_CHARS).into()));
            self.drop_refused();
            return names;
        }
        self.progress.acked = Some(version);
        if self.sends_everything() {
            std::mem::take(&mut self.rejected).iter().for_each(|name| _ = self.untried.remove(name));
        }
        for name in &names {
            self.rejected.remove(name);
            if self.offers(name) {
                self.untried.remove(name);
            }
        }
        if self.rejected.is_empty() {
            self.progress.rejected = None;
        }
        names
    }

    /// Works out what a client that has just asked lacks, and what it holds that we do not know.
    fn open(&mut self, Opening { held, is_resuming, may_be_warming }: Opening) {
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
        self.owed.clear();
        let due = std::mem::take(&mut self.due_at_opening);
        for name in names {
            let may_skip = !may_be_warming && !due.contains(&name);
            let its_version = held.get(&*name);
            let may_hold_it = match self.protocol {
                Protocol::Delta => its_version.is_some(),
                Protocol::StateOfTheWorld => is_resuming && !may_be_warming && !self.sends_everything(),
            };
            match self.lookup(&name) {
                Some(ours) if may_skip && its_version.and_then(|it| Version::parse(it)) == Some(ours.version) => {}
                // A scope must go before its clusters do, unless only a draining listener has it.
                None if may_hold_it
                    && self.defers_removal()
                    && (self.kind != ResourceType::Scopes || self.current.len() == 0) =>
                {
                    self.kept.insert(name, Kept { resource: None, removed_in: 0 });
                }
                ours => {
                    let is_new =
                        ours.is_some() && its_version.is_none() && (self.protocol == Protocol::Delta || !is_resuming);
                    self.untried.extend((is_new && self.defers_removal()).then(|| name.clone()));
                    self.owed.insert(name, PendingUpdate::Content);
                }
            }
        }
        if is_resuming && !self.unrequested.is_empty() {
            self.withheld =
                self.owed.extract_if(.., |name, _| name.starts_with(WILDCARD_TABLE)).map(|(table, _)| table).collect();
        }
    }

    pub fn lookup(&self, name: &str) -> Option<&Resource> {
        self.current.get(name).map(|(_, resource)| resource).or_else(|| self.kept.get(name)?.resource.as_ref())
    }

    fn kept_resources(&self) -> impl Iterator<Item = (&ResourceName, &Resource)> {
        self.kept.iter().filter_map(|(name, kept)| Some((name, kept.resource.as_ref()?)))
    }

    /// The response that settles all debts, and the names that are new in it.
    pub fn respond(&mut self, nonce: u64) -> Option<(Response, &[ResourceName])> {
        if !self.has_pending_updates() || !self.has_room() {
            return None;
        }
        let was_opening = self.opening.take().map(|opening| self.open(opening)).is_some();
        let owed = std::mem::take(&mut self.owed);
        let mut response = Response::new(self.kind, nonce, self.current.version());
        if self.sends_everything() {
            let subscription = self.subscription.as_ref()?;
            let wanted = self.current.iter().chain(self.kept_resources()).filter(|(name, _)| subscription.wants(name));
            response.resources = wanted.map(|(name, resource)| (name.clone(), resource.clone())).collect();
            response.version = self.kept_resources().fold(response.version, |sum, (_, kept)| sum.with(kept.version));
        } else {
            owed.iter().for_each(|(name, debt)| self.reconcile(name, *debt, &mut response));
            if response.resources.is_empty() && response.removed.is_empty() && !was_opening {
                return None;
            }
        }
        self.note_sent(&response, owed.into_keys().collect());
        Some((response, &self.unanswered.back()?.names))
    }

    /// `names` are the resources that are new in the response.
    pub fn note_sent(&mut self, &Response { nonce, version, .. }: &Response, names: Vec<ResourceName>) {
        self.last_nonce = Some(nonce);
        self.progress.sent = Some(version);
        self.unanswered.push_back(Sent { nonce, version, names });
    }

    fn reconcile(&self, name: &ResourceName, debt: PendingUpdate, response: &mut Response) {
        match self.lookup(name) {
            Some(resource) => response.resources.push((name.clone(), resource.clone())),
            None if self.kept.contains_key(name) => {}
            // A cluster warms until it is answered, even one that we no longer know.
            None if self.kind == ResourceType::Endpoints && debt == PendingUpdate::Content => {
                let empty = ClusterLoadAssignment { cluster_name: name.to_string(), ..Default::default() };
                response.resources.push((name.clone(), empty.encode_to_vec().into()));
            }
            None if self.protocol == Protocol::Delta => response.removed.push(name.clone()),
            None => {}
        }
    }
}
