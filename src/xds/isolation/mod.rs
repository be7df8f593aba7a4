//! Keeps a secret that Envoy rejects from costing any other secret, listener or cluster. It does no I/O.
//!
//! Envoy stops at the first bad secret of a response, drops the rest, and does not say which one it was. It also keeps
//! the bad one, and from then on rejects every TLS context that is built with it, and so the whole listener.
//!
//! So a rejected response is sent again in halves, until a secret is rejected alone. That secret is then overwritten
//! with a fallback: the last certificate that this client accepted under its name, or else a placeholder.
//! If the fallback is rejected too, another secret of the same TLS context is bad, and the search takes another round.
//! Only one response is unanswered at any time, so that each answer is about known secrets.

#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    sync::Arc,
};

use super::{
    channel::{Channel, MAX_ERROR_CHARS},
    wire::{Interest, Request, Response},
};
use crate::{
    common::text::printable,
    snapshot::{Resource, ResourceName, ResourceSet, ResourceType, Version},
};

/// The earlier content may be bad too, since Envoy accepts any secret while its TLS context lacks another.
const ROUNDS_WITH_EARLIER_CONTENT: u8 = 2;
/// By this round every bad secret has been overwritten, so a client that still rejects a fallback will always do so.
const LAST_ROUND: u8 = 4;

type Secrets = Vec<(ResourceName, Resource)>;

/// A secret that the client rejected in a response of its own.
struct Rejection {
    name: ResourceName,
    version: Version,
    error: String,
    fallback: Option<Resource>,
}

enum Unanswered {
    Secrets(Secrets),
    Fallback(Rejection),
}

#[derive(Default)]
pub struct SecretIsolation {
    unanswered: Option<(u64, Unanswered)>,
    /// The last content of each secret that the client accepted, apart from placeholders.
    accepted: HashMap<ResourceName, Resource>,
    /// The groups of secrets that are to be sent again, each in a response of its own.
    suspects: VecDeque<Vec<ResourceName>>,
    /// The secrets whose fallback was rejected in this round of the search. They wait for the next round.
    postponed: BTreeSet<ResourceName>,
    round: u8,
    /// The version of all secrets when the rounds were last counted from zero.
    searched_version: Option<Version>,
    /// The rejection whose fallback is to be sent next.
    to_overwrite: Option<Rejection>,
    /// The secrets for which the client gets the fallback until their content changes.
    rejected: BTreeMap<ResourceName, Rejection>,
    /// Whether a search has begun since the rejected listeners and clusters were last sent again.
    has_searched: bool,
    /// Whether a rejected listener or cluster has started a search since the client last got a new secret.
    has_suspected_all: bool,
}

impl SecretIsolation {
    /// The next response for the channel of secrets. A search goes before what the channel owes.
    pub fn respond(&mut self, channel: &mut Channel, nonce: u64) -> Option<Response> {
        if self.unanswered.is_some() {
            return None;
        }
        if let Some(resources) = self.next_attempt(nonce, channel) {
            self.has_searched = true;
            let version = channel.current().version();
            let response = Response { resources, ..Response::new(ResourceType::Secret, nonce, version) };
            channel.note_sent(&response, Vec::new());
            return Some(response);
        }
        let (mut response, _) = channel.respond(nonce)?;
        self.note_response(nonce, &mut response.resources);
        Some(response)
    }

    /// Takes the error out of a request for secrets, since the channel would blame every secret of the response.
    pub fn receive(&mut self, request: &mut Request, channel: &Channel, latest: Option<&ResourceSet>) {
        match request.kind {
            ResourceType::Secret => {
                if let (Interest::Delta { held, .. }, Some(latest)) = (&mut request.interest, latest) {
                    self.note_held(held, latest);
                    // Envoy applies part of a response that it rejects, but reports the versions from before it.
                    // So a returning client gets every secret again, and skips those that it has.
                    held.values_mut().for_each(String::clear);
                }
                if let (Some(nonce), error) = (request.nonce, request.error.take()) {
                    self.note_answer(nonce, error, channel);
                }
            }
            // The cause may be a bad secret that the client got on an earlier stream.
            ResourceType::Listener | ResourceType::Cluster if request.error.is_some() && !self.has_suspected_all => {
                self.has_suspected_all = true;
                self.suspect_all(channel);
            }
            _ => {}
        }
    }

    fn is_searching(&self) -> bool {
        !self.suspects.is_empty() || self.to_overwrite.is_some() || !self.postponed.is_empty()
    }

    /// The version of one rejected secret, and a message that names it.
    pub fn rejection(&self) -> Option<(Version, Arc<str>)> {
        let Rejection { name, version, error, .. } = self.rejected.values().next()?;
        let others = match self.rejected.len() - 1 {
            0 => String::new(),
            count => format!(" (and {count} more)"),
        };
        Some((*version, printable(&format!("secret {name}{others}: {error}"), MAX_ERROR_CHARS).into()))
    }

    /// Learns from a returning delta client which of the `current` secrets it has accepted.
    fn note_held(&mut self, held: &HashMap<String, String>, current: &ResourceSet) {
        for (name, version) in held {
            let same = current.get(name).filter(|(_, secret)| Version::parse(version) == Some(secret.version));
            self.accepted.extend(same.map(|(name, secret)| (name.clone(), secret.clone())));
        }
    }

