//! Keeps a secret that Envoy rejects from affecting any other secret, listener or cluster. This module does no I/O.
//!
//! Envoy stops at the first bad secret of a response, drops the rest, and does not say which one it was. It also keeps
//! the bad secret, and from then on rejects every TLS context that uses it, and with that the whole listener.
//!
//! fleetgate therefore bisects a rejected response until a secret is rejected alone. That secret is then overwritten
//! with a fallback: the last certificate that this client accepted under its name, or else a placeholder. If the
//! fallback is rejected too, another secret of the same TLS context is bad, and the search takes another round. Only
//! one response is unanswered at any time, so that it is clear which secrets each answer refers to.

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

/// Only this many rounds use a secret's earlier content as its fallback. That content may be bad too, since Envoy
/// accepts any secret while its TLS context still lacks another.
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
    /// The version of the set of secrets when `round` was last reset.
    searched_version: Option<Version>,
    /// The rejection whose fallback is to be sent next.
    to_overwrite: Option<Rejection>,
    /// The secrets for which the client gets the fallback until their content changes.
    rejected: BTreeMap<ResourceName, Rejection>,
    /// A search has begun since the rejected listeners and clusters were last sent again.
    has_searched: bool,
    /// A rejected listener or cluster has started a search since the client last got a new secret.
    has_suspected_all: bool,
}

impl SecretIsolation {
    /// Returns the next SDS response. A search for a bad secret takes precedence over the channel's pending updates.
    pub fn respond(&mut self, channel: &mut Channel, nonce: u64) -> Option<Response> {
        if self.unanswered.is_some() {
            return None;
        }
        if let Some(resources) = self.next_attempt(nonce, channel) {
            self.has_searched = true;
            let version = channel.current().version();
            let response = Response { resources, ..Response::new(ResourceType::Secret, nonce, version) };
            channel.record_sent(&response, Vec::new());
            return Some(response);
        }
        let (mut response, _) = channel.respond(nonce)?;
        self.record_response(nonce, &mut response.resources);
        Some(response)
    }

    /// Inspects a request before its channel does. The error of an SDS NACK is removed from the request, since the
    /// channel would blame every secret of the response.
    pub fn receive(&mut self, request: &mut Request, channel: &Channel, latest: Option<&ResourceSet>) {
        match request.kind {
            ResourceType::Secret => {
                if let (Interest::Delta { held, .. }, Some(latest)) = (&mut request.interest, latest) {
                    self.record_held(held, latest);
                    // Envoy applies part of a response that it rejects, but reports the versions from before it. A
                    // reconnecting client therefore gets every secret again, and skips those that it has.
                    held.values_mut().for_each(String::clear);
                }
                if let (Some(nonce), error) = (request.nonce, request.error.take()) {
                    self.record_answer(nonce, error, channel);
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

    /// Returns the version of one rejected secret, and a message that names it.
    pub fn rejection(&self) -> Option<(Version, Arc<str>)> {
        let Rejection { name, version, error, .. } = self.rejected.values().next()?;
        let others = match self.rejected.len() - 1 {
            0 => String::new(),
            count => format!(" (and {count} more)"),
        };
        Some((*version, printable(&format!("secret {name}{others}: {error}"), MAX_ERROR_CHARS).into()))
    }

    /// Records which of the `current` secrets a reconnecting delta client has accepted.
    fn record_held(&mut self, held: &HashMap<String, String>, current: &ResourceSet) {
        for (name, version) in held {
            let same = current.get(name).filter(|(_, secret)| Version::parse(version) == Some(secret.version));
            self.accepted.extend(same.map(|(name, secret)| (name.clone(), secret.clone())));
        }
    }

    /// Records the secrets of an ordinary response, and replaces those that the client is known to reject.
    fn record_response(&mut self, nonce: u64, secrets: &mut Secrets) {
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

    /// Returns the secrets for the next response of the search, or `None` if no search is in progress.
    fn next_attempt(&mut self, nonce: u64, channel: &Channel) -> Option<Secrets> {
        // Envoy acknowledges unchanged content without checking it, even if it rejected that content before.
        let reword = |(name, secret): (&ResourceName, &Resource)| (name.clone(), as_new_version(secret, nonce));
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
            // A secret that has been overwritten in the meantime is skipped, since sending it would undo its fallback.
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
            // Each secret is sent alone, so that a bad one is overwritten again before the next is tried.
            self.suspects.extend(std::mem::take(&mut self.postponed).into_iter().map(|name| vec![name]));
        }
        self.suspects.pop_front()
    }

    fn record_answer(&mut self, nonce: u64, error: Option<String>, channel: &Channel) {
        let Some((_, sent)) = self.unanswered.take_if(|(awaited, _)| *awaited == nonce) else { return };
        match (sent, error) {
            (Unanswered::Secrets(secrets), None) => self.accepted.extend(secrets),
            (Unanswered::Secrets(secrets), Some(error)) => self.bisect(secrets, error),
            // The fallback is rejected too, so the cause may be another secret in the same TLS context.
            (Unanswered::Fallback(rejection), Some(_)) if self.round < LAST_ROUND => {
                if self.postponed.is_empty() {
                    self.suspect_all(channel);
                }
                self.postponed.insert(rejection.name);
            }
            (Unanswered::Fallback(rejection), _) => _ = self.rejected.insert(rejection.name.clone(), rejection),
        }
    }

    fn bisect(&mut self, mut secrets: Secrets, error: String) {
        if let [(name, secret)] = &secrets[..] {
            // A CA that was withdrawn must not stay trusted, so a CA bundle never falls back to different content.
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

    /// Marks every secret as a suspect, even the accepted ones. Envoy acknowledges a bad secret for as long as its TLS
    /// context lacks another.
    fn suspect_all(&mut self, channel: &Channel) {
        let (bundles, others) = channel
            .subscribed_names()
            .cloned()
            .partition(|name| channel.wanted(name).is_some_and(Resource::is_ca_bundle));
        // The CA bundles go first, since thousands of certificates may be rejected for one of them.
        self.suspects.push_front(bundles);
        self.suspects.push_back(others);
    }

    /// Returns `true` once after each search. Even a search that finds nothing counts, since the bad secret may have
    /// been corrected.
    pub fn take_recovery(&mut self) -> bool {
        !self.is_searching() && self.unanswered.is_none() && std::mem::take(&mut self.has_searched)
    }

    pub fn forget_unwanted(&mut self, channel: &Channel) {
        self.accepted.retain(|name, _| channel.wanted(name).is_some());
        self.rejected.retain(|name, _| channel.wanted(name).is_some());
    }
}

fn as_new_version(secret: &Resource, nonce: u64) -> Resource {
    secret
        .secret_forms()
        .and_then(|it| it.as_new_version(nonce))
        .map_or_else(|| secret.clone(), |bytes| secret.with_content(bytes))
}
