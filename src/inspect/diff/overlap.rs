//! Finds the requests that two rules both match. When the order of two rules changes, or one of them is new or gone,
//! only those requests move between them, and the samples of neither rule alone may be among them.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    hash::Hash,
};

use regex_automata::{
    Anchored,
    hybrid::{
        LazyStateID,
        dfa::{Cache, DFA},
    },
    util::start,
};

use crate::{
    inspect::{
        patterns::{Patterns, literal_start},
        proto::{Condition, PathMatch, Rule, matching},
        sample,
    },
    ir::Regex,
};

/// The rules of one host may need this many pairs to be tried.
const MAX_PAIRS: usize = 5_000;
/// A narrower rule may take one common path of a pair, so several are tried.
const MAX_PATHS: usize = 4;
const MAX_STATES: usize = 2_000;
/// Envoy's normalisation changes none of these characters. The earlier ones make a more readable example.
const PATH_CHARACTERS: &[u8] = b"xabcdefghijklmnopqrstuvwyz1234567890ABCDEFGHIJKLMNOPQRSTUVWXYZ-_/.~!$&'()*+,;=:@";

/// Returns a key for what a rule matches, which ignores the names of a template's parameters.
pub fn match_key(rule: &Rule) -> impl Eq + Hash {
    let path = rule.path.as_ref().map(|it| (&it.kind, if it.pattern.is_empty() { &it.text } else { &it.pattern }));
    (path, &rule.headers, &rule.queries)
}

/// Two rules between which requests may move.
pub struct Overlap<'a> {
    pub former: &'a Rule,
    pub later: &'a Rule,
    /// Each of these rules matches one exact path, and has the conditions of both rules.
    pub samples: Vec<Rule>,
}

/// Returns the overlaps between a host's old and new rules, and whether that list is complete.
pub fn overlaps<'a>(old: &[&'a Rule], new: &[&'a Rule], patterns: &Patterns) -> (Vec<Overlap<'a>>, bool) {
    let mut pairs = contested(old, new).filter(|[former, later]| may_overlap(former, later));
    let found = pairs.by_ref().take(MAX_PAIRS).filter_map(|[former, later]| {
        let headers = both(&former.headers, &later.headers, patterns)?;
        let queries = both(&former.queries, &later.queries, patterns)?;
        let sample = |text| Rule {
            path: Some(PathMatch { kind: matching::EXACT.to_owned(), text, pattern: String::new() }),
            headers: headers.clone(),
            queries: queries.clone(),
            ..Rule::default()
        };
        let paths = common_paths([former.path.as_ref()?, later.path.as_ref()?], patterns);
        Some(Overlap { former, later, samples: paths.into_iter().map(sample).collect() })
    });
    (found.collect(), pairs.next().is_none())
}

/// Returns each pair of an old rule that came before a new rule or in its absence, and no longer does.
fn contested<'a>(old: &[&'a Rule], new: &[&'a Rule]) -> impl Iterator<Item = [&'a Rule; 2]> {
    let key = |rule: &&'a Rule| (match_key(rule), &rule.methods);
    let same_start = old.iter().zip(new).take_while(|(a, b)| key(a) == key(b)).count();
    let (old, new) = (&old[same_start..], &new[same_start..]);
    // A rule that a side lacks has the last position there.
    let [old_positions, new_positions] = [old, new]
        .map(|rules| rules.iter().map(key).enumerate().rev().map(|(at, it)| (it, at)).collect::<HashMap<_, _>>());
    let with_positions = |rules: &[&'a Rule]| -> Vec<_> {
        let position = |positions: &HashMap<_, usize>, rule| positions.get(&key(rule)).copied().unwrap_or(usize::MAX);
        rules.iter().map(|rule| (*rule, position(&old_positions, rule), position(&new_positions, rule))).collect()
    };
    let (old, mut new) = (with_positions(old), with_positions(new));
    // The new rules that came after an old rule are then at the start of the list.
    new.sort_by_key(|(_, was_at, _)| std::cmp::Reverse(*was_at));
    old.into_iter().flat_map(move |(former, was_at, is_at)| {
        let came_later = new.iter().take_while(|it| it.1 > was_at);
        came_later.filter(|it| it.2 < is_at).map(|it| [former, it.0]).collect::<Vec<_>>()
    })
}

/// Rules out most pairs cheaply. If one rule matches all requests of the other, the narrower one's own samples are enough.
fn may_overlap(one: &Rule, other: &Rule) -> bool {
    let Some((a, b)) = one.path.as_ref().zip(other.path.as_ref()) else { return false };
    let is_plain = |rule: &Rule| rule.headers.is_empty() && rule.queries.is_empty() && !sample::has_regex(rule);
    let covers = |rule: &Rule, path: &PathMatch, start: &str| {
        let rest = start.strip_prefix(&path.text);
        is_plain(rule)
            && match path.kind.as_str() {
                matching::PREFIX => path.text == "/" || rest.is_some(),
                kind => kind == matching::SEGMENTS && rest.is_some_and(|it| it.starts_with('/')),
            }
    };
    let depth = |it: &PathMatch| {
        [matching::EXACT, matching::TEMPLATE].contains(&it.kind.as_str()).then(|| it.text.matches('/').count())
    };
    let [start_a, start_b] = [a, b].map(start_of);
    (start_a.starts_with(start_b) || start_b.starts_with(start_a))
        && !((is_plain(one) && is_plain(other)) || covers(one, a, start_b) || covers(other, b, start_a))
        && depth(a).zip(depth(b)).is_none_or(|(a, b)| a == b)
        && (one.methods.is_empty() || one.methods.iter().any(|it| other.takes(it)))
}

