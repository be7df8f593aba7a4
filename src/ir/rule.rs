//! A rule is one match, with its policies and its action.

use std::{sync::Arc, time::Duration};

use super::{
    action::{Action, RouteAction},
    auth::OAuth2,
    cors::Cors,
    guard::{Check, Guard},
    headers::{HeaderMatch, HeaderModifiers, QueryParamMatch},
    matching::{Method, PathMatch},
    policy::Policy,
    secret::SecretRef,
    setting::Setting,
    source::{Position, Source},
    upstream::Upstream,
    validation::Validation,
};

/// These rules share a path, and are ordered by method. There is at least one.
pub type PathRules = Arc<[Rule]>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    pub source: Arc<Source>,
    pub path: PathMatch,
    pub method: Method,
    /// A rule for GET also matches HEAD, unless another rule of its path does.
    pub head_follows_get: bool,
    pub conditions: Option<Arc<Conditions>>,
    pub policy: Option<Arc<Policy>>,
    pub action: Action,
}

/// The conditions that a request must meet besides the rule's path and method.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Conditions {
    pub headers: Vec<HeaderMatch>,
    pub query_params: Vec<QueryParamMatch>,
    /// The rule matches a gRPC method of any service, and so yields to every rule that names a service.
    pub is_last_resort: bool,
    /// Nobody wrote the rule's path, so any rule that was written for it takes its place, and that is no conflict.
    pub yields: bool,
    /// The rule only redirects to another form of its own URL, and no guard asks for credentials before that.
    pub skips_guards: bool,
}

impl Rule {
    pub fn new(source: &Arc<Source>, path: PathMatch, method: Method, action: Action) -> Self {
        Self { source: source.clone(), path, method, head_follows_get: true, conditions: None, policy: None, action }
    }

    pub fn with_policy(self, policy: Policy) -> Self {
        let is_needed = policy != Policy::default() && self.action != Action::Closed;
        Self { policy: is_needed.then(|| Arc::new(policy)), ..self }
    }

    /// Returns a rule with the same match that answers 500.
    pub fn closed(&self) -> Self {
        Self { action: Action::Closed, policy: None, ..self.clone() }
    }

    /// Returns the same rule with an edited [`RouteAction`]. A rule that does not forward stays as it is.
    pub fn with_route_action(&self, edit: impl FnOnce(&mut RouteAction)) -> Self {
        let mut rule = self.clone();
        if let Action::Forward(action) = &mut rule.action {
            edit(Arc::make_mut(action));
        }
        rule
    }

    /// Returns the path as its author wrote it, with the names of its parameters.
    pub fn shown_path(&self) -> &str {
        if let Position::Operation { path, .. } = &self.source.position { path } else { self.path.as_str() }
    }

    pub fn yields(&self) -> bool {
        self.conditions.as_ref().is_some_and(|it| it.yields)
    }

    pub fn skips_guards(&self) -> bool {
        self.conditions.as_ref().is_some_and(|it| it.skips_guards)
    }

    /// Returns the rule's rewrite if that adds to the query, which takes filters. All clusters of such a rule share it.
    pub fn query_rewrite(&self) -> Option<&super::Rewrite> {
        self.route_action()?.clusters.first()?.rewrite.as_deref().filter(|it| it.merges_query())
    }

    pub fn header_matches(&self) -> &[HeaderMatch] {
        self.conditions.as_ref().map_or(&[], |it| &it.headers)
    }

    pub fn query_matches(&self) -> &[QueryParamMatch] {
        self.conditions.as_ref().map_or(&[], |it| &it.query_params)
    }

    pub fn route_action(&self) -> Option<&RouteAction> {
        if let Action::Forward(action) = &self.action { Some(action) } else { None }
    }

    pub fn header_modifiers(&self) -> Option<&HeaderModifiers> {
        self.policy.as_ref()?.headers.as_deref()
    }

    pub fn cors(&self) -> Option<&Cors> {
        self.policy.as_ref()?.cors.as_deref()
    }

    pub fn guards(&self) -> &[Guard] {
        self.policy.as_ref().map_or(&[], |it| &it.guards)
    }

    pub fn checks(&self) -> impl Iterator<Item = &Check> {
        self.guards().iter().map(|it| &*it.check)
    }

    pub fn settings(&self) -> impl Iterator<Item = &Setting> {
        self.policy.iter().flat_map(|it| it.settings())
    }

    /// Returns the innermost login. An [`Action::OAuth2Endpoint`] belongs to that one.
    pub fn oauth2(&self) -> Option<&OAuth2> {
        self.guards().iter().rev().find_map(Guard::oauth2)
    }

    /// Returns the name by which a policy's `sectionName` picks this rule.
    pub fn section_name(&self) -> Option<&str> {
        match &self.source.position {
            Position::Paths | Position::Upstream => Some(self.path.as_str()),
            Position::Operation { id: name, .. } | Position::Rules { name, .. } => name.as_deref(),
            Position::IngressPath { path, .. } => Some(path),
            Position::Document | Position::DefaultBackend | Position::Annotation(_) => None,
        }
    }

