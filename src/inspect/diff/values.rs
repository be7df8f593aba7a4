//! Finds the values that differ between two effects, and shows each in a few words.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde_json::Value;

use super::{change::ValueChange, effect::Effect};
use crate::{
    common::text::printable,
    inspect::{
        details::MAX_INLINE_BYTES,
        proto::{Detail, Policy, Routing},
        secrecy::{is_secret, may_be_secret, without_secret_fields},
    },
};

const ABSENT: &str = "none";
pub(super) const HIDDEN: [&str; 2] = ["a hidden value", "another hidden value"];
/// A long text is shown from this many characters before its first difference.
const CONTEXT_CHARS: usize = 30;
const MAX_JSON_DIFFERENCES: usize = 10;
const MAX_JSON_DEPTH: usize = 64;

pub fn value_changes(routings: [&Routing; 2], effects: [&Effect; 2]) -> Vec<ValueChange> {
    let mut all = compare(routings, "", effects.map(|it| it.action.details.iter().collect()));
    let kinds: BTreeSet<_> = effects[1].policies.iter().map(|it| &it.kind).collect();
    for kind in kinds {
        let [old, new] = [[0, 1], [1, 0]].map(|[ours, theirs]| -> Vec<&Policy> {
            effects[ours]
                .policies
                .iter()
                .filter(|it| it.kind == *kind && !effects[theirs].policies.contains(it))
                .collect()
        });
        // The summary of a new guard says enough.
        if new.is_empty() || (old.is_empty() && new.iter().all(|it| it.is_guard())) {
            continue;
        }
        let found = compare(routings, kind, [&old, &new].map(|side| side.iter().flat_map(|it| &it.details).collect()));
        let differs_only_in_digest =
            |ours: &&Policy| new.iter().any(|it| it.summary == ours.summary && it.digest != ours.digest);
        if found.is_empty() && old.iter().any(differs_only_in_digest) {
            let [before, after] = HIDDEN.map(String::from);
            all.push(ValueChange { policy: kind.clone(), name: "a setting".to_owned(), before, after });
        }
        all.extend(found);
    }
    all
}

fn compare(routings: [&Routing; 2], policy: &str, details: [Vec<&Detail>; 2]) -> Vec<ValueChange> {
    let mut by_name = BTreeMap::<&str, [Vec<&Detail>; 2]>::new();
    for [ours, theirs] in [[0, 1], [1, 0]] {
        for detail in details[ours].iter().filter(|it| !details[theirs].contains(it)) {
            by_name.entry(&detail.name).or_default()[ours].push(detail);
        }
    }
    let mut all = Vec::new();
    for (name, sides) in by_name {
        for index in 0..sides[0].len().max(sides[1].len()) {
            let found = differences(name, routings, sides.each_ref().map(|it| it.get(index).copied()));
            all.extend(found.into_iter().map(|(name, [before, after])| ValueChange {
                policy: policy.to_owned(),
                name,
                before,
                after,
            }));
        }
    }
    all
}

/// The name of a value, with its old and its new form.
type Difference = (String, [String; 2]);

fn differences(name: &str, routings: [&Routing; 2], details: [Option<&Detail>; 2]) -> Vec<Difference> {
    let texts = [0, 1].map(|side| routings[side].value_of(details[side]?));
    if let [Some(old), Some(new)] = texts {
        let of_json = json_differences(name, [old, new]);
        if !of_json.is_empty() {
            return of_json;
        }
    }
    let redacted = texts.map(|it| without_secret_fields(it?));
    let texts = [0, 1].map(|side| redacted[side].as_deref().or(texts[side]));
    let common_start = match texts {
        [Some(old), Some(new)] if old.len().max(new.len()) > MAX_INLINE_BYTES => {
            old.chars().zip(new.chars()).take_while(|(a, b)| a == b).count()
        }
        _ => 0,
    };
    let are_both_secret = details.iter().all(|it| it.is_some_and(|it| it.is_secret));
    let shown = [0, 1].map(|side| match (details[side], texts[side]) {
        (None, _) => ABSENT.to_owned(),
        (Some(detail), _) if detail.is_secret => HIDDEN[if are_both_secret { side } else { 0 }].to_owned(),
        (_, Some(text)) => excerpt(text, common_start.saturating_sub(CONTEXT_CHARS)),
        (_, None) => "a value that is too long to show".to_owned(),
    });
    vec![(name.to_owned(), shown)]
}

