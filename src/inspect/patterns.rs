//! Matches paths, hosts and values in the same way as Envoy.

use std::collections::HashMap;

use parking_lot::Mutex;

use super::proto::{Condition, PathMatch, Rewrite, matching};
use crate::ir::{Regex, escapes};

/// A cache that compiles each regex once, when it is first needed.
#[derive(Default)]
pub struct Patterns(Mutex<HashMap<String, Option<regex::Regex>>>);

impl Patterns {
    fn with<T>(&self, pattern: &str, is_whole: bool, apply: impl FnOnce(&regex::Regex) -> T) -> Option<T> {
        let key = format!("{}{pattern}", u8::from(is_whole));
        let mut compiled = self.0.lock();
        let regex = compiled.entry(key).or_insert_with(|| {
            let respelled = pattern.parse::<Regex>().ok()?.respelled();
            regex::Regex::new(&if is_whole { format!("^(?:{respelled})$") } else { respelled }).ok()
        });
        regex.as_ref().map(apply)
    }

    pub fn matches_whole(&self, pattern: &str, text: &str) -> bool {
        self.with(pattern, true, |regex| regex.is_match(text)) == Some(true)
    }

    /// Tells whether `path` matches. It must not include the query.
    pub fn matches_path(&self, PathMatch { kind, text, pattern }: &PathMatch, path: &str) -> bool {
        if pattern.is_empty() && escapes::has_cased_escape(text) {
            let [text, path] = [text, path].map(escapes::with_upper_case_escapes);
            return matches_literal(kind, &text, &path);
        }
        match kind.as_str() {
            matching::EXACT | matching::PREFIX | matching::SEGMENTS => matches_literal(kind, text, path),
            // An API may have thousands of templates, and the cheap checks avoid compiling nearly all of them.
            matching::TEMPLATE => {
                let depth = |path: &str| path.matches('/').count();
                path.starts_with(literal_start(text)) && depth(path) == depth(text) && self.matches_whole(pattern, path)
            }
            _ => self.matches_whole(pattern, path),
        }
    }

    pub fn holds<'v>(
        &self,
        condition: &Condition,
        values: impl IntoIterator<Item = &'v (impl AsRef<str> + ?Sized + 'v)>,
    ) -> bool {
        let is_met = |value: &str| match condition.kind.as_str() {
            matching::PRESENT => true,
            matching::REGEX => self.matches_whole(&condition.value, value),
            _ => value == condition.value,
        };
        values.into_iter().any(|value| is_met(value.as_ref())) != condition.is_negated
    }

    /// Tells whether a query parameter meets the condition. An exact value also matches its percent-encoded forms.
    pub fn holds_for_query(&self, condition: &Condition, value: Option<&str>) -> bool {
        match escapes::query_value_regex(&condition.value).filter(|_| condition.kind == matching::EXACT) {
            Some(any_spelling) => value.is_some_and(|value| self.matches_whole(any_spelling.as_str(), value)),
            None => self.holds(condition, value),
        }
    }

    pub fn rewrite(&self, rewrite: Option<&Rewrite>, path: &str) -> String {
        let replace = |Rewrite { pattern, substitution, .. }: &Rewrite| {
            self.with(pattern, false, |regex| regex.replace_all(path, replacement(substitution)).into_owned())
        };
        rewrite.and_then(replace).unwrap_or_else(|| path.to_owned())
    }
}

fn matches_literal(kind: &str, text: &str, path: &str) -> bool {
    path.strip_prefix(text).is_some_and(|rest| match kind {
        matching::EXACT => rest.is_empty(),
        matching::SEGMENTS => rest.is_empty() || rest.starts_with('/'),
        _ => true,
    })
}

/// Converts a substitution from RE2's `\1` syntax to the `regex` crate's `${1}`.
fn replacement(substitution: &str) -> String {
    let (mut converted, mut chars) = (String::new(), substitution.chars());
    while let Some(c) = chars.next() {
        match (c, (c == '\\').then(|| chars.next()).flatten()) {
            (_, Some(group @ '0'..='9')) => converted += &format!("${{{group}}}"),
            ('$', _) => converted += "$$",
            _ => converted.push(c),
        }
    }
    converted
}

/// Returns the start of a template, up to its first parameter or the first character that a client would encode.
pub fn literal_start(template: &str) -> &str {
    template.split(|c: char| c == '{' || c == '%' || !c.is_ascii_graphic()).next().unwrap_or_default()
}

/// Ranks how well an entry of `hosts` matches a lower-case name, if it matches at all. Envoy picks the highest rank.
pub fn host_fit(entry: &str, name: &str) -> Option<(u8, usize)> {
    let is_longer = name.len() >= entry.len();
    match (entry.strip_prefix('*'), entry.strip_suffix('*')) {
        (Some(""), _) => Some((0, 0)),
        (Some(end), _) => (is_longer && name.ends_with(end)).then_some((2, entry.len())),
        (_, Some(start)) => (is_longer && name.starts_with(start)).then_some((1, entry.len())),
        _ => (entry == name).then_some((3, 0)),
    }
}
