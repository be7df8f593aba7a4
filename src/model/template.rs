//! OpenAPI path templates, such as `/pets/{id}`.

use std::{cmp::Reverse, sync::Arc};

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::{Invalid, PathMatch, Regex, escapes, invalid};
use crate::text::quoted;

/// A client cannot send these as they are.
const ALWAYS_ENCODED: &AsciiSet = &CONTROLS.add(b' ');

/// The text that a parameter stands for, the narrowest first.
#[derive(Clone, Debug, PartialEq)]
pub enum Accepts {
    OneOf(Vec<String>),
    Integer,
    Number,
    Anything,
}

impl Accepts {
    fn vagueness(&self) -> u8 {
        match self {
            Self::OneOf(_) => 1,
            Self::Integer => 2,
            Self::Number => 3,
            Self::Anything => 4,
        }
    }

    fn pattern(&self) -> String {
        const SIGN: &str = "(?:[-+]|%2[bB])?";
        match self {
            Self::OneOf(values) => values.iter().map(|value| any_spelling_of(value)).collect::<Vec<_>>().join("|"),
            Self::Integer => format!("{SIGN}[0-9]+"),
            Self::Number => format!(r"{SIGN}(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE]{SIGN}[0-9]+)?"),
            Self::Anything => "[^/]+".to_owned(),
        }
    }
}

/// Clients differ in what they percent-encode.
fn any_spelling_of(value: &str) -> String {
    let spell = |byte: u8| {
        let (plain, encoded) = (regex_syntax::escape(&char::from(byte).to_string()), format!("(?i:%{byte:02X})"));
        match byte {
            _ if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) => plain,
            _ if byte.is_ascii_graphic() && !b"/?#%".contains(&byte) => format!("(?:{plain}|{encoded})"),
            _ => encoded,
        }
    };
    value.bytes().map(spell).collect()
}

/// Two templates that differ only in the names of their parameters are equal.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Template {
    /// For each segment: whether it has a parameter, its literal text's length, and its vaguest parameter.
    precedence: Vec<(bool, Reverse<usize>, u8)>,
    /// With a group for each parameter.
    regex: Regex,
    /// With `{}` for each parameter.
    text: String,
}

impl Template {
    /// The match of an OpenAPI path, which is literal if it has no parameter, and the names of the parameters.
    pub fn parse(written: &str, accepts: impl Fn(&str) -> Accepts) -> Result<(PathMatch, Vec<&str>), Invalid> {
        let (mut literals, mut names, mut rest) = (Vec::new(), Vec::new(), written);
        while let Some((literal, after)) = rest.split_once('{')
            && let Some((name, after)) = after.split_once('}')
        {
            literals.push(literal);
            names.push(name);
            rest = after;
        }
        literals.push(rest);
        let has_brace = |part: &&str| part.contains(['{', '}']);
        if literals.iter().chain(&names).any(has_brace) || names.iter().any(|it| it.is_empty() || it.contains('/')) {
            return invalid!("path {} has a stray brace; write each parameter as `{{name}}`", quoted(written));
        }
        let literals: Vec<_> = literals.iter().map(|it| utf8_percent_encode(it, ALWAYS_ENCODED).to_string()).collect();
        let as_literal = PathMatch::literal(&literals.join("{}"))?;
        if names.is_empty() {
            return Ok((as_literal, names));
        }
        let mut kinds: Vec<_> = names.iter().map(|name| accepts(name)).collect();
        let template = Self::new(&literals, &kinds).or_else(|_| {
            // An enum can be too long for a regex.
            kinds.iter_mut().filter(|kind| matches!(kind, Accepts::OneOf(_))).for_each(|it| *it = Accepts::Anything);
            Self::new(&literals, &kinds)
        });
        Ok((PathMatch::Template(Arc::new(template?)), names))
    }

    fn new(literals: &[String], kinds: &[Accepts]) -> Result<Self, Invalid> {
        let groups = kinds.iter().map(|kind| format!("({})", kind.pattern())).chain([String::new()]);
        let pattern: String =
            literals.iter().zip(groups).map(|(it, group)| escapes::path_pattern(it) + &group).collect();
        let (text, mut kinds) = (literals.join("{}"), kinds.iter());
        let rank = |segment: &str| {
            let count = segment.matches("{}").count();
            let vagueness = kinds.by_ref().take(count).map(Accepts::vagueness).max();
            (count > 0, Reverse(segment.len() - 2 * count), vagueness.unwrap_or_default())
        };
        Ok(Self { precedence: text.split('/').map(rank).collect(), regex: pattern.parse()?, text })
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn regex(&self) -> &Regex {
        &self.regex
    }

    /// What every path that it matches starts with.
    pub fn literal_start(&self) -> &str {
        self.text.split(['{', '%']).next().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse(text: &str) -> Result<PathMatch, Invalid> {
        let accepts = |name: &str| if name == "n" { Accepts::Integer } else { Accepts::Anything };
        Template::parse(text, accepts).map(|(path, _)| path)
    }

    fn matches(path: &PathMatch, request: &str) -> bool {
        regex::Regex::new(&format!("^(?:{})$", path.pattern())).unwrap().is_match(request)
    }

    #[test]
    fn literal_segments_win_from_left_to_right() {
        let order = ["/users/me", "/users/{a}.json", "/users/{n}", "/users/{a}", "/{a}/me", "/{a}/{b}", "/users/"];
        let mut paths: Vec<_> = order.iter().rev().map(|text| (parse(text).unwrap(), *text)).collect();
        paths.sort();
        assert_eq!(paths.iter().map(|(_, text)| *text).collect::<Vec<_>>(), order);
        assert_eq!(parse("/a/{x}"), parse("/a/{pet-id}"));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(500))]
        #[test]
        fn a_template_matches_its_own_text_filled_in_and_no_more_segments(text in r"/([a.+*(\[|$é /{}]|\{a\}|\{n\}){0,8}") {
            if let Ok(path @ PathMatch::Template(_)) = parse(&text) {
                let request = path.as_str().replace("{}", "7");
                prop_assert!(matches(&path, &request));
                prop_assert!(!matches(&path, &(request + "/7")));
            }
        }

        #[test]
        fn an_enum_value_is_literal(value in r"[a.+*(\[|$é /%]{1,6}") {
            let (path, _) = Template::parse("/{v}", |_| Accepts::OneOf(vec![value.clone()])).unwrap();
            const RESERVED: &AsciiSet = &percent_encoding::NON_ALPHANUMERIC.remove(b'.');
            let encoded = utf8_percent_encode(&value, RESERVED).to_string();
            prop_assert!(matches(&path, &("/".to_owned() + &encoded)));
            prop_assert!(!matches(&path, "/b"));
        }
    }
}
