//! Cross-origin resource sharing (CORS).

use super::{
    Regex, Token,
    headers::{HeaderMatch, StringMatch},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cors {
    /// These origins are compared exactly, except that `*` allows every origin.
    pub origins: Vec<String>,
    pub origin_patterns: Vec<Regex>,
    pub methods: Vec<Token>,
    pub headers: Vec<Token>,
    pub expose_headers: Vec<Token>,
    pub credentials: Option<bool>,
    pub max_age_seconds: u32,
    /// The rule also matches the OPTIONS requests for its path that no other rule matches, as it did in Kusk.
    pub matches_options: bool,
}

impl Cors {
    /// Returns a matcher of the `Origin` header for each origin that is allowed.
    pub fn origin_matches(&self) -> impl Iterator<Item = HeaderMatch> {
        let exact = self.origins.iter().map(|origin| (origin != "*").then(|| StringMatch::Exact(origin.clone())));
        let patterns = self.origin_patterns.iter().map(|pattern| Some(StringMatch::Regex(pattern.clone())));
        exact.chain(patterns).map(|value| HeaderMatch::new("origin", value))
    }

    /// Tells whether each response must list its own headers as exposed. With credentials, a browser reads `*` as the
    /// name of a header and not as a wildcard.
    pub fn lists_exposed_headers(&self) -> bool {
        self.credentials == Some(true) && self.expose_headers.iter().any(|name| name.as_str() == "*")
    }

    pub(super) fn text_len(&self) -> usize {
        let tokens = self.methods.iter().chain(&self.headers).chain(&self.expose_headers);
        let texts = tokens
            .map(Token::as_str)
            .chain(self.origins.iter().map(String::as_str))
            .chain(self.origin_patterns.iter().map(Regex::as_str));
        texts.map(|text| text.len() + 4).sum()
    }
}