fn excerpt(text: &str, skipped: usize) -> String {
    let rest: String = text.chars().skip(skipped).take(MAX_INLINE_BYTES + 1).collect();
    format!("`{}{}`", if skipped > 0 { "…" } else { "" }, printable(&rest, MAX_INLINE_BYTES))
}

/// Compares a schema or a mock field by field. The result is empty unless both texts are JSON objects or arrays.
fn json_differences(name: &str, texts: [&str; 2]) -> Vec<Difference> {
    let [Some(old), Some(new)] =
        texts.map(|it| serde_json::from_str::<Value>(it).ok().filter(|it| it.is_object() || it.is_array()))
    else {
        return Vec::new();
    };
    let mut walk = JsonWalk { roots: [&old, &new], followed: HashSet::new(), found: Vec::new() };
    walk.compare(name.to_owned(), [Some(&old), Some(&new)], 0);
    if walk.found.len() > MAX_JSON_DIFFERENCES {
        let more = ["further values", "other values"].map(String::from);
        walk.found.splice(MAX_JSON_DIFFERENCES.., [(name.to_owned(), more)]);
    }
    walk.found
}

struct JsonWalk<'a> {
    roots: [&'a Value; 2],
    /// A schema may refer to itself, so each pair of references is followed once.
    followed: HashSet<[Option<&'a str>; 2]>,
    found: Vec<Difference>,
}

impl<'a> JsonWalk<'a> {
    fn compare(&mut self, path: String, values: [Option<&'a Value>; 2], depth: usize) {
        if self.found.len() > MAX_JSON_DIFFERENCES || depth > MAX_JSON_DEPTH {
            return;
        }
        match values {
            [Some(Value::Object(old)), Some(Value::Object(new))] => {
                let references = [old, new].map(|it| it.get("$ref")?.as_str());
                let keys: BTreeSet<_> = old.keys().chain(new.keys()).map(String::as_str).collect();
                // The definitions have hashes as their names, so they are shown where they are used.
                let is_reference = references.iter().all(Option::is_some);
                for key in keys.into_iter().filter(|it| *it != "$defs" && !(is_reference && *it == "$ref")) {
                    self.compare(format!("{path}.{key}"), [old.get(key), new.get(key)], depth + 1);
                }
                if is_reference && self.followed.insert(references) {
                    let target = |side: usize| self.roots[side]["schema"].pointer(references[side]?.strip_prefix('#')?);
                    self.compare(path, [0, 1].map(target), depth + 1);
                }
            }
            [Some(Value::Array(old)), Some(Value::Array(new))]
                if old.len() == new.len() && old.iter().any(|it| it.is_object()) =>
            {
                for (index, (old, new)) in old.iter().zip(new).enumerate() {
                    self.compare(format!("{path}[{index}]"), [Some(old), Some(new)], depth + 1);
                }
            }
            [old, new] if old == new => {}
            _ => {
                let shown = [0, 1].map(|side| values[side].map_or(ABSENT.to_owned(), |it| shown_json(&path, it, side)));
                self.found.push((printable(&path, MAX_INLINE_BYTES), shown));
            }
        }
    }
}

fn shown_json(path: &str, value: &Value, side: usize) -> String {
    let text = value.to_string();
    let is_harmless = value.is_number() || value.is_boolean() || path.ends_with(".type") || path.ends_with(".required");
    let names_a_secret = may_be_secret(path) || (!value.is_string() && may_be_secret(&text));
    if !is_harmless && (names_a_secret || is_secret("", value.as_str().unwrap_or(&text))) {
        return HIDDEN[side].to_owned();
    }
    excerpt(&without_secret_fields(&text).unwrap_or(text), 0)
}
