//! Finds the requests that a change treats differently. Sample requests for the rules are routed through both the old
//! and the new configuration. The result therefore shows not only the edited rule, but also the rules that gain or lose
//! its requests.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::{
    change::{ChangeKind, RequestChange, ResourceChange},
    effect::{effect, lost_guards},
    host::HostChanges,
    probe::ComparedHost,
    values::value_changes,
};
use crate::{
    api::Reason,
    inspect::{
        patterns::Patterns,
        proto::{Condition, ExplainRequest, Resource, Routing, Table, matching, role},
        request::Request,
        router::Router,
        sample,
        secrecy::{REDACTED, is_secret, without_secret_parameters},
    },
    ir::AUTHORITY_HEADER,
};

pub struct Sides<'a> {
    routings: [&'a Routing; 2],
    old: BTreeMap<&'a str, Router<'a>>,
    new: BTreeMap<&'a str, Router<'a>>,
    moved: Vec<&'a ResourceChange>,
    /// These routes newly lose a conflict.
    displaced: Vec<&'a Resource>,
    patterns: &'a Patterns,
}

impl<'a> Sides<'a> {
    pub fn new(routings: [&'a Routing; 2], resources: &'a [ResourceChange], patterns: &'a Patterns) -> Self {
        let [old, new] = routings
            .map(|it| it.fleets.iter().map(|fleet| (fleet.id.as_str(), Router::new(fleet, patterns))).collect());
        let moved = resources.iter().filter(|it| it.change == ChangeKind::Moved).collect();
        let displaced = resources.iter().filter(|it| it.reason == Reason::RouteConflict.as_str());
        Self { routings, old, new, moved, displaced: displaced.map(|it| &it.resource).collect(), patterns }
    }

    /// Also returns the hosts on which too many rules overlap to try them all.
    pub fn changes_on(&self, fleet: &str) -> (Vec<RequestChange>, Vec<String>) {
        let routers = [self.old.get(fleet), self.new.get(fleet)];
        let (mut changes, mut unfinished) = (Vec::new(), Vec::new());
        for (port, entry) in self.entries(routers) {
            let found = HostChanges::of(ComparedHost { routers, port, entry: &entry }, self.patterns);
            changes.extend(found.changes);
            unfinished.extend((!found.is_complete).then_some(entry));
        }
        changes.extend(layer_4_changes(routers));
        for change in &mut changes {
            if change.before.is_none() {
                self.compare_with_former_fleet(change);
            }
            change.taken_by = change.taken_by.take().or_else(|| self.taker_of_detached_route(change, fleet));
            if let Some((before, after)) = change.before.as_ref().zip(change.after.as_ref()) {
                change.values = value_changes(self.routings, [before, after]);
            }
            change.example.fleet = fleet.to_owned();
            hide_secrets(change);
        }
        (changes, unfinished)
    }

    /// Returns a hostname or a wildcard for each group of names that both configurations treat alike, with its port.
    fn entries(&self, routers: [Option<&Router>; 2]) -> BTreeSet<(u32, String)> {
        let [old, new] = routers.map(|it| it.map_or(&[][..], |it| &it.fleet.tables));
        let mut entries = BTreeSet::new();
        for table in old.iter().chain(new) {
            let secure = table.entrances.iter().map(|it| &it.server_name).filter(|name| !name.is_empty());
            entries.extend(table.hosts.iter().map(|it| &it.name).chain(secure).map(|it| (table.port, it.clone())));
        }
        // A name such as `a.b.test` moves between `a.*` and `*.test` when one of them comes or goes.
        let [old_wildcards, new_wildcards] = [old, new].map(wildcards);
        for (port, edited) in old_wildcards.symmetric_difference(&new_wildcards) {
            for (_, other) in old_wildcards.union(&new_wildcards).filter(|(other, _)| other == port) {
                let joined =
                    |start: &str, end: &str| Some(format!("{}*{}", start.strip_suffix('*')?, end.strip_prefix('*')?));
                entries.extend(joined(edited, other).or_else(|| joined(other, edited)).map(|it| (*port, it)));
            }
        }
        // A wildcard host may redirect or check only some of its names.
        let [old_names, new_names] = [old, new].map(names_of_pre_routes);
        for (port, condition, _) in old_names.symmetric_difference(&new_names) {
            let name = sample::text_for(&condition.value, 0).to_ascii_lowercase();
            let below = Some(format!("*.{name}")).filter(|it| self.patterns.holds(condition, [&sample::name(it)]));
            entries.extend(below.into_iter().chain([name]).map(|it| (*port, it)));
        }
        entries
    }

    /// Checks whether a route has lost auth by moving from another fleet.
    fn compare_with_former_fleet(&self, change: &mut RequestChange) {
        let (Some(after), Ok(request)) = (&change.after, Request::parse(&change.example)) else { return };
        let moved = self.moved.iter().filter(|it| after.resource.as_ref() == Some(&it.resource));
        let mut former = moved.flat_map(|it| &it.fleets_before).filter_map(|id| self.old.get(id.as_str()));
        let before = former.find_map(|it| effect(it, &it.trace(&request)));
        (change.removed_auth, change.loosened_guards) = lost_guards(before.as_ref(), Some(after));
    }

    /// A Gateway keeps no rule of a route that has lost a hostname or a whole listener to another route.
    fn taker_of_detached_route(&self, change: &RequestChange, fleet: &str) -> Option<Resource> {
        let [Some(former), Some(later)] = change.resources() else { return None };
        let is_on_fleet = |side: usize, it| {
            self.routings[side].placement(it).is_some_and(|it| it.fleets.iter().any(|it| it == fleet))
        };
        let has_lost_listener = || change.target.is_empty() && is_on_fleet(1, former) && !is_on_fleet(0, later);
        (former != later && (self.displaced.contains(&former) || has_lost_listener())).then(|| later.clone())
    }
}

fn wildcards(tables: &[Table]) -> BTreeSet<(u32, &str)> {
    let hosts = tables.iter().flat_map(|table| table.hosts.iter().map(|host| (table.port, host.name.as_str())));
    hosts.filter(|(_, name)| name.contains('*') && *name != "*").collect()
}

/// Returns each condition by which a pre-route selects hostnames, between its port and what the pre-route does.
fn names_of_pre_routes(tables: &[Table]) -> HashSet<(u32, &Condition, &str)> {
    let mut all = HashSet::new();
    for table in tables {
        for rule in table.hosts.iter().flat_map(|it| &it.rules).filter(|it| it.role == role::PRE_ROUTE) {
            let names = rule.headers.iter().filter(|it| it.name == AUTHORITY_HEADER && it.kind == matching::REGEX);
            all.extend(names.filter(|it| !it.is_negated).map(|it| (table.port, it, rule.summary())));
        }
    }
    all
}

fn layer_4_changes(routers: [Option<&Router>; 2]) -> impl Iterator<Item = RequestChange> {
    let listeners = routers.into_iter().flatten().flat_map(|it| &it.fleet.layer_4_listeners);
    let examples: BTreeMap<_, _> = listeners.map(|it| ((it.port, &it.scheme), sample::for_listener(it))).collect();
    examples.into_iter().filter_map(move |((port, _), example)| {
        let request = Request::parse(&example).ok()?;
        let [before, after] = routers.map(|router| effect(router?, &router?.trace(&request)));
        (before != after).then(|| RequestChange {
            scheme: request.layer_4.unwrap_or_default(),
            port,
            source: routers[1].and_then(|it| it.trace(&request).rule?.source.clone()),
            ..RequestChange::between(before, after, example)
        })
    })
}

/// Hides the secrets that a match, a rewrite or a redirect may hold, since a diff is often posted for others to read.
fn hide_secrets(change: &mut RequestChange) {
    let policies = change.before.iter_mut().chain(&mut change.after).flat_map(|it| &mut it.policies);
    policies.for_each(|it| it.hide_secrets());
    let ExplainRequest { url, headers, .. } = &mut change.example;
    for header in headers {
        if let Some((name, _)) = header.split_once(": ").filter(|(name, value)| is_secret(name, value)) {
            *header = format!("{name}: {REDACTED}");
        }
    }
    let mut texts = vec![url];
    for action in change.before.iter_mut().chain(&mut change.after).map(|it| &mut it.action) {
        texts.extend(action.upstreams.iter_mut().flat_map(|it| &mut it.rewrite).map(|it| &mut it.substitution));
        if let Some(redirect) = &mut action.redirect {
            texts.extend([&mut action.summary, &mut redirect.path, &mut redirect.location]);
            texts.extend(redirect.rewrite.as_mut().map(|it| &mut it.substitution));
        }
    }
    texts.into_iter().for_each(|text| *text = without_secret_parameters(text));
}
