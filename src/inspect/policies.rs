//! Summarises the policies that apply to a request. Values that may be secret only enter a digest.

use std::time::Duration;

use ring::digest::SHA256;

use super::proto::{Policy, policy};
use crate::ir::{
    Action, Auth, ClientValidation, Cors, Endpoint, HeaderModifiers, Mirror, RateLimit, Regex, Retry, RetryOn,
    RouteAction, Rule, SecretRef, Timeouts, Token,
};

pub fn digest(content: &[u8]) -> String {
    ring::digest::digest(&SHA256, content).as_ref()[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn plain(kind: &str, summary: impl Into<String>) -> Policy {
    Policy { kind: kind.to_owned(), summary: summary.into(), ..Policy::default() }
}

fn with_details<T: AsRef<str>>(policy: Policy, details: impl IntoIterator<Item = T>) -> Policy {
    let joined: String = details.into_iter().flat_map(|it| [it.as_ref().to_owned(), "\0".to_owned()]).collect();
    Policy { digest: digest(joined.as_bytes()), ..policy }
}

fn joined<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|it| it.as_ref().to_owned()).collect::<Vec<_>>().join(", ")
}

pub fn certificate_needed() -> Policy {
    plain(policy::CLIENT_CERTIFICATE, "required")
}

pub fn of_rule(rule: &Rule) -> Vec<Policy> {
    let mut all = Vec::new();
    if let Some(policy) = &rule.policy {
        all.extend(policy.cors.as_deref().map(cors));
        all.extend(policy.rate_limit.as_ref().map(rate_limit));
        all.extend(policy.auth.iter().flat_map(|it| auth(it)));
        let validation = |rules| with_details(plain("validation", "against the OpenAPI document"), [rules]);
        all.extend(policy.validation.as_ref().map(|it| validation(&it.rules)));
        all.extend(policy.cache_seconds.map(|seconds| plain("cache", format!("for {seconds} s"))));
    }
    all.extend(rule.header_modifiers().and_then(header_edits));
    match &rule.action {
        Action::Forward(action) => all.extend(of_route_action(action)),
        Action::Mock(mock) => {
            let answers = mock.0.iter().map(|it| format!("{} {}", it.status, it.media_type).trim_end().to_owned());
            all.push(with_details(
                plain("mock", joined(answers)),
                mock.0.iter().flat_map(|it| [&it.example, &it.body]),
            ));
        }
        _ => {}
    }
    all
}

pub fn cors(cors: &Cors) -> Policy {
    let origins = cors.origins.iter().map(String::as_str).chain(cors.origin_patterns.iter().map(Regex::as_str));
    let lists = [&cors.methods, &cors.headers, &cors.expose_headers].map(|it| joined(it.iter().map(Token::as_str)));
    let rest = format!("{:?} {}", cors.credentials, cors.max_age_seconds);
    with_details(plain(policy::CORS, format!("for {}", joined(origins))), lists.into_iter().chain([rest]))
}

fn rate_limit(RateLimit { requests, period, is_per_connection, status }: &RateLimit) -> Policy {
    let scope = if *is_per_connection { "connection" } else { "Envoy" };
    plain("rate-limit", format!("{requests} in {period:?} for each {scope}, then {status}"))
}

fn auth(Auth { jwt, authorizer, oauth2, .. }: &Auth) -> Vec<Policy> {
    // The query is not shown, since it may hold a key.
    let shown = |url: &str| url.split('?').next().unwrap_or_default().to_owned();
    let whole = |Endpoint { url, upstream }: &Endpoint| format!("{url} {}", upstream.cluster_name());
    let oauth2 = oauth2.iter().map(|it| {
        let summary = format!("a login at {}, as client {}", shown(&it.authorization_endpoint), it.client_id);
        let open =
            if it.open_targets.is_empty() { String::new() } else { format!("; open: {}", joined(&it.open_targets)) };
        let cookies = format!("{:?} {:?}", it.cookie_names, it.token_cookies);
        let secret = it.client_secret.stored_in().map(ToString::to_string).unwrap_or_default();
        let urls = [it.authorization_endpoint.clone(), whole(&it.token_endpoint), it.redirect_uri.clone()];
        let rest = [joined(&it.scopes), joined(&it.resources), it.forwards_token.to_string(), cookies, secret];
        let policy = Policy { open_targets: it.open_targets.clone(), ..plain(policy::OAUTH2, summary + &open) };
        with_details(policy, urls.into_iter().chain(rest))
    });
    let authorizer = authorizer.iter().map(|it| {
        let summary = format!("asks {}{}", it.upstream.backend, it.path_prefix);
        with_details(plain(policy::AUTHORIZER, summary), [it.upstream.cluster_name()])
    });
    let providers = jwt.iter().map(|it| {
        let issuer = if it.issuer.is_empty() { "any issuer" } else { &it.issuer };
        let audiences = if it.audiences.is_empty() { "any audience".to_owned() } else { it.audiences.join(" or ") };
        format!("a token of {issuer} for {audiences}, with keys from {}", shown(&it.jwks.url))
    });
    let jwt = (!jwt.is_empty()).then(|| {
        let details = jwt.iter().flat_map(|it| [whole(&it.jwks), it.forwards_token.to_string()]);
        with_details(plain(policy::JWT, providers.collect::<Vec<_>>().join("; or ")), details)
    });
    oauth2.chain(authorizer).chain(jwt).collect()
}

