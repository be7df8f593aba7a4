//! Counts and times every response for its route. The router's own stats miss the responses that Envoy makes before it
//! forwards, and do not name the backend.

use envoy_types::pb::{
    envoy::{
        config::accesslog::v3::{AccessLog, access_log::ConfigType},
        extensions::access_loggers::stats::v3::{
            Config,
            config::{Counter, Histogram, Stat, Tag, histogram::Unit},
        },
        r#type::v3::Scope,
    },
    google::protobuf::UInt64Value,
};

use super::{access_log::ROUTE_METADATA, wire::any};

/// Every bootstrap keeps the stats whose names begin with `vhost.`.
const PREFIX: &str = "vhost.route";

pub fn access_log() -> AccessLog {
    let resource = format!("%METADATA(ROUTE:{ROUTE_METADATA}:id)%");
    let of_route = [
        ("envoy_virtual_host", "%CEL(xds.virtual_host_name)%"),
        ("envoy_route", "%ROUTE_NAME%"),
        ("resource", &resource),
        ("backend", "%UPSTREAM_CLUSTER%"),
    ];
    let stat = |name: &str, more: &[(&str, &str)]| {
        let tag = |(name, format): &(&str, &str)| Tag {
            name: (*name).to_owned(),
            value_format: (*format).to_owned(),
            rules: None,
        };
        Some(Stat { name: name.to_owned(), tags: of_route.iter().chain(more).map(tag).collect() })
    };
    let responses = Counter {
        stat: stat(
            "responses",
            &[("code", "%RESPONSE_CODE%"), ("flags", "%RESPONSE_FLAGS%"), ("grpc_status", "%GRPC_STATUS(NUMBER)%")],
        ),
        value_fixed: Some(UInt64Value { value: 1 }),
        ..Default::default()
    };
    let time = Histogram {
        stat: stat("response_time", &[]),
        unit: Unit::Milliseconds.into(),
        value_format: "%DURATION%".to_owned(),
    };
    let config = Config {
        stats_scope: Some(Scope { prefix: PREFIX.to_owned(), ..Default::default() }),
        counters: vec![responses],
        histograms: vec![time],
        ..Default::default()
    };
    AccessLog {
        name: "envoy.access_loggers.stats".to_owned(),
        config_type: Some(ConfigType::TypedConfig(any("envoy.extensions.access_loggers.stats.v3.Config", &config))),
        ..Default::default()
    }
}
