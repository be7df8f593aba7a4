//! Finds the requests that a change treats differently. Sample requests for the rules are routed through both the old
//! and the new configuration. The result therefore shows not only the edited rule, but also the rules that gain or lose
//! its requests.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    hash::Hash,
};

use prost::Message;
use serde::Serialize;

use super::{Change, ChangeKind, ResourceChange};
use crate::inspect::{
    outcome::outcome,
    patterns::Patterns,
    proto::{Action, Entrance, ExplainRequest, Policy, Resource, Routing, Rule, VirtualHost, action, policy, role},
    request::Request,
    router::{Router, Trace, entrances_for},
    sample,
};

/// This pseudo-method stands for the methods that no rule of a host names.
const OTHER_METHOD: &str = "OTHER";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RequestChange {
    pub change: Change,
    /// The affected methods, or none if all are affected. `OTHER` stands for those that no rule of the host names.
    pub methods: Vec<String>,
    /// The affected scheme. It is empty if the change applies to every scheme that the host has.
    pub scheme: &'static str,
    pub host: String,
    /// The port of a Gateway's listener, or 0 for an EnvoyFleet.
    pub port: u32,
    /// The path and the conditions that the rule matches.
    pub target: String,
    pub example: ExplainRequest,
    /// Whether only some of the matching requests are affected, such as the example. If `before` equals `after`, the
    /// match was edited but no sample shows which requests that affects.
    pub is_partial: bool,
    pub before: Option<Effect>,
    pub after: Option<Effect>,
    /// The kinds of auth that these requests needed before the change and no longer need.
    pub removed_auth: Vec<String>,
    /// The kinds of the other guards that are removed, and of the guards that may now admit more. A guard whose Secret or
    /// provider changes counts too.
    pub loosened_guards: Vec<String>,
}

impl RequestChange {
    fn opens_a_target(&self) -> bool {
        let mut policies = self.after.iter().flat_map(|it| &it.policies);
        self.is_less_guarded() && policies.any(|it| it.kind == policy::OPEN)
    }

    pub fn is_less_guarded(&self) -> bool {
        !self.removed_auth.is_empty() || !self.loosened_guards.is_empty()
    }
}

#[derive(Clone, PartialEq, Serialize)]
pub struct Effect {
    pub resource: Option<Resource>,
    pub action: Action,
    pub policies: Vec<Policy>,
}

pub struct Sides<'a> {
    old: BTreeMap<&'a str, Router<'a>>,
    new: BTreeMap<&'a str, Router<'a>>,
    moved: Vec<(Resource, Vec<String>)>,
}

/// One hostname on one port, as the old and the new configuration serve it.
struct ComparedHost<'s, 'a> {
    routers: [Option<&'s Router<'a>>; 2],
    port: u32,
    entry: &'a str,
}

impl<'a> Sides<'a> {
    pub fn new(old: &'a Routing, new: &'a Routing, resources: &[ResourceChange], patterns: &'a Patterns) -> Self {
        let [old, new] = [old, new]
            .map(|it| it.fleets.iter().map(|fleet| (fleet.id.as_str(), Router::new(fleet, patterns))).collect());
        let moved = resources.iter().filter(|it| it.change == ChangeKind::Moved);
        Self { old, new, moved: moved.map(|it| (it.resource.clone(), it.fleets_before.clone())).collect() }
    }

    pub fn changes_on(&self, fleet: &str) -> Vec<RequestChange> {
        let routers = [self.old.get(fleet), self.new.get(fleet)];
        let tables = routers.iter().flatten().flat_map(|router| &router.fleet.tables);
        let entries = tables.flat_map(|table| {
            let secure = table.entrances.iter().map(|it| &it.server_name).filter(|name| !name.is_empty());
            table.hosts.iter().map(|it| &it.name).chain(secure).map(|name| (table.port, name.as_str()))
        });
        let hosts =
            entries.collect::<BTreeSet<_>>().into_iter().map(|(port, entry)| ComparedHost { routers, port, entry });
        let mut changes: Vec<_> = hosts.flat_map(|host| host.changes()).chain(layer_4_changes(routers)).collect();
        changes.iter_mut().filter(|it| it.before.is_none()).for_each(|it| self.compare_with_former_fleet(it));
        changes.iter_mut().for_each(|it| it.example.fleet = fleet.to_owned());
        changes
    }

