//! What a request goes through before its rule's action.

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
    /// For one message to the validator.
    pub const VALIDATION_TIMEOUT: Duration = Duration::from_secs(10);

    /// How long these checks may hold a request.
    pub fn longest_wait(&self) -> Duration {
        // A body is held until all of it has come, and nothing bounds that but the client.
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
    /// [`super::request_rules::RequestRules`], as JSON.
    pub rules: String,
    /// The media types and ranges whose bodies have a schema.
    pub checked_media_types: Vec<String>,
}

impl Validation {
    pub fn text_len(&self) -> usize {
        self.rules.len() + self.checked_media_types.iter().map(|it| 3 * (it.len() + 128)).sum::<usize>()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cors {
    /// Compared exactly; `*` allows all.
    pub origins: Vec<String>,
    pub origin_patterns: Vec<Regex>,
    pub methods: Vec<Token>,
    pub headers: Vec<Token>,
    pub expose_headers: Vec<Token>,
    pub credentials: Option<bool>,
    pub max_age_seconds: u32,
    /// The rule also takes the OPTIONS requests of its path that no other rule takes, as it did in Kusk.
    pub matches_options: bool,
}

impl Cors {
    /// Gives a matcher of the `Origin` header for each origin that is allowed.
    pub fn origin_matches(&self) -> impl Iterator<Item = HeaderMatch> {
        let exact = self.origins.iter().map(|origin| (origin != "*").then(|| StringMatch::Exact(origin.clone())));
        let patterns = self.origin_patterns.iter().map(|pattern| Some(StringMatch::Regex(pattern.clone())));
        exact.chain(patterns).map(|value| HeaderMatch::new("origin", value))
    }

    /// With credentials, a browser takes `*` for the name of a header. Each response must then list its own headers.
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
