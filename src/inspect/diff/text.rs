//! Describes a diff in lines of text.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Diff, FleetDiff,
    change::{Change, ChangeKind, RequestChange, ResourceChange, ValueChange},
    effect::Effect,
};
use crate::{
    common::text::{counted, on_one_line},
    inspect::proto::{self, Policy, Resource, Source},
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Error,
    Warning,
    Notice,
}

/// One finding of a diff.
pub struct Entry<'a> {
    pub severity: Severity,
    pub lines: Vec<String>,
    /// The finding is about this resource and, if it is known, about this rule of it.
    pub resource: Option<&'a Resource>,
    pub source: Option<&'a Source>,
}

impl Entry<'_> {
    fn new(severity: Severity, lines: impl IntoIterator<Item = String>) -> Self {
        Self { severity, lines: lines.into_iter().map(|it| on_one_line(&it)).collect(), resource: None, source: None }
    }
}

impl Diff {
    pub fn summary(&self) -> String {
        if self.is_empty() {
            return "No request is routed differently, and no connection drains.".to_owned();
        }
        let requests = || self.fleets.iter().flat_map(|fleet| &fleet.requests);
        let count = |change| requests().filter(|it| it.change == change).count();
        let without_auth = requests().filter(|it| !it.removed_auth.is_empty()).count();
        let loosened = requests().filter(|it| !it.loosened_guards.is_empty()).count();
        let refused =
            self.resources.iter().filter(|it| matches!(it.change, ChangeKind::Ambiguous | ChangeKind::Refused)).count();
        let taken_from: BTreeSet<_> = requests()
            .filter(|it| it.taken_by.is_some())
            .filter_map(|it| Some(it.resources()[0]?.to_string()))
            .collect();
        let parts = [
            Some(format!(
                "Routes: {} gained, {} lost, {} changed.",
                count(Change::Added),
                count(Change::Removed),
                count(Change::Changed)
            )),
            (without_auth > 0).then(|| format!("AUTH IS REMOVED from {without_auth} of them.")),
            (loosened > 0).then(|| format!("A GUARD IS REMOVED OR LOOSENED on {loosened} of them.")),
            (!taken_from.is_empty())
                .then(|| format!("TRAFFIC IS TAKEN from {}.", counted(taken_from.len(), "serving route"))),
            (refused > 0).then(|| format!("{} newly refused.", counted(refused, "resource"))),
            Some(
                if self.fleets.iter().all(|it| it.drains.is_empty()) {
                    "No connection drains."
                } else {
                    "Connections drain."
                }
                .to_owned(),
            ),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    /// Returns the findings under their headings, which are `Resources` and one for each fleet.
    pub fn sections(&self) -> Vec<(String, Vec<Entry<'_>>)> {
        let resources = self.resources.iter().map(|it| {
            let severity = if it.reason.is_empty() { Severity::Notice } else { Severity::Error };
            Entry { resource: Some(&it.resource), ..Entry::new(severity, resource(it)) }
        });
        let resources = (!self.resources.is_empty()).then(|| ("Resources".to_owned(), resources.collect()));
        let fleets = self.fleets.iter().map(|fleet| {
            let change = match fleet.change {
                Change::Added => " (new)",
                Change::Removed => " (removed)",
                Change::Changed => "",
            };
            (on_one_line(&format!("Fleet {}{change}", fleet.id)), entries(fleet))
        });
        resources.into_iter().chain(fleets).collect()
    }

    pub fn lines(&self) -> Vec<String> {
        let sections = self.sections().into_iter().flat_map(|(heading, entries)| {
            [heading].into_iter().chain(entries.into_iter().flat_map(|it| it.lines)).chain([String::new()])
        });
        sections.collect()
    }
}

/// Lists a fleet's findings, with those that need attention first.
fn entries(FleetDiff { requests, settings, drains, unfinished_hosts, .. }: &FleetDiff) -> Vec<Entry<'_>> {
    let (less_guarded, others): (Vec<_>, Vec<_>) = requests.iter().partition(|it| it.is_less_guarded());
    let mut all: Vec<_> = less_guarded.into_iter().map(|it| about(it, Severity::Warning, request(it))).collect();
    let mut takeovers = BTreeMap::new();
    for change in requests {
        if let Some((taker, former)) = change.taken_by.as_ref().zip(change.resources()[0]) {
            takeovers.entry(format!("! {taker} TAKES TRAFFIC from {former}")).or_insert(change);
        }
    }
    all.extend(takeovers.into_iter().map(|(heading, it)| Entry {
        resource: it.taken_by.as_ref(),
        ..about(it, Severity::Warning, vec![format!("{heading}, such as {}", matched_requests(it))])
    }));
    let drains = drains.iter().map(|it| format!("! port {} drains {}: {}", it.port, it.connections, it.cause));
    let unfinished = unfinished_hosts.iter().map(|host| {
        format!("! more requests may move between the rules of {host}, since too many of them overlap to try each pair")
    });
    all.extend(drains.chain(unfinished).map(|it| Entry::new(Severity::Warning, [it])));
    all.extend(settings.iter().map(|it| Entry::new(Severity::Notice, [format!("~ {it}")])));
    all.extend(others.into_iter().map(|it| about(it, Severity::Notice, request(it))));
    all
}

fn about(change: &RequestChange, severity: Severity, lines: Vec<String>) -> Entry<'_> {
    let [former, later] = change.resources();
    Entry { resource: later.or(former), source: change.source.as_ref(), ..Entry::new(severity, lines) }
}