    /// Checks whether a route has lost auth by moving from another fleet.
    fn compare_with_former_fleet(&self, change: &mut RequestChange) {
        let (Some(after), Ok(request)) = (&change.after, Request::parse(&change.example)) else { return };
        let former =
            self.moved.iter().filter(|(it, _)| after.resource.as_ref() == Some(it)).flat_map(|(_, fleets)| fleets);
        let before = former.filter_map(|id| self.old.get(id.as_str())).find_map(|it| effect(it, &it.trace(&request)));
        (change.removed_auth, change.loosened_guards) = lost_guards(before.as_ref(), Some(after));
    }
}

fn layer_4_changes(routers: [Option<&Router>; 2]) -> impl Iterator<Item = RequestChange> {
    let listeners = routers.into_iter().flatten().flat_map(|it| &it.fleet.layer_4_listeners);
    let examples: BTreeMap<_, _> = listeners.map(|it| ((it.port, &it.scheme), sample::for_listener(it))).collect();
    examples.into_iter().filter_map(move |((port, _), example)| {
        let request = Request::parse(&example).ok()?;
        let [before, after] = routers.map(|router| effect(router?, &router?.trace(&request)));
        let (removed_auth, loosened_guards) = lost_guards(before.as_ref(), after.as_ref());
        (before != after).then(|| RequestChange {
            change: Change::between(before.is_some(), after.is_some()),
            methods: Vec::new(),
            scheme: request.layer_4.unwrap_or_default(),
            host: "*".to_owned(),
            port,
            target: String::new(),
            example,
            is_partial: false,
            before,
            after,
            removed_auth,
            loosened_guards,
        })
    })
}

impl<'a> ComparedHost<'_, 'a> {
    fn hosts(&self) -> [Option<&'a VirtualHost>; 2] {
        self.routers.map(|router| router?.host(self.port, &sample::name(self.entry)))
    }

    /// Returns the entrances for plain HTTP and for TLS, in the old and in the new configuration.
    fn entrances(&self) -> [[Option<&'a Entrance>; 2]; 2] {
        let name = sample::name(self.entry);
        self.routers.map(|router| {
            let table = router.and_then(|it| it.fleet.tables.iter().find(|table| table.port == self.port));
            table.map(|it| entrances_for(it, &name)).unwrap_or_default()
        })
    }

    fn changes(&self) -> Vec<RequestChange> {
        let served = |host: Option<&'a VirtualHost>| -> Vec<_> {
            host.iter()
                .flat_map(|it| &it.rules)
                .filter(|it| it.role != role::CONFLICT_LOSER)
                .map(|it| (fingerprint(it), it))
                .collect()
        };
        let ([old, new], entrances) = (self.hosts().map(served), self.entrances());
        let [old_entrances, new_entrances] = entrances
            .map(|side| side.map(|it| it.map(|it| (&it.mark, &it.client_check, it.rule.as_ref().map(fingerprint)))));
        let [old_keys, new_keys] = [&old, &new].map(|rules| rules.iter().map(|(key, _)| key).collect::<HashSet<_>>());
        let is_common = |key: &&Vec<u8>| old_keys.contains(key) && new_keys.contains(key);
        let [old_order, new_order] =
            [&old, &new].map(|rules| rules.iter().map(|(key, _)| key).filter(is_common).collect::<Vec<_>>());
        let edited: Vec<_> =
            old.iter().chain(&new).filter(|(key, _)| !is_common(&key)).map(|(_, rule)| *rule).collect();
        let affects_all = old_entrances != new_entrances
            || old_order != new_order
            || edited.iter().any(|it| it.role == role::PRE_ROUTE);
        if edited.is_empty() && !affects_all {
            return Vec::new();
        }

        let schemes: Vec<_> = [false, true]
            .into_iter()
            .filter(|it| entrances.iter().any(|side| side[usize::from(*it)].is_some()))
            .collect();
        let named: BTreeSet<_> =
            old.iter().chain(&new).filter(|(_, it)| it.is_written()).flat_map(|(_, it)| &it.methods).collect();
        let of_tls = entrances.iter().filter_map(|side| side[1]?.rule.as_ref()).map(|rule| (true, rule));
        let of_hosts =
            old.iter().chain(new.iter().filter(|(key, _)| !is_common(&key))).filter(|(_, it)| it.is_written());
        let mut found = MergedChanges::default();
        let [old_matches, new_matches] =
            [&old, &new].map(|rules| rules.iter().map(|(_, it)| match_key(it)).collect::<HashSet<_>>());
        let may_lose_a_guard = old.iter().flat_map(|(_, it)| &it.policies).any(Policy::is_guard);
        for (is_edited, rule) in of_hosts.map(|(key, rule)| (affects_all || !is_common(&key), *rule)).chain(of_tls) {
            let methods: Vec<_> = match &rule.methods[..] {
                [] if rule.path.is_none() => vec![OTHER_METHOD],
                [] => [OTHER_METHOD].into_iter().chain(named.iter().map(|it| it.as_str())).collect(),
                own => own.iter().map(String::as_str).collect(),
            };
            let is_new_match = !old_matches.contains(&match_key(rule)) || !new_matches.contains(&match_key(rule));
            let has_new_regex = is_new_match && sample::has_regex(rule);
            for (is_https, method) in schemes.iter().flat_map(|it| methods.iter().map(move |method| (*it, *method))) {
                let probe = Probe { host: self, rule, is_https, method, edited: (!is_edited).then_some(&edited) };
                let changed = probe.by_samples(has_new_regex, may_lose_a_guard);
                changed.into_iter().chain(probe.by_open_targets()).for_each(|change| found.add(change));
            }
        }
        found.finish(schemes.len(), named.len() + 1)
    }
}

