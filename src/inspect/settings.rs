//! Describes the settings of RoutePolicies and BackendPolicies, one field at a time.

use std::time::Duration;

use super::{
    details::{detail, header_names, header_value},
    proto::{Detail, Policy, policy},
    secrecy::{is_secret, without_secret_fields},
    summary::{joined, plain, span, with_digest},
};
use crate::{
    common::text::printable,
    ir::{
        Applied, BackendSetting, CookieAttributes, Cors, Failures, Fault, HashKey, HeaderChange, HealthCheck,
        LoadBalancer, OutlierDetection, Page, Probe, Regex, Session, Setting, Token,
    },
};

const MAX_SHOWN_CHARS: usize = 200;

pub fn cors(cors: &Cors) -> Policy {
    let origins = cors.origins.iter().map(String::as_str).chain(cors.origin_patterns.iter().map(Regex::as_str));
    let lists = [&cors.methods, &cors.headers, &cors.expose_headers].map(|it| joined(it.iter().map(Token::as_str)));
    let rest = format!("{:?} {}", cors.credentials, cors.max_age_seconds);
    with_digest(plain(policy::CORS, format!("for {}", joined(origins))), lists.into_iter().chain([rest])).with_details(
        [
            header_names("methods", &cors.methods),
            header_names("headers", &cors.headers),
            header_names("exposed headers", &cors.expose_headers),
            detail("credentials", joined(cors.credentials.map(|it| it.to_string()))),
            detail("max age", format!("{} s", cors.max_age_seconds)),
        ],
    )
}

pub fn of_route(Applied { source, setting }: &Applied<Setting>) -> Policy {
    let summary = match &**setting {
        Setting::Cors(written) => {
            let policy = cors(written);
            return Policy {
                source: source.to_string(),
                summary: policy.summary.clone() + &cors_details(written),
                ..policy
            };
        }
        Setting::RequestTimeout(limit) | Setting::IdleTimeout(limit) => limit_of(*limit),
        Setting::RetryPerTry(wait) | Setting::RetryBackoff(wait) => span(*wait),
        Setting::RetryAttempts(attempts) => attempts.to_string(),
        Setting::RetryWhen(failures) => retried(failures),
        Setting::RetryNonIdempotent(is_set) => is_set.to_string(),
        Setting::MaxRequestBody(0) => "no limit".to_owned(),
        Setting::MaxRequestBody(bytes) => format!("{bytes} bytes"),
        Setting::Compression(encodings) if encodings.is_empty() => "off".to_owned(),
        Setting::Compression(encodings) => joined(encodings.iter().map(|it| it.as_str())),
        Setting::RequestHeader(name, change) | Setting::ResponseHeader(name, change) => header(name, change),
        Setting::ErrorPage(_, content) => page(content),
        Setting::ResponseRate(kib) => format!("{kib} KiB in a second"),
        Setting::ErrorBackend(backend) => {
            let whose = if backend.is_only_for_local_replies { "Envoy's own " } else { "" };
            format!("for {whose}{}", joined(backend.statuses.iter().map(u16::to_string)))
        }
        Setting::ResponseRewrite(_, from, to) => format!("{} becomes {}", excerpt(from), excerpt(to)),
        Setting::Respond(status, content) => format!("{status} with {}", page(content)),
        Setting::Fault(Fault { delay, status, per_million }) => {
            let parts = [delay.map(|it| format!("delays by {}", span(it))), status.map(|it| format!("answers {it}"))];
            format!("{}, for {}%", joined(parts.into_iter().flatten()), f64::from(*per_million) / 10_000.0)
        }
    };
    let abort_status = match &**setting {
        Setting::Fault(Fault { status: Some(status), per_million: 1_000_000.., .. }) => u32::from(*status),
        _ => 0,
    };
    Policy { source: source.to_string(), abort_status, ..plain(&setting.field(), summary) }
        .with_details(details_of(setting))
}

/// Returns the values that a setting's summary hides, shortens or leaves out.
fn details_of(setting: &Setting) -> Vec<Detail> {
    let if_shortened = |name: &str, text: &str| (text.chars().count() > MAX_SHOWN_CHARS).then(|| detail(name, text));
    match setting {
        Setting::RequestHeader(name, HeaderChange::Set(value) | HeaderChange::Add(value))
        | Setting::ResponseHeader(name, HeaderChange::Set(value) | HeaderChange::Add(value)) => {
            let detail = header_value("value", name, value);
            Vec::from_iter(if detail.is_secret { Some(detail) } else { if_shortened("value", value) })
        }
        Setting::ErrorPage(_, page) | Setting::Respond(_, page) if without_secret_fields(&page.body).is_some() => {
            vec![detail("body", &page.body)]
        }
        Setting::ErrorPage(_, page) | Setting::Respond(_, page) => Vec::from_iter(if_shortened("body", &page.body)),
        Setting::ResponseRewrite(_, from, to) => {
            if_shortened("from", from).into_iter().chain(if_shortened("to", to)).collect()
        }
        Setting::ErrorBackend(it) => vec![detail("path", &it.path)],
        _ => Vec::new(),
    }
}

