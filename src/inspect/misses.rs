//! Finds the rules that came nearest to matching a request that got a 404, and says why each did not match.

use super::{
    patterns::{host_fit, literal_start},
    proto::{self, Candidate, Condition, PathMatch, Routing, Rule, VirtualHost, matching, role},
    router::{Router, Trace},
};
use crate::common::text::printable;

const MAX_MISSES: usize = 5;
/// A rule is not a near miss if the distances of its mismatches add up to more than this.
const MAX_DISTANCE: usize = 7;
const MAX_COMPARED_LEN: usize = 256;

/// One reason why a rule does not match a request: a distance, and the cause in words.
type Mismatch = (usize, String);

pub fn misses(routing: &Routing, router: &Router, trace: &Trace) -> Vec<Candidate> {
    let served =
        routing.fleets.iter().flat_map(|fleet| fleet.hosts().map(|(port, host)| (fleet.id.as_str(), port, host)));
    let (mut near, name) = (Vec::new(), trace.request.host());
    for (fleet, port, host) in served.chain(routing.unserved.iter().map(|host| ("", 0, host))) {
        let is_here = fleet == router.fleet.id && port == trace.port;
        let elsewhere = match fleet {
            _ if is_here || fleet.is_empty() => None,
            _ if fleet == router.fleet.id => Some((2, format!("it is on the Gateway's port {port}"))),
            _ => Some((2, format!("it is on fleet `{fleet}`"))),
        };
        let shared: Vec<_> =
            elsewhere.into_iter().chain(host_mismatch(host, &name, trace.host.filter(|_| is_here))).collect();
        for rule in host.rules.iter().filter(|rule| rule.role == role::ROUTE || rule.role == role::CONFLICT_LOSER) {
            let mut mismatches = shared.clone();
            mismatches.extend(rule_mismatches(rule, router, trace));
            let distance: usize = mismatches.iter().map(|(distance, _)| distance).sum();
            if distance <= MAX_DISTANCE {
                near.push((distance, fleet, host, rule, mismatches));
            }
        }
    }
    near.sort_by_key(|(distance, ..)| *distance);
    near.dedup_by_key(|(_, fleet, _, rule, _)| (*fleet, *rule));
    let candidate = |(_, fleet, host, rule, mismatches): (_, &str, &VirtualHost, &Rule, Vec<Mismatch>)| {
        let refusal = rule.resource.as_ref().and_then(|it| routing.placement(it));
        let refusal = refusal.filter(|_| fleet.is_empty() || rule.role == role::CONFLICT_LOSER);
        let refusal = refusal.map(|it| format!("it is not served ({}): {}", it.reason, it.message));
        let why = mismatches.into_iter().map(|(_, cause)| cause).chain(refusal).collect::<Vec<_>>().join("; ");
        Candidate { fleet: fleet.to_owned(), host: host.name.clone(), rule: Some(rule.clone()), why }
    };
    near.into_iter().take(MAX_MISSES).map(candidate).collect()
}

fn edit_distance(a: &str, b: &str) -> usize {
    if a.len().max(b.len()) > MAX_COMPARED_LEN || a.len().abs_diff(b.len()) > 4 {
        usize::MAX
    } else {
        strsim::osa_distance(a, b)
    }
}

/// Returns why a virtual host does not get the request. `chosen` is the virtual host that did get it, if both are in
/// the same route table.
fn host_mismatch(host: &VirtualHost, name: &str, chosen: Option<&VirtualHost>) -> Option<Mismatch> {
    let entry = &host.name;
    match (host_fit(entry, name), chosen) {
        (Some(_), Some(chosen)) if chosen.name != *entry => Some((
            1,
            format!("`{}` has routes of its own, and its requests do not fall through to `{entry}`", chosen.name),
        )),
        (Some(_), _) => None,
        (None, _) => {
            let is_related = edit_distance(entry, name) <= 2
                || entry.ends_with(&format!(".{name}"))
                || name.ends_with(&format!(".{entry}"));
            Some((if is_related { 3 } else { MAX_DISTANCE }, format!("its host is `{entry}`, not `{name}`")))
        }
    }
}

fn rule_mismatches(rule: &Rule, router: &Router, trace: &Trace) -> Vec<Mismatch> {
    let (request, patterns) = (&trace.request, router.patterns);
    let mut mismatches = Vec::from_iter(rule.path.as_ref().and_then(|path| path_mismatch(path, &request.path, router)));
    if !rule.takes(&request.method) {
        mismatches.push((1, format!("it matches only {}", proto::methods(&rule.methods).replace(',', ", "))));
    }
    // The request's own value is left out, since it may be a token.
    let unmet = |noun: &str, condition: &Condition, is_there: bool| {
        let state = if is_there { "has another value" } else { "lacks it" };
        (1, format!("it needs the {noun} `{}`, and the request {state}", printable(&condition.to_string(), 200)))
    };
    let headers = rule.headers.iter().filter(|it| !patterns.holds(it, request.values(&it.name)));
    mismatches.extend(headers.map(|it| unmet("header", it, request.header(&it.name).is_some())));
    let queries = rule.queries.iter().filter(|it| !patterns.holds_for_query(it, request.parameter(&it.name)));
    mismatches.extend(queries.map(|it| unmet("parameter", it, request.parameter(&it.name).is_some())));
    mismatches
}

fn path_mismatch(wanted: &proto::PathMatch, path: &str, router: &Router) -> Option<Mismatch> {
    let PathMatch { kind, text, .. } = wanted;
    let takes = |path: &str| router.patterns.matches_path(wanted, path);
    let lower = PathMatch { text: text.to_lowercase(), ..wanted.clone() };
    let start = literal_start(text);
    let fits_shape = || {
        let (expected, actual): (Vec<_>, Vec<_>) = (text.split('/').collect(), path.split('/').collect());
        expected.len() == actual.len() && expected.iter().zip(actual).all(|(a, b)| *a == b || a.contains('{'))
    };
    let (distance, cause) = match kind.as_str() {
        _ if takes(path) => return None,
        _ if takes(&format!("{path}/")) => (1, "it needs a final `/`"),
        _ if path.strip_suffix('/').is_some_and(takes) => (1, "it matches the path only without the final `/`"),
        _ if router.patterns.matches_path(&lower, &path.to_lowercase()) => (1, "its path differs in letter case"),
        matching::TEMPLATE if fits_shape() => (1, "a parameter is empty, or does not fit its type or `enum`"),
        matching::EXACT if path.starts_with(&format!("{text}/")) => {
            (2, "its path is exact, and matches nothing below it")
        }
        matching::REGEX => (4, "its regex does not match the whole path"),
        _ if edit_distance(text, path) <= 2
            || path
                .get(..start.len())
                .is_some_and(|it| (1..=2).contains(&edit_distance(start, it)) && start.len() > 4) =>
        {
            (2, "its path is spelt differently")
        }
        _ if text.split('/').nth(1) == path.split('/').nth(1) => {
            (4, "its path has the same first segment, but differs after it")
        }
        _ => (6, "it has another path"),
    };
    Some((distance, cause.to_owned()))
}
