//! OpenAPI path templates, such as `/pets/{id}`.

use std::cmp::Reverse;

use super::{Regex, escapes};
use crate::common::Invalid;

/// The values that a path parameter matches. The variants are ordered from the narrowest to the broadest.
#[derive(Clone, Debug, PartialEq)]
pub enum Accepts {
    OneOf(Vec<String>),
    Integer,
    Number,
    Anything,
}

impl Accepts {
    fn breadth(&self) -> u8 {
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

/// Returns a pattern for every spelling of `value`, since clients differ in which characters they percent-encode.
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
    /// Each segment is ranked by whether it has a parameter, then by the length of its literal text, and then by its
    /// broadest parameter.
    precedence: Vec<(bool, Reverse<usize>, u8)>,
    /// The regex has a capture group for each parameter.
    regex: Regex,
    /// The text has `{}` in place of each parameter.
    text: String,
}

impl Template {
    pub(super) fn new(literals: &[String], kinds: &[Accepts]) -> Result<Self, Invalid> {
        let groups = kinds.iter().map(|kind| format!("({})", kind.pattern())).chain([String::new()]);
        let pattern: String =
            literals.iter().zip(groups).map(|(it, group)| escapes::path_pattern(it) + &group).collect();
        let (text, mut kinds) = (literals.join("{}"), kinds.iter());
        let rank = |segment: &str| {
            let count = segment.matches("{}").count();
            let breadth = kinds.by_ref().take(count).map(Accepts::breadth).max();
            (count > 0, Reverse(segment.len() - 2 * count), breadth.unwrap_or_default())
        };
        Ok(Self { precedence: text.split('/').map(rank).collect(), regex: pattern.parse()?, text })
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn regex(&self) -> &Regex {
        &self.regex
    }

    /// Returns the literal prefix with which every matching path starts.
    pub fn literal_start(&self) -> &str {
        self.text.split(['{', '%']).next().unwrap_or_default()
    }
}
