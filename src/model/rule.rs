//! One match and what happens to its requests.

use std::{sync::Arc, time::Duration};

use super::{Backend, Host, Method, PathMatch, Port, Rewrite, Token};

/// Envoy's route timeout when a rule sets none.
const DEFAULT_REQUEST_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    pub path: PathMatch,
    pub method: Method,
    pub action: Action,
}

impl Rule {
    /// The same match, answering 500.
    pub fn closed(&self) -> Self {
        Self { action: Action::Closed, ..self.clone() }
    }

    pub fn forward(&self) -> Option<&Forward> {
        match &self.action {
            Action::Forward(forward) => Some(forward),
            Action::Redirect(_) | Action::Closed => None,
        }
    }

    pub fn cors(&self) -> Option<&Cors> {
        self.forward()?.cors.as_ref()
    }

    /// Roughly the bytes that this rule adds to a route table for each of its hosts.
    pub fn rendered_size(&self) -> usize {
        const FIXED_PART: usize = 256;
        let action = match &self.action {
            Action::Forward(forward) => forward.rewrite.as_ref().map_or(0, Rewrite::text_len),
            Action::Redirect(redirect) => match &redirect.path {
                Some(RedirectPath::Replace(path)) => path.len(),
                Some(RedirectPath::Rewrite(rewrite)) => rewrite.text_len(),
                None => 0,
            },
            Action::Closed => 0,
        };
        let route = FIXED_PART + 2 * self.path.as_str().len() + action;
        // CORS adds up to two routes for preflights.
        self.cors().map_or(route, |cors| 3 * (route + cors.text_len()))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    Forward(Arc<Forward>),
    Redirect(Arc<Redirect>),
    /// Answers 500. Dropping the match instead would hand its requests to a broader rule.
    Closed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Forward {
    pub backend: Backend,
    pub rewrite: Option<Rewrite>,
    pub cors: Option<Cors>,
    pub retries: u8,
    pub request_timeout: Option<Duration>,
    pub idle_timeout: Option<Duration>,
    pub websocket: bool,
}

impl Forward {
    /// How long after being routed a request may still look up its cluster: each retry does.
    pub fn needs_cluster_for(&self) -> Duration {
        match self.retries {
            0 => Duration::ZERO,
            _ => self.request_timeout.unwrap_or(DEFAULT_REQUEST_TIMEOUT),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cors {
    /// Compared exactly; `*` allows all.
    pub origins: Vec<String>,
    pub methods: Vec<Token>,
    pub headers: Vec<Token>,
    pub expose_headers: Vec<Token>,
    pub credentials: Option<bool>,
    pub max_age_seconds: u32,
}

impl Cors {
    fn text_len(&self) -> usize {
        let tokens = self.methods.iter().chain(&self.headers).chain(&self.expose_headers);
        let texts = tokens.map(Token::as_str).chain(self.origins.iter().map(String::as_str));
        texts.map(|text| text.len() + 4).sum()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Redirect {
    pub scheme: Option<Scheme>,
    pub host: Option<Host>,
    pub port: Option<Port>,
    pub path: Option<RedirectPath>,
    pub status: RedirectStatus,
    pub strip_query: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    Http,
    Https,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RedirectPath {
    Replace(String),
    Rewrite(Rewrite),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RedirectStatus {
    MovedPermanently,
    Found,
    SeeOther,
    Temporary,
    Permanent,
}
