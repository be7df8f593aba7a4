//! Decides which resource serves each host, path and method of a fleet when several claim it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use litemap::LiteMap;

use crate::{
    api::{Key, Rank, fleet::HostOwnership},
    compile::RulesByHost,
    ir::{Host, Method, PathMatch, PathRules, Rule, RuleGroup, RuleState},
};

/// The resources that claim one path, ordered by rank. There is nearly always just one.
type Claimants = Vec<(Rank, PathRules)>;

/// The claims on one host. The maps are sorted vectors, because most hosts have one entry and the smallest node of a
/// `BTreeMap` has room for eleven.
struct HostClaims {
    paths: LiteMap<PathMatch, Claimants>,
    claimants: LiteMap<Rank, ()>,
}

/// A match that a resource claims and loses to another resource.
pub struct Conflict<'a> {
    pub host: &'a Host,
    pub rule: &'a Rule,
    pub winner: &'a Rank,
    /// The winner's namespace owns the host, whatever the path.
    pub whole_host: bool,
}

/// The paths and resources that must be recomputed after an edit of the [`ConflictTable`].
#[derive(Default)]
pub struct Affected {
    pub paths: BTreeSet<(Host, PathMatch)>,
    pub resources: Vec<Key>,
}

#[derive(Default)]
pub struct ConflictTable {
    ownership: HostOwnership,
    hosts: BTreeMap<Host, HostClaims>,
}

impl ConflictTable {
    pub fn set_ownership(&mut self, ownership: HostOwnership, affected: &mut Affected) {
        if self.ownership != ownership {
            self.ownership = ownership;
            self.hosts.iter().for_each(|(host, claims)| claims.mark_all(host, affected));
        }
    }

    pub fn edit(&mut self, rank: &Rank, by_host: &RulesByHost, is_added: bool, affected: &mut Affected) {
        for (host, rules) in by_host.paths() {
            let on_host = self.hosts.entry(host.clone()).or_insert_with(HostClaims::new);
            let path = &rules[0].path;
            let claimed = on_host.paths.entry(path.clone()).or_insert_with(|| Vec::with_capacity(1));
            let position = claimed.partition_point(|(other, _)| other < rank);
            claimed.retain(|(other, _)| other != rank);
            affected.resources.extend(claimed[position..].iter().map(|(later, _)| later.key.clone()));
            affected.paths.insert((host.clone(), path.clone()));
            if is_added {
                claimed.insert(position, (rank.clone(), rules.clone()));
            } else if claimed.is_empty() {
                on_host.paths.remove(path);
            }

            let was_first = on_host.oldest() == Some(rank);
            if is_added {
                on_host.claimants.insert(rank.clone(), ())
            } else {
                on_host.claimants.remove(rank)
            };
            if self.ownership == HostOwnership::Namespace && was_first != (on_host.oldest() == Some(rank)) {
                on_host.mark_all(host, affected);
            }
            if on_host.paths.is_empty() {
                self.hosts.remove(host);
            }
        }
    }

    /// Returns the matches in `by_host` that a resource of this rank would lose, whether or not the resource is already
    /// in the table.
    pub fn lost_matches<'a>(&'a self, rank: &Rank, by_host: &'a RulesByHost) -> Vec<Conflict<'a>> {
        let is_ahead = |other: &Rank| other < rank && other.key != rank.key;
        let mut lost_matches = Vec::new();
        for (host, rules) in by_host.paths().filter(|(_, rules)| !rules[0].yields()) {
            let Some(on_host) = self.hosts.get(host) else { continue };
            if let Some(owner) = self.foreign_owner(rank, host) {
                lost_matches.push(Conflict { host, rule: &rules[0], winner: owner, whole_host: true });
                continue;
            }
            let claimed = on_host.paths.get(&rules[0].path).into_iter().flat_map(|claimed| claimed.iter());
            let ahead = claimed.take_while(|(other, _)| other < rank).filter(|(other, _)| is_ahead(other));
            let ahead = ahead.filter(|(other, theirs)| self.may_share(other, rank) && !theirs[0].yields());
            // Several rules of an Ingress may share a method.
            for rule in rules.chunk_by(|a, b| a.method == b.method).map(|it| &it[0]) {
                let overlaps = |theirs: &Rule| theirs.method.covers(&rule.method) || rule.method == Method::Any;
                let winner = ahead.clone().find(|(_, theirs)| theirs.iter().any(overlaps));
                let winner = winner
                    .filter(|(_, theirs)| !theirs.iter().any(|it| it.method == rule.method && it.can_replace(rule)));
                lost_matches.extend(winner.map(|(winner, _)| Conflict { host, rule, winner, whole_host: false }));
            }
        }
        lost_matches
    }

