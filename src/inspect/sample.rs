//! Generates sample requests that a rule matches.

use regex_syntax::hir::{Class, Hir, HirKind};

use super::proto::{Condition, ExplainRequest, Layer4Listener, PathMatch, Rule, matching};
use crate::ir::{AUTHORITY_HEADER, Regex, escapes};

/// This many samples are enough to tell a rule from an unrelated one.
pub const VARIANTS: usize = 4;
/// This many samples are used to tell a regex from an edited version of it. The additional samples try its longest
/// repetitions, and then each alternative in turn.
pub const FINE_VARIANTS: usize = 256;
const LONGEST: usize = VARIANTS;

/// Returns a name that this entry of `hosts` matches, and that a narrower entry is unlikely to match.
pub fn name(entry: &str) -> String {
    if entry == "*" { "any.invalid".to_owned() } else { entry.replace('*', "any") }
}

pub fn path(PathMatch { kind, text, pattern }: &PathMatch, variant: usize) -> String {
    let endings: [&str; VARIANTS] = ["", "x", "7/Y_-.%20", "a/b/c/d/e/f/"];
    let ending = endings[variant % VARIANTS];
    match kind.as_str() {
        matching::EXACT => text.clone(),
        matching::SEGMENTS if !ending.is_empty() => format!("{text}/{ending}"),
        matching::PREFIX | matching::SEGMENTS => format!("{text}{ending}"),
        _ => {
            let text = text_for(pattern, variant);
            if text.starts_with('/') { text } else { format!("/{text}") }
        }
    }
}

/// Tells whether the rule uses a regex or a template, in which case a few samples may miss how another rule differs.
pub fn has_regex(rule: &Rule) -> bool {
    rule.path.as_ref().is_some_and(|it| !it.pattern.is_empty())
        || rule.headers.iter().chain(&rule.queries).any(|it| it.kind == matching::REGEX)
}

/// Returns a request that the rule matches. `origin` is a scheme, a host name and an optional port.
pub fn request(origin: &str, rule: &Rule, method: &str, variant: usize) -> ExplainRequest {
    let value = |Condition { kind, value, .. }: &Condition| match kind.as_str() {
        matching::PRESENT => "x".to_owned(),
        matching::REGEX => text_for(value, variant),
        _ => value.clone(),
    };
    let headers = rule
        .headers
        .iter()
        .filter(|it| !it.is_negated)
        .map(|it| format!("{}: {}", if it.name == AUTHORITY_HEADER { "host" } else { &it.name }, value(it)));
    let escaped = |it: &Condition| if it.kind == matching::EXACT { escapes::encoded(&it.value) } else { value(it) };
    let query: Vec<_> = rule.queries.iter().map(|it| format!("{}={}", it.name, escaped(it))).collect();
    let mark = if query.is_empty() { "" } else { "?" };
    let path = rule.path.as_ref().map_or("/".to_owned(), |it| path(it, variant));
    ExplainRequest {
        client_ip: String::new(),
        fleet: String::new(),
        method: method.to_owned(),
        url: format!("{origin}{path}{mark}{}", query.join("&")),
        headers: headers.collect(),
    }
}

pub fn for_listener(Layer4Listener { scheme, port, .. }: &Layer4Listener) -> ExplainRequest {
    ExplainRequest { method: "GET".to_owned(), url: format!("{scheme}://{}:{port}", name("*")), ..Default::default() }
}

pub fn origin(is_https: bool, host: &str, port: u32) -> String {
    let (scheme, usual) = if is_https { ("https", 443) } else { ("http", 80) };
    if port == 0 || port == usual {
        format!("{scheme}://{}", name(host))
    } else {
        format!("{scheme}://{}:{port}", name(host))
    }
}

/// Returns a text that the regex matches.
pub fn text_for(pattern: &str, variant: usize) -> String {
    let parsed = pattern.parse::<Regex>().ok().and_then(|regex| regex_syntax::parse(&regex.respelled()).ok());
    let mut text = Vec::new();
    let choice = if variant > LONGEST { variant - LONGEST } else { variant };
    parsed.iter().for_each(|hir| write(hir, variant, choice, &mut text));
    String::from_utf8_lossy(&text).into_owned()
}

fn write(hir: &Hir, variant: usize, choice: usize, text: &mut Vec<u8>) {
    const MAX_LEN: usize = 8192;
    const MANY_MORE: u32 = 100;
    match hir.kind() {
        HirKind::Literal(literal) => text.extend(&literal.0),
        HirKind::Class(class) => text.extend(member(class, variant, choice)),
        HirKind::Repetition(repetition) => {
            let more = if variant == LONGEST { MANY_MORE } else { u32::from(variant > 0) };
            let times = repetition.min.saturating_add(more).min(repetition.max.unwrap_or(u32::MAX));
            for _ in 0..times {
                if text.len() < MAX_LEN {
                    write(&repetition.sub, variant, choice, text);
                }
            }
        }
        HirKind::Capture(group) => write(&group.sub, variant, choice, text),
        HirKind::Concat(parts) => parts.iter().for_each(|part| write(part, variant, choice, text)),
        HirKind::Alternation(options) => write(&options[choice % options.len()], variant, choice / options.len(), text),
        HirKind::Empty | HirKind::Look(_) => {}
    }
}

fn member(class: &Class, variant: usize, choice: usize) -> Option<u8> {
    let has = |byte: &u8| match class {
        Class::Unicode(class) => class.iter().any(|range| (range.start()..=range.end()).contains(&char::from(*byte))),
        Class::Bytes(class) => class.iter().any(|range| (range.start()..=range.end()).contains(byte)),
    };
    if variant > LONGEST {
        return (b'!'..=b'~').filter(has).cycle().nth(choice);
    }
    let preferred = b"1xZ-".iter().cycle().skip(variant % VARIANTS).take(VARIANTS).copied();
    preferred.chain(b'a'..=b'z').chain(b'!'..=b'~').find(has)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::inspect::patterns::Patterns;

    proptest! {
        #![proptest_config(crate::testing::seeded(200))]
        #[test]
        fn a_regex_matches_each_of_its_samples(pattern in r"/((a|\\d|\[b-e\]|\[\^/\]|\.|\(x\|yz\))(\*|\+|\?|\{2,3\})?){1,5}") {
            let wanted = PathMatch { kind: matching::REGEX.to_owned(), text: pattern.clone(), pattern };
            for variant in 0..3 * VARIANTS {
                prop_assert!(Patterns::default().matches_path(&wanted, &path(&wanted, variant)), "{}", path(&wanted, variant));
            }
        }
    }
}
