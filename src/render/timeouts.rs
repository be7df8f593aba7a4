//! The timeouts of a route that forwards requests.
//!
//! Envoy's route timeout lasts until a response has ended, so it would cut off a streaming response. Only the per-try
//! timeout ends when a response begins, so fleetgate uses that for the default timeout. But Envoy treats a per-try
//! timeout as a reset, and would send an idempotent request again to a backend that is merely slow. An upstream filter
//! answers 504 in place of that retry.

use std::time::Duration;

use envoy_types::pb::{
    envoy::{
        config::{
            common::mutation_rules::v3::{HeaderMutation, header_mutation},
            core::v3::TypedExtensionConfig,
            route::v3::{Route, RouteAction, route::Action},
        },
        extensions::{
            common::matching::v3::ExtensionWithMatcher,
            filters::{
                http::composite::v3::{Composite, ExecuteFilterAction},
                network::http_connection_manager::v3::HttpFilter,
            },
        },
    },
    google::protobuf::Any,
    xds::r#type::matcher::v3::{Matcher, string_matcher::MatchPattern},
};

use super::{
    filter_config::{http_filter, route_metadata},
    headers::set_header,
    lua, matcher,
    string_match::header,
    wire::{any, any_of_bytes, duration},
};
use crate::ir::{self, Connections};
use crate::snapshot::Capabilities;

const FILTER: &str = "fleetgate.timeout";
/// Envoy sets this header on each try, since every virtual host asks for it.
const IS_TIMEOUT_RETRY_HEADER: &str = "x-envoy-is-timeout-retry";

const ANSWER_504: &str = r#"function envoy_on_request(handle)
  if handle:headers():get("x-envoy-is-timeout-retry") == "true" and not handle:metadata():get("retried") then
    handle:respond({[":status"] = "504", ["content-type"] = "text/plain"}, "upstream request timeout")
  end
end"#;

/// The timeouts of one route. A timeout of zero means that there is no limit.
#[derive(Clone, Copy, Default)]
pub struct Timeouts {
    /// This lasts from the end of the request to the end of the response, over all tries.
    total: Duration,
    /// This lasts from the end of the request to the start of the response, in each try.
    pub per_try: Duration,
    /// The fleet's stream idle timeout applies if this is `None`.
    idle: Option<Duration>,
    /// The user wrote `per_try`. It then lasts to the end of the response, and a try that exceeds it is retried.
    limits_whole_try: bool,
    /// A try that times out is retried.
    retries_timeouts: bool,
}

impl Timeouts {
    pub fn of_action(action: &ir::RouteAction, connections: &Connections) -> Self {
        let written = action.timeouts;
        let [total, each] = [written.request, written.per_try].map(Option::unwrap_or_default);
        let timeouts = match (written.request.or(written.per_try), &action.retry) {
            // A gRPC stream may send its first message at any time, and its client brings a deadline.
            (None, _) if action.is_grpc => Self::default(),
            (None, _) => Self { per_try: connections.upstream.response_timeout, ..Self::default() },
            _ if total.is_zero() && each.is_zero() => Self { idle: Some(Duration::ZERO), ..Self::default() },
            _ if each.is_zero() => Self { total, ..Self::default() },
            (_, Some(_)) => Self { total, per_try: each, limits_whole_try: true, ..Self::default() },
            (_, None) => Self { total: if total.is_zero() { each } else { total.min(each) }, ..Self::default() },
        };
        let has_response_timeout = action.retry.as_ref().is_some_and(|it| it.response_timeout.is_some());
        Self {
            idle: written.idle.or(timeouts.idle).or(timeouts.longer_idle(connections)),
            retries_timeouts: timeouts.limits_whole_try || has_response_timeout,
            ..timeouts
        }
    }

    /// No data passes while a request waits for its response, so the idle timeout must outlast the wait.
    fn longer_idle(&self, connections: &Connections) -> Option<Duration> {
        let (longest, idle) = (self.total.max(self.per_try), connections.stream_idle_timeout);
        (longest >= idle && !idle.is_zero()).then(|| longest + Duration::from_secs(1))
    }