/// The sample requests of one rule, for one scheme and one method.
struct Probe<'p> {
    host: &'p ComparedHost<'p, 'p>,
    rule: &'p Rule,
    is_https: bool,
    method: &'p str,
    /// The host's edited rules, if `rule` itself is unchanged. Only the samples that one of them matches are then
    /// compared.
    edited: Option<&'p Vec<&'p Rule>>,
}

impl Probe<'_> {
    fn origin(&self) -> String {
        sample::origin(self.is_https, self.host.entry, self.host.port)
    }

    /// Returns one change for each distinct way in which the samples are treated differently.
    fn by_samples(&self, has_new_regex: bool, may_lose_a_guard: bool) -> Vec<RequestChange> {
        let (origin, mut asked, mut seen) = (self.origin(), HashSet::new(), Vec::<RequestChange>::new());
        let differs = |it: &RequestChange| it.before != it.after;
        for variant in 0..if has_new_regex { sample::FINE_VARIANTS } else { sample::VARIANTS } {
            if variant >= sample::VARIANTS && !may_lose_a_guard && seen.iter().any(differs) {
                break;
            }
            let example = sample::request(&origin, self.rule, self.method, variant);
            let is_new = asked.insert((example.url.clone(), example.headers.clone()));
            let change = is_new.then(|| self.compare(example)).flatten().filter(|it| !it.opens_a_target());
            seen.extend(
                change.filter(|new| seen.iter().all(|it| (&it.before, &it.after) != (&new.before, &new.after))),
            );
        }
        let is_partial = seen.len() > 1 || !seen.iter().any(differs);
        if seen.iter().any(differs) || !has_new_regex {
            seen.retain(differs);
        } else {
            seen.truncate(1);
            seen.retain(|it| it.before.is_some());
        }
        seen.into_iter().map(|it| RequestChange { is_partial, ..it }).collect()
    }

    /// Returns a change for each path that loses a guard because that guard exempts it.
    fn by_open_targets(&self) -> impl Iterator<Item = RequestChange> {
        let exempt = self
            .rule
            .policies
            .iter()
            .flat_map(|it| it.guard.iter().flat_map(|it| &it.exempt_paths).chain(&it.open_targets));
        exempt.collect::<BTreeSet<_>>().into_iter().filter_map(|target| {
            let is_prefix =
                target.ends_with('/') && self.rule.policies.iter().all(|it| !it.open_targets.contains(target));
            let example = sample::request("", self.rule, self.method, 0);
            let change = self.compare(ExplainRequest { url: self.origin() + target, ..example })?;
            change
                .opens_a_target()
                .then(|| RequestChange { target: format!("{target}{}", if is_prefix { "*" } else { "" }), ..change })
        })
    }

    /// Routes a request through both configurations. Returns `None` if the request says nothing about this rule.
    fn compare(&self, example: ExplainRequest) -> Option<RequestChange> {
        let Self { host, rule, method, .. } = *self;
        let any_router = host.routers.iter().flatten().next()?;
        let request = Request { port: Some(host.port), ..Request::parse(&example).ok()? };
        if self.edited.is_some_and(|rules| !rules.iter().any(|it| any_router.matches(it, &request))) {
            return None;
        }
        let traces = host.routers.map(|router| router.map(|it| (it, it.trace(&request))));
        // If a narrower rule gets this sample in both configurations, it is compared when that rule is probed.
        let is_relevant = |it: &Rule| {
            it.role == role::PRE_ROUTE
                || (&it.path, &it.headers, &it.queries) == (&rule.path, &rule.headers, &rule.queries)
        };
        traces.iter().flatten().any(|(_, trace)| trace.rule.is_some_and(is_relevant)).then_some(())?;
        let [before, after] = traces.map(|it| it.and_then(|(router, trace)| effect(router, &trace)));
        let (removed_auth, loosened_guards) = lost_guards(before.as_ref(), after.as_ref());
        Some(RequestChange {
            change: Change::between(before.is_some(), after.is_some()),
            methods: vec![method.to_owned()],
            scheme: if self.is_https { "https" } else { "http" },
            host: host.entry.to_owned(),
            port: host.port,
            target: rule.target(),
            example: ExplainRequest {
                method: if method == OTHER_METHOD { "GET" } else { method }.to_owned(),
                ..example
            },
            is_partial: false,
            removed_auth,
            loosened_guards,
            before,
            after,
        })
    }
}

