//! Finds the rules that one might expect to get a request, and says why another rule gets it.

use std::cmp::Reverse;

use super::{
    patterns::host_fit,
    proto::{self, Candidate, Routing, Rule, VirtualHost, matching, role},
    request::Request,
    router::{Router, Trace},
};
use crate::api::{Key, Rank};

const MAX_LISTED: usize = 20;

/// Returns the first of the losers, and the number of all of them.
pub fn losers(routing: &Routing, router: &Router, trace: &Trace) -> (Vec<Candidate>, usize) {
    let Some((host, winner)) = trace.host.zip(trace.rule) else { return (Vec::new(), 0) };
    let (request, name) = (&trace.request, trace.request.host());
    let is_competing =
        |rule: &&Rule| !std::ptr::eq(*rule, winner) && (rule.is_written() || rule.role == role::CONFLICT_LOSER);
    let own = || host.rules.iter().filter(is_competing);
    let matching = own().filter(|rule| router.matches(rule, request));
    let mut found: Vec<_> = matching.map(|rule| (host, rule, None)).collect();

    let on_port = router.fleet.hosts().filter(|(port, other)| *port == trace.port && other.name != host.name);
    let mut broader: Vec<_> = on_port.filter_map(|(_, it)| Some((Reverse(host_fit(&it.name, &name)?), it))).collect();
    broader.sort_by_key(|(fit, _)| *fit);
    for (_, other) in broader {
        let is_inherited = |rule: &Rule| host.rules.iter().any(|it| it.role == role::INHERITED && is_copy(it, rule));
        let matching = other.rules.iter().filter(|it| it.role == role::ROUTE && router.matches(it, request));
        let why = format!(
            "`{}` is the more specific host, and its requests do not fall through to `{}`",
            host.name, other.name
        );
        found.extend(
            matching
                .filter(|it| !is_inherited(it) && !is_copy(it, winner))
                .map(|rule| (other, rule, Some(why.clone()))),
        );
    }

    let differs_in_method = |rule: &&Rule| {
        let with_method = || Request { method: rule.methods[0].clone(), ..request.clone() };
        rule.is_written() && !rule.takes(&request.method) && router.matches(rule, &with_method())
    };
    let why = |rule: &Rule| format!("it matches only {}", proto::methods(&rule.methods).replace(',', ", "));
    found.extend(own().filter(differs_in_method).map(|rule| (host, rule, Some(why(rule)))));

    let total = found.len();
    let candidate = |(host, rule, why): (&VirtualHost, &Rule, Option<String>)| Candidate {
        fleet: router.fleet.id.clone(),
        host: host.name.clone(),
        rule: Some(rule.clone()),
        why: why.unwrap_or_else(|| why_it_loses(routing, winner, rule)),
    };
    (found.into_iter().take(MAX_LISTED).map(candidate).collect(), total)
}

/// Tells whether both rules stand for the same one in a manifest.
fn is_copy(one: &Rule, other: &Rule) -> bool {
    (&one.resource, &one.source, &one.path, &one.methods)
        == (&other.resource, &other.source, &other.path, &other.methods)
}

fn rank(routing: &Routing, rule: &Rule) -> Option<Rank> {
    let resource = rule.resource.as_ref()?;
    let key = Key::parse(&resource.kind, &resource.namespace, &resource.name)?;
    Some(Rank::new(key, routing.placement(resource)?.created.parse().ok()))
}

/// Returns `None` if the order of the two resources is not what decided.
fn tie_break(routing: &Routing, winner: &Rule, loser: &Rule) -> Option<String> {
    let (winner, loser) = (rank(routing, winner)?, rank(routing, loser)?);
    (winner < loser).then(|| winner.why_ahead_of(&loser))
}

fn why_it_loses(routing: &Routing, winner: &Rule, loser: &Rule) -> String {
    let noun = |rule: &Rule| match rule.path.as_ref().map_or("", |it| &it.kind) {
        matching::EXACT => "an exact path",
        matching::TEMPLATE => "a template",
        matching::REGEX => "a regex",
        _ => "a prefix",
    };
    let conditions = |rule: &Rule| (rule.headers.len(), rule.queries.len());
    let tie_break = || tie_break(routing, winner, loser);
    match (winner.role.as_str(), loser.role.as_str()) {
        (_, role::CONFLICT_LOSER) => {
            let refusal = || Some(routing.placement(loser.resource.as_ref()?)?.message.clone());
            return match tie_break().filter(|_| winner.path == loser.path) {
                Some(tie_break) => format!("it is not served, since it lost their conflict: {tie_break}"),
                None => format!("it is not served, since it lost a conflict: {}", refusal().unwrap_or_default()),
            };
        }
        (role::PRE_ROUTE, _) => "the host's HTTPS redirect or its check of the TLS connection comes first",
        (role::PREFLIGHT | role::OPTIONS, _) => "a rule with CORS handles the OPTIONS requests for its own path",
        (role::ROUTE, role::INHERITED) => "it is for a broader host, whose rules come after this host's own",
        _ if noun(winner) != noun(loser) => return format!("{} comes before {} here", noun(winner), noun(loser)),
        _ if winner.path != loser.path && noun(winner) == "a template" => {
            "templates are compared from left to right, and the first to have a literal or narrower segment comes first"
        }
        _ if winner.path != loser.path => "the longer path comes first, unless the other is for a narrower host",
        _ if winner.methods != loser.methods => "a rule for one method comes before a rule for any method",
        _ if conditions(winner) != conditions(loser) => "the rule with more conditions comes first",
        _ if winner.resource == loser.resource => {
            "when rules of one route are equally specific, the earlier rule comes first"
        }
        _ => match tie_break() {
            Some(tie_break) => return format!("the rules are equally specific; {tie_break}"),
            None => "the rules are equally specific, and the other route lists a narrower hostname",
        },
    }
    .to_owned()
}
