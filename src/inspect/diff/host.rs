//! Chooses the rules, the methods and the schemes with which one host is probed.

use std::collections::{BTreeSet, HashSet};

use prost::Message;

use super::{
    change::{OTHER_METHOD, RequestChange},
    merge::MergedChanges,
    overlap::{Overlap, match_key, overlaps},
    probe::{ComparedHost, Probe},
};
use crate::inspect::{
    patterns::Patterns,
    proto::{Entrance, PathMatch, Policy, Rule, matching, role},
    router::entrances_for,
    sample,
    secrecy::shown_match,
};

pub struct HostChanges {
    pub changes: Vec<RequestChange>,
    /// This is false if too many rules overlap to try each pair of them.
    pub is_complete: bool,
}

impl HostChanges {
    pub fn of(host: ComparedHost, patterns: &Patterns) -> Self {
        let name = sample::name(host.entry);
        let [old, new] = host.routers.map(|router| {
            let rules = router.and_then(|it| it.host(host.port, &name)).into_iter().flat_map(|it| &it.rules);
            rules.filter(|it| it.role != role::CONFLICT_LOSER).map(|it| (fingerprint(it), it)).collect::<Vec<_>>()
        });
        let entrances = entrances(host, &name);
        let [old_entrances, new_entrances] = entrances
            .map(|side| side.map(|it| it.map(|it| (&it.mark, &it.client_check, it.rule.as_ref().map(fingerprint)))));
        let [old_keys, new_keys] = [&old, &new].map(|rules| rules.iter().map(|(key, _)| key).collect::<HashSet<_>>());
        let is_common = |key: &&Vec<u8>| old_keys.contains(key) && new_keys.contains(key);
        let [old_order, new_order] =
            [&old, &new].map(|rules| rules.iter().map(|(key, _)| key).filter(is_common).collect::<Vec<_>>());
        let edited: Vec<_> =
            old.iter().chain(&new).filter(|(key, _)| !is_common(&key)).map(|(_, rule)| *rule).collect();
        let has_edited_pre_route = edited.iter().any(|it| it.role == role::PRE_ROUTE);
        let affects_all = old_entrances != new_entrances || old_order != new_order || has_edited_pre_route;
        if edited.is_empty() && !affects_all {
            return Self { changes: Vec::new(), is_complete: true };
        }

        let mut search = Search {
            host,
            schemes: schemes(host, &entrances),
            named: old.iter().chain(&new).filter(|(_, it)| it.is_written()).flat_map(|(_, it)| &it.methods).collect(),
            found: MergedChanges::default(),
        };
        let [old_matches, new_matches] =
            [&old, &new].map(|rules| rules.iter().map(|(_, it)| match_key(it)).collect::<HashSet<_>>());
        let may_lose_a_guard = old.iter().flat_map(|(_, it)| &it.policies).any(Policy::is_guard);
        let of_tls = entrances.iter().filter_map(|side| side[1]?.rule.as_ref()).map(|rule| (true, rule));
        let of_hosts = old.iter().chain(new.iter().filter(|(key, _)| !is_common(&key)));
        for (is_edited, rule) in of_hosts.map(|(key, rule)| (affects_all || !is_common(&key), *rule)).chain(of_tls) {
            let is_new_match = !old_matches.contains(&match_key(rule)) || !new_matches.contains(&match_key(rule));
            let has_new_regex = is_new_match && sample::has_regex(rule);
            if rule.role != role::PRE_ROUTE {
                search.try_rule(rule, (!is_edited).then_some(&edited), has_new_regex, may_lose_a_guard);
            }
        }
        let [old, new] = [&old, &new]
            .map(|rules| rules.iter().map(|(_, it)| *it).filter(|it| it.role != role::PRE_ROUTE).collect::<Vec<_>>());
        let (overlaps, is_complete) = overlaps(&old, &new, patterns);
        overlaps.iter().for_each(|it| search.try_overlap(it));
        if has_edited_pre_route {
            search.try_unrouted_requests();
        }
        Self { changes: search.found.finish(search.schemes.len(), &search.named), is_complete }
    }
}

