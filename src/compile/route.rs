//! The compiled form that all kinds of route share.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{fields::reference, ingress::Ingress, shadow};
use crate::{
    api::{
        FieldPath, Findings, Key, Kind, Lenient, Lines, Object, ObjectRef, Rank, gateway::HttpRouteParentRefs,
        ingress::NGINX_PREFIX, policy::REQUIRES_POLICY,
    },
    common::{
        FleetId, Labels, Name,
        text::{printable, quoted},
    },
    ir::{Action, Host, PathRules, Position, Rule, Source},
};

// Every rule is repeated for every host, so without these limits a short manifest could make a huge route table.
const MAX_MATCHES: usize = 100_000;
pub(super) const MAX_RENDERED_BYTES: usize = 64 << 20;

/// A route may name only this many Secrets, because in Kubernetes each needs a watch of its own.
const MAX_SECRETS: usize = 32;

/// The rules of a resource, grouped by host and then by path.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RulesByHost(Arc<[(Host, Arc<[PathRules]>)]>);

impl RulesByHost {
    pub fn of_host(&self, host: &Host) -> Arc<[PathRules]> {
        self.0.binary_search_by_key(&host, |(ours, _)| ours).map(|index| self.0[index].1.clone()).unwrap_or_default()
    }

    fn new(hosts: BTreeSet<Host>, rules: Vec<Rule>) -> Self {
        let paths = by_path(rules);
        Self(hosts.into_iter().map(|host| (host, paths.clone())).collect())
    }