    /// Takes the secrets of an ordinary response, and replaces those that the client is known to reject.
    fn note_response(&mut self, nonce: u64, secrets: &mut Secrets) {
        let mut offered = Vec::new();
        secrets.retain_mut(|(name, secret)| match self.rejected.get(name) {
            Some(rejection) if rejection.version == secret.version => {
                rejection.fallback.clone().map(|fallback| *secret = fallback).is_some()
            }
            _ => {
                self.rejected.remove(name);
                self.has_suspected_all &= self.accepted.get(name) == Some(secret);
                offered.push((name.clone(), secret.clone()));
                true
            }
        });
        self.unanswered = Some((nonce, Unanswered::Secrets(offered)));
    }

    /// The secrets of the next response of the search, if a search is going on.
    fn next_attempt(&mut self, nonce: u64, channel: &Channel) -> Option<Secrets> {
        // Envoy acknowledges the content that it last got without a look, even if it rejected that content then.
        let reword = |(name, secret): (&ResourceName, &Resource)| (name.clone(), reworded(secret, nonce));
        if let Some(rejection) = self.to_overwrite.take() {
            let secrets = rejection.fallback.iter().map(|fallback| reword((&rejection.name, fallback))).collect();
            self.unanswered = Some((nonce, Unanswered::Fallback(rejection)));
            return Some(secrets);
        }
        let version = Some(channel.current().version());
        if std::mem::replace(&mut self.searched_version, version) != version {
            self.round = 0;
        }
        while let Some(names) = self.next_suspects() {
            // A secret that has been overwritten meanwhile must not undo its fallback.
            let open = names.into_iter().filter(|it| !self.rejected.contains_key(it) && !self.postponed.contains(it));
            let group: Secrets = open.filter_map(|name| Some((name.clone(), channel.wanted(&name)?.clone()))).collect();
            if !group.is_empty() {
                let secrets = group.iter().map(|(name, secret)| reword((name, secret))).collect();
                self.unanswered = Some((nonce, Unanswered::Secrets(group)));
                return Some(secrets);
            }
        }
        self.round = 0;
        None
    }

    fn next_suspects(&mut self) -> Option<Vec<ResourceName>> {
        if self.suspects.is_empty() && !self.postponed.is_empty() {
            self.round += 1;
            // Each goes alone, so that a bad one is overwritten again before the next is tried.
            self.suspects.extend(std::mem::take(&mut self.postponed).into_iter().map(|name| vec![name]));
        }
        self.suspects.pop_front()
    }

    fn note_answer(&mut self, nonce: u64, error: Option<String>, channel: &Channel) {
        let Some((_, sent)) = self.unanswered.take_if(|(awaited, _)| *awaited == nonce) else { return };
        match (sent, error) {
            (Unanswered::Secrets(secrets), None) => self.accepted.extend(secrets),
            (Unanswered::Secrets(secrets), Some(error)) => self.narrow_down(secrets, error),
            // The fallback is rejected too, so the fault may be that of another secret in the same TLS context.
            (Unanswered::Fallback(rejection), Some(_)) if self.round < LAST_ROUND => {
                if self.postponed.is_empty() {
                    self.suspect_all(channel);
                }
                self.postponed.insert(rejection.name);
            }
            (Unanswered::Fallback(rejection), _) => _ = self.rejected.insert(rejection.name.clone(), rejection),
        }
    }

    fn narrow_down(&mut self, mut secrets: Secrets, error: String) {
        if let [(name, secret)] = &secrets[..] {
            // An authority that was withdrawn must not live on, so a CA bundle never falls back on a different one.
            let is_safe = |earlier: &&Resource| *earlier == secret || !secret.is_ca_bundle();
            let earlier = self.accepted.get(name).filter(is_safe).filter(|_| self.round < ROUNDS_WITH_EARLIER_CONTENT);
            let fallback = earlier.cloned().or_else(|| secret.secret_forms()?.placeholder());
            self.to_overwrite = Some(Rejection { name: name.clone(), version: secret.version, error, fallback });
            return;
        }
        // New certificates are tried first, since they are the likeliest cause, and a CA bundle concerns many names.
        secrets.sort_by_key(|(name, secret)| (self.accepted.get(name) == Some(secret), secret.is_ca_bundle()));
        let names: Vec<_> = secrets.into_iter().map(|(name, _)| name).collect();
        let (first, second) = names.split_at(names.len() / 2);
        [second, first].into_iter().for_each(|half| self.suspects.push_front(half.to_vec()));
    }

    /// Envoy acknowledges a bad secret for as long as its TLS context lacks another, so accepted ones are suspects too.
    fn suspect_all(&mut self, channel: &Channel) {
        let (bundles, others) = channel
            .subscribed_names()
            .cloned()
            .partition(|name| channel.wanted(name).is_some_and(Resource::is_ca_bundle));
        // The CA bundles go first, since thousands of certificates may be rejected for one of them.
        self.suspects.push_front(bundles);
        self.suspects.push_back(others);
    }

    /// Is true once after each search. Even one that finds nothing counts, since the bad secret may have been corrected.
    pub fn take_recovery(&mut self) -> bool {
        !self.is_searching() && self.unanswered.is_none() && std::mem::take(&mut self.has_searched)
    }

    pub fn forget_unwanted(&mut self, channel: &Channel) {
        self.accepted.retain(|name, _| channel.wanted(name).is_some());
        self.rejected.retain(|name, _| channel.wanted(name).is_some());
    }
}

fn reworded(secret: &Resource, nonce: u64) -> Resource {
    secret
        .secret_forms()
        .and_then(|it| it.reworded(nonce))
        .map_or_else(|| secret.clone(), |bytes| secret.with_content(bytes))
}