/// Returns the entrances for plain HTTP and for TLS, in the old and in the new configuration.
fn entrances<'a>(host: ComparedHost<'a>, name: &str) -> [[Option<&'a Entrance>; 2]; 2] {
    host.routers.map(|router| {
        let table = router.and_then(|it| it.fleet.tables.iter().find(|table| table.port == host.port));
        table.map(|it| entrances_for(it, name)).unwrap_or_default()
    })
}

/// Returns, for each scheme that reaches the host, whether it is HTTPS.
fn schemes(host: ComparedHost, entrances: &[[Option<&Entrance>; 2]; 2]) -> Vec<bool> {
    let [has_plain, has_tls] = [0, 1].map(|index| entrances.iter().any(|side| side[index].is_some()));
    let has_tls_in_front = has_plain && host.routers.iter().flatten().any(|it| it.fleet.may_have_tls_in_front);
    [has_plain.then_some(false), (has_tls || has_tls_in_front).then_some(true)].into_iter().flatten().collect()
}

/// Encodes the whole rule except for where it is written.
fn fingerprint(rule: &Rule) -> Vec<u8> {
    Rule { source: None, ..rule.clone() }.encode_to_vec()
}

struct Search<'a> {
    host: ComparedHost<'a>,
    schemes: Vec<bool>,
    /// The host's rules name these methods.
    named: BTreeSet<&'a String>,
    found: MergedChanges,
}

impl<'a> Search<'a> {
    /// Returns a probe for each scheme and each method of the rule.
    fn probes<'p>(&self, rule: &'p Rule, edited: Option<&'p [&'p Rule]>) -> Vec<Probe<'p>>
    where
        'a: 'p,
    {
        let methods: Vec<_> = match &rule.methods[..] {
            [] if rule.path.is_none() => vec![OTHER_METHOD],
            [] => [OTHER_METHOD].into_iter().chain(self.named.iter().map(|it| it.as_str())).collect(),
            own => own.iter().map(String::as_str).collect(),
        };
        let each = self.schemes.iter().flat_map(|is_https| methods.iter().map(move |method| (*is_https, *method)));
        each.map(|(is_https, method)| Probe { host: self.host, rule, is_https, method, edited }).collect()
    }

    fn try_rule(&mut self, rule: &Rule, edited: Option<&[&Rule]>, has_new_regex: bool, may_lose_a_guard: bool) {
        for probe in self.probes(rule, edited) {
            let changed = probe.by_samples(has_new_regex, may_lose_a_guard).into_iter().chain(probe.by_open_targets());
            changed.filter(|it| is_worth_listing(rule, it)).for_each(|change| self.found.add(change));
        }
    }

    fn try_overlap(&mut self, Overlap { former, later, samples }: &Overlap) {
        let (former_target, mut probes) = (shown_match(former).target(), self.probes(later, None));
        if later.methods.is_empty() && !former.methods.is_empty() {
            let of_former = self.probes(former, None).into_iter();
            probes = of_former.map(|it| Probe { rule: later, ..it }).collect();
        }
        for probe in probes.iter().filter(|it| former.takes(it.method)) {
            for change in samples.iter().flat_map(|it| probe.by_samples_of(it)) {
                let is_known = self.found.has(&former_target, &change);
                if !is_known && is_worth_listing(former, &change) && is_worth_listing(later, &change) {
                    self.found.add(change);
                }
            }
        }
    }

    /// A redirect to HTTPS and a check of clients also apply to the requests that no route matches.
    fn try_unrouted_requests(&mut self) {
        let path = PathMatch { kind: matching::PREFIX.to_owned(), text: "/".to_owned(), pattern: String::new() };
        let everything = Rule { path: Some(path), ..Rule::default() };
        for probe in self.probes(&everything, None) {
            let changed = probe.by_samples(false, false).into_iter().filter(|it| it.resources() == [None, None]);
            changed.for_each(|change| self.found.add(change));
        }
    }
}

/// The rules that CORS adds for OPTIONS follow from a written rule, whose own change shows its `cors`. Such a rule's
/// change is listed only if it takes requests from another rule, or leaves them to one.
fn is_worth_listing(rule: &Rule, change: &RequestChange) -> bool {
    let effects = change.before.as_ref().zip(change.after.as_ref());
    rule.is_written()
        || effects.is_some_and(|(old, new)| old.resource != new.resource || old.action.kind != new.action.kind)
}
