//! The filters that limit a request's body and that inject faults.

use envoy_types::pb::{
    envoy::{
        extensions::filters::{
            common::fault::v3::{FaultDelay, fault_delay::FaultDelaySecifier},
            http::{
                body_size_limit::v3::BodySizeLimit,
                fault::v3::{FaultAbort, HttpFault, fault_abort::ErrorType},
            },
        },
        r#type::v3::{FractionalPercent, fractional_percent::DenominatorType},
    },
    google::protobuf::UInt64Value,
};

use super::{
    filter_config::{ChainedFilter, chained},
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
