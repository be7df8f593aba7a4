//! The filters that limit a request's body and a response's rate, and that inject faults.

use envoy_types::pb::{
    envoy::{
        extensions::filters::{
            common::fault::v3::{
                FaultDelay, FaultRateLimit,
                fault_delay::FaultDelaySecifier,
                fault_rate_limit::{FixedLimit, LimitType},
            },
            http::{
                body_size_limit::v3::BodySizeLimit,
                fault::v3::{FaultAbort, HttpFault, fault_abort::ErrorType},
            },
        },
        r#type::v3::{FractionalPercent, fractional_percent::DenominatorType},
    },
    google::protobuf::UInt64Value,
    xds::r#type::matcher::v3::{matcher::matcher_list::Predicate, string_matcher::MatchPattern},
};

use super::{
    filter_config::{ChainedFilter, chained},
    matcher,
    wire::duration,
};
use crate::ir::{Fault, Setting};

pub fn body_limit(setting: &Setting) -> Option<ChainedFilter> {
    let Setting::MaxRequestBody(bytes @ 1..) = setting else { return None };
    Some(chained(
        "body_size_limit.v3.BodySizeLimit",
        &BodySizeLimit { max_request_bytes: Some(UInt64Value { value: *bytes }) },
    ))
}

/// Matches the request that opens a WebSocket. One that announces a body does not count, since it would escape the limit.
pub fn is_websocket() -> Predicate {
    let has_body = ["content-length", "transfer-encoding"]
        .map(|it| matcher::header(it, matcher::small_regex("[^0].*|0.+".to_owned())));
    let is_upgrade = [("upgrade", "websocket"), (":method", "GET")]
        .map(|(name, value)| matcher::header(name, MatchPattern::Exact(value.to_owned())));
    matcher::all_of(is_upgrade.into_iter().chain([matcher::not(matcher::any_of(has_body))]))
}

/// Envoy's bandwidth filter would share one limit among all requests. Its fault filter limits each response.
pub fn response_rate(setting: &Setting) -> Option<ChainedFilter> {
    let Setting::ResponseRate(limit_kbps) = *setting else { return None };
    let limit = FaultRateLimit {
        percentage: Some(FractionalPercent { numerator: 100, ..Default::default() }),
        limit_type: Some(LimitType::FixedLimit(FixedLimit { limit_kbps })),
    };
    let config =
        HttpFault { response_rate_limit: Some(limit), disable_downstream_cluster_stats: true, ..Default::default() };
    Some(ChainedFilter { name: "response_rate".to_owned(), ..chained("fault.v3.HTTPFault", &config) })
}

pub fn fault(setting: &Setting) -> Option<ChainedFilter> {
    let Setting::Fault(fault) = setting else { return None };
    Some(chained("fault.v3.HTTPFault", &injecting(fault)))
}

fn injecting(Fault { delay, status, per_million }: &Fault) -> HttpFault {
    let percentage = Some(FractionalPercent { numerator: *per_million, denominator: DenominatorType::Million.into() });
    HttpFault {
        delay: delay.map(|it| FaultDelay {
            percentage,
            fault_delay_secifier: Some(FaultDelaySecifier::FixedDelay(duration(it))),
        }),
        abort: status.map(|it| FaultAbort {
            percentage,
            error_type: Some(ErrorType::HttpStatus(it.into())),
            ..Default::default()
        }),
        // Otherwise a client could create stats without end, through a header that names its cluster.
        disable_downstream_cluster_stats: true,
        ..Default::default()
    }
}
