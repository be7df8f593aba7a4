//! Regular expressions that Envoy's engine, RE2, is sure to accept.

mod subset;

use std::{str::FromStr, sync::Arc};

use regex_syntax::ast::{AssertionKind, Ast, parse::ParserBuilder};

use crate::common::{Invalid, invalid, text::quoted};

const MAX_TEXT_LEN: usize = 4096;
const MAX_NESTING: u32 = 100;
/// This limit is in RE2 instructions as fleetgate estimates them, which errs high. RE2 itself gives up near 700,000.
const MAX_PROGRAM_SIZE: u64 = 20_000;
/// Envoy allows a program of this size unless it is configured otherwise.
const ENVOY_DEFAULT_PROGRAM_SIZE: u64 = 100;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Regex {
    text: Arc<str>,
    groups: u32,
    program_size: u64,
    is_anchored: bool,
}

impl Regex {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Returns the pattern in the syntax of the `regex` crate.
    pub fn respelled(&self) -> String {
        respell_for_parser(&self.text).unwrap_or_default()
    }

    pub fn groups(&self) -> u32 {
        self.groups
    }

    /// Tells whether the pattern can match only at the start of a text.
    pub fn is_anchored(&self) -> bool {
        self.is_anchored
    }

    pub fn may_exceed_default_size_limit(&self) -> bool {
        self.program_size > ENVOY_DEFAULT_PROGRAM_SIZE
    }
}

impl FromStr for Regex {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let refuse = |cause: &str| Invalid(format!("regex {} cannot be used: {cause}", quoted(text)));
        if text.is_empty() || text.len() > MAX_TEXT_LEN || text.contains(char::is_control) {
            return Err(refuse("it must have 1 to 4096 characters, none of them a control character"));
        }
        let respelled = respell_for_parser(text).map_err(refuse)?;
        let ast = ParserBuilder::new()
            .nest_limit(MAX_NESTING)
            .build()
            .parse(&respelled)
            .map_err(|error| refuse(&format!("{}; correct it to RE2 syntax", error.kind())))?;
        let shape = subset::measure(&ast).map_err(refuse)?;
        if shape.program_size > MAX_PROGRAM_SIZE {
            return Err(refuse("it compiles to more than 20000 instructions; use `+` or `*` for long counted repeats"));
        }
        let is_anchored = is_anchored(&ast);
        Ok(Self { text: text.into(), groups: shape.groups, program_size: shape.program_size, is_anchored })
    }
}

/// Tells whether the pattern can match only at the start of a path.
fn is_anchored(ast: &Ast) -> bool {
    match ast {
        Ast::Assertion(assertion) => matches!(assertion.kind, AssertionKind::StartLine | AssertionKind::StartText),
        Ast::Concat(parts) => parts.asts.iter().find(|part| !matches!(part, Ast::Flags(_))).is_some_and(is_anchored),
        Ast::Alternation(options) => options.asts.iter().all(is_anchored),
        Ast::Group(group) => is_anchored(&group.ast),
        _ => false,
    }
}

/// Rewrites the literals that RE2 allows and `regex_syntax` does not: `\Q…\E`, and a brace that opens no repeat count.
fn respell_for_parser(text: &str) -> Result<String, &'static str> {
    let mut respelled = String::with_capacity(text.len());
    let mut in_class = false;
    let mut rest = text;
    while let Some(c) = rest.chars().next() {
        if let Some(literal) = rest.strip_prefix(r"\Q").filter(|_| !in_class) {
            let (literal, after) = literal.split_once(r"\E").unwrap_or((literal, ""));
            if literal.is_empty() {
                return Err(r"`\Q\E` quotes nothing; remove it");
            }
            respelled.push_str(&regex_syntax::escape(literal));
            rest = after;
            continue;
        }
        let len = match c {
            '\\' => escape_len(rest),
            '[' if in_class => rest.find(":]").filter(|_| rest.starts_with("[:")).map_or(1, |end| end + 2),
            '[' => {
                in_class = true;
                // A `]` that comes first in a class is a member, and does not close the class.
                ["[^]", "[]"].into_iter().find(|start| rest.starts_with(start)).map_or(1, str::len)
            }
            ']' => {
                in_class = false;
                1
            }
            '{' if !in_class && !opens_repeat_count(rest)? => {
                respelled.push('\\');
                1
            }
            _ => c.len_utf8(),
        };
        let (taken, after) = rest.split_at(len);
        respelled.push_str(taken);
        rest = after;
    }
    Ok(respelled)
}

/// Returns the length of the escape that starts `text`, including its braces if it takes any.
fn escape_len(text: &str) -> usize {
    let takes_braces = [r"\p{", r"\P{", r"\x{"].iter().any(|start| text.starts_with(start));
    match text.find('}').filter(|_| takes_braces) {
        Some(end) => end + 1,
        None => text.chars().take(2).map(char::len_utf8).sum(),
    }
}