fn cors_details(cors: &Cors) -> String {
    let lists = [("methods", &cors.methods), ("headers", &cors.headers), ("exposes", &cors.expose_headers)];
    let lists = lists.into_iter().filter(|(_, it)| !it.is_empty());
    let lists = lists.map(|(name, it)| format!("; {name} {}", joined(it.iter().map(Token::as_str))));
    lists.chain((cors.credentials == Some(true)).then(|| "; with credentials".to_owned())).collect()
}

fn limit_of(limit: Duration) -> String {
    if limit.is_zero() { "no limit".to_owned() } else { span(limit) }
}

pub fn retried(Failures { connect, reset, any_5xx, statuses }: &Failures) -> String {
    let named = [(connect, "ConnectFailure"), (reset, "Reset"), (any_5xx, "5xx")];
    let named = named.into_iter().filter(|(is_retried, _)| **is_retried).map(|(_, name)| name.to_owned());
    joined(named.chain(statuses.iter().map(u32::to_string)))
}

fn header(name: &Token, change: &HeaderChange) -> String {
    let (verb, value) = match change {
        HeaderChange::Set(value) => ("sets", value),
        HeaderChange::Add(value) => ("adds", value),
        HeaderChange::Remove => return "removes it".to_owned(),
    };
    if is_secret(name.as_str(), value) {
        return format!("{verb} a hidden value");
    }
    format!("{verb} {}", excerpt(value))
}

fn excerpt(text: &str) -> String {
    format!("`{}`", printable(text, MAX_SHOWN_CHARS))
}

fn page(Page { content_type, body }: &Page) -> String {
    let shown = excerpt(without_secret_fields(body).as_deref().unwrap_or(body));
    if body.is_empty() { "no body".to_owned() } else { format!("{content_type} {shown}") }
}

pub fn session(session: &Session) -> String {
    match session {
        Session::Cookie { name, max_age, attributes: CookieAttributes { path, others, ignores_split } } => {
            let others = others.iter().map(|(name, value)| format!("{name} {value}").trim_end().to_owned());
            let parts = [Some(format!("the cookie {}", name.as_str())), max_age.map(|it| format!("for {}", span(it)))];
            let more =
                [path.as_ref().map(|it| format!("Path {it}")), ignores_split.then(|| "within one backend".to_owned())];
            joined(parts.into_iter().chain(more).flatten().chain(others))
        }
        Session::Header(name) => format!("the header {}", name.as_str()),
    }
}

pub fn of_backend(Applied { source, setting }: &Applied<BackendSetting>) -> Policy {
    let summary = match &**setting {
        BackendSetting::LoadBalancer(balancer) => load_balancer(balancer),
        BackendSetting::StickyCookie(cookie) => session(cookie),
        BackendSetting::HealthCheck(check) => health_check(check),
        BackendSetting::OutlierDetection(OutlierDetection { consecutive_errors, eject_for, max_ejected_percent }) => {
            format!(
                "ejects up to {max_ejected_percent}% for {} after {consecutive_errors} errors in a row",
                span(*eject_for)
            )
        }
        BackendSetting::MaxConnections(count)
        | BackendSetting::MaxPendingRequests(count)
        | BackendSetting::MaxRequests(count)
        | BackendSetting::MaxRequestsPerConnection(count) => count.to_string(),
        BackendSetting::ConnectTimeout(limit) | BackendSetting::IdleTimeout(limit) => limit_of(*limit),
        BackendSetting::ProxyProtocol(version) => format!("V{version}"),
        BackendSetting::PrefersLocalZone(prefers) => if *prefers { "PreferLocal" } else { "Any" }.to_owned(),
    };
    Policy { source: source.to_string(), ..plain(setting.field(), summary) }
}

fn load_balancer(balancer: &LoadBalancer) -> String {
    let starting = |name: &str, window: &Option<Duration>| {
        window.map_or(name.to_owned(), |it| format!("{name}, with a slow start of {}", span(it)))
    };
    let hashing = |part: &str, name: &Token| format!("ConsistentHash by the {part} {}", name.as_str());
    match balancer {
        LoadBalancer::RoundRobin { slow_start } => starting("RoundRobin", slow_start),
        LoadBalancer::LeastRequest { slow_start } => starting("LeastRequest", slow_start),
        LoadBalancer::Random => "Random".to_owned(),
        LoadBalancer::ConsistentHash(HashKey::ClientIp) => "ConsistentHash by ClientIP".to_owned(),
        LoadBalancer::ConsistentHash(HashKey::Path) => "ConsistentHash by the path and query".to_owned(),
        LoadBalancer::ConsistentHash(HashKey::Host) => "ConsistentHash by the host".to_owned(),
        LoadBalancer::ConsistentHash(HashKey::Header(name)) => hashing("header", name),
        LoadBalancer::ConsistentHash(HashKey::Cookie(name)) => hashing("cookie", name),
        LoadBalancer::ConsistentHash(HashKey::QueryParameter(name)) => hashing("query parameter", name),
    }
}

fn health_check(HealthCheck { probe, interval, timeout, unhealthy_after, healthy_after }: &HealthCheck) -> String {
    let probe = match probe {
        Probe::Http { path } => format!("GET {path}"),
        Probe::Grpc { service } => format!("gRPC {service}").trim_end().to_owned(),
        Probe::Tcp => "TCP".to_owned(),
    };
    let (interval, timeout) = (span(*interval), span(*timeout));
    format!(
        "{probe} every {interval}, within {timeout}; unhealthy after {unhealthy_after}, healthy after {healthy_after}"
    )
}
