//! OpenAPI path templates, such as `/pets/{id}`.

use std::cmp::Reverse;

use super::{Regex, escapes};
use crate::common::Invalid;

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
    pub(super) fn new(literals: &[String], kinds: &[Accepts]) -> Result<Self, Invalid> {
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