fn resource(it: &ResourceChange) -> Vec<String> {
    let (before, after) = (it.fleets_before.join(", "), it.fleets_after.join(", "));
    let leaves = if before.is_empty() || !after.is_empty() { String::new() } else { format!(", and leaves {before}") };
    let heading = match it.change {
        ChangeKind::Moved => format!("~ {} moves from {before} to {after}", it.resource),
        ChangeKind::Ambiguous => format!("! {} becomes ambiguous{leaves}", it.resource),
        ChangeKind::Refused => format!("! {} is refused ({}){leaves}", it.resource, it.reason),
        ChangeKind::Accepted => format!("+ {} is no longer refused", it.resource),
    };
    [heading].into_iter().chain((!it.message.is_empty()).then(|| format!("    {}", it.message))).collect()
}

fn matched_requests(it: &RequestChange) -> String {
    let scheme = if it.scheme.is_empty() { String::new() } else { format!("{}://", it.scheme) };
    let port = if it.port == 0 { String::new() } else { format!(":{}", it.port) };
    let what = if it.target.is_empty() {
        match it.scheme {
            "tcp" => "connections",
            "udp" => "datagrams",
            _ => "TLS connections",
        }
        .to_owned()
    } else if (1..it.methods.len()).contains(&it.spared_methods.len()) {
        format!("ANY except {} {}", proto::methods(&it.spared_methods), it.target)
    } else {
        format!("{} {}", proto::methods(&it.methods), it.target)
    };
    format!("{what} on {scheme}{}{port}", it.host)
}

fn request(it: &RequestChange) -> Vec<String> {
    let requests = matched_requests(it);
    let mut lines = match (&it.before, &it.after) {
        _ if it.is_only_match_edited => {
            vec![
                format!("~ {requests}"),
                "    its match is edited, and no sample request is routed differently".to_owned(),
            ]
        }
        (Some(before), Some(after)) => {
            vec![
                format!("~ {requests}"),
                format!("    was {}", effect(before, Some(after))),
                format!("    now {}", effect(after, Some(before))),
            ]
        }
        (Some(lost), None) => vec![format!("- {requests}"), format!("    was {}", effect(lost, None))],
        (None, gained) => [format!("+ {requests}")]
            .into_iter()
            .chain(gained.iter().map(|it| format!("    now {}", effect(it, None))))
            .collect(),
    };
    lines.extend(it.values.iter().map(|ValueChange { policy, name, before, after }| {
        format!("    {policy}{}{name}: {before} -> {after}", if policy.is_empty() { "" } else { ", " })
    }));
    if it.is_partial && !it.is_only_match_edited {
        let headers = it.example.headers.iter().map(|header| format!(", with {header}"));
        lines.insert(1, format!("    only some requests, such as {}{}", it.example.url, headers.collect::<String>()));
    }
    if it.is_less_guarded() {
        let losses = [("AUTH REMOVED", &it.removed_auth), ("GUARD REMOVED OR LOOSENED", &it.loosened_guards)];
        let losses = losses
            .into_iter()
            .filter(|(_, kinds)| !kinds.is_empty())
            .map(|(what, kinds)| format!("{what} ({})", kinds.join(", ")));
        lines[0] = format!("! {}: {requests}", losses.collect::<Vec<_>>().join(", "));
    }
    lines
}

