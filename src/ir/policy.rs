//! The policies that a request passes before its rule's action applies.

use std::{sync::Arc, time::Duration};

use super::{
    Auth, Regex, Token,
    headers::{HeaderMatch, HeaderModifiers, StringMatch},
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    pub cors: Option<Arc<Cors>>,
    pub rate_limit: Option<RateLimit>,
    pub auth: Option<Arc<Auth>>,
    pub validation: Option<Arc<Validation>>,
    pub cache_seconds: Option<u32>,
    pub headers: Option<Arc<HeaderModifiers>>,
}

impl Policy {
    /// This timeout applies to each message that Envoy sends to the validator.
    pub const VALIDATION_TIMEOUT: Duration = Duration::from_secs(10);

    /// Returns the longest time for which these policies may hold a request.
    pub fn longest_wait(&self) -> Duration {
        // Validation holds a request until its whole body has arrived, and only the client limits how long that takes.
        const FOR_A_BODY: Duration = Duration::from_secs(60);
        let validation = if self.validation.is_some() { FOR_A_BODY } else { Duration::ZERO };
        validation + self.auth.as_ref().map(|auth| auth.longest_wait()).unwrap_or_default()
    }

    pub(super) fn text_len(&self) -> usize {
        self.cors.as_ref().map_or(0, |cors| cors.text_len())
            + self.auth.as_ref().map_or(0, |auth| auth.text_len)
            + self.validation.as_ref().map_or(0, |it| it.text_len())
            + self.headers.as_ref().map_or(0, |it| it.text_len())
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Validation {
    /// This holds [`super::request_rules::RequestRules`] as JSON.
    pub rules: String,
    /// Bodies of these media types and ranges have a schema.
    pub checked_media_types: Vec<String>,
}

impl Validation {
    pub fn text_len(&self) -> usize {
        self.rules.len() + self.checked_media_types.iter().map(|it| 3 * (it.len() + 128)).sum::<usize>()
    }
}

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

    fn text_len(&self) -> usize {
        let tokens = self.methods.iter().chain(&self.headers).chain(&self.expose_headers);
        let texts = tokens
            .map(Token::as_str)
            .chain(self.origins.iter().map(String::as_str))
            .chain(self.origin_patterns.iter().map(Regex::as_str));
        texts.map(|text| text.len() + 4).sum()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RateLimit {
    pub requests: u32,
    pub period: Duration,
    pub is_per_connection: bool,
    pub status: u16,
}

impl RateLimit {
    /// Envoy rejects a status that it has no name for.
    pub fn allows_status(status: u16) -> bool {
        matches!(status, 400..=417 | 421..=424 | 426 | 428 | 429 | 431 | 500..=508 | 510 | 511)
    }
}