/// The changes of one hostname and port. Changes that differ only in their method or scheme are merged.
#[derive(Default)]
struct MergedChanges(BTreeMap<String, Vec<RequestChange>>);

impl MergedChanges {
    fn add(&mut self, change: RequestChange) {
        let siblings = self.0.entry(change.target.clone()).or_default();
        match siblings
            .iter_mut()
            .find(|it| it.scheme == change.scheme && (&it.before, &it.after) == (&change.before, &change.after))
        {
            Some(same) => same.methods.extend(change.methods),
            None => siblings.push(change),
        }
    }

    /// Returns the merged changes. `schemes` and `methods` are how many of each were tried.
    fn finish(self, schemes: usize, methods: usize) -> Vec<RequestChange> {
        let mut all = Vec::new();
        for mut siblings in self.0.into_values() {
            // A narrowed template has the same target before and after, and the old form's samples show the whole
            // change.
            if siblings.iter().any(|it| it.before != it.after) {
                siblings.retain(|it| it.before != it.after);
            }
            let mut kept = Vec::<RequestChange>::new();
            for mut change in siblings {
                change.methods.sort();
                change.methods.dedup();
                if change.methods.len() == methods || change.target.is_empty() {
                    change.methods.clear();
                }
                match kept
                    .iter_mut()
                    .find(|it| (&it.methods, &it.before, &it.after) == (&change.methods, &change.before, &change.after))
                {
                    Some(other_scheme) => other_scheme.scheme = "",
                    None => kept.push(RequestChange { scheme: if schemes > 1 { change.scheme } else { "" }, ..change }),
                }
            }
            all.extend(kept);
        }
        all
    }
}

/// Returns a key for what a rule matches, which ignores the names of a template's parameters.
fn match_key(rule: &Rule) -> impl Eq + Hash {
    let path = rule.path.as_ref().map(|it| (&it.kind, if it.pattern.is_empty() { &it.text } else { &it.pattern }));
    (path, &rule.headers, &rule.queries)
}

/// Encodes the whole rule except for where it is written.
fn fingerprint(rule: &Rule) -> Vec<u8> {
    Rule { source: None, ..rule.clone() }.encode_to_vec()
}

/// Returns what happens to the traced request, or `None` if no route gets it.
fn effect(router: &Router, trace: &Trace) -> Option<Effect> {
    let rule = trace.rule.filter(|it| !it.is_hidden())?;
    let action = rule.action.clone()?;
    Some(Effect { resource: rule.resource.clone(), action, policies: outcome(trace, router.patterns).policies })
}

/// Returns the kinds of auth that are removed, and the kinds of the other guards that are removed or loosened.
fn lost_guards(before: Option<&Effect>, after: Option<&Effect>) -> (Vec<String>, Vec<String>) {
    let Some(after) =
        after.filter(|it| [action::FORWARD, action::MOCK, action::RESPOND].contains(&it.action.kind.as_str()))
    else {
        return Default::default();
    };
    let (mut removed, mut loosened) = (Vec::new(), Vec::new());
    for old in before.iter().flat_map(|it| &it.policies).filter(|it| it.is_guard()) {
        let mut alike = after.policies.iter().filter(|it| it.kind == old.kind).peekable();
        let list = if alike.peek().is_none() && old.is_auth() { &mut removed } else { &mut loosened };
        let is_kept =
            alike.any(|it| it.guard.as_ref().zip(old.guard.as_ref()).is_none_or(|(new, old)| new.is_as_strict_as(old)));
        list.extend((!is_kept && !list.contains(&old.kind)).then(|| old.kind.clone()));
    }
    (removed, loosened)
}
