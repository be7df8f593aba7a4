//! The filters with which a route counts a request against a rate limit.

use std::time::Duration;

use envoy_types::pb::{
    envoy::{
        config::{
            ratelimit::v3::RateLimitServiceConfig,
            route::v3::{
                self as route,
                rate_limit::{
                    Action,
                    action::{ActionSpecifier, GenericKey},
                },
            },
        },
        extensions::filters::http::{
            ext_authz::v3::{AuthorizationRequest, AuthorizationResponse, ExtAuthz, HttpService, ext_authz::Services},
            local_ratelimit::v3::LocalRateLimit,
            ratelimit::v3 as global,
        },
        r#type::{matcher::v3::MetadataMatcher, v3::HttpStatus},
    },
    google::protobuf::Any,
};
use xxhash_rust::xxh3::xxh3_128;

pub use super::token_buckets::BUCKET_HEADER;
use super::{
    access_log::{ROUTE_METADATA, resource_part},
    authorizer,
    config_core::{grpc_service, header_value, http_uri},
    filter_config::{ChainedFilter, chained, on_route, route_metadata},
    headers::{self, literal},
    rate_limit_config, retries,
    route_context::RouteSupport,
    string_match::named,
    token_buckets::{self, STAT_PREFIX, TYPE},
    wire::{any, duration},
};
use crate::ir::{CountedBy, Host, Rate, RateLimit, RateLimitScope, RateLimitService, Rule};

/// Every listener has this filter, for the limits that [count on a route](RouteSupport::counts_on_route).
pub const FILTER: &str = "fleetgate.rate_limit";
/// The internal listener answers at once, unless Envoy is badly overloaded.
const INTERNAL_TIMEOUT: Duration = Duration::from_secs(10);

pub fn filter() -> Any {
    any(TYPE, &LocalRateLimit { stat_prefix: STAT_PREFIX.to_owned(), ..Default::default() })
}

/// Encodes what a route needs for this limit. A key that differs from route to route stands in the route's metadata, so
/// that the routes of a host can share their filters.
pub fn route_part(limit: &RateLimit, rule: &Rule, host: &Host, support: RouteSupport) -> Vec<u8> {
    if support.counts_on_route(limit) {
        let local_rate_limit_per_downstream_connection = limit.by == CountedBy::Connection;
        let config =
            LocalRateLimit { local_rate_limit_per_downstream_connection, ..token_buckets::one_bucket(&limit.rate) };
        return on_route(FILTER, &any(TYPE, &config));
    }
    match limit.by {
        CountedBy::Operation => {
            let operation = format!("{host} {} {}", rule.method, rule.path.pattern());
            route_metadata(OPERATION_METADATA, [("id", format!("{:032x}", xxh3_128(operation.as_bytes())).as_str())])
        }
        CountedBy::Route => resource_part(rule),
        _ => Vec::new(),
    }
}

const OPERATION_METADATA: &str = "fleetgate.operation";

/// Tells whether the limit's filters leave [`BUCKET_HEADER`] on the request.
pub fn uses_header(limit: &RateLimit, support: RouteSupport) -> bool {
    limit.scope != RateLimitScope::Envoy || !(support.has_internal_listeners() || support.counts_on_route(limit))
}

/// `client` is the format string for the client's name, if a guard gives it one. With `applies`, only the requests that it
/// matches are counted, unless the Envoy's bootstrap allows no internal listener.
pub fn filters(
    limit: &RateLimit,
    client: Option<String>,
    applies: Option<MetadataMatcher>,
    support: RouteSupport,
) -> Vec<ChainedFilter> {
    // Each key starts with a word. So it is never empty, and two limits with one rate do not share a bucket.
    let key = match (&limit.by, client) {
        _ if support.counts_on_route(limit) => return Vec::new(),
        (CountedBy::Operation | CountedBy::Connection, _) => {
            format!("operation=%METADATA(ROUTE:{OPERATION_METADATA}:id)%")
        }
        (CountedBy::Route, _) => format!("route=%METADATA(ROUTE:{ROUTE_METADATA}:id)%"),
        (CountedBy::Client, Some(name)) => format!("client={name}"),
        (CountedBy::Client, None) => "unnamed=%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%".to_owned(),
        (CountedBy::ClientIp, _) => "address=%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%".to_owned(),
        (CountedBy::Header(name), _) => format!("header={}={}", name.as_str(), headers::value_format(name)),
    };
    let setting = |key: &str| headers::mutating_filter([headers::setting(BUCKET_HEADER, key)]);
    match &limit.scope {
        RateLimitScope::Fleet { service: Some(service), denies_on_failure } => {
            let key = format!("{} {key}", literal(&format!("{} {}", service.fleet, limit.rate.owner)));
            vec![setting(&key), asking_service(&limit.rate, service, *denies_on_failure)]
        }
        _ if support.has_internal_listeners() => vec![asking_internal_listener(&limit.rate, &key, applies)],
        _ => vec![
            setting(&key),
            chained("local_ratelimit.v3.LocalRateLimit", &token_buckets::bucket_for_each_key(&limit.rate)),
        ],
    }
}

fn asking_internal_listener(rate: &Rate, key: &str, applies: Option<MetadataMatcher>) -> ChainedFilter {
    let service = HttpService {
        server_uri: http_uri(format!("http://{STAT_PREFIX}"), token_buckets::name(rate), INTERNAL_TIMEOUT),
        path_override: "/".to_owned(),
        authorization_request: Some(AuthorizationRequest {
            headers_to_add: vec![header_value(BUCKET_HEADER, key)],
            ..Default::default()
        }),
        authorization_response: Some(AuthorizationResponse {
            allowed_client_headers: named(["retry-after", "content-type"]),
            ..Default::default()
        }),
        retry_policy: retries::of_filter(retries::NEVER_PROCESSED, INTERNAL_TIMEOUT),
        ..Default::default()
    };
    authorizer::filter(ExtAuthz {
        services: Some(Services::HttpService(service)),
        // Envoy answers 400 to a QUERY without this header.
        allowed_headers: named(["content-type"]),
        disallowed_headers: named(["authorization"]),
        filter_enabled_metadata: applies,
        // The filter takes a 5xx for a failure, and an API may have chosen such a status for its limit.
        status_on_error: (rate.status >= 500).then_some(HttpStatus { code: rate.status.into() }),
        ..Default::default()
    })
}

fn asking_service(rate: &Rate, service: &RateLimitService, denies_on_failure: bool) -> ChainedFilter {
    let by_rate = GenericKey {
        descriptor_key: rate_limit_config::RATE_KEY.to_owned(),
        descriptor_value: rate_limit_config::rate_name(rate.requests, rate.period),
        ..Default::default()
    };
    let actions = vec![
        Action { action_specifier: Some(ActionSpecifier::GenericKey(by_rate)) },
        token_buckets::action_by_header(),
    ];
    let grpc_service = Some(grpc_service(service.upstream.cluster_name(), None));
    let config = global::RateLimit {
        domain: rate_limit_config::DOMAIN.to_owned(),
        rate_limits: vec![route::RateLimit { actions, ..Default::default() }],
        rate_limit_service: Some(RateLimitServiceConfig { grpc_service, ..Default::default() }),
        timeout: Some(duration(service.timeout)),
        failure_mode_deny: denies_on_failure,
        status_on_error: Some(HttpStatus { code: 503 }),
        enable_retry_after_header: true,
        disable_x_envoy_ratelimited_header: true,
        ..Default::default()
    };
    chained("ratelimit.v3.RateLimit", &config)
}