/// Returns a text with which every path of the match starts.
fn start_of(PathMatch { kind, text, pattern }: &PathMatch) -> &str {
    if kind != matching::REGEX {
        return literal_start(text);
    }
    let len = pattern.bytes().take_while(|it| it.is_ascii_alphanumeric() || b"/-_".contains(it)).count();
    // A repetition may follow the last character, and an alternative may start in another way.
    if pattern.contains('|') { "" } else { &pattern[..len.saturating_sub(1)] }
}

/// Joins the conditions of two rules. Returns `None` if they demand different exact values of one name.
fn both(ours: &[Condition], theirs: &[Condition], patterns: &Patterns) -> Option<Vec<Condition>> {
    let (exact, others): (Vec<_>, Vec<_>) =
        ours.iter().chain(theirs).filter(|it| !it.is_negated).partition(|it| it.kind == matching::EXACT);
    let mut all = Vec::<Condition>::new();
    for condition in exact.into_iter().chain(others) {
        match all.iter().find(|it| it.name.eq_ignore_ascii_case(&condition.name)) {
            Some(known) if known == condition => {}
            Some(known) if known.kind == matching::EXACT && patterns.holds(condition, [&known.value]) => {}
            Some(_) if condition.kind == matching::EXACT => return None,
            _ => all.push(condition.clone()),
        }
    }
    Some(all)
}

fn common_paths(matches: [&PathMatch; 2], patterns: &Patterns) -> Vec<String> {
    let samples = (0..sample::VARIANTS).flat_map(|variant| matches.map(|it| sample::path(it, variant)));
    let mut paths: Vec<_> = samples.filter(|path| matches.iter().all(|it| patterns.matches_path(it, path))).collect();
    paths.dedup();
    paths.truncate(MAX_PATHS);
    let needs_search =
        matches.iter().all(|it| it.kind != matching::EXACT) && matches.iter().any(|it| !it.pattern.is_empty());
    if paths.len() < MAX_PATHS && needs_search {
        paths.extend(search(matches).unwrap_or_default());
    }
    paths
}

/// Finds the shortest paths that both match, by walking their automata side by side.
fn search(matches: [&PathMatch; 2]) -> Option<Vec<String>> {
    let (mut one, mut other) = (Automaton::new(matches[0])?, Automaton::new(matches[1])?);
    let first = (one.after_slash()?, other.after_slash()?);
    let (mut queue, mut seen, mut found) =
        (VecDeque::from([(first, "/".to_owned())]), HashSet::from([first]), Vec::new());
    while let Some(((ours, theirs), path)) = queue.pop_front().filter(|_| found.len() < MAX_PATHS) {
        if one.accepts(ours) && other.accepts(theirs) {
            found.push(path.clone());
        }
        for &byte in PATH_CHARACTERS.iter().filter(|it| **it != b'/' || !path.ends_with('/')) {
            let next = one.next(ours, byte).and_then(|ours| Some((ours, other.next(theirs, byte)?)));
            if let Some(next) = next.filter(|it| seen.len() < MAX_STATES && seen.insert(*it)) {
                queue.push_back((next, format!("{path}{}", char::from(byte))));
            }
        }
    }
    Some(found)
}

struct Automaton(DFA, Cache);

impl Automaton {
    fn new(PathMatch { kind, text, pattern }: &PathMatch) -> Option<Self> {
        let whole = match kind.as_str() {
            matching::PREFIX => format!("{}.*", regex_syntax::escape(text)),
            matching::SEGMENTS => format!("{}(?:/.*)?", regex_syntax::escape(text)),
            _ => pattern.parse::<Regex>().ok()?.respelled(),
        };
        // Clearing the cache would invalidate the states that the search holds.
        let config = DFA::config().minimum_cache_clear_count(Some(0));
        let dfa = DFA::builder().configure(config).build(&format!("(?:{whole})$")).ok()?;
        let cache = dfa.create_cache();
        Some(Self(dfa, cache))
    }

    fn after_slash(&mut self) -> Option<LazyStateID> {
        let start = self.0.start_state(&mut self.1, &start::Config::new().anchored(Anchored::Yes)).ok()?;
        self.next(start, b'/')
    }

    /// Returns `None` if no path that goes on in this way can match.
    fn next(&mut self, state: LazyStateID, byte: u8) -> Option<LazyStateID> {
        self.0.next_state(&mut self.1, state, byte).ok().filter(|it| !it.is_dead() && !it.is_quit())
    }

    fn accepts(&mut self, state: LazyStateID) -> bool {
        self.0.next_eoi_state(&mut self.1, state).is_ok_and(|it| it.is_match())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_common_path_of_two_regexes_is_found_exactly_if_there_is_one() {
        let regex = |it: &str| PathMatch { kind: matching::REGEX.to_owned(), text: it.into(), pattern: it.into() };
        let first = |one, other| common_paths([&regex(one), &regex(other)], &Patterns::default()).into_iter().next();
        assert_eq!(first("/[a-z]+/edit", "/shop/[a-z]+").as_deref(), Some("/shop/edit"));
        assert_eq!(first("/[0-9]+/edit", "/shop/[a-z]+"), None);
    }
}
