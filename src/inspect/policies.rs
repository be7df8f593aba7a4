//! Lists the policies that apply to a request, in the order in which it passes them.

use std::time::Duration;

use super::{
    details::{detail, header_value, tls_values, url},
    guards,
    proto::{Detail, Policy, policy},
    settings,
    summary::{joined, plain, span, with_digest},
};
use crate::ir::{
    self, Action, BackendSetting, ClientValidation, ClientValidationMode, HeaderMode, HeaderModifier, HeaderModifiers,
    Mirror, Retry, RetryOn, RouteAction, Rule, SecretRef, Setting, Timeouts, Token,
};

pub fn certificate_needed() -> Policy {
    plain(policy::CLIENT_CERTIFICATE, "required")
}

pub fn cors(rule: &Rule) -> Option<Policy> {
    let applied = rule.policy.as_ref()?.settings.iter().find(|it| matches!(*it.setting, Setting::Cors(_)));
    applied.map(settings::of_route).or_else(|| rule.cors().map(settings::cors))
}

pub fn of_rule(rule: &Rule, fleet: &ir::Fleet) -> Vec<Policy> {
    let mut all = Vec::from_iter(cors(rule));
    all.extend(rule.guards().iter().map(guards::describe));
    if let Some(policy) = &rule.policy {
        let validation = |rules: String| {
            with_digest(plain("validation", "against the OpenAPI document"), [&rules])
                .with_details([detail("rules", rules)])
        };
        all.extend(rule.validation().map(|it| validation(it.whole_rules())));
        all.extend(policy.cache_seconds.map(|seconds| plain("cache", format!("for {seconds} s"))));
    }
    let (own_headers, own_action) = without_applied_settings(rule);
    all.extend(header_edits(&own_headers));
    all.extend(own_action.iter().flat_map(of_route_action));
    if let Action::Mock(mock) = &rule.action {
        let answers = mock.0.iter().map(|it| format!("{} {}", it.status, it.media_type).trim_end().to_owned());
        let policy = with_digest(plain("mock", joined(answers)), mock.0.iter().flat_map(|it| [&it.example, &it.body]));
        all.push(policy.with_details(
            mock.0.iter().map(|it| {
                detail(format!("body of {} {} {}", it.status, it.media_type, it.example).trim_end(), &it.body)
            }),
        ));
    }
    let applied = rule.policy.iter().flat_map(|it| it.settings.iter());
    all.extend(applied.filter(|it| !matches!(*it.setting, Setting::Cors(_))).map(settings::of_route));
    all.extend(rule.route_action().into_iter().flat_map(|it| of_backends(it, fleet)));
    all
}

/// Returns the rule's headers and action as its own resource wrote them. What a RoutePolicy added is listed apart.
fn without_applied_settings(rule: &Rule) -> (HeaderModifiers, Option<RouteAction>) {
    let (mut headers, mut action) =
        (rule.header_modifiers().cloned().unwrap_or_default(), rule.route_action().cloned());
    let forget = |modifier: &mut HeaderModifier, name: &Token| {
        [&mut modifier.set, &mut modifier.add].into_iter().for_each(|it| it.retain(|(other, _)| other != name));
        modifier.remove.retain(|other| other != name);
    };
    for setting in rule.settings() {
        match (setting, &mut action) {
            (Setting::RequestHeader(name, _), _) => forget(&mut headers.request, name),
            (Setting::ResponseHeader(name, _), _) => forget(&mut headers.response, name),
            (Setting::RequestTimeout(_), Some(action)) => action.timeouts.request = None,
            (Setting::IdleTimeout(_), Some(action)) => action.timeouts.idle = None,
            _ => {}
        }
    }
    (headers, action)
}

pub fn of_backends(action: &RouteAction, fleet: &ir::Fleet) -> Vec<Policy> {
    let (mut all, mut is_session_listed) = (Vec::new(), false);
    for upstream in action.clusters.iter().flat_map(|it| &it.upstream) {
        let of_cluster = fleet.clusters.get(upstream.cluster_name().as_str()).map(|it| &it.settings);
        for applied in
            of_cluster.or(upstream.route_settings.as_ref().map(|it| &it.settings)).iter().flat_map(|it| it.iter())
        {
            if let BackendSetting::StickyCookie(cookie) = &*applied.setting {
                // A rule has one session, which may be its own or that of another backend.
                if action.session.as_ref() != Some(cookie) {
                    continue;
                }
                is_session_listed = true;
            }
            let policy = settings::of_backend(applied);
            let backend = if action.is_split { format!("for {}, ", upstream.backend) } else { String::new() };
            all.push(Policy { summary: backend + &policy.summary, ..policy });
        }
    }
    all.extend(
        action.session.as_deref().filter(|_| !is_session_listed).map(|it| plain("session", settings::session(it))),
    );
    all
}

