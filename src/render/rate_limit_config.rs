//! The configuration of Envoy's rate limit service, which lists the rates that some fleet's limits have. It names no
//! route, policy or fleet, since those are in the key of each count.

use std::{collections::BTreeSet, time::Duration};

use envoy_types::pb::{
    google::protobuf::Any,
    ratelimit::config::ratelimit::v3::{RateLimitConfig, RateLimitDescriptor, RateLimitPolicy, RateLimitUnit},
};

use super::{token_buckets::BUCKET_KEY, wire::any};

pub const DOMAIN: &str = "fleetgate";
pub const RATE_KEY: &str = "rate";

pub fn rate_name(requests: u32, period: Duration) -> String {
    format!("{requests}-per-{}s", period.as_secs())
}

/// Each rate is a number of requests and a period, which is a second, a minute, an hour or a day.
pub fn rate_limit_config(rates: &BTreeSet<(u32, Duration)>) -> Any {
    let descriptor = |(requests, period): &(u32, Duration)| {
        let unit = match period.as_secs() {
            1 => RateLimitUnit::Second,
            60 => RateLimitUnit::Minute,
            3600 => RateLimitUnit::Hour,
            _ => RateLimitUnit::Day,
        };
        let limit = RateLimitPolicy { unit: unit.into(), requests_per_unit: *requests, ..Default::default() };
        // A descriptor without a value gives each value a count of its own.
        let each = RateLimitDescriptor { key: BUCKET_KEY.to_owned(), rate_limit: Some(limit), ..Default::default() };
        RateLimitDescriptor {
            key: RATE_KEY.to_owned(),
            value: rate_name(*requests, *period),
            descriptors: vec![each],
            ..Default::default()
        }
    };
    let config = RateLimitConfig {
        name: DOMAIN.to_owned(),
        domain: DOMAIN.to_owned(),
        descriptors: rates.iter().map(descriptor).collect(),
    };
    any("ratelimit.config.ratelimit.v3.RateLimitConfig", &config)
}
