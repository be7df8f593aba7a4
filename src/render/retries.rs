//! The retry policies of a route that forwards: the one that its author asked for, or the safe defaults.

use std::time::Duration;

use envoy_types::pb::envoy::config::route::v3::{
    HeaderMatcher, RetryPolicy, Route,
    retry_policy::{RetryBackOff, RetryHostPredicate, retry_host_predicate::ConfigType},
    route::Action,
};

use super::{
    string_match::one_of,
    wire::{any_of_bytes, duration, number},
};
use crate::ir::{METHOD_HEADER, Method, RetryOn, RouteAction};

/// After these failures, no backend has seen the request.
pub const NEVER_PROCESSED: &str = "connect-failure,refused-stream,reset-before-request";
/// These failures include a reset, which may come after the backend has acted. Only an idempotent request may be
/// retried on them.
pub const WITHOUT_RESPONSE: &str = "connect-failure,refused-stream,reset";
/// Envoy asks its load balancer up to this many times for an endpoint that the request has not tried.
const HOST_SELECTIONS: i64 = 10;

/// A retry policy for the requests of a route that match `methods`. Without a matcher, it applies to all remaining
/// requests.
pub struct Retries {
    methods: Option<HeaderMatcher>,
    pub policy: RetryPolicy,
}

impl Retries {
    fn for_all(policy: RetryPolicy) -> Vec<Self> {
        vec![Self { methods: None, policy }]
    }

    pub fn of_action(action: &RouteAction, method: &Method, default_count: u32) -> Vec<Self> {
        let Some(retry) = &action.retry else {
            // Every gRPC request is a POST.
            return if action.is_grpc {
                Self::for_all(policy(NEVER_PROCESSED, default_count))
            } else {
                Self::by_default(method, default_count)
            };
        };
        let (retry_on, retriable_status_codes) = match &retry.on {
            RetryOn::Any5xx => ("5xx".to_owned(), Vec::new()),
            RetryOn::Statuses(statuses) => (format!("{WITHOUT_RESPONSE},retriable-status-codes"), statuses.clone()),
        };
        let backoff = retry.backoff.filter(|it| !it.is_zero());
        Self::for_all(RetryPolicy {
            retriable_status_codes,
            retry_back_off: backoff
                .map(|base| RetryBackOff { base_interval: Some(duration(base)), max_interval: None }),
            ..policy(&retry_on, retry.attempts.into())
        })
    }

    /// Returns the default policies. A retry policy cannot tell methods apart, so a rule for several methods needs two
    /// routes.
    pub fn by_default(method: &Method, count: u32) -> Vec<Self> {
        let mut all =
            Self::for_all(policy(if method.is_idempotent() { WITHOUT_RESPONSE } else { NEVER_PROCESSED }, count));
        if matches!(method, Method::Any | Method::Other) && count > 0 {
            let methods = Some(one_of(METHOD_HEADER, &Method::IDEMPOTENT));
            all.insert(0, Self { methods, policy: policy(WITHOUT_RESPONSE, count) });
        }
        all
    }

    /// A `per_try_timeout` of zero means that there is no limit.
    pub fn applied_to(&self, mut route: Route, per_try_timeout: Duration) -> Route {
        route.r#match.get_or_insert_default().headers.extend(self.methods.clone());
        if let Some(Action::Route(action)) = &mut route.action {
            let per_try_timeout = (!per_try_timeout.is_zero()).then(|| duration(per_try_timeout));
            action.retry_policy = Some(RetryPolicy { per_try_timeout, ..self.policy.clone() });
        }
        route
    }
}

fn policy(retry_on: &str, count: u32) -> RetryPolicy {
    if count == 0 {
        // Without `retry_on`, Envoy keeps no copy of the body, and counts no failure in its retry stats.
        return RetryPolicy { num_retries: number(0), ..Default::default() };
    }
    let config = any_of_bytes("envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate", Vec::new());
    let untried = RetryHostPredicate { name: "untried".to_owned(), config_type: Some(ConfigType::TypedConfig(config)) };
    RetryPolicy {
        retry_on: retry_on.to_owned(),
        num_retries: number(count),
        retry_host_predicate: vec![untried],
        host_selection_retry_max_attempts: HOST_SELECTIONS,
        ..Default::default()
    }
}
