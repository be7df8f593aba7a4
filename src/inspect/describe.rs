//! Converts the rules of the IR to the messages of the admin API.

use super::{
    details::LongValues,
    guards, policies,
    proto::{self, action, matching, role},
    summary,
};
use crate::{
    api::Key,
    common::Name,
    ir::{
        self, Action, Backend, Discovery, EntryKind, HeaderMatch, Host, Layer4Route, Method, PathMatch, PreRoute,
        PreRouteAction, PublicAddress, QueryParamMatch, Redirect, RedirectPath, Rewrite, RouteAction, RouteEntry, Rule,
        RuleState, StringMatch, Upstream, route_entries,
    },
};

pub fn resource(key: &Key) -> proto::Resource {
    named(key.kind.as_str(), &key.name)
}

fn named(kind: &str, name: &Name) -> proto::Resource {
    proto::Resource { kind: kind.to_owned(), namespace: name.namespace.to_string(), name: name.name.to_string() }
}

fn differs_only_in_methods(a: &proto::Rule, b: &proto::Rule) -> bool {
    (&a.source, &a.role, &a.resource, &a.path, &a.headers, &a.queries, &a.action, &a.policies)
        == (&b.source, &b.role, &b.resource, &b.path, &b.headers, &b.queries, &b.action, &b.policies)
}

fn pre_route(PreRoute { headers, action: given }: &PreRoute, public: &PublicAddress) -> proto::Rule {
    let refusal = |cause| answer(action::REFUSE, given.status(), &format!("answers {}, since {cause}", given.status()));
    let action = match given {
        PreRouteAction::RedirectToHttps { is_for_any_host } => redirect(&Redirect::TO_HTTPS, *is_for_any_host, public),
        PreRouteAction::WrongListener => refusal("the connection was opened for another listener's host"),
        PreRouteAction::WrongClientValidation => {
            refusal("the connection did not pass this host's check of client certificates")
        }
        PreRouteAction::NoCertificate => refusal("this host needs HTTPS with a client certificate"),
        PreRouteAction::UnusableClientValidation => refusal("this host's check of client certificates cannot be built"),
    };
    let checks_clients = matches!(given, PreRouteAction::NoCertificate | PreRouteAction::UnusableClientValidation);
    proto::Rule {
        role: role::PRE_ROUTE.to_owned(),
        path: Some(proto::PathMatch {
            kind: matching::PREFIX.to_owned(),
            text: "/".to_owned(),
            pattern: String::new(),
        }),
        headers: headers.iter().map(condition).collect(),
        action: Some(action),
        policies: checks_clients.then(policies::certificate_needed).into_iter().collect(),
        ..Default::default()
    }
}

fn path(rule: &Rule) -> proto::PathMatch {
    let (kind, text, pattern) = match &rule.path {
        PathMatch::Exact(text) => (matching::EXACT, &**text, ""),
        PathMatch::Prefix(text) => (matching::PREFIX, &**text, ""),
        PathMatch::Segments(text) => (matching::SEGMENTS, &**text, ""),
        PathMatch::Template(_) => (matching::TEMPLATE, rule.shown_path(), rule.path.pattern()),
        PathMatch::Regex(_) | PathMatch::Location(_) => (matching::REGEX, rule.path.as_str(), rule.path.pattern()),
    };
    proto::PathMatch { kind: kind.to_owned(), text: text.to_owned(), pattern: pattern.to_owned() }
}

fn condition(HeaderMatch { name, value, is_negated }: &HeaderMatch) -> proto::Condition {
    let (kind, value) = match value {
        None => (matching::PRESENT, ""),
        Some(StringMatch::Exact(text)) => (matching::EXACT, text.as_str()),
        Some(StringMatch::Regex(pattern)) => (matching::REGEX, pattern.as_str()),
    };
    proto::Condition { name: name.clone(), kind: kind.to_owned(), value: value.to_owned(), is_negated: *is_negated }
}

fn answer(kind: &str, status: u32, summary: &str) -> proto::Action {
    proto::Action { kind: kind.to_owned(), summary: summary.to_owned(), status, ..Default::default() }
}

pub fn mocking(status: u32) -> proto::Action {
    answer(action::MOCK, status, &format!("answers {status} with a mock"))
}

pub fn preflight() -> proto::Action {
    answer(action::PREFLIGHT, 200, "answers the preflight from the rule's CORS policy")
}