    /// Returns `route` with these timeouts, except for `per_try`, which its retry policy carries. If whole tries are
    /// limited, a copy without that limit comes first, for WebSocket upgrades.
    pub fn applied_to(&self, mut route: Route) -> Vec<Route> {
        if let Some(Action::Route(action)) = &mut route.action {
            (action.timeout, action.idle_timeout) = (Some(duration(self.total)), self.idle.map(duration));
            self.limit_mirrors(action);
        }
        if !self.limits_whole_try {
            return vec![route];
        }
        // The per-try timeout should be the one that fires before a response has begun, since it answers 504.
        const MARGIN: Duration = Duration::from_millis(50);
        let mut for_websockets = route.clone();
        for_websockets.r#match.get_or_insert_default().headers.push(header("upgrade", None));
        let limit = (self.per_try + MARGIN).as_millis().to_string();
        route.request_headers_to_add.push(set_header("x-envoy-upstream-stream-duration-ms", &limit));
        vec![for_websockets, route]
    }

    /// A mirror has only the route's total timeout. Without one, a mirror that hangs would gather requests for ever.
    fn limit_mirrors(&self, action: &mut RouteAction) {
        if self.total.is_zero() && !self.per_try.is_zero() {
            let limit = set_header("x-envoy-upstream-rq-timeout-ms", &self.per_try.as_millis().to_string());
            let mutation = HeaderMutation { action: Some(header_mutation::Action::Append(limit)) };
            action
                .request_mirror_policies
                .iter_mut()
                .for_each(|it| it.request_headers_mutations.push(mutation.clone()));
        }
    }

    /// Encodes the route metadata that tells [`ANSWER_504`] to let a retry after a timeout through.
    pub fn route_part(&self) -> Vec<u8> {
        if self.retries_timeouts { route_metadata(FILTER, [("retried", "")]) } else { Vec::new() }
    }
}

/// Returns the router's upstream filters. The Lua filter is created only for a try that follows a timeout, since
/// creating it for every request would cost Envoy 10% more CPU.
pub fn upstream_filters(envoy: Capabilities) -> Vec<HttpFilter> {
    let action = ExecuteFilterAction { typed_config: Some(script(envoy)), ..Default::default() };
    let run = any("envoy.extensions.filters.http.composite.v3.ExecuteFilterAction", &action);
    let config = Composite { matcher: Some(if_timeout_retry_is("true", run)), ..Default::default() };
    before_codec(any("envoy.extensions.filters.http.composite.v3.Composite", &config))
}

/// Returns the upstream filters for an Envoy before 1.40, whose composite filter has no matcher of its own. They cost
/// more CPU.
pub fn upstream_filters_for_older_envoys(envoy: Capabilities) -> Vec<HttpFilter> {
    let config = ExtensionWithMatcher {
        extension_config: Some(script(envoy)),
        xds_matcher: Some(if_timeout_retry_is("false", matcher::skip_filter())),
        ..Default::default()
    };
    before_codec(any("envoy.extensions.common.matching.v3.ExtensionWithMatcher", &config))
}

fn script(envoy: Capabilities) -> TypedExtensionConfig {
    let config = lua::script(ANSWER_504, envoy);
    TypedExtensionConfig { name: FILTER.to_owned(), typed_config: Some(config) }
}

fn before_codec(config: Any) -> Vec<HttpFilter> {
    let codec = any_of_bytes("envoy.extensions.filters.http.upstream_codec.v3.UpstreamCodec", Vec::new());
    vec![http_filter(FILTER, config), http_filter("envoy.filters.http.upstream_codec", codec)]
}

fn if_timeout_retry_is(value: &str, action: Any) -> Matcher {
    matcher::first_of([(matcher::header(IS_TIMEOUT_RETRY_HEADER, MatchPattern::Exact(value.to_owned())), action)])
}