fn header_edits(HeaderModifiers { request, response, .. }: &HeaderModifiers) -> Option<Policy> {
    let (mut parts, mut values) = (Vec::new(), Vec::new());
    for (edits, side) in [(request, "request"), (response, "response")] {
        let [set, add] = [&edits.set, &edits.add].map(|pairs| pairs.iter().map(|(name, _)| name).collect::<Vec<_>>());
        let verbs = [("sets", set), ("adds", add), ("removes", edits.remove.iter().collect())];
        for (verb, names) in verbs.into_iter().filter(|(_, names)| !names.is_empty()) {
            parts.push(format!("{verb} {} in the {side}", joined(names.into_iter().map(Token::as_str))));
        }
        values.extend(edits.set.iter().chain(&edits.add).map(|(_, value)| value));
    }
    (!parts.is_empty()).then(|| with_details(plain("headers", parts.join("; ")), values))
}

pub fn client_validation(validation: &ClientValidation) -> Policy {
    let ClientValidation { roots, allowed_names, .. } = validation;
    let names = if allowed_names.is_empty() { String::new() } else { format!(", for {}", joined(allowed_names)) };
    let summary = match roots {
        SecretRef::Bundle { owner, .. } => format!("from the authorities of {owner}{names}"),
        _ => format!(
            "from the authority in Secret {}{names}",
            roots.stored_in().map(ToString::to_string).unwrap_or_default()
        ),
    };
    // An optional client certificate does not count as authentication.
    plain(if validation.is_required() { policy::CLIENT_CERTIFICATE } else { "optional-client-certificate" }, summary)
}

fn of_route_action(action: &RouteAction) -> impl Iterator<Item = Policy> {
    let of_clusters = action.clusters.iter().filter_map(|cluster| {
        let (edits, upstream) = cluster.headers.as_deref().and_then(header_edits).zip(cluster.upstream.as_ref())?;
        Some(Policy { summary: format!("for {}, {}", upstream.backend, edits.summary), ..edits })
    });
    let mirror =
        |it: &Mirror| plain("mirror", format!("{}% to {}", f64::from(it.per_million) / 10_000.0, it.upstream.backend));
    let websocket = (action.allows_websocket == Some(true)).then(|| plain("websocket", "allowed"));
    of_clusters
        .chain(action.mirrors.iter().map(mirror))
        .chain(action.retry.as_deref().map(retries))
        .chain(timeouts(action.timeouts))
        .chain(websocket)
}

fn retries(Retry { attempts, on, backoff }: &Retry) -> Policy {
    let policy = plain("retries", format!("up to {attempts}"));
    match on {
        RetryOn::Any5xx => policy,
        RetryOn::Statuses(statuses) => with_details(policy, [format!("{statuses:?} {backoff:?}")]),
    }
}

fn timeouts(Timeouts { request, per_try, idle }: Timeouts) -> Option<Policy> {
    let shown = |(limit, scope): (Option<Duration>, _)| match limit? {
        Duration::ZERO => Some(format!("none {scope}")),
        limit => Some(format!("{limit:?} {scope}")),
    };
    let limits = [(request, "in all"), (per_try, "for each try"), (idle, "while idle")];
    Some(joined(limits.into_iter().filter_map(shown))).filter(|it| !it.is_empty()).map(|it| plain("timeout", it))
}