fn forwarding(upstreams: impl Iterator<Item = proto::Upstream>) -> proto::Action {
    let upstreams: Vec<_> = upstreams.collect();
    let summary = format!("forwards to {}", upstreams.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "));
    proto::Action { upstreams, ..answer(action::FORWARD, 0, &summary) }
}

fn rewrite(rewrite: &Rewrite) -> proto::Rewrite {
    proto::Rewrite {
        pattern: rewrite.pattern().as_str().to_owned(),
        substitution: rewrite.substitution().to_owned(),
        merges_query: rewrite.merges_query(),
    }
}

fn redirect(written: &Redirect, is_for_any_host: bool, public: &PublicAddress) -> proto::Action {
    let public = written.public_location(is_for_any_host, public).map(|location| {
        let [http_port, https_port] = location.ports;
        let host = location.host.map(ToString::to_string).unwrap_or_default();
        proto::PublicAddress { http_port, https_port, host, always_replaces_port: location.always_replaces_port }
    });
    let mut redirect = proto::Redirect {
        scheme: written.scheme.map(|it| it.as_str().to_owned()).unwrap_or_default(),
        host: written.host.as_ref().map(ToString::to_string).unwrap_or_default(),
        port: written.port.map_or(0, |port| port.get().into()),
        strips_query: written.strip_query,
        location: written.location.as_ref().map(ToString::to_string).unwrap_or_default(),
        public,
        ..Default::default()
    };
    match &written.path {
        Some(RedirectPath::Replace(path)) => redirect.path = path.clone(),
        Some(RedirectPath::Rewrite(it)) => redirect.rewrite = Some(rewrite(it)),
        None => {}
    }
    let status = written.status.code();
    let parts = [&redirect.scheme, &redirect.host, &redirect.path, &redirect.location]
        .into_iter()
        .filter(|part| !part.is_empty());
    let summary = match parts.map(String::as_str).collect::<Vec<_>>().join(" ") {
        changes if changes.is_empty() => format!("redirects with {status}"),
        changes => format!("redirects with {status} to {changes}"),
    };
    proto::Action { redirect: Some(redirect), ..answer(action::REDIRECT, status, &summary) }
}

/// Describes the parts of one fleet's IR.
pub struct Describer<'a> {
    pub fleet: &'a ir::Fleet,
    pub locate: &'a dyn Fn(&Rule) -> proto::Source,
    pub long_values: &'a LongValues,
}

