//! Finds the prefix rules of a resource that no request can reach, because one of its regex rules matches first.

use crate::ir::{PathMatch, Rule};

/// Only this many regex rules are tried, because each try compiles the regex.
const MAX_REGEXES: usize = 50;

/// Returns each shadowed prefix rule with the regex rule that shadows it. A few sample paths decide whether a regex
/// matches everything under a prefix, which is accurate enough for a warning.
pub fn hidden_prefixes(rules: &[Rule]) -> Vec<(&Rule, &Rule)> {
    const ENDINGS: [&str; 4] = ["", "x", "7/Y_-.%20", "a/b/c/d/e/f/"];
    let prefixes = || rules.iter().filter(|rule| matches!(rule.path, PathMatch::Prefix(_)));
    let regexes = rules.iter().filter(|rule| matches!(rule.path, PathMatch::Regex(_)));
    let mut hidden = Vec::new();
    for rule in regexes.take(if prefixes().next().is_some() { MAX_REGEXES } else { 0 }) {
        let Ok(regex) = regex::Regex::new(&format!("^(?:{})$", rule.path.pattern())) else { continue };
        let is_hidden = |prefix: &&Rule| {
            rule.method.covers(&prefix.method)
                && ENDINGS.iter().all(|ending| regex.is_match(&format!("{}{ending}", prefix.path.as_str())))
        };
        hidden.extend(prefixes().filter(is_hidden).map(|prefix| (prefix, rule)));
    }
    hidden
}
