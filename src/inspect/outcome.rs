//! Works out what happens to a request once its rule is known.

use super::{
    describe,
    patterns::Patterns,
    proto::{Action, Delivery, MockAnswer, Policy, Redirect, Rule, action, policy},
    request::Request,
    router::Trace,
    summary::plain,
};
use crate::{
    common::text::split_port,
    ir::{OPTIONS, REQUESTED_METHOD_HEADER, SCHEME_HEADER},
};

#[derive(Default)]
pub struct Outcome {
    pub summary: String,
    pub status: u32,
    pub location: String,
    pub deliveries: Vec<Delivery>,
    pub policies: Vec<Policy>,
}

pub fn outcome(trace: &Trace, patterns: &Patterns) -> Outcome {
    let check = trace.entrance.and_then(|it| it.client_check.clone());
    let request = &trace.request;
    let applied = |policy: &Policy| {
        if policy.open_targets.contains(&format!("{}{}", request.path, request.query)) {
            plain(policy::OPEN, "`pass_through_matcher` exempts this request from OAuth2")
        } else if policy.guard.as_ref().is_some_and(|it| it.exempts(&request.path)) {
            let open = plain(policy::OPEN, format!("`exemptPaths` exempts this request from {}", policy.kind));
            Policy { source: policy.source.clone(), ..open }
        } else if policy
            .guard
            .as_ref()
            .and_then(|it| it.exempt_clients.as_ref())
            .zip(request.client)
            .is_some_and(|(exempt, client)| exempt.ip_filter().admits(client.into()))
        {
            plain(policy::OPEN, format!("the client's address exempts this request from {}", policy.kind))
        } else {
            policy.clone()
        }
    };
    let policies = check.into_iter().chain(trace.rule.iter().flat_map(|it| &it.policies).map(applied)).collect();
    let mut outcome = Outcome { policies, ..Outcome::default() };
    let Some(action) = trace.rule.and_then(|rule| action_for(rule, request)) else {
        let cause = match trace.host {
            Some(host) => format!("Envoy answers 404, since no rule of host `{}` matches", host.name),
            None => format!("Envoy answers 404, since no route has a host that matches `{}`", request.host()),
        };
        (outcome.status, outcome.summary) = trace.stop.clone().unwrap_or((404, cause));
        return outcome;
    };
    if action.kind == action::PREFLIGHT {
        outcome.policies.retain(|it| it.kind == policy::CORS || it.kind == policy::CLIENT_CERTIFICATE);
    }
    let refuses_client = |policy: &&Policy| {
        policy
            .guard
            .as_ref()
            .zip(request.client)
            .is_some_and(|(guard, client)| !guard.ip_filter().admits(client.into()))
    };
    if let Some(Policy { source, .. }) = outcome.policies.iter().find(refuses_client) {
        let (status, what) = if trace.host.is_some() {
            (403, "answers 403")
        } else if request.layer_4 == Some("udp") {
            (0, "drops the datagram")
        } else {
            (0, "closes the connection")
        };
        let source = if source.is_empty() { "the route" } else { source };
        (outcome.summary, outcome.status) =
            (format!("Envoy {what}, since {source} does not allow the client's address"), status);
        return outcome;
    }
    // The filters of CORS and OAuth2 answer before the fault filter runs, and a refused upgrade reaches no filter.
    let reaches_fault = ![action::PREFLIGHT, action::OAUTH2_ENDPOINT, action::REFUSE].contains(&action.kind.as_str());
    if let Some(fault) = outcome.policies.iter().find(|it| reaches_fault && it.abort_status > 0) {
        let (status, source) = (fault.abort_status, &fault.source);
        (outcome.summary, outcome.status) =
            (format!("Envoy answers {status}, since the `fault` of {source} aborts every request"), status);
        return outcome;
    }
    outcome.location = action.redirect.as_ref().map(|it| location(it, request, patterns)).unwrap_or_default();
    outcome.status = action.status;
    outcome.summary = match outcome.location.as_str() {
        // The action's own summary is compared by `diff` across versions of fleetgate, so it is reworded only here.
        "" if action.kind == action::OAUTH2_ENDPOINT => "Envoy's OAuth2 filter answers the request".to_owned(),
        "" => format!("Envoy {}", action.summary),
        location => format!("Envoy redirects with {} to {location}", action.status),
    };
    let deliver = |upstream: crate::inspect::proto::Upstream| {
        let mut path = patterns.rewrite(upstream.rewrite.as_ref(), &request.path);
        match (upstream.rewrite.as_ref().is_some_and(|it| it.merges_query), request.query.get(1..).unwrap_or_default())
        {
            (false, _) => path += &request.query,
            (true, _) if path.ends_with('?') => _ = path.pop(),
            (true, "") => {}
            (true, query) => path += &format!("&{query}"),
        }
        // A layer 4 route's traffic is not parsed as HTTP, so it has no path.
        Delivery { path: if trace.host.is_some() { path } else { String::new() }, upstream: Some(upstream) }
    };
    outcome.deliveries = action.upstreams.into_iter().map(deliver).collect();
    outcome
}

