//! One match and what happens to its requests.

use std::{sync::Arc, time::Duration};

use super::{
    Auth, Cors, Login, Method, Mock, PathMatch, Policy, Redirect, RedirectPath, Refinement, Relay, Rewrite, SecretUse,
    Upstream, UpstreamConnections,
};

const ENDLESS_RETRIES: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    pub path: PathMatch,
    pub method: Method,
    pub action: Action,
    pub policy: Option<Arc<Policy>>,
    pub api_path: Option<Arc<ApiPath>>,
    /// Every rule of Gateway API has one, and no other.
    pub refinement: Option<Arc<Refinement>>,
    /// On a Gateway, another route takes HEAD on this path, so HEAD does not follow this rule's GET.
    pub leaves_head: bool,
}

/// An operation's path as its document has it, with the names of its parameters.
#[derive(Debug, PartialEq, Eq)]
pub struct ApiPath {
    /// The key under `paths`.
    pub key: String,
    pub prefixed: String,
}

impl Rule {
    pub fn new(path: PathMatch, method: Method, action: Action) -> Self {
        Self { path, method, action, policy: None, api_path: None, refinement: None, leaves_head: false }
    }

    pub fn with_policy(self, policy: Policy) -> Self {
        let is_needed = policy != Policy::default() && self.action != Action::Closed;
        Self { policy: is_needed.then(|| Arc::new(policy)), ..self }
    }

    /// The same match, answering 500.
    pub fn closed(&self) -> Self {
        Self { action: Action::Closed, policy: None, ..self.clone() }
    }

    pub fn shown_path(&self) -> &str {
        self.api_path.as_ref().map_or(self.path.as_str(), |it| &it.prefixed)
    }

    pub fn forward(&self) -> Option<&Forward> {
        if let Action::Forward(forward) = &self.action { Some(forward) } else { None }
    }

    pub fn relay(&self) -> Option<&Relay> {
        if let Action::Relay(relay) = &self.action { Some(relay) } else { None }
    }

    /// The upstreams that may get its requests.
    pub fn destinations(&self) -> impl Iterator<Item = &Upstream> {
        self.targets().iter().map(|target| &target.upstream).chain(self.relay().into_iter().flat_map(Relay::upstreams))
    }

    pub fn refuses_websocket(&self) -> bool {
        matches!(self.action, Action::Mock(_)) || self.forward().is_some_and(|it| !it.websocket)
    }

    pub fn cors(&self) -> Option<&Cors> {
        self.policy.as_ref()?.cors.as_deref()
    }

    pub fn auth(&self) -> Option<&Auth> {
        self.policy.as_ref()?.auth.as_deref()
    }

    pub fn login(&self) -> Option<&Login> {
        self.auth()?.login.as_ref()
    }

    /// Routes that share a login each bring its callback, and any one of those will do.
    pub fn stands_in_for(&self, other: &Self) -> bool {
        other.action == Action::LoginEndpoint
            && self.login().zip(other.login()).is_some_and(|(ours, theirs)| ours.shares_sessions_with(theirs))
    }

    /// Older Envoys cannot take these checks from a route.
    pub fn needs_recent_envoy(&self) -> bool {
        self.auth().is_some_and(|auth| !auth.jwt.is_empty() || auth.login.is_some())
    }

    pub fn targets(&self) -> &[Target] {
        self.forward().map_or(&[], |forward| &forward.targets)
    }

    /// All that Envoy may call for one of its requests.
    pub fn upstreams(&self) -> impl Iterator<Item = &Upstream> {
        self.destinations().chain(self.auth().into_iter().flat_map(Auth::upstreams))
    }

    pub fn secrets(&self) -> impl Iterator<Item = &SecretUse> {
        self.destinations().flat_map(Upstream::secrets).chain(self.auth().into_iter().flat_map(Auth::secrets))
    }

    /// How long after being routed a request may still look up a cluster: after its checks, and at each retry.
    /// The default retries are left out, since they follow at once on a connection that failed.
    pub fn needs_clusters_for(&self) -> Duration {
        let usual_try = UpstreamConnections::default().response_timeout;
        let retrying = self.forward().filter(|forward| forward.retries > 0);
        let retries = retrying.map(|forward| forward.request_timeout.unwrap_or(usual_try * forward.retries.into()));
        let of_relay = self.relay().and_then(|relay| {
            let all_tries = relay.try_timeout.unwrap_or(usual_try) * relay.retry.as_ref()?.attempts.into();
            Some(Some(relay.timeout.unwrap_or(all_tries)).filter(|it| !it.is_zero()).unwrap_or(ENDLESS_RETRIES))
        });
        retries.or(of_relay).unwrap_or_default()
            + self.policy.as_ref().map(|policy| policy.longest_wait()).unwrap_or_default()
    }

    /// Roughly the bytes that this rule adds to a route table for each of its hosts.
    pub fn rendered_size(&self) -> usize {
        const FIXED_PART: usize = 256;
        let origins = self.cors().map_or(0, |cors| cors.origins.len() + cors.origin_patterns.len());
        let (action, routes) = match &self.action {
            Action::Forward(forward) => {
                let rewrites = forward.targets.iter().filter_map(|target| target.rewrite.as_deref());
                (rewrites.map(Rewrite::text_len).sum(), forward.targets.len())
            }
            Action::Redirect(redirect) => {
                let path = match &redirect.path {
                    Some(RedirectPath::Replace(path)) => path.len(),
                    Some(RedirectPath::Rewrite(rewrite)) => rewrite.text_len(),
                    None => 0,
                };
                (path, 1 + origins)
            }
            Action::Mock(mock) => (mock.text_len(), 1),
            Action::Relay(relay) => (relay.text_len(), 1 + origins),
            Action::LoginEndpoint | Action::Closed | Action::Hidden => (0, 1),
        };
        let policy = self.policy.as_ref().map_or(0, |policy| policy.text_len())
            + self.refinement.as_ref().map_or(0, |it| it.text_len());
        // CORS adds up to two routes for preflights.
        let routes = if self.cors().is_some() { 3 * routes } else { routes };
        routes * (FIXED_PART + self.shown_path().len() + self.path.pattern().len() + action + policy)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    Forward(Arc<Forward>),
    Redirect(Arc<Redirect>),
    Mock(Arc<Mock>),
    Relay(Arc<Relay>),
    /// Answers 404. A rule becomes this on a host that it does not serve, where a broader one would get its requests.
    Hidden,
    /// The callback or the sign-out path of the rule's login, which answers its requests.
    LoginEndpoint,
    /// Answers 500. Dropping the match instead would hand its requests to a broader rule.
    Closed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Forward {
    /// Never empty.
    pub targets: Arc<[Target]>,
    /// The upstream gets its own name as `Host`, not the client's.
    pub replaces_host: bool,
    pub retries: u8,
    pub request_timeout: Option<Duration>,
    pub idle_timeout: Option<Duration>,
    pub websocket: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub upstream: Upstream,
    /// `None` for a lone upstream, which is not one of a split.
    pub weight: Option<u8>,
    pub rewrite: Option<Arc<Rewrite>>,
}
