//! The model's rules, as the admin API gives them.

use super::policies;
use crate::{
    engine::{
        Engine,
        survey::{Group, HostSurvey, Standing},
    },
    model::{
        Action, Guard, GuardAnswer, HeaderTest, Host, Method, PathMatch, PublicAddress, Redirect, RedirectPath, Relay,
        Rewrite, Rule, Share, Upstream, ValueMatch,
        arm::{Arm, Purpose, arms},
    },
    proto::{self, action, matching, role},
    resources::Key,
    text::on_one_line,
};

pub fn resource(key: &Key) -> proto::Resource {
    let Key { kind, name } = key;
    proto::Resource {
        kind: kind.as_str().to_owned(),
        namespace: name.namespace.to_string(),
        name: name.name.to_string(),
    }
}

pub fn host(
    engine: &Engine,
    HostSurvey { host, guards, groups }: &HostSurvey,
    public: &PublicAddress,
) -> proto::VirtualHost {
    let mut rules: Vec<_> = guards.iter().map(|it| guard(it, public)).collect();
    for group in groups {
        let wanted = arms(&group.rules)
            .into_iter()
            .filter(|it| group.standing != Standing::Beaten || it.purpose == Purpose::Own);
        for (takes_the_rest, mut rule) in
            wanted.map(|it| (it.rule.method == Method::Other, arm(engine, group, &it, host, public)))
        {
            // One `upstream` stands for a rule for each standard method, and one for the other methods.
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
    proto::VirtualHost { name: host.to_string(), rules }
}

fn differs_only_in_methods(a: &proto::Rule, b: &proto::Rule) -> bool {
    (&a.source, &a.role, &a.resource, &a.path, &a.headers, &a.queries, &a.action, &a.policies)
        == (&b.source, &b.role, &b.resource, &b.path, &b.headers, &b.queries, &b.action, &b.policies)
}

fn arm(engine: &Engine, group: &Group, arm: &Arm, host: &Host, public: &PublicAddress) -> proto::Rule {
    let (rule, owner) = (arm.rule, &group.owners[arm.index]);
    let role = match (arm.purpose, group.standing) {
        (Purpose::Preflight, _) => role::PREFLIGHT,
        (Purpose::OtherOptions, _) => role::OPTIONS,
        (Purpose::Own, Standing::Own) => role::ROUTE,
        (Purpose::Own, Standing::Inherited) => role::INHERITED,
        (Purpose::Own, Standing::Beaten) => role::BEATEN,
    };
    let (action, policies) = match arm.purpose {
        Purpose::Preflight => (preflight(), rule.cors().map(policies::cors).into_iter().collect()),
        _ => (action(engine, rule, *host == Host::any(), public), policies::of_rule(rule)),
    };
    let queries = rule.refinement.iter().flat_map(|it| &it.queries);
    proto::Rule {
        role: role.to_owned(),
        resource: Some(resource(owner)),
        source: source(engine, owner, rule),
        methods: arm.methods.iter().copied().map(String::from).collect(),
        path: Some(path(rule)),
        headers: arm.tests.iter().map(condition).collect(),
        queries: queries.map(|it| condition(&HeaderTest::new(it.name.as_str(), Some(it.value.clone())))).collect(),
        action: Some(proto::Action { refuses_websocket: rule.refuses_websocket(), ..action }),
        policies,
    }
}

pub fn tls_rule(engine: &Engine, owner: &Key, rule: &Rule, ends_tls: bool) -> proto::Rule {
    let action = action(engine, rule, false, &PublicAddress::default());
    proto::Rule {
        role: role::ROUTE.to_owned(),
        resource: Some(resource(owner)),
        source: source(engine, owner, rule),
        action: Some(if action.status == 0 {
            action
        } else {
            answer(action::CLOSED, 0, "closes the connection, since its rule cannot be built")
        }),
        policies: vec![policies::plain("tls", if ends_tls { "ends at the Gateway" } else { "is passed through" })],
        ..Default::default()
    }
}

fn source(engine: &Engine, owner: &Key, rule: &Rule) -> Option<proto::Source> {
    let (route, origin) = (engine.route(owner)?.form, &engine.verdict(owner)?.origin);
    let place = route.place_of(rule, origin);
    Some(proto::Source {
        field: route.field_of(rule).to_string(),
        file: place.as_ref().map(|it| on_one_line(&it.file.to_string_lossy())).unwrap_or_default(),
        line: place.and_then(|it| it.line).unwrap_or(0),
    })
}

fn guard(Guard { tests, answer: given }: &Guard, public: &PublicAddress) -> proto::Rule {
    let refusal = |cause| answer(action::REFUSE, given.status(), &format!("answers {}, since {cause}", given.status()));
    let action = match given {
        GuardAnswer::ToHttps { is_for_any_host } => redirect(&Redirect::TO_HTTPS, *is_for_any_host, public),
        GuardAnswer::OtherListener => refusal("the connection was opened for another listener's host"),
        GuardAnswer::OtherCheck => refusal("the connection did not pass this host's check of client certificates"),
        GuardAnswer::NoCertificate => refusal("this host needs HTTPS with a client certificate"),
        GuardAnswer::UnusableCheck => refusal("this host's check of client certificates cannot be built"),
    };
    let checks_clients = matches!(given, GuardAnswer::NoCertificate | GuardAnswer::UnusableCheck);
    proto::Rule {
        role: role::GUARD.to_owned(),
        path: Some(proto::PathMatch {
            kind: matching::PREFIX.to_owned(),
            text: "/".to_owned(),
            pattern: String::new(),
        }),
        headers: tests.iter().map(condition).collect(),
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
        PathMatch::Regex(_) => (matching::REGEX, rule.path.pattern(), rule.path.pattern()),
    };
    proto::PathMatch { kind: kind.to_owned(), text: text.to_owned(), pattern: pattern.to_owned() }
}

fn condition(HeaderTest { name, value, is_negated }: &HeaderTest) -> proto::Condition {
    let (kind, value) = match value {
        None => (matching::PRESENT, ""),
        Some(ValueMatch::Exact(text)) => (matching::EXACT, text.as_str()),
        Some(ValueMatch::Regex(pattern)) => (matching::REGEX, pattern.as_str()),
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

fn action(engine: &Engine, rule: &Rule, is_for_any_host: bool, public: &PublicAddress) -> proto::Action {
    match &rule.action {
        Action::Forward(forward) => forwarding(forward.targets.iter().map(|target| proto::Upstream {
            weight: target.weight.map_or(0, Into::into),
            rewrite: target.rewrite.as_deref().map(rewrite),
            host: if forward.replaces_host { target.upstream.host_header() } else { String::new() },
            ..upstream(engine, &target.upstream)
        })),
        Action::Relay(relay) => relaying(engine, relay, rule.refinement.as_ref().and_then(|it| it.edits.host.as_ref())),
        Action::Redirect(written) => redirect(written, is_for_any_host, public),
        Action::Mock(mock) => {
            let answers =
                mock.0.iter().map(|it| proto::MockAnswer { status: it.status.into(), example: it.example.clone() });
            proto::Action {
                mock_answers: answers.collect(),
                ..mocking(mock.0.first().map_or(0, |it| it.status.into()))
            }
        }
        Action::Hidden => answer(
            action::REFUSE,
            404,
            "answers 404, since an API or a StaticRoute does not serve a narrower host that has routes",
        ),
        Action::LoginEndpoint => answer(action::LOGIN, 0, "lets the login answer"),
        Action::Closed => answer(action::CLOSED, 500, "answers 500, since the rule cannot be built"),
    }
}

fn relaying(engine: &Engine, relay: &Relay, host: Option<&Host>) -> proto::Action {
    if relay.shares.iter().all(|share| share.upstream.is_none()) {
        let status = if relay.is_grpc { 503 } else { 500 };
        return answer(action::CLOSED, status, &format!("answers {status}, since the rule has no usable backend"));
    }
    forwarding(relay.shares.iter().map(|Share { upstream: usable, weight, edits }| proto::Upstream {
        weight: if relay.shares.len() > 1 { *weight } else { 0 },
        rewrite: relay.rewrite.as_ref().map(rewrite),
        host: edits.host.as_ref().or(host).map(ToString::to_string).unwrap_or_default(),
        ..usable.as_ref().map(|it| upstream(engine, it)).unwrap_or_default()
    }))
}

fn forwarding(upstreams: impl Iterator<Item = proto::Upstream>) -> proto::Action {
    let upstreams: Vec<_> = upstreams.collect();
    let summary = format!("forwards to {}", upstreams.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "));
    proto::Action { upstreams, ..answer(action::FORWARD, 0, &summary) }
}

fn upstream(engine: &Engine, upstream: &Upstream) -> proto::Upstream {
    let site = upstream.site();
    proto::Upstream {
        address: upstream.backend.to_string(),
        cluster: upstream.last_cluster_name(),
        via: site.map(ToString::to_string).unwrap_or_default(),
        external_name: engine.external_name(upstream).map(ToString::to_string).unwrap_or_default(),
        ..Default::default()
    }
}

fn rewrite(rewrite: &Rewrite) -> proto::Rewrite {
    proto::Rewrite { pattern: rewrite.pattern().as_str().to_owned(), substitution: rewrite.substitution().to_owned() }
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
        public,
        ..Default::default()
    };
    match &written.path {
        Some(RedirectPath::Replace(path)) => redirect.path = path.clone(),
        Some(RedirectPath::Rewrite(it)) => redirect.rewrite = Some(rewrite(it)),
        None => {}
    }
    let status = written.status.code();
    let parts = [&redirect.scheme, &redirect.host, &redirect.path].into_iter().filter(|part| !part.is_empty());
    let summary = match parts.map(String::as_str).collect::<Vec<_>>().join(" ") {
        changes if changes.is_empty() => format!("redirects with {status}"),
        changes => format!("redirects with {status} to {changes}"),
    };
    proto::Action { redirect: Some(redirect), ..answer(action::REDIRECT, status, &summary) }
}