fn opens_repeat_count(text: &str) -> Result<bool, &'static str> {
    let Some((inside, _)) = text[1..].split_once('}') else { return Ok(false) };
    let is_number = |text: &str| text == "0" || (!text.starts_with('0') && text.parse::<u32>().is_ok());
    let looks_like_count = inside.contains(|c: char| c.is_ascii_digit())
        && inside.chars().all(|c| c.is_ascii_digit() || c == ',' || c == ' ');
    let (min, max) = inside.split_once(',').unwrap_or((inside, ""));
    match looks_like_count {
        false => Ok(false),
        true if is_number(min) && (max.is_empty() || is_number(max)) => Ok(true),
        true => Err("RE2 would take this repeat count as plain text; write `{2}`, `{2,}` or `{2,5}`, without spaces"),
    }
}

/// A path rewrite, which replaces every match of `pattern`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rewrite {
    pattern: Regex,
    substitution: String,
    merges_query: bool,
}

impl Rewrite {
    pub fn new(pattern: Regex, substitution: &str) -> Result<Self, Invalid> {
        let shown = quoted(substitution);
        if substitution.len() > MAX_TEXT_LEN || !substitution.bytes().all(|byte| byte.is_ascii_graphic()) {
            return invalid!("{shown} cannot be part of a path; percent-encode spaces and other special characters");
        }
        let mut chars = substitution.chars();
        while chars.any(|c| c == '\\') {
            let escaped = chars.next();
            match escaped.and_then(|c| c.to_digit(10)) {
                Some(group) if group > pattern.groups => {
                    return invalid!(
                        "{shown} uses group {group}, but the pattern has {}; add the group or change the number",
                        pattern.groups
                    );
                }
                None if escaped != Some('\\') => {
                    return invalid!(r"{shown} has a stray backslash; write `\1` for a group or `\\` for a backslash");
                }
                _ => {}
            }
        }
        // Stripping a prefix can leave nothing, or no leading slash, and neither is a path.
        let strips_prefix = substitution.is_empty() && pattern.is_anchored;
        Ok(match strips_prefix.then(|| format!("(?:{})/?", pattern.text).parse()) {
            Some(Ok(pattern)) => Self { pattern, substitution: "/".to_owned(), merges_query: false },
            _ => Self { pattern, substitution: substitution.to_owned(), merges_query: false },
        })
    }

    /// Returns the rewrite with nginx's reading of a `?` in the substitution: the request's own query follows the new one,
    /// unless the substitution ends in `?`.
    pub fn merging_query(self) -> Self {
        Self { merges_query: self.substitution.contains('?'), ..self }
    }

    pub fn merges_query(&self) -> bool {
        self.merges_query
    }

    pub fn pattern(&self) -> &Regex {
        &self.pattern
    }

    pub fn substitution(&self) -> &str {
        &self.substitution
    }

    pub fn text_len(&self) -> usize {
        self.pattern.text.len() + self.substitution.len()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn what_re2_rejects_or_reads_differently_is_refused() {
        let refused = r"*a (?x)a (?u)a (?R)a \u0041 \u{41} \U00000041 a{1001} (a{40}){40} a** a++ a?+ a{2}{3}
            \p{Letter} \p{Alphabetic} \p{sc=Greek} \p{greek} (?P<n.x>a) [a-z&&[^b]] [a[bc]] (?=a) (a)\1 a{,3}
            \<a \b{start}x{02} [\u0041] (a [z-a] \pL{100} a{2,1} (?i)*";
        for pattern in refused.split_whitespace().chain(["a{1, 2}", "a\nb", ""]) {
            assert!(pattern.parse::<Regex>().is_err(), "{pattern:?} was accepted");
        }
    }

    #[test]
    fn ordinary_re2_is_accepted() {
        let accepted = r"^/a/(.*)$ /[a-z]{100} (?i)/a\d+ /users/{id} \Q/a+b\E (?P<id>[^/]+) [[:alpha:]{]+ \p{Greek}
            \pL+ a{1000} (a{10}){100} a*? \x41 \x{41} []a] (?:a|b)?";
        for pattern in accepted.split_whitespace() {
            assert!(pattern.parse::<Regex>().is_ok(), "{:?}", pattern.parse::<Regex>());
        }
    }

    #[test]
    fn a_substitution_may_use_only_the_groups_of_its_pattern() {
        let rewrite = |substitution| Rewrite::new("^/(a)(?:b)".parse().unwrap(), substitution);
        assert!(rewrite(r"/\1\0\\2").is_ok());
        assert!(rewrite(r"/\2").unwrap_err().0.contains("group 2"));
        assert!(rewrite(r"/\n").is_err() && rewrite("/a\\").is_err() && rewrite("/a\r\nb").is_err());
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(2000))]
        #[test]
        fn an_accepted_regex_is_sent_as_written(text in r"[a\\\[\]{}()^:,Q E0-2é*px]{0,12}") {
            if let Ok(regex) = text.parse::<Regex>() {
                prop_assert_eq!(regex.as_str(), text);
            }
        }
    }
}