/// Returns the action that the request gets. An HTTP filter may answer in place of the rule's own action.
fn action_for(rule: &Rule, request: &Request) -> Option<Action> {
    let action = rule.action.as_ref()?;
    let has = |name| request.header(name).is_some_and(|value| !value.is_empty());
    let is_upgrade = request.header("upgrade").is_some_and(|it| it.eq_ignore_ascii_case("websocket"))
        && request.header("connection").is_some_and(|it| it.to_ascii_lowercase().contains("upgrade"));
    let is_preflight = request.method == OPTIONS && has("origin") && has(REQUESTED_METHOD_HEADER);
    Some(if is_upgrade && action.refuses_websocket {
        let summary = "answers 403, since the rule allows no WebSocket".to_owned();
        Action { kind: action::REFUSE.to_owned(), summary, status: 403, ..Action::default() }
    } else if is_preflight && action.redirect.is_none() && rule.policies.iter().any(|it| it.kind == policy::CORS) {
        describe::preflight()
    } else if let Some(status) = preferred_status(&action.mock_answers, request) {
        describe::mocking(status)
    } else {
        action.clone()
    })
}

/// Returns the status that the `Prefer` header selects, in the same way as the Lua script that serves mocks.
fn preferred_status(answers: &[MockAnswer], request: &Request) -> Option<u32> {
    let prefer = request.values("prefer").join(",");
    let preference = |name: &str| {
        let mut pairs = prefer.split([',', ';']).filter_map(|it| it.split_once('='));
        pairs.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim().trim_matches('"'))
    };
    let has_code = |it: &&MockAnswer| preference("code") == Some(&it.status.to_string());
    let is_named = |it: &&MockAnswer| preference("example") == Some(&it.example);
    answers.iter().find(has_code).or_else(|| answers.iter().find(is_named)).map(|it| it.status)
}

fn location(redirect: &Redirect, request: &Request, patterns: &Patterns) -> String {
    let or = |given: &str, otherwise: &str| if given.is_empty() { otherwise } else { given }.to_owned();
    let asked = if request.header(SCHEME_HEADER) == Some("https") { "https" } else { "http" };
    let scheme = or(&redirect.scheme, asked);
    let (own_host, own_port) = split_port(&request.authority);
    if !redirect.location.is_empty() {
        let uri = format!("{}{}", request.path, request.query);
        let values =
            [("scheme", asked), ("host", &request.authority), ("http_host", &request.authority), ("request_uri", &uri)];
        return values
            .iter()
            .fold(redirect.location.clone(), |text, (name, value)| text.replace(&format!("${{{name}}}"), value));
    }
    let was_default = matches!((asked, own_port), ("http", ":80") | ("https", ":443"));
    let (mut host, mut port) = (or(&redirect.host, own_host), own_port.to_owned());
    if redirect.port > 0 {
        port = format!(":{}", redirect.port);
    } else if !redirect.host.is_empty() || (scheme != asked && was_default) {
        port.clear();
    }
    if let Some(public) = &redirect.public {
        host = or(&public.host, &host);
        if public.always_replaces_port || scheme != asked {
            port = if scheme == "https" { &public.https_port } else { &public.http_port }.clone();
        }
    }
    let path = or(&redirect.path, &patterns.rewrite(redirect.rewrite.as_ref(), &request.path));
    let slash = if path.starts_with('/') { "" } else { "/" };
    let query = if redirect.strips_query || redirect.path.contains('?') { "" } else { &request.query };
    format!("{scheme}://{host}{port}{slash}{path}{query}")
}
