//! Finds the rules that no request can reach because an earlier rule matches all of their requests.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{
    patterns::{Patterns, literal_start},
    proto::{PathMatch, Routing, Rule, Source, VirtualHost, matching, role},
    request::respelled,
    sample,
    secrecy::shown_match,
};
use crate::common::text::{printable, quoted};

/// Only this many regexes of a host are checked, since each is compiled and tried against every later rule.
const MAX_REGEXES: usize = 50;

/// The warnings for each resource, keyed by its display name.
pub type Unreachable = BTreeMap<String, Vec<UnreachableRule>>;

#[derive(PartialEq)]
pub struct UnreachableRule {
    /// The source is empty if the warning is about the whole resource.
    pub source: Source,
    /// The message starts with the source.
    pub message: String,
}

/// Finds the unreachable rules. A rule that is reachable on any one of its hosts is not reported.
pub fn unreachable(routing: &Routing) -> Unreachable {
    let patterns = Patterns::default();
    let (mut hidden, mut reached, mut present) = (BTreeMap::new(), BTreeSet::new(), BTreeSet::new());
    for (_, host) in routing.fleets.iter().flat_map(|fleet| fleet.hosts()) {
        present.extend(host.rules.iter().filter_map(|rule| rule.resource.as_ref()).map(ToString::to_string));
        for (rule, cover) in covers_on(host, &patterns) {
            let Some((resource, source)) = rule.resource.as_ref().zip(rule.source.as_ref()) else { continue };
            let key = (resource.to_string(), source.field.clone(), rule.to_string());
            match cover {
                Some(cover) => _ = hidden.entry(key).or_insert((source, &host.name, rule, cover)),
                None => _ = reached.insert(key),
            }
        }
    }
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for ((resource, ..), (source, host, rule, cover)) in hidden.into_iter().filter(|(key, _)| !reached.contains(key)) {
        let message = format!(
            "{}: no request reaches `{}`, since `{}` of {} comes first on host `{host}` and matches all of \
             it; narrow that rule, or remove this one",
            located(source),
            printable(&shown_match(rule).to_string(), 200),
            printable(&shown_match(cover).to_string(), 200),
            cover.author(),
        );
        found.entry(resource).or_default().push(UnreachableRule { source: source.clone(), message });
    }
    for (resource, warning) in
        routing.fleets.iter().flat_map(|fleet| fleet.hosts()).flat_map(|(_, host)| &host.rules).filter_map(misspelt)
    {
        let known = found.entry(resource).or_default();
        known.extend((!known.contains(&warning)).then_some(warning));
    }
    let entrances = routing.fleets.iter().flat_map(|it| &it.tables).flat_map(|it| &it.entrances);
    present.extend(entrances.filter_map(|it| it.rule.as_ref()?.resource.as_ref()).map(ToString::to_string));
    let of_ports = routing.fleets.iter().flat_map(|it| &it.layer_4_listeners);
    present.extend(of_ports.filter_map(|it| it.rule.as_ref()?.resource.as_ref()).map(ToString::to_string));
    let accepted = routing.placements.iter().filter(|it| it.reason.is_empty()).filter_map(|it| it.resource.as_ref());
    for absent in accepted.filter(|it| it.kind.ends_with("Route") && it.kind != "StaticRoute").map(ToString::to_string)
    {
        if !present.contains(&absent) {
            let message = "no request reaches this route: it has no rules, or a narrower listener or an older route has \
                           each of its hosts or ports; change its `hostnames` or `parentRefs`";
            found
                .entry(absent)
                .or_default()
                .push(UnreachableRule { source: Source::default(), message: message.to_owned() });
        }
    }
    found
}

fn located(Source { field, file, line }: &Source) -> String {
    if file.is_empty() { field.clone() } else { format!("{file}:{line}: {field}") }
}

/// Reports a literal path that can never match because Envoy normalises it in every request. Returns the resource and
/// the warning.
fn misspelt(rule: &Rule) -> Option<(String, UnreachableRule)> {
    let (path, source) = rule.path.as_ref().zip(rule.source.as_ref()).filter(|(path, _)| path.pattern.is_empty())?;
    let seen = Some(respelled(&path.text)).filter(|seen| *seen != path.text)?;
    let message = format!(
        "{}: no request reaches this path, since Envoy matches it as {}; write the path that way",
        located(source),
        quoted(&seen)
    );
    Some((rule.resource.as_ref()?.to_string(), UnreachableRule { source: source.clone(), message }))
}

/// Returns each of the host's own rules and, if it is unreachable, the first earlier rule that shadows it.
fn covers_on<'a>(host: &'a VirtualHost, patterns: &Patterns) -> Vec<(&'a Rule, Option<&'a Rule>)> {
    let (mut by_text, mut regexes, mut all) = (HashMap::<&str, Vec<&Rule>>::new(), Vec::new(), Vec::new());
    for (rule, path) in
        host.rules.iter().filter(|it| it.role == role::ROUTE).filter_map(|it| Some((it, it.path.as_ref()?)))
    {
        let text = path.text.as_str();
        let starts = text.match_indices('/').flat_map(|(at, _)| [&text[..at], &text[..=at]]).chain([text, "/"]);
        let earlier = starts.filter_map(|start| by_text.get(start)).flatten().chain(&regexes);
        let mut covering = earlier.copied().filter(|it| covers(it, rule, path, patterns)).peekable();
        let first = covering.peek().copied();
        let covering: Vec<_> = covering.collect();
        let is_hidden = match &rule.methods[..] {
            [] => covering.iter().any(|it| it.methods.is_empty()),
            methods => methods.iter().all(|method| covering.iter().any(|it| it.takes(method))),
        };
        all.push((rule, first.filter(|_| is_hidden)));
        by_text.entry(text).or_default().push(rule);
        regexes.extend((path.kind == matching::REGEX && regexes.len() < MAX_REGEXES).then_some(rule));
    }
    all
}

/// Tells whether `earlier` matches the requests of `later` for at least one method. A regex is only tried on sample
/// paths, which is enough for a warning.
fn covers(earlier: &Rule, later: &Rule, path: &PathMatch, patterns: &Patterns) -> bool {
    let Some(earlier_path) = &earlier.path else { return false };
    let takes_its_paths = || match (earlier_path.kind.as_str(), path.kind.as_str()) {
        _ if earlier_path == path => true,
        (matching::EXACT | matching::TEMPLATE, _) => false,
        (matching::PREFIX, matching::REGEX) => earlier_path.text == "/",
        (matching::SEGMENTS, matching::REGEX) => false,
        (matching::REGEX, matching::REGEX) => {
            earlier_path.pattern.ends_with(".*") && samples_match(earlier_path, path, patterns)
        }
        (matching::REGEX, _) => samples_match(earlier_path, path, patterns),
        (_, matching::TEMPLATE) => patterns.matches_path(earlier_path, literal_start(&path.text)),
        _ => patterns.matches_path(earlier_path, &path.text),
    };
    (later.methods.is_empty() || later.methods.iter().any(|method| earlier.takes(method)))
        && earlier.headers.iter().all(|it| {
            later
                .headers
                .iter()
                .any(|own| own.name.eq_ignore_ascii_case(&it.name) && (&own.kind, &own.value) == (&it.kind, &it.value))
        })
        && earlier.queries.iter().all(|it| later.queries.contains(it))
        && takes_its_paths()
}

fn samples_match(regex: &PathMatch, path: &PathMatch, patterns: &Patterns) -> bool {
    (0..sample::VARIANTS).all(|variant| patterns.matches_path(regex, &sample::path(path, variant)))
}
