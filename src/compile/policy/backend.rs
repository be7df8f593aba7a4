//! Compiles the settings of a BackendPolicy.

use std::{sync::Arc, time::Duration};

use crate::{
    api::{
        FieldPath, Findings,
        policy::{
            backend::{self as written, BackendPolicySpec, LoadBalancerType},
            common::By,
        },
    },
    common::text::quoted,
    compile::fields::{duration, duration_within, header_name, is_plain_text, number_within},
    ir::{BackendSetting, HashKey, HealthCheck, LoadBalancer, OutlierDetection, Probe, Session},
};

const DAY: Duration = Duration::from_secs(86_400);
const COUNTS: std::ops::RangeInclusive<i64> = 1..=1_000_000_000;

/// Returns the settings that can be built.
pub fn compile(spec: &BackendPolicySpec, findings: &mut Findings) -> Vec<BackendSetting> {
    let at = |field| FieldPath::from("spec").key(field);
    let mut settings = vec![
        spec.load_balancer.get().and_then(|it| load_balancer(it, &at("loadBalancer"), findings)),
        spec.sticky_cookie.get().and_then(|it| sticky_cookie(it, &at("stickyCookie"), findings)),
        spec.health_check.get().and_then(|it| health_check(it, &at("healthCheck"), findings)),
        spec.outlier_detection.get().and_then(|it| outlier_detection(it, &at("outlierDetection"), findings)),
    ];
    if let Some(limits) = spec.limits.get() {
        let mut count =
            |written: Option<i64>, field| number_within(written?, COUNTS, at("limits").key(field), findings);
        settings.extend([
            count(limits.connections, "connections").map(BackendSetting::MaxConnections),
            count(limits.pending_requests, "pendingRequests").map(BackendSetting::MaxPendingRequests),
            count(limits.requests, "requests").map(BackendSetting::MaxRequests),
        ]);
    }
    settings.extend(spec.connection.get().into_iter().flat_map(|it| connection(it, &at("connection"), findings)));
    settings.push(spec.zones.get().map(|it| BackendSetting::PrefersLocalZone(*it == written::Zones::PreferLocal)));
    settings.into_iter().flatten().collect()
}

/// Parses an optional duration from `shortest` milliseconds to a day.
fn at_least(text: &Option<String>, shortest: u64, at: FieldPath, findings: &mut Findings) -> Option<Option<Duration>> {
    let shortest = Duration::from_millis(shortest);
    duration_within(text.as_deref(), (shortest..=DAY, &format!("`{shortest:?}` to `24h`")), at, findings)
}

fn load_balancer(written: &written::LoadBalancer, at: &FieldPath, findings: &mut Findings) -> Option<BackendSetting> {
    let slow_start = at_least(&written.slow_start, 1000, at.key("slowStart"), findings)?;
    let kind = written.r#type.unwrap_or(LoadBalancerType::RoundRobin);
    if written.by.is_some() && kind != LoadBalancerType::ConsistentHash {
        return findings.invalid(at.key("by"), "only a hash is taken by a value; set `type: ConsistentHash`");
    }
    Some(BackendSetting::LoadBalancer(match kind {
        LoadBalancerType::RoundRobin => LoadBalancer::RoundRobin { slow_start },
        LoadBalancerType::LeastRequest => LoadBalancer::LeastRequest { slow_start },
        _ if slow_start.is_some() => {
            let message = "this type has no slow start; use `RoundRobin` or `LeastRequest`, or remove this field";
            return findings.invalid(at.key("slowStart"), message);
        }
        LoadBalancerType::Random => LoadBalancer::Random,
        LoadBalancerType::ConsistentHash => LoadBalancer::ConsistentHash(
            written.by.as_ref().map_or(Some(HashKey::ClientIp), |by| hash_key(by, at.key("by"), findings))?,
        ),
    }))
}

fn hash_key(written: &By, at: FieldPath, findings: &mut Findings) -> Option<HashKey> {
    match (written.word(), ["header", "cookie", "queryParameter"].map(|key| written.entry(key))) {
        (Some("ClientIP"), _) => Some(HashKey::ClientIp),
        (_, [Some(name), ..]) => findings.check(at.key("header"), header_name(name)).map(HashKey::Header),
        (_, [_, Some(name), _]) => findings.check(at.key("cookie"), name.parse()).map(HashKey::Cookie),
        (_, [.., Some(name)]) => findings.check(at.key("queryParameter"), name.parse()).map(HashKey::QueryParameter),
        _ => findings.invalid(
            at,
            "this value is not allowed; use `ClientIP`, `{header: NAME}`, `{cookie: NAME}` or `{queryParameter: NAME}`",
        ),
    }
}