    /// Returns the resource by which another namespace owns the host, if one does.
    pub fn foreign_owner(&self, rank: &Rank, host: &Host) -> Option<&Rank> {
        let oldest = self.hosts.get(host)?.claimants.keys().find(|other| other.key != rank.key);
        oldest.filter(|other| *other < rank && !self.may_share(other, rank))
    }

    /// Returns the rules that serve a path, ordered by method.
    fn winners(&self, host: &Host, path: &PathMatch) -> Option<PathRules> {
        let on_host = self.hosts.get(host)?;
        let owner = on_host.oldest()?;
        let claimed = on_host.paths.get(path)?.iter().filter(|(rank, _)| self.may_share(owner, rank));
        let mut claimed =
            claimed.clone().filter(|(_, it)| !it[0].yields()).chain(claimed.filter(|(_, it)| it[0].yields()));
        let mut served = claimed.next()?.1.clone();
        for (_, rules) in claimed {
            let is_free = |rule: &&Rule| !served.iter().any(|taken| taken.method.covers(&rule.method));
            let mut merged: Vec<_> = served.iter().chain(rules.iter().filter(is_free)).cloned().collect();
            merged.sort_by(|a, b| a.method.cmp(&b.method));
            served = merged.into();
        }
        Some(served)
    }

    /// Returns every rule that claims a path of the host, whether or not it wins.
    pub fn rules_on(&self, host: &Host) -> impl Iterator<Item = (&Rank, &Rule)> {
        let claimed = self.hosts.get(host).into_iter().flat_map(|it| it.paths.values()).flatten();
        claimed.flat_map(|(rank, rules)| rules.iter().map(move |rule| (rank, rule)))
    }

    pub fn hosts(&self) -> impl Iterator<Item = &Host> {
        self.hosts.keys()
    }

    /// Returns the rules that serve a path, followed by the rules of each resource that lost a conflict over it. The
    /// result is empty if no resource claims the path.
    pub fn groups(&self, host: &Host, path: &PathMatch) -> Arc<[RuleGroup]> {
        let served = self.winners(host, path);
        let has_lost = |rule: &&Rule| !rule.yields() && !served.iter().flat_map(|it| it.iter()).any(|it| it == *rule);
        let claimed = self.hosts.get(host).and_then(|on_host| on_host.paths.get(path)).into_iter().flatten();
        let lost = claimed.map(|(_, rules)| rules.iter().filter(has_lost).cloned().collect::<PathRules>());
        let lost =
            lost.filter(|rules| !rules.is_empty()).map(|rules| RuleGroup { rules, state: RuleState::Conflicted });
        served.clone().map(|rules| RuleGroup { rules, state: RuleState::Own }).into_iter().chain(lost).collect()
    }

    fn may_share(&self, one: &Rank, other: &Rank) -> bool {
        self.ownership == HostOwnership::Shared || one.key.name.namespace == other.key.name.namespace
    }
}

impl HostClaims {
    fn new() -> Self {
        Self { paths: LiteMap::with_capacity(1), claimants: LiteMap::with_capacity(1) }
    }

    fn oldest(&self) -> Option<&Rank> {
        self.claimants.keys().next()
    }

    fn mark_all(&self, host: &Host, affected: &mut Affected) {
        affected.paths.extend(self.paths.keys().map(|path| (host.clone(), path.clone())));
        affected.resources.extend(self.claimants.keys().map(|rank| rank.key.clone()));
    }
}