    pub fn refuses_websocket(&self) -> bool {
        matches!(self.action, Action::Mock(_) | Action::Respond(..))
            || self.route_action().is_some_and(|it| it.allows_websocket == Some(false))
    }

    /// Tells whether this rule can answer in place of the OAuth2 endpoint `other`. Routes that share an OAuth2 session
    /// each bring a rule for its callback, and any one of those rules is enough.
    pub fn can_replace(&self, other: &Self) -> bool {
        other.action == Action::OAuth2Endpoint
            && self.oauth2().zip(other.oauth2()).is_some_and(|(ours, theirs)| ours.shares_sessions_with(theirs))
    }

    /// An Envoy before 1.40 can run only one filter for a route, and rejects a whole route table if that is a JWT or an
    /// OAuth2 filter. What remains for it is one authorizer, and the rate limit of an API.
    pub fn needs_recent_envoy(&self) -> bool {
        let needs_it = |guard: &Guard| match &*guard.check {
            Check::Authorizer(_) => guard.source.is_some(),
            Check::RateLimit(limit) => guard.source.is_some() || limit.by == super::CountedBy::ClientIp,
            Check::ExternalAuth(_) => !guard.check.trusted_headers().is_empty(),
            _ => true,
        };
        self.guards().iter().any(needs_it)
            || self.query_rewrite().is_some()
            || self.settings().any(|it| matches!(it, Setting::MaxRequestBody(1..)))
    }

    /// Tells whether an older Envoy, or one with an older bootstrap, needs another form of this rule.
    pub fn depends_on_envoy(&self) -> bool {
        self.checks().any(|it| !matches!(it, Check::Authorizer(_)))
            || self.settings().any(Setting::needs_filter)
            || self.query_rewrite().is_some()
            || self.route_action().is_some_and(|it| it.session.is_some())
            || self.validation().is_some_and(|it| it.shared_definitions().is_some())
    }

    /// Tells whether the rule depends on a running fleetgate, which supplies the secrets of logins, and which validates
    /// requests and checks credentials.
    pub fn needs_control_plane(&self) -> bool {
        self.checks().any(|it| matches!(it, Check::OAuth2(_) | Check::Credentials(_))) || self.validation().is_some()
    }

    pub fn validation(&self) -> Option<&Validation> {
        self.policy.as_ref()?.validation.as_deref()
    }

    /// Returns the upstreams that may get the rule's requests.
    pub fn destinations(&self) -> impl Iterator<Item = &Upstream> {
        self.route_action().into_iter().flat_map(RouteAction::upstreams)
    }

    /// Returns every upstream that Envoy may call for a request, those of its guards included.
    pub fn upstreams(&self) -> impl Iterator<Item = &Upstream> {
        self.destinations().chain(self.checks().flat_map(Check::upstreams))
    }

    pub fn secrets(&self) -> impl Iterator<Item = &SecretRef> {
        self.destinations().flat_map(Upstream::secrets).chain(self.checks().flat_map(Check::secrets))
    }

    /// Returns how long after routing a request may still look up a cluster. Envoy looks one up after the policies, and
    /// again at each retry.
    pub fn needs_clusters_for(&self) -> Duration {
        let policies = self.policy.as_ref().map(|policy| policy.longest_wait()).unwrap_or_default();
        policies + self.route_action().map(RouteAction::retries_for).unwrap_or_default()
    }

    /// Estimates the bytes that the rule adds to a route table for each of its hosts.
    pub fn rendered_size(&self) -> usize {
        const PER_ROUTE: usize = 256;
        let origins = self.cors().map_or(0, |cors| cors.origins.len() + cors.origin_patterns.len());
        let (action, routes) = match &self.action {
            Action::Forward(action) => {
                let preflights = if self.header_matches().is_empty() { 0 } else { origins };
                (action.text_len(), action.clusters_by_rewrite().count().max(1) + preflights)
            }
            Action::Redirect(redirect) => (redirect.text_len(), 1 + origins),
            Action::Mock(mock) => (mock.text_len(), 1),
            Action::Respond(_, page) => (page.body.len(), 1),
            Action::OAuth2Endpoint | Action::Closed | Action::NotFound => (0, 1),
        };
        let headers = self.header_matches().iter().flat_map(|it| &it.value);
        let values = headers.chain(self.query_matches().iter().map(|it| &it.value)).map(|it| it.as_str().len());
        let matching = self.shown_path().len() + self.path.pattern().len() + values.sum::<usize>();
        let policy = self.policy.as_ref().map_or(0, |policy| policy.text_len());
        // CORS adds up to two routes for preflights.
        let routes = if self.cors().is_some() { 3 * routes } else { routes };
        routes * (PER_ROUTE + matching + action + policy)
    }
}
