//! What every kind of route compiles to.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::fleet_reference;
use crate::{
    model::{FleetId, Host, Labels, Method, PathMatch, Rule},
    resources::{FieldPath, Findings, Lenient, Object, Rank, route::ObjectRef},
};

// Each host repeats each rule, so a short manifest could otherwise make a huge table.
const MAX_MATCHES: usize = 100_000;
const MAX_RENDERED_BYTES: usize = 64 << 20;

/// The rules of one path, ordered by method. Never empty.
pub type PathRules = Arc<[Rule]>;

/// The matches that a resource asks for, by host and then by path.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Claims(Arc<[(Host, Arc<[PathRules]>)]>);

impl Claims {
    fn new(hosts: BTreeSet<Host>, rules: Vec<Rule>) -> Self {
        let paths = by_path(rules);
        Self(hosts.into_iter().map(|host| (host, paths.clone())).collect())
    }

    pub fn hosts(&self) -> impl Iterator<Item = &Host> {
        self.0.iter().map(|(host, _)| host)
    }

    pub fn paths(&self) -> impl Iterator<Item = (&Host, &PathRules)> {
        self.0.iter().flat_map(|(host, paths)| paths.iter().map(move |rules| (host, rules)))
    }

    pub fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.paths().flat_map(|(_, rules)| rules.iter())
    }

    pub fn shares_a_path_with(&self, other: &Self) -> bool {
        self.0.iter().any(|(host, paths)| {
            let Ok(index) = other.0.binary_search_by_key(&host, |(theirs, _)| theirs) else { return false };
            paths
                .iter()
                .any(|rules| other.0[index].1.binary_search_by_key(&&rules[0].path, |theirs| &theirs[0].path).is_ok())
        })
    }

    pub fn is_empty(&self) -> bool {
        self.paths().next().is_none()
    }

    /// The same matches, with 500 as the answer wherever `closes` says so.
    pub fn closed_where(&self, closes: impl Fn(&Host, &Rule) -> bool) -> Self {
        let close = |host, rules: &PathRules| -> PathRules {
            rules.iter().map(|rule| if closes(host, rule) { rule.closed() } else { rule.clone() }).collect()
        };
        let hosts = self.0.iter();
        Self(
            hosts.map(|(host, paths)| (host.clone(), paths.iter().map(|rules| close(host, rules)).collect())).collect(),
        )
    }

    fn closed_union(&self, other: &Self) -> Self {
        let mut hosts = BTreeMap::<_, Vec<_>>::new();
        for (host, rules) in self.paths().chain(other.paths()) {
            hosts.entry(host.clone()).or_default().extend(rules.iter().map(Rule::closed));
        }
        Self(hosts.into_iter().map(|(host, rules)| (host, by_path(rules))).collect())
    }
}

fn by_path(mut rules: Vec<Rule>) -> Arc<[PathRules]> {
    rules.sort_by(|a, b| (&a.path, &a.method).cmp(&(&b.path, &b.method)));
    rules.dedup_by(|a, b| a.path == b.path && a.method == b.method);
    rules.chunk_by(|a, b| a.path == b.path).map(PathRules::from).collect()
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FleetChoice {
    Named(FleetId),
    Unnamed,
    /// The author meant some fleet, and any that we picked would be a guess.
    Unreadable,
}

impl FleetChoice {
    pub(super) fn read(reference: &Lenient<ObjectRef>, findings: &mut Findings) -> Self {
        match reference.get() {
            Some(named) => fleet_reference(named, &"spec.fleet".into(), findings).map_or(Self::Unreadable, Self::Named),
            None if findings.touch("spec.fleet") => Self::Unreadable,
            None => Self::Unnamed,
        }
    }
}

/// Where in the resource its rules are written.
#[derive(Clone, Copy, Debug)]
pub(super) enum Layout {
    Paths,
    Upstream,
    OpenApi,
}

#[derive(Clone, Debug)]
pub struct Route {
    pub rank: Rank,
    pub labels: Labels,
    pub fleet: FleetChoice,
    pub claims: Claims,
    /// It asks for auth that cannot be built, so not even an earlier form of it may serve.
    pub lacks_auth: bool,
    pub findings: Findings,
    layout: Layout,
}

/// A route before its size is checked.
pub(super) struct Draft {
    pub fleet: FleetChoice,
    pub hosts: BTreeSet<Host>,
    pub rules: Vec<Rule>,
    pub lacks_auth: bool,
    pub layout: Layout,
}

impl Route {
    pub(super) fn new(object: &Object, mut draft: Draft, mut findings: Findings) -> Self {
        let matches = draft.hosts.len().saturating_mul(draft.rules.len());
        let bytes = draft.hosts.len().saturating_mul(draft.rules.iter().map(Rule::rendered_size).sum());
        if matches > MAX_MATCHES || bytes > MAX_RENDERED_BYTES {
            let message = format!(
                "its hosts times its operations pass the limit of {MAX_MATCHES} matches or {} MiB of configuration; \
                 use a wildcard host, or split the resource",
                MAX_RENDERED_BYTES >> 20
            );
            findings.invalid::<()>("spec", message);
            draft.rules.clear();
        }
        Self {
            rank: object.rank.clone(),
            labels: object.labels.clone(),
            fleet: draft.fleet,
            claims: Claims::new(draft.hosts, draft.rules),
            lacks_auth: draft.lacks_auth,
            findings,
            layout: draft.layout,
        }
    }

    pub fn closed(&self) -> Self {
        Self { claims: self.claims.closed_where(|_, _| true), ..self.clone() }
    }

    /// With two differing definitions, neither can be trusted to say where requests go.
    pub(super) fn close_with(&mut self, rival: &Self) {
        self.claims = self.claims.closed_union(&rival.claims);
        self.lacks_auth |= rival.lacks_auth;
        if self.fleet != rival.fleet || (self.fleet == FleetChoice::Unnamed && self.labels != rival.labels) {
            self.fleet = FleetChoice::Unreadable;
        }
    }

    pub fn field_of(&self, path: &PathMatch, method: &Method) -> FieldPath {
        match self.layout {
            Layout::Paths => FieldPath::from("spec.paths").key(path.as_str()).key(&method.as_str().to_lowercase()),
            Layout::Upstream => "spec.upstream".into(),
            Layout::OpenApi => "spec.spec".into(),
        }
    }
}