    pub(super) fn of_hosts(by_host: BTreeMap<Host, Vec<Rule>>) -> Self {
        Self(by_host.into_iter().map(|(host, rules)| (host, by_path(rules))).collect())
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

    /// Returns a copy in which each host also has these rules.
    pub fn with_rules(&self, more: &[Rule]) -> Self {
        let extended =
            |paths: &[PathRules]| by_path(paths.iter().flat_map(|it| it.iter()).chain(more).cloned().collect());
        Self(self.0.iter().map(|(host, paths)| (host.clone(), extended(paths))).collect())
    }

    /// Returns a copy in which each rule is replaced by the result of `change`.
    pub fn map(&self, mut change: impl FnMut(&Rule) -> Rule) -> Self {
        let mut hosts: Vec<(Host, Arc<[PathRules]>)> = Vec::with_capacity(self.0.len());
        for (index, (host, paths)) in self.0.iter().enumerate() {
            // The hosts of a route usually share their rules, and go on sharing them.
            let shared = hosts.last().filter(|_| Arc::ptr_eq(paths, &self.0[index - 1].1)).map(|(_, it)| it.clone());
            let changed = || paths.iter().map(|rules| rules.iter().map(&mut change).collect()).collect();
            hosts.push((host.clone(), shared.unwrap_or_else(changed)));
        }
        Self(hosts.into())
    }

    fn closed_union(&self, other: &Self) -> Self {
        let mut hosts = BTreeMap::<_, Vec<_>>::new();
        for (host, rules) in self.paths().chain(other.paths()) {
            hosts.entry(host.clone()).or_default().extend(rules.iter().map(Rule::closed));
        }
        Self::of_hosts(hosts)
    }
}

fn by_path(mut rules: Vec<Rule>) -> Arc<[PathRules]> {
    // Gateway API rules are not grouped: they may share a path and a method, and they are later sorted together with
    // the rules of other routes.
    if rules.first().is_some_and(is_gateway_api_rule) {
        return rules.into_iter().map(|rule| [rule].into()).collect();
    }
    rules.sort_by(|a, b| (&a.path, &a.method).cmp(&(&b.path, &b.method)));
    rules.dedup_by(|a, b| (&a.path, &a.method, &a.conditions) == (&b.path, &b.method, &b.conditions));
    rules.chunk_by(|a, b| a.path == b.path).map(PathRules::from).collect()
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FleetChoice {
    Named(FleetId),
    Unnamed,
    Parents(Arc<[ParentRef]>),
    /// The author meant to name a fleet but the reference is invalid, so any fleet that fleetgate picked would be a
    /// guess.
    Unreadable,
}

impl FleetChoice {
    pub(super) fn read(written: &Lenient<ObjectRef>, findings: &mut Findings) -> Self {
        match written.get() {
            Some(named) => reference(named, "EnvoyFleet", &"spec.fleet".into(), findings)
                .map_or(Self::Unreadable, |name| Self::Named(FleetId(name))),
            None if findings.affect("spec.fleet") => Self::Unreadable,
            None => Self::Unnamed,
        }
    }
}

/// Parses a `hosts` list whose field path is `at`. An absent or empty list means every host.
pub(super) fn hosts(written: &Lenient<Vec<Lenient<String>>>, at: FieldPath, findings: &mut Findings) -> BTreeSet<Host> {
    match written.get().filter(|hosts| !hosts.is_empty()) {
        Some(hosts) => {
            let entries = hosts.iter().enumerate();
            entries.filter_map(|(index, host)| findings.check(at.index(index), host.get()?.parse())).collect()
        }
        // An invalid list gets no default, which would put a route that was meant for one host on every host.
        None if findings.affect(at) => BTreeSet::new(),
        None => BTreeSet::from([Host::any()]),
    }
}

/// A route's reference to a RoutePolicy, without which its rules answer 500.
#[derive(Clone, Debug)]
pub struct PolicyRef {
    pub policy: Key,
    /// An `ExtensionRef` filter attaches the policy to the rule of this index. The annotation attaches nothing, and only
    /// demands that the policy applies.
    pub rule: Option<usize>,
    pub at: FieldPath,
}

#[derive(Clone, Debug)]
pub struct Route {
    pub rank: Rank,
    pub labels: Labels,
    pub fleet: FleetChoice,
    pub by_host: RulesByHost,
    /// The route asks for auth that cannot be built, so not even its last accepted form may serve.
    pub lacks_auth: bool,
    pub policy_refs: Box<[PolicyRef]>,
    /// The rules of an Ingress are built from this when it is planned. Its `by_host` has only the written matches.
    pub ingress: Option<Arc<Ingress>>,
    auth_digest: u64,
    /// This holds how often the key `auth` occurs in the text of the OpenAPI document, and whether the document is
    /// unreadable. If it is, the count is the only sign that an edit added auth.
    auth_mentions: (u16, bool),
    pub findings: Findings,
    document_lines: Lines,
}

/// A route before its size is checked.
pub(super) struct Draft {
    pub fleet: FleetChoice,
    pub hosts: BTreeSet<Host>,
    pub rules: Vec<Rule>,
    pub lacks_auth: bool,
    /// This is the wrapping sum of `kusk::auth::digest` over the route's `auth` blocks.
    pub auth_digest: u64,
    pub policy_refs: Vec<PolicyRef>,
}

impl Route {
    pub(super) fn new(object: &Object, mut draft: Draft, mut findings: Findings) -> Self {
        let matches = draft.hosts.len().saturating_mul(draft.rules.len());
        let bytes = draft.hosts.len().saturating_mul(draft.rules.iter().map(Rule::rendered_size).sum());
        if matches > MAX_MATCHES || bytes > MAX_RENDERED_BYTES {
            let message = format!(
                "the number of hosts times the number of operations exceeds the limit of {MAX_MATCHES} matches or {} \
                 MiB of configuration; use a wildcard host, or split the resource",
                MAX_RENDERED_BYTES >> 20
            );
            findings.invalid::<()>("spec", message);
            draft.rules.clear();
        }
        let secrets: BTreeSet<_> = draft.rules.iter().flat_map(Rule::secrets).filter_map(|it| it.stored_in()).collect();
        if secrets.len() > MAX_SECRETS {
            findings.invalid::<()>(
                "spec",
                format!("the resource names more than {MAX_SECRETS} Secrets; share some, or split the resource"),
            );
            draft.rules = draft.rules.iter().map(Rule::closed).collect();
        }
        for (prefix, regex) in
            shadow::hidden_prefixes(if draft.rules.iter().any(is_gateway_api_rule) { &[] } else { &draft.rules })
        {
            let message = format!(
                "regex {} comes first and matches everything under this path, so no request gets here",
                quoted(regex.shown_path())
            );
            findings.warn_of_unreachable_rule(field_of(prefix), message);
        }
        Self {
            rank: object.rank.clone(),
            labels: object.labels.clone(),
            fleet: draft.fleet,
            by_host: RulesByHost::new(draft.hosts, draft.rules),
            lacks_auth: draft.lacks_auth,
            policy_refs: draft.policy_refs.into_iter().chain(required_policies(object)).collect(),
            ingress: None,
            auth_digest: draft.auth_digest,
            auth_mentions: (0, false),
            findings,

            document_lines: Lines::default(),
        }
    }

    pub fn closed(&self) -> Self {
        Self {
            by_host: self.by_host.map(Rule::closed),
            ingress: self.ingress.as_ref().map(|it| it.closed().into()),
            ..self.clone()
        }
    }

    /// Merges a differing definition of the same resource. Neither can be trusted to say where requests go, so the
    /// rules of both answer 500.
    pub(super) fn close_with(&mut self, duplicate: &Self) {
        self.by_host = self.by_host.closed_union(&duplicate.by_host);
        if let (Some(ours), Some(theirs)) = (&mut self.ingress, &duplicate.ingress) {
            if ours.class != theirs.class {
                self.fleet = FleetChoice::Unreadable;
            }
            Arc::make_mut(ours).close_with(theirs);
        }
        self.lacks_auth |= duplicate.lacks_auth || duplicate.auth_digest != self.auth_digest;
        if self.fleet != duplicate.fleet || (self.fleet == FleetChoice::Unnamed && self.labels != duplicate.labels) {
            self.fleet = FleetChoice::Unreadable;
        }
    }

    /// Records the OpenAPI document's line numbers and how often it mentions `auth`. `lines` is `None` if the document
    /// cannot be read.
    pub(super) fn record_document(&mut self, text: &str, lines: Option<Lines>) {
        let text = text.to_ascii_lowercase();
        let count: usize = ["auth:", "auth\"", "auth'"].into_iter().map(|key| text.matches(key).count()).sum();
        self.auth_mentions = (count.try_into().unwrap_or(u16::MAX), lines.is_none());
        self.document_lines = lines.unwrap_or_default();
    }

    pub fn asks_for_other_auth_than(&self, older: &Self) -> bool {
        let is_new =
            |it: &PolicyRef| !older.policy_refs.iter().any(|old| (&old.policy, old.rule) == (&it.policy, it.rule));
        if self.policy_refs.iter().any(is_new) {
            return true;
        }
        match self.auth_mentions {
            (count, true) => count > older.auth_mentions.0,
            _ => self.auth_digest != 0 && self.auth_digest != older.auth_digest,
        }
    }

    /// Returns the line of an operation within the OpenAPI document, counted from the document's start.
    pub fn document_line(&self, rule: &Rule) -> Option<u32> {
        let Position::Operation { key, .. } = &rule.source.position else { return None };
        self.document_lines.of(&FieldPath::from("paths").key(key).key(&rule.method.as_str().to_lowercase()))
    }
}

/// Reads the annotation `fleetgate.dev/requires-policy`, which lists `NAME` or `NAMESPACE/NAME` with commas between.
fn required_policies(object: &Object) -> impl Iterator<Item = PolicyRef> {
    const MAX_REQUIRED: usize = 64;
    let names = object.required_policies.iter().flat_map(|list| list.splitn(MAX_REQUIRED, ',')).map(str::trim);
    names.map(|name| {
        let (namespace, name) = name.split_once('/').unwrap_or((&object.key().name.namespace, name));
        PolicyRef {
            policy: Key { kind: Kind::RoutePolicy, name: Name::new(&printable(namespace, 63), &printable(name, 253)) },
            rule: None,
            at: FieldPath::from("metadata.annotations").key(REQUIRES_POLICY),
        }
    })
}

#[derive(Clone, Debug, PartialEq)]
pub struct ParentRef {
    /// The parent is a Gateway or a ListenerSet.
    pub key: Key,
    pub index: usize,
    pub written: HttpRouteParentRefs,
}

impl Eq for ParentRef {}

/// Builds the [`Source`] of the rules that are written at this position of the resource.
pub(super) fn source(key: &Key, position: Position) -> Arc<Source> {
    Arc::new(Source { kind: key.kind.as_str(), name: key.name.clone(), position })
}

fn is_gateway_api_rule(rule: &Rule) -> bool {
    matches!(rule.source.position, Position::Rules { .. })
}

/// Returns the path of the field in which a rule was written.
pub fn field_of(rule: &Rule) -> FieldPath {
    let operation = |paths: &str, key| FieldPath::from(paths).key(key).key(&rule.method.as_str().to_lowercase());
    match &rule.source.position {
        Position::Operation { key, .. } => operation("spec.spec.paths", key),
        Position::Paths | Position::Upstream if rule.action == Action::OAuth2Endpoint => "spec.auth".into(),
        Position::Paths => operation("spec.paths", rule.path.as_str()),
        Position::Upstream if rule.route_action().is_some_and(|it| it.is_split) => "spec.upstreams".into(),
        other => field_at(other),
    }
}

/// Returns the path of the field at a position, as far as the position alone tells it.
pub(super) fn field_at(position: &Position) -> FieldPath {
    match position {
        Position::Paths => "spec.paths".into(),
        Position::Upstream => "spec.upstream".into(),
        Position::Operation { .. } | Position::Document => "spec.spec".into(),
        Position::Rules { index, .. } => FieldPath::from("spec.rules").index(*index),
        Position::IngressPath { rule, index, .. } => {
            FieldPath::from("spec.rules").index(*rule).key("http").key("paths").index(*index)
        }
        Position::DefaultBackend => "spec.defaultBackend".into(),
        Position::Annotation(name) => FieldPath::from("metadata.annotations").key(&format!("{NGINX_PREFIX}{name}")),
    }
}
