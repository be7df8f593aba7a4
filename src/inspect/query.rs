//! Decides whether a rule is among the results of a search, and how close to the top.

use super::{
    patterns::{Patterns, host_fit},
    proto::{ExplainRequest, Rule},
    request::Request,
};
use crate::ir::Method;

/// A word that occurs in a rule is this far from it if it is a whole name there, begins one, or is inside one.
const WHOLE: u32 = 0;
const START: u32 = 2;
const INSIDE: u32 = 4;
/// A rule that serves a name or a path without spelling it comes after those that spell it.
const COVERED: u32 = 1;
/// The host `*` and the prefix `/` cover everything, and so say least.
const COVERED_BY_ALL: u32 = 5;

struct Word {
    text: String,
    /// The word reads as a hostname, a path or both.
    host: Option<String>,
    path: Option<String>,
}

pub struct Query {
    method: Option<String>,
    words: Vec<Word>,
    /// The host `*` is a result for every word with a dot, so it counts only in a search that finds nothing without it.
    pub counts_any_host: bool,
}

impl Query {
    pub fn new(text: &str) -> Self {
        let mut words: Vec<_> = text.split_whitespace().collect();
        // Alone and in lower case, a word such as `post` or `options` more likely names a path or a resource.
        let is_method = |word: &str| {
            let is_marked = words.len() > 1 || word.bytes().all(|it| it.is_ascii_uppercase());
            is_marked && Method::STANDARD.iter().chain(&["ANY"]).any(|it| it.eq_ignore_ascii_case(word))
        };
        let method = words.first().is_some_and(|it| is_method(it)).then(|| words.remove(0).to_ascii_uppercase());
        Self { method, words: words.into_iter().map(Word::new).collect(), counts_any_host: false }
    }

    /// Returns `None` if the rule is no result. A smaller distance is a closer match.
    pub fn distance(&self, fleet: &str, host: &str, rule: &Rule, patterns: &Patterns) -> Option<u32> {
        let by_method = match self.method.as_deref() {
            None => 0,
            Some("ANY") => rule.methods.is_empty().then_some(0)?,
            Some(method) => rule.takes(method).then_some(u32::from(rule.methods.is_empty()))?,
        };
        if self.words.is_empty() {
            return Some(by_method);
        }
        let resource = rule.resource.as_ref().map(ToString::to_string).unwrap_or_default();
        let text = format!("{fleet} {host}{} {resource} {}", rule.target(), rule.summary()).to_lowercase();
        let distance = |word: &Word| {
            let as_request = word
                .as_request(host, rule, patterns)
                .filter(|_| self.counts_any_host || host != "*" || word.host.is_none());
            word.as_text(&text).into_iter().chain(as_request).min()
        };
        self.words.iter().map(distance).sum::<Option<u32>>().map(|sum| 2 * sum + by_method)
    }
}

impl Word {
    fn new(word: &str) -> Self {
        let is_path = word.starts_with('/');
        let url = if is_path { format!("any.invalid{word}") } else { word.to_owned() };
        let request = Request::parse(&ExplainRequest { method: "GET".to_owned(), url, ..Default::default() }).ok();
        // A word without a dot is too likely to be the name of something else.
        let request = request.filter(|it| it.server_name.contains('.') || word.contains("://"));
        let has_path = word.rsplit("://").next().is_some_and(|it| it.contains('/'));
        Self {
            text: word.to_lowercase(),
            host: request.as_ref().filter(|_| !is_path).map(|it| it.server_name.clone()),
            path: request.filter(|_| has_path).map(|it| it.path),
        }
    }

    fn as_text(&self, text: &str) -> Option<u32> {
        let continues_name = |c: Option<char>| c.is_some_and(|c| c.is_alphanumeric() || c == '-' || c == '_');
        let distances = text.match_indices(&self.text).map(|(at, found)| {
            let is_inside = continues_name(text[..at].chars().next_back()) && continues_name(found.chars().next());
            match (is_inside, continues_name(text[at + found.len()..].chars().next())) {
                (false, false) => WHOLE,
                (false, true) => START,
                (true, _) => INSIDE,
            }
        });
        distances.min()
    }

    fn as_request(&self, host: &str, rule: &Rule, patterns: &Patterns) -> Option<u32> {
        let by_host = self.host.as_ref().map(|name| match host {
            "*" => Some(COVERED_BY_ALL),
            _ => host_fit(host, name).map(|_| if host == name { WHOLE } else { COVERED }),
        });
        let by_path = self.path.as_ref().map(|path| {
            let matching = rule.path.as_ref().filter(|it| patterns.matches_path(it, path))?;
            Some(if matching.text == *path {
                WHOLE
            } else if matching.text == "/" {
                COVERED_BY_ALL
            } else {
                COVERED
            })
        });
        // Envoy chooses the host first, so that counts for more than any path.
        match (by_host, by_path) {
            (Some(host), Some(path)) => Some(host? * (COVERED_BY_ALL + 1) + path?),
            (host, path) => host.or(path).flatten(),
        }
    }
}