fn header_edits(HeaderModifiers { request, response, .. }: &HeaderModifiers) -> Option<Policy> {
    let (mut parts, mut values, mut details) = (Vec::new(), Vec::new(), Vec::new());
    for (edits, side) in [(request, "request"), (response, "response")] {
        let [mut set, mut add] =
            [&edits.set, &edits.add].map(|pairs| pairs.iter().map(|(name, _)| name).collect::<Vec<_>>());
        let mut describe = |mode: HeaderMode, name: &Token, value: &str| {
            let verb = match mode {
                HeaderMode::Set => "sets",
                HeaderMode::Add => "adds",
                HeaderMode::AddIfAbsent => "adds, if absent,",
            };
            details.push(header_value(format!("{verb} {} in the {side}", name.as_str()), name, value));
        };
        edits.set.iter().for_each(|(name, value)| describe(HeaderMode::Set, name, value));
        edits.add.iter().for_each(|(name, value)| describe(HeaderMode::Add, name, value));
        for header in &edits.computed {
            describe(header.mode, &header.name, &header.value.to_string());
            if header.mode == HeaderMode::Add { &mut add } else { &mut set }.push(&header.name);
            values.push(header.value.to_string());
        }
        let verbs = [("sets", set), ("adds", add), ("removes", edits.remove.iter().collect())];
        for (verb, names) in verbs.into_iter().filter(|(_, names)| !names.is_empty()) {
            parts.push(format!("{verb} {} in the {side}", joined(names.into_iter().map(Token::as_str))));
        }
        values.extend(edits.set.iter().chain(&edits.add).map(|(_, value)| value.clone()));
    }
    (!parts.is_empty()).then(|| with_digest(plain("headers", parts.join("; ")), values).with_details(details))
}

pub fn client_validation(validation: &ClientValidation) -> Policy {
    let ClientValidation { roots, allowed_names, mode, max_depth } = validation;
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
        .with_details((*mode == ClientValidationMode::AllowUntrusted).then(|| detail("accepts any certificate", true)))
        .with_details(max_depth.map(|it| detail("depth of the chain", it)))
}

fn of_route_action(action: &RouteAction) -> impl Iterator<Item = Policy> {
    let of_clusters = action.clusters.iter().filter_map(|cluster| {
        let (edits, upstream) = cluster.headers.as_deref().and_then(header_edits).zip(cluster.upstream.as_ref())?;
        Some(Policy { summary: format!("for {}, {}", upstream.backend, edits.summary), ..edits })
    });
    let mirror = |it: &Mirror| {
        let policy = plain("mirror", format!("{}% to {}", f64::from(it.per_million) / 10_000.0, it.upstream.backend));
        it.request.iter().fold(policy, |policy, request| {
            with_digest(policy, [format!("{request:?}")])
                .with_details(url("URL", &request.url.to_string()))
                .with_details([detail("copies the body", request.has_body)])
        })
    };
    let websocket = (action.allows_websocket == Some(true)).then(|| plain("websocket", "allowed"));
    let unverified = action.upstreams().filter(|it| it.tls.is_some() && it.roots().is_none());
    of_clusters
        .chain(unverified.map(|it| plain("backend-tls", format!("the certificate of {} is not verified", it.backend))))
        .chain(action.mirrors.iter().map(mirror))
        .chain(action.retry.as_deref().and_then(retries))
        .chain(timeouts(action.timeouts))
        .chain(websocket)
}

/// Returns the values of a forwarding action that no policy describes.
pub fn action_details(rule: &Rule) -> Vec<Detail> {
    let Some(action) = rule.route_action() else { return Vec::new() };
    let mut all = Vec::new();
    let has_retry_setting = || rule.settings().any(|it| it.field().starts_with("retry."));
    if let Some(retry) = action.retry.as_deref().filter(|_| !has_retry_setting()) {
        all.push(detail("timeout of each try's response", joined(retry.response_timeout.map(span))));
        if let RetryOn::Failures { failures, for_every_method } = &retry.on {
            let methods = if *for_every_method { ", for every method" } else { "" };
            all.push(detail(
                "retries",
                format!("up to {} after {}{methods}", retry.attempts, settings::retried(failures)),
            ));
        }
    }
    for (backend, tls) in action.upstreams().filter_map(|it| Some((&it.backend, it.tls.as_ref()?))) {
        let names = ["lowest TLS version", "highest TLS version", "ciphers", "depth of the chain"];
        let values = tls_values(&tls.settings).into_iter().chain(tls.max_depth.map(|it| it.to_string()));
        all.extend(names.into_iter().zip(values).map(|(name, value)| detail(format!("{name} for {backend}"), value)));
    }
    all.extend(action.mirrors.iter().map(|it| detail("cluster of the mirror", it.upstream.cluster_name())));
    all.retain(Detail::is_set);
    all
}

fn retries(Retry { attempts, on, backoff, .. }: &Retry) -> Option<Policy> {
    let policy = plain("retries", format!("up to {attempts}"));
    match on {
        RetryOn::Any5xx => Some(policy),
        RetryOn::Statuses(statuses) => Some(with_digest(policy, [format!("{statuses:?} {backoff:?}")]).with_details([
            detail("statuses", joined(statuses.iter().map(u32::to_string))),
            detail("backoff", joined(backoff.map(span))),
        ])),
        RetryOn::Failures { .. } => None,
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