impl Describer<'_> {
    pub fn host(&self, name: &Host, host: &ir::VirtualHost) -> proto::VirtualHost {
        let mut rules: Vec<_> = host.pre_routes.iter().map(|it| pre_route(it, &self.fleet.settings.public)).collect();
        for group in host.groups() {
            for entry in
                route_entries(&group.rules).into_iter().filter(|it| group.is_served() || it.kind == EntryKind::Own)
            {
                // One `upstream` compiles to a rule for each standard method and one for all others. They are shown as
                // one rule.
                let takes_the_rest = entry.rule.method == Method::Other;
                let mut rule = self.route_entry(&entry, group.state, name);
                let methods = std::mem::take(&mut rule.methods);
                let may_join = takes_the_rest || !methods.is_empty();
                match rules
                    .last_mut()
                    .filter(|last| may_join && !last.methods.is_empty() && differs_only_in_methods(last, &rule))
                {
                    Some(last) if takes_the_rest => last.methods.clear(),
                    Some(last) => last.methods.extend(methods),
                    None => rules.push(proto::Rule { methods, ..rule }),
                }
            }
        }
        proto::VirtualHost { name: name.to_string(), rules }
    }

    fn route_entry(&self, entry: &RouteEntry, state: RuleState, host: &Host) -> proto::Rule {
        let rule = entry.rule;
        let role = match (entry.kind, state) {
            (EntryKind::Preflight, _) => role::PREFLIGHT,
            (EntryKind::OtherOptions, _) => role::OPTIONS,
            (EntryKind::Own, RuleState::Own) => role::ROUTE,
            (EntryKind::Own, RuleState::Inherited) => role::INHERITED,
            (EntryKind::Own, RuleState::Conflicted) => role::CONFLICT_LOSER,
        };
        let (action, policies) = match entry.kind {
            EntryKind::Preflight => (preflight(), Vec::from_iter(policies::cors(rule))),
            _ => (self.action(rule, *host == Host::any()), policies::of_rule(rule, self.fleet)),
        };
        let query = |it: &QueryParamMatch| condition(&HeaderMatch::new(it.name.as_str(), Some(it.value.clone())));
        proto::Rule {
            methods: entry.methods.iter().copied().map(String::from).collect(),
            path: Some(path(rule)),
            headers: entry.headers.iter().map(condition).collect(),
            queries: rule.query_matches().iter().map(query).collect(),
            action: Some(proto::Action { refuses_websocket: rule.refuses_websocket(), ..action }),
            policies: self.long_values.take_from(policies),
            ..self.origin(rule, role)
        }
    }

    /// Describes the route as a rule, since the admin API uses one message for the routes of every layer. `terminates_tls`
    /// is `None` if the listener does not look at TLS.
    pub fn layer_4_route(&self, route: &Layer4Route, terminates_tls: Option<bool>) -> proto::Rule {
        let action = RouteAction {
            clusters: route.clusters.clone(),
            is_split: route.clusters.len() > 1,
            ..RouteAction::default()
        };
        let mut policies = Vec::from_iter(
            terminates_tls
                .map(|it| summary::plain("tls", if it { "ends at the Gateway" } else { "is passed through" })),
        );
        policies.extend(route.guards.iter().map(guards::describe).chain(policies::of_backends(&action, self.fleet)));
        let action = if route.has_usable_cluster() {
            self.forward(&action, None)
        } else {
            answer(action::CLOSED, 0, "closes the connection, since its rule cannot be built")
        };
        proto::Rule {
            action: Some(action),
            policies,
            ..self.origin(&Rule::new(&route.source, PathMatch::everything(), Method::Any, Action::Closed), role::ROUTE)
        }
    }

    fn origin(&self, rule: &Rule, role: &str) -> proto::Rule {
        let resource = named(rule.source.kind, &rule.source.name);
        proto::Rule {
            role: role.to_owned(),
            resource: Some(resource),
            source: Some((self.locate)(rule)),
            ..Default::default()
        }
    }

    fn action(&self, rule: &Rule, is_for_any_host: bool) -> proto::Action {
        match &rule.action {
            Action::Forward(action) => proto::Action {
                details: policies::action_details(rule),
                ..self.forward(action, rule.header_modifiers().and_then(|it| it.host.as_ref()))
            },
            Action::Redirect(written) => redirect(written, is_for_any_host, &self.fleet.settings.public),
            Action::Mock(mock) => {
                let answers =
                    mock.0.iter().map(|it| proto::MockAnswer { status: it.status.into(), example: it.example.clone() });
                proto::Action {
                    mock_answers: answers.collect(),
                    ..mocking(mock.0.first().map_or(0, |it| it.status.into()))
                }
            }
            Action::Respond(status, _) => {
                answer(action::RESPOND, (*status).into(), &format!("answers {status} in place of the backend"))
            }
            Action::NotFound => answer(
                action::REFUSE,
                404,
                "answers 404, since an API or a StaticRoute does not serve a narrower host that has routes",
            ),
            Action::OAuth2Endpoint => answer(action::OAUTH2_ENDPOINT, 0, "lets the login answer"),
            Action::Closed => answer(action::CLOSED, 500, "answers 500, since the rule cannot be built"),
        }
    }

    /// Describes a forwarding action. `host` is the rule's own rewrite of the `Host` header.
    fn forward(&self, action: &RouteAction, host: Option<&Host>) -> proto::Action {
        if action.clusters.iter().all(|it| it.upstream.is_none()) {
            let status = if action.missing_cluster_is_500 { 500 } else { 503 };
            return answer(action::CLOSED, status, &format!("answers {status}, since the rule has no usable backend"));
        }
        forwarding(action.clusters.iter().map(|cluster| {
            let written = cluster.headers.as_ref().and_then(|it| it.host.as_ref()).or(host).map(ToString::to_string);
            let own = cluster.upstream.as_ref().filter(|_| action.auto_host_rewrite).map(Upstream::host_header);
            proto::Upstream {
                weight: if action.is_split { cluster.weight } else { 0 },
                rewrite: cluster.rewrite.as_deref().map(rewrite),
                host: written.or(own).unwrap_or_default(),
                ..cluster.upstream.as_ref().map(|it| self.upstream(it)).unwrap_or_default()
            }
        }))
    }

    fn upstream(&self, upstream: &Upstream) -> proto::Upstream {
        let cluster = self.fleet.clusters.get(upstream.cluster_name().as_str());
        let external_name = match (&upstream.backend, cluster.map(|it| &it.discovery)) {
            (Backend::Service(..), Some(Discovery::Dns(name, _))) if *name != upstream.backend.host_name() => {
                name.clone()
            }
            _ => String::new(),
        };
        proto::Upstream {
            address: upstream.backend.to_string(),
            cluster: upstream.last_cluster_name(),
            via: upstream.site().map(ToString::to_string).unwrap_or_default(),
            external_name,
            ..Default::default()
        }
    }
}
