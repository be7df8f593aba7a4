//! The conflict rule: who serves each host, path and method of one fleet.

use std::collections::{BTreeMap, BTreeSet};

use litemap::LiteMap;

use super::survey::{Group, Standing};
use crate::{
    compile::{Claims, PathRules},
    model::{Host, Method, PathMatch, Rule},
    resources::{Key, Rank, fleet::HostOwnership},
};

/// Ordered by rank, and nearly always of one.
type Contest = Vec<(Rank, PathRules)>;

/// Sorted vectors, since most hosts have one entry and a tree's smallest node holds eleven.
struct HostClaims {
    paths: LiteMap<PathMatch, Contest>,
    claimants: LiteMap<Rank, ()>,
}

/// A match that a resource asks for and does not get.
pub struct Loss<'a> {
    pub host: &'a Host,
    pub rule: &'a Rule,
    pub winner: &'a Rank,
    /// The winner's namespace owns the host, whatever the path.
    pub whole_host: bool,
}

/// What an edit of the table has disturbed.
#[derive(Default)]
pub struct Disturbed {
    pub paths: BTreeSet<(Host, PathMatch)>,
    pub resources: Vec<Key>,
}

#[derive(Default)]
pub struct ClaimTable {
    ownership: HostOwnership,
    hosts: BTreeMap<Host, HostClaims>,
}

impl ClaimTable {
    pub fn set_ownership(&mut self, ownership: HostOwnership, disturbed: &mut Disturbed) {
        if self.ownership != ownership {
            self.ownership = ownership;
            self.hosts.iter().for_each(|(host, claims)| claims.disturb_all(host, disturbed));
        }
    }

    pub fn edit(&mut self, rank: &Rank, claims: &Claims, inserts: bool, disturbed: &mut Disturbed) {
        for (host, rules) in claims.paths() {
            let on_host = self.hosts.entry(host.clone()).or_insert_with(HostClaims::new);
            let path = &rules[0].path;
            let contest = on_host.paths.entry(path.clone()).or_insert_with(|| Vec::with_capacity(1));
            let position = contest.partition_point(|(other, _)| other < rank);
            contest.retain(|(other, _)| other != rank);
            disturbed.resources.extend(contest[position..].iter().map(|(later, _)| later.key.clone()));
            disturbed.paths.insert((host.clone(), path.clone()));
            if inserts {
                contest.insert(position, (rank.clone(), rules.clone()));
            } else if contest.is_empty() {
                on_host.paths.remove(path);
            }

            let was_first = on_host.oldest() == Some(rank);
            if inserts {
                on_host.claimants.insert(rank.clone(), ())
            } else {
                on_host.claimants.remove(rank)
            };
            if self.ownership == HostOwnership::Namespace && was_first != (on_host.oldest() == Some(rank)) {
                on_host.disturb_all(host, disturbed);
            }
            if on_host.paths.is_empty() {
                self.hosts.remove(host);
            }
        }
    }

    /// What a resource of this rank would lose of these claims, whether or not it is in the table.
    pub fn losses<'a>(&'a self, rank: &Rank, claims: &'a Claims) -> Vec<Loss<'a>> {
        let is_ahead = |other: &Rank| other < rank && other.key != rank.key;
        let mut losses = Vec::new();
        for (host, rules) in claims.paths() {
            let Some(on_host) = self.hosts.get(host) else { continue };
            let owner = on_host.claimants.keys().find(|other| other.key != rank.key).filter(|other| is_ahead(other));
            if let Some(owner) = owner.filter(|owner| !self.may_share(owner, rank)) {
                losses.push(Loss { host, rule: &rules[0], winner: owner, whole_host: true });
                continue;
            }
            let contest = on_host.paths.get(&rules[0].path).into_iter().flat_map(|contest| contest.iter());
            let ahead = contest.take_while(|(other, _)| other < rank).filter(|(other, _)| is_ahead(other));
            let ahead = ahead.filter(|(other, _)| self.may_share(other, rank));
            for rule in rules.iter() {
                let overlaps = |theirs: &Rule| theirs.method.covers(&rule.method) || rule.method == Method::Any;
                let winner = ahead.clone().find(|(_, theirs)| theirs.iter().any(overlaps));
                let winner = winner
                    .filter(|(_, theirs)| !theirs.iter().any(|it| it.method == rule.method && it.stands_in_for(rule)));
                losses.extend(winner.map(|(winner, _)| Loss { host, rule, winner, whole_host: false }));
            }
        }
        losses
    }

    /// The rules that serve a path, ordered by method.
    pub fn winners(&self, host: &Host, path: &PathMatch) -> Option<PathRules> {
        let on_host = self.hosts.get(host)?;
        let owner = on_host.oldest()?;
        let mut contest = on_host.paths.get(path)?.iter().filter(|(rank, _)| self.may_share(owner, rank));
        let mut served = contest.next()?.1.clone();
        for (_, rules) in contest {
            let is_free = |rule: &&Rule| !served.iter().any(|taken| taken.method.covers(&rule.method));
            let mut merged: Vec<_> = served.iter().chain(rules.iter().filter(is_free)).cloned().collect();
            merged.sort_by(|a, b| a.method.cmp(&b.method));
            served = merged.into();
        }
        Some(served)
    }

    pub fn hosts(&self) -> impl Iterator<Item = &Host> {
        self.hosts.keys()
    }

    /// Each host, with the rules that serve it and those that lost.
    pub fn survey(&self) -> impl Iterator<Item = (&Host, Vec<Group>)> {
        self.hosts.iter().map(|(host, on_host)| {
            let mut groups = Vec::new();
            for (path, contest) in &on_host.paths {
                let served = self.winners(host, path).unwrap_or_default();
                let may_serve = |rank: &Rank| on_host.oldest().is_some_and(|owner| self.may_share(owner, rank));
                let owner_of = |method: &Method| {
                    let asks = |(rank, rules): &&(Rank, PathRules)| {
                        may_serve(rank) && rules.iter().any(|it| it.method == *method)
                    };
                    contest
                        .iter()
                        .find(asks)
                        .map(|(rank, _)| &rank.key)
                        .filter(|_| served.iter().any(|it| it.method == *method))
                };
                let owners = served.iter().filter_map(|rule| owner_of(&rule.method).cloned()).collect();
                groups.push(Group { rules: served.clone(), owners, standing: Standing::Own });
                for (Rank { key, .. }, rules) in contest {
                    let lost: PathRules =
                        rules.iter().filter(|it| owner_of(&it.method) != Some(key)).cloned().collect();
                    groups.push(Group::of(key, lost, Standing::Beaten));
                }
            }
            (host, groups)
        })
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

    fn disturb_all(&self, host: &Host, disturbed: &mut Disturbed) {
        disturbed.paths.extend(self.paths.keys().map(|path| (host.clone(), path.clone())));
        disturbed.resources.extend(self.claimants.keys().map(|rank| rank.key.clone()));
    }
}
