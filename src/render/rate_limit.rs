//! Local rate limits. Each Envoy has its own token bucket for each route.

use envoy_types::pb::{
    envoy::{
        config::core::v3::RuntimeFractionalPercent,
        extensions::filters::http::local_ratelimit::v3::LocalRateLimit,
        r#type::v3::{FractionalPercent, HttpStatus, TokenBucket},
    },
    google::protobuf::{Any, UInt32Value},
};

use super::{
    filter_config::on_route,
    wire::{any, duration},
};
use crate::ir::RateLimit;

pub const FILTER: &str = "fleetgate.rate_limit";
pub const TYPE: &str = "envoy.extensions.filters.http.local_ratelimit.v3.LocalRateLimit";

fn without_limit() -> LocalRateLimit {
    LocalRateLimit { stat_prefix: "rate_limit".to_owned(), ..Default::default() }
}

pub fn filter() -> Any {
    any(TYPE, &without_limit())
}

pub fn route_part(limit: &RateLimit) -> Vec<u8> {
    let always = RuntimeFractionalPercent {
        default_value: Some(FractionalPercent { numerator: 100, ..Default::default() }),
        ..Default::default()
    };
    let bucket = TokenBucket {
        max_tokens: limit.requests,
        tokens_per_fill: Some(UInt32Value { value: limit.requests }),
        fill_interval: Some(duration(limit.period)),
    };
    let config = LocalRateLimit {
        status: Some(HttpStatus { code: limit.status.into() }),
        token_bucket: Some(bucket),
        filter_enabled: Some(always.clone()),
        filter_enforced: Some(always),
        local_rate_limit_per_downstream_connection: limit.is_per_connection,
        ..without_limit()
    };
    on_route(FILTER, &any(TYPE, &config))
}
