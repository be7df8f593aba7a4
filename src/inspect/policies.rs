//! What a request passes on its way, in a few words each. What may be secret shows only in a digest.

use std::time::Duration;

use ring::digest::SHA256;

use crate::{
    model::{
        Action, Auth, ClientValidation, Cors, Endpoint, Forward, HeaderEdits, PeerCheck, RateLimit, Regex, Relay, Rule,
        Token,
    },
    proto::{Policy, policy},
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

pub fn client_validation(ClientValidation { roots, is_required, allowed_names }: &ClientValidation) -> Policy {
    let names = if allowed_names.is_empty() { String::new() } else { format!(", for {}", joined(allowed_names)) };
    client_check(*is_required, format!("from the authority in Secret {roots}{names}"))
}

pub fn peer_check(PeerCheck { roots, is_enforced }: &PeerCheck) -> Policy {
    client_check(*is_enforced, format!("from the authorities of {}", roots.sds_name().trim_start_matches("roots/")))
}

/// One that a client may go without is no auth.
fn client_check(is_required: bool, summary: String) -> Policy {
    plain(if is_required { policy::CLIENT_CERTIFICATE } else { "optional-client-certificate" }, summary)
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
    all.extend(rule.refinement.as_ref().and_then(|it| header_edits(&it.edits)));
    match &rule.action {
        Action::Forward(forward) => all.extend(of_forward(forward)),
        Action::Relay(relay) => all.extend(of_relay(relay)),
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

fn auth(Auth { jwt, authorizer, login, .. }: &Auth) -> Vec<Policy> {
    // A query may hold a key.
    let shown = |url: &str| url.split('?').next().unwrap_or_default().to_owned();
    let whole = |Endpoint { url, upstream }: &Endpoint| format!("{url} {}", upstream.cluster_name());
    let login = login.iter().map(|it| {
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
    login.chain(authorizer).chain(jwt).collect()
}

fn header_edits(HeaderEdits { request, response, .. }: &HeaderEdits) -> Option<Policy> {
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

fn timeouts(limits: [(Option<Duration>, &str); 2]) -> Option<Policy> {
    let shown = |(limit, scope): (Option<Duration>, _)| match limit? {
        Duration::ZERO => Some(format!("none {scope}")),
        limit => Some(format!("{limit:?} {scope}")),
    };
    Some(joined(limits.into_iter().filter_map(shown))).filter(|it| !it.is_empty()).map(|it| plain("timeout", it))
}

fn of_forward(forward: &Forward) -> impl Iterator<Item = Policy> {
    let retries = (forward.retries > 0).then(|| plain("retries", format!("up to {}", forward.retries)));
    let timeout = timeouts([(forward.request_timeout, "in all"), (forward.idle_timeout, "while idle")]);
    [retries, timeout, forward.websocket.then(|| plain("websocket", "allowed"))].into_iter().flatten()
}

fn of_relay(relay: &Relay) -> impl Iterator<Item = Policy> {
    let mirrors = relay
        .mirrors
        .iter()
        .map(|it| plain("mirror", format!("{}% to {}", f64::from(it.per_million) / 10_000.0, it.upstream.backend)));
    let retries = relay.retry.as_ref().map(|it| {
        with_details(
            plain("retries", format!("up to {}", it.attempts)),
            [format!("{:?} {:?}", it.statuses, it.backoff)],
        )
    });
    let timeout = timeouts([(relay.timeout, "in all"), (relay.try_timeout, "for each try")]);
    let of_backends = relay.shares.iter().filter_map(|share| {
        let (edits, upstream) = header_edits(&share.edits).zip(share.upstream.as_ref())?;
        Some(Policy { summary: format!("for {}, {}", upstream.backend, edits.summary), ..edits })
    });
    of_backends.chain(mirrors).chain(retries).chain(timeout)
}