fn sticky_cookie(written: &written::StickyCookie, at: &FieldPath, findings: &mut Findings) -> Option<BackendSetting> {
    // Browsers keep no cookie for more than 400 days.
    let range = (Duration::from_secs(1)..=400 * DAY, "`1s` to `9600h`");
    let max_age = duration_within(written.max_age.as_deref(), range, at.key("maxAge"), findings);
    let name = written.name.parse().ok().or_else(|| {
        let message = format!("{} is not a cookie's name; use letters, digits, `-` and `_`", quoted(&written.name));
        findings.invalid(at.key("name"), message)
    });
    Some(BackendSetting::StickyCookie(Arc::new(Session::Cookie {
        name: name?,
        max_age: max_age?,
        attributes: Default::default(),
    })))
}

fn health_check(written: &written::HealthCheck, at: &FieldPath, findings: &mut Findings) -> Option<BackendSetting> {
    let probe = match (&written.path, &written.grpc, &written.tcp) {
        (Some(path), None, None) if path.starts_with('/') && is_plain_text(path) && !path.contains('#') => {
            Some(Probe::Http { path: path.clone() })
        }
        (Some(path), None, None) => findings.invalid(
            at.key("path"),
            format!("{} is not a path; start it with `/`, and percent-encode special characters", quoted(path)),
        ),
        (None, Some(grpc), None) => match grpc.service.clone().unwrap_or_default() {
            service if service.is_empty() || is_plain_text(&service) => Some(Probe::Grpc { service }),
            _ => findings
                .invalid(at.key("grpc").key("service"), "this is not a service's name; write one such as `shop.Cart`"),
        },
        (None, None, Some(_)) => Some(Probe::Tcp),
        _ => findings.invalid(
            at.clone(),
            "a health check needs one probe; give exactly one of `path`, `grpc: {}` and `tcp: {}`",
        ),
    };
    let interval = at_least(&written.interval, 100, at.key("interval"), findings);
    let timeout = at_least(&written.timeout, 1, at.key("timeout"), findings);
    let unhealthy_after =
        number_within(written.unhealthy_after.unwrap_or(2), 1..=100, at.key("unhealthyAfter"), findings);
    let healthy_after = number_within(written.healthy_after.unwrap_or(1), 1..=100, at.key("healthyAfter"), findings);
    Some(BackendSetting::HealthCheck(HealthCheck {
        probe: probe?,
        interval: interval?.unwrap_or(Duration::from_secs(5)),
        timeout: timeout?.unwrap_or(Duration::from_secs(1)),
        unhealthy_after: unhealthy_after?,
        healthy_after: healthy_after?,
    }))
}

fn outlier_detection(
    written: &written::OutlierDetection,
    at: &FieldPath,
    findings: &mut Findings,
) -> Option<BackendSetting> {
    let errors =
        number_within(written.consecutive_errors.unwrap_or(5), 1..=1000, at.key("consecutiveErrors"), findings);
    let eject_for = at_least(&written.eject_for, 1000, at.key("ejectFor"), findings);
    let percent =
        number_within(written.max_ejected_percent.unwrap_or(50), 0..=100, at.key("maxEjectedPercent"), findings);
    Some(BackendSetting::OutlierDetection(OutlierDetection {
        consecutive_errors: errors?,
        eject_for: eject_for?.unwrap_or(Duration::from_secs(30)),
        max_ejected_percent: percent?,
    }))
}

fn connection(written: &written::Connection, at: &FieldPath, findings: &mut Findings) -> [Option<BackendSetting>; 4] {
    let max_requests = written.max_requests.and_then(|it| number_within(it, COUNTS, at.key("maxRequests"), findings));
    [
        at_least(&written.connect_timeout, 1, at.key("connectTimeout"), findings)
            .flatten()
            .map(BackendSetting::ConnectTimeout),
        duration(written.idle_timeout.as_deref(), at.key("idleTimeout"), findings)
            .flatten()
            .map(BackendSetting::IdleTimeout),
        max_requests.map(BackendSetting::MaxRequestsPerConnection),
        written.proxy_protocol.map(|it| match it {
            written::ProxyProtocol::V1 => BackendSetting::ProxyProtocol(1),
            written::ProxyProtocol::V2 => BackendSetting::ProxyProtocol(2),
        }),
    ]
}
