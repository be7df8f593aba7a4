//! The routes that Envoy is given for the rules of one path. A rule with CORS has more than one.

use std::collections::BTreeSet;

use super::{
    action::Action,
    cors::Cors,
    headers::{HeaderMatch, StringMatch},
    rule::Rule,
};

pub const REQUESTED_METHOD_HEADER: &str = "access-control-request-method";
pub const OPTIONS: &str = "OPTIONS";

#[derive(Clone, Copy, PartialEq)]
pub enum EntryKind {
    /// The entry matches the rule's own requests.
    Own,
    /// The entry matches the preflights that ask about the rule's method, so that the rule's CORS policy answers them.
    Preflight,
    /// The entry matches the other OPTIONS requests, because the policy has [`Cors::matches_options`].
    OtherOptions,
}

pub struct RouteEntry<'a> {
    pub rule: &'a Rule,
    pub kind: EntryKind,
    /// The entry matches every method if this is empty. Its route is named after the first method.
    pub methods: Vec<&'a str>,
    pub headers: Vec<HeaderMatch>,
}

/// Returns the entries in matching order. The `rules` share a path and are ordered by method.
pub fn route_entries(rules: &[Rule]) -> Vec<RouteEntry<'_>> {
    let with_cors = || rules.iter().filter_map(|rule| Some((rule, rule.cors()?)));
    let mut entries = Vec::new();
    for (rule, cors) in with_cors() {
        for headers in preflights(rule, &methods(rule, rules), cors) {
            entries.push(RouteEntry { rule, kind: EntryKind::Preflight, methods: vec![OPTIONS], headers });
        }
    }
    for rule in rules {
        let headers = rule.header_matches().to_vec();
        entries.push(RouteEntry { rule, kind: EntryKind::Own, methods: methods(rule, rules), headers });
    }
    if !rules.iter().any(|rule| rule.method.name().is_none_or(|name| name == OPTIONS))
        && let Some((rule, cors)) = with_cors().find(|(_, cors)| cors.matches_options)
    {
        let headers = without_wrong_preflights(cors, rules);
        entries.push(RouteEntry { rule, kind: EntryKind::OtherOptions, methods: vec![OPTIONS], headers });
    }
    entries
}

fn methods<'a>(rule: &'a Rule, siblings: &[Rule]) -> Vec<&'a str> {
    let may_take_head = rule.head_follows_get && rule.action != Action::OAuth2Endpoint;
    match rule.method.name() {
        Some("GET") if may_take_head && !siblings.iter().any(|it| it.method.takes_head()) => vec!["GET", "HEAD"],
        own => own.into_iter().collect(),
    }
}

/// A preflight comes without the headers that it asks about, so the rule's own header matches do not apply to it.
fn preflights(rule: &Rule, methods: &[&str], cors: &Cors) -> Vec<Vec<HeaderMatch>> {
    let requested = match methods {
        [] => None,
        [method] => Some(StringMatch::Exact((*method).to_owned())),
        several => several.join("|").parse().ok().map(StringMatch::Regex),
    };
    let headers = vec![HeaderMatch::new("origin", None), HeaderMatch::new(REQUESTED_METHOD_HEADER, requested)];
    if rule.header_matches().is_empty() {
        return vec![headers];
    }
    // Other rules may differ from this one only by a header. The preflights from origins that this rule does not allow
    // are left to those rules.
    cors.origin_matches().map(|origin| headers.iter().cloned().chain([origin]).collect()).collect()
}

/// Returns header matchers that exclude the preflights which `cors` would wrongly allow: those about another rule's
/// method, and those about a method that browsers send even if it is not advertised.
fn without_wrong_preflights(cors: &Cors, siblings: &[Rule]) -> Vec<HeaderMatch> {
    let is_advertised = |method: &&str| cors.methods.iter().any(|it| it.as_str() == *method);
    let unadvertised = ["GET", "HEAD", "POST"].into_iter().filter(|method| !is_advertised(method));
    let excluded: BTreeSet<_> = unadvertised.chain(siblings.iter().map(|rule| rule.method.as_str())).collect();
    excluded.into_iter().map(|method| HeaderMatch::exact(REQUESTED_METHOD_HEADER, method).negated()).collect()
}
