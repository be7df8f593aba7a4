//! The matchers of headers and query parameters, and the changes that a rule makes to headers.

use std::sync::Arc;

use super::{host::Host, interpolation::Interpolation, matching::Token, regex::Regex};

pub const METHOD_HEADER: &str = ":method";
pub const AUTHORITY_HEADER: &str = ":authority";
pub const PATH_HEADER: &str = ":path";
pub const SCHEME_HEADER: &str = "x-forwarded-proto";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StringMatch {
    Exact(String),
    Regex(Regex),
}

impl StringMatch {
    pub fn as_str(&self) -> &str {
        match self {
            Self::Exact(text) => text,
            Self::Regex(regex) => regex.as_str(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HeaderMatch {
    pub name: String,
    /// If the value is `None`, the header only has to be present.
    pub value: Option<StringMatch>,
    /// A negated match treats a missing header as an empty one.
    pub is_negated: bool,
}

impl HeaderMatch {
    pub fn new(name: &str, value: Option<StringMatch>) -> Self {
        Self { name: name.to_owned(), value, is_negated: false }
    }

    pub fn exact(name: &str, value: &str) -> Self {
        Self::new(name, Some(StringMatch::Exact(value.to_owned())))
    }

    pub fn negated(self) -> Self {
        Self { is_negated: true, ..self }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QueryParamMatch {
    pub name: Token,
    pub value: StringMatch,
}

/// The changes to the headers of a request or a response. No name is `Host`, and no value holds a control character.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HeaderModifier {
    pub set: Vec<(Token, String)>,
    pub add: Vec<(Token, String)>,
    pub remove: Vec<Token>,
    /// Envoy applies these after `remove`, and before `set` and `add`.
    pub computed: Vec<ComputedHeader>,
}

/// A header whose value may depend on the request. It is left out if that value is empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ComputedHeader {
    pub name: Token,
    pub value: Interpolation,
    pub mode: HeaderMode,
    /// Nobody wrote this header, so a policy's change of it takes its place.
    pub is_default: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeaderMode {
    Set,
    Add,
    AddIfAbsent,
}

impl HeaderModifier {
    pub fn changes(&self, name: &str) -> bool {
        let written = self.computed.iter().filter(|it| !it.is_default).map(|it| &it.name);
        let mut names = self.set.iter().chain(&self.add).map(|(name, _)| name).chain(&self.remove).chain(written);
        names.any(|it| it.as_str().eq_ignore_ascii_case(name))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HeaderModifiers {
    pub request: HeaderModifier,
    pub response: HeaderModifier,
    /// This name replaces the request's `Host`.
    pub host: Option<Host>,
}

impl HeaderModifiers {
    pub fn computed_values(&self) -> impl Iterator<Item = &Interpolation> {
        self.request.computed.iter().chain(&self.response.computed).map(|it| &it.value)
    }

    /// Returns `None` if nothing is modified, so that most rules hold no modifiers at all.
    pub fn if_any(self) -> Option<Arc<Self>> {
        (self != Self::default()).then(|| Arc::new(self))
    }

    pub(super) fn text_len(&self) -> usize {
        let len = |modifier: &HeaderModifier| {
            let values =
                modifier.set.iter().chain(&modifier.add).map(|(name, value)| name.as_str().len() + value.len());
            values.chain(modifier.remove.iter().map(|name| name.as_str().len())).sum::<usize>()
        };
        len(&self.request)
            + len(&self.response)
            + self.computed_values().map(|it| 64 + it.to_string().len()).sum::<usize>()
    }
}