/// Describes an effect. If `other` is given, the description details what differs from it.
fn effect(it: &Effect, other: Option<&Effect>) -> String {
    let owner = it.resource.as_ref().map(|resource| format!("{resource}: ")).unwrap_or_default();
    let policy = |policy: &Policy| match other.map(|other| &other.policies) {
        Some(theirs) if theirs.contains(policy) => policy.kind.clone(),
        Some(theirs) if theirs.iter().any(|it| Policy { source: policy.source.clone(), ..it.clone() } == *policy) => {
            format!("{} (from {})", policy.kind, if policy.source.is_empty() { "the route" } else { &policy.source })
        }
        Some(theirs) if theirs.iter().any(|it| (&it.kind, &it.summary) == (&policy.kind, &policy.summary)) => {
            policy.kind.clone()
        }
        Some(_) => format!("{} ({})", policy.kind, policy.summary),
        None => policy.kind.clone(),
    };
    let upstreams = it.action.upstreams.iter();
    let rewrites = upstreams
        .clone()
        .filter_map(|it| it.rewrite.as_ref())
        .chain(it.action.redirect.iter().filter_map(|it| it.rewrite.as_ref()));
    let mut details: Vec<_> = rewrites.map(|it| format!("rewrite {} to {}", it.pattern, it.substitution)).collect();
    details.extend(upstreams.filter(|it| !it.host.is_empty()).map(|it| format!("Host {}", it.host)));
    details.dedup();
    if let Some(other) = other.map(|it| &it.action).filter(|other| other.kind == it.action.kind) {
        if other.summary == it.action.summary && clusters(other) != clusters(&it.action) {
            details.extend(clusters(&it.action));
        }
        let [ours, theirs] = [&it.action, other].map(|it| it.redirect.as_ref().map(redirect));
        details.extend(ours.filter(|it| Some(it) != theirs.as_ref()));
        details.extend((it.action.refuses_websocket && !other.refuses_websocket).then(|| "no websocket".to_owned()));
    }
    details.extend(it.policies.iter().map(policy));
    [format!("{owner}{}", it.action.summary)].into_iter().chain(details).collect::<Vec<_>>().join("; ")
}

/// A cluster's name lists its settings. The parts that are hashes are left out, since policies and values show those.
fn clusters(action: &proto::Action) -> Vec<String> {
    let is_readable = |part: &&str| !part.starts_with("options=") && !part.starts_with("policy=");
    let names = action.upstreams.iter().map(|it| it.cluster.split('+').filter(is_readable).collect::<Vec<_>>());
    names.map(|parts| format!("cluster {}", parts.join("+"))).collect()
}

fn redirect(it: &proto::Redirect) -> String {
    let port = if it.port == 0 { "the same port".to_owned() } else { format!("port {}", it.port) };
    let public = it.public.iter().map(|it| {
        let host = if it.host.is_empty() { "HOST" } else { &it.host };
        format!(", publicly http://{host}{} and https://{host}{}", it.http_port, it.https_port)
    });
    format!("{port}, {} the query{}", if it.strips_query { "without" } else { "with" }, public.collect::<String>())
}
