//! Compiles the `rateLimits` of a RoutePolicy.

use std::time::Duration;

use crate::{
    api::{
        FieldPath, Findings, Key,
        policy::{
            common::By,
            guards::{self as written, OnFailure},
        },
    },
    compile::fields::{at_most, duration_within, header_name, number_within},
    ir::{CountedBy, Rate, RateLimit, RateLimitScope},
};

const MAX_LIMITS: usize = 8;
/// The rate limit service counts only in these periods, which are given in seconds.
const FLEET_PERIODS: [u64; 4] = [1, 60, 3600, 86_400];

/// Returns each limit that can be built, with its field path.
pub fn compile(policy: &Key, written: &[written::RateLimit], findings: &mut Findings) -> Vec<(RateLimit, FieldPath)> {
    let at = FieldPath::from("spec.rateLimits");
    at_most(written.len(), MAX_LIMITS, &at, findings);
    let limits = written.iter().enumerate().take(MAX_LIMITS);
    limits.filter_map(|(index, it)| Some((limit(policy, it, &at.index(index), findings)?, at.index(index)))).collect()
}

fn limit(policy: &Key, written: &written::RateLimit, at: &FieldPath, findings: &mut Findings) -> Option<RateLimit> {
    let requests = number_within(written.requests, 1..=u32::MAX.into(), at.key("requests"), findings);
    let by = written.by.as_ref().map_or(Some(CountedBy::Route), |by| counted_by(by, at.key("by"), findings));
    // Envoy rejects a token bucket that fills more often.
    let range = (Duration::from_millis(50)..=Duration::from_secs(86_400), "`50ms` to `24h`");
    let period = duration_within(Some(&written.per), range, at.key("per"), findings)??;
    let scope = match written.scope {
        Some(written::RateLimitScope::Fleet) if !FLEET_PERIODS.map(Duration::from_secs).contains(&period) => {
            let message = "the rate limit service cannot count in this period; use `1s`, `1m`, `1h` or `24h`";
            return findings.invalid(at.key("per"), message);
        }
        Some(written::RateLimitScope::Fleet) => {
            RateLimitScope::Fleet { service: None, denies_on_failure: written.on_failure == Some(OnFailure::Deny) }
        }
        _ => {
            if written.on_failure.is_some() {
                findings.warn(at.key("onFailure"), "this field has no effect without `scope: Fleet`; remove it");
            }
            RateLimitScope::Envoy
        }
    };
    let rate = Rate { owner: policy.to_string().into(), requests: requests?, period, status: 429, burst: 0 };
    Some(RateLimit { rate, by: by?, scope })
}

fn counted_by(written: &By, at: FieldPath, findings: &mut Findings) -> Option<CountedBy> {
    match (written.word(), written.entry("header")) {
        (Some("Route"), _) => Some(CountedBy::Route),
        (Some("ClientIP"), _) => Some(CountedBy::ClientIp),
        (Some("Client"), _) => Some(CountedBy::Client),
        (_, Some(name)) => findings.check(at.key("header"), header_name(name)).map(CountedBy::Header),
        _ => findings.invalid(at, "this value is not allowed; use `Route`, `ClientIP`, `Client` or `{header: NAME}`"),
    }
}
