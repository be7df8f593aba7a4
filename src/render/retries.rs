//! The retry policies of a route that forwards: the one that its author asked for, or the safe defaults.

use std::time::Duration;

use envoy_types::pb::envoy::config::{
    core::v3 as core,
    route::v3::{
        HeaderMatcher, RetryPolicy, Route,
        retry_policy::{RetryBackOff, RetryHostPredicate, retry_host_predicate::ConfigType},
        route::Action,
    },
};

use super::{
    string_match::one_of,
    wire::{any_of_bytes, duration, number},
};
use crate::ir::{Failures, METHOD_HEADER, Method, RetryOn, RouteAction, UpstreamConnections};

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
    /// This replaces the route's per-try timeout.
    response_timeout: Option<Duration>,
}

impl Retries {
    fn for_all(policy: RetryPolicy) -> Vec<Self> {
        vec![Self { methods: None, policy, response_timeout: None }]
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
        let backoff = retry.backoff.filter(|it| !it.is_zero());
        let on = |retry_on: &str, statuses: &[u32]| RetryPolicy {
            retriable_status_codes: statuses.to_vec(),
            retry_back_off: backoff
                .map(|base| RetryBackOff { base_interval: Some(duration(base)), max_interval: None }),
            ..policy(retry_on, retry.attempts.into())
        };
        let whole = |policy| Self { methods: None, policy, response_timeout: retry.response_timeout };
        match &retry.on {
            RetryOn::Any5xx => vec![whole(on("5xx", &[]))],
            RetryOn::Statuses(statuses) => {
                vec![whole(on(&format!("{WITHOUT_RESPONSE},retriable-status-codes"), statuses))]
            }
            RetryOn::Failures { failures, for_every_method } => {
                let asked = whole(on(&retry_on(failures), &failures.statuses));
                let is_any_safe = failures.connect || failures.reset || failures.any_5xx;
                let safe = if is_any_safe { on(NEVER_PROCESSED, &[]) } else { policy("", 0) };
                match (*for_every_method || retry.attempts == 0, action.is_grpc) {
                    (true, _) => vec![asked],
                    (false, true) => Self::for_all(safe),
                    (false, false) => Self::by_idempotence(method, asked, safe),
                }
            }
        }
    }

    pub fn by_default(method: &Method, count: u32) -> Vec<Self> {
        if count == 0 {
            return Self::for_all(policy("", 0));
        }
        let for_idempotent = Self { methods: None, policy: policy(WITHOUT_RESPONSE, count), response_timeout: None };
        Self::by_idempotence(method, for_idempotent, policy(NEVER_PROCESSED, count))
    }

    /// A retry policy cannot tell methods apart, so a rule for several methods needs two routes.
    fn by_idempotence(method: &Method, for_idempotent: Self, for_others: RetryPolicy) -> Vec<Self> {
        match method {
            Method::Any | Method::Other => {
                let methods = Some(one_of(METHOD_HEADER, &Method::IDEMPOTENT));
                [Self { methods, ..for_idempotent }].into_iter().chain(Self::for_all(for_others)).collect()
            }
            _ if method.is_idempotent() => vec![for_idempotent],
            _ => Self::for_all(for_others),
        }
    }

    /// A `per_try_timeout` of zero means that there is no limit.
    pub fn applied_to(&self, mut route: Route, per_try_timeout: Duration) -> Route {
        route.r#match.get_or_insert_default().headers.extend(self.methods.clone());
        if let Some(Action::Route(action)) = &mut route.action {
            let per_try_timeout = self.response_timeout.unwrap_or(per_try_timeout);
            let per_try_timeout = (!per_try_timeout.is_zero()).then(|| duration(per_try_timeout));
            action.retry_policy = Some(RetryPolicy { per_try_timeout, ..self.policy.clone() });
        }
        route
    }
}

fn retry_on(Failures { connect, reset, any_5xx, statuses }: &Failures) -> String {
    let conditions = [
        (*connect, NEVER_PROCESSED),
        (*reset, "reset"),
        (*any_5xx, "5xx"),
        (!statuses.is_empty(), "retriable-status-codes"),
    ];
    conditions.into_iter().filter(|(is_asked, _)| *is_asked).map(|(_, name)| name).collect::<Vec<_>>().join(",")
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

/// Returns the retry policy for a call that a filter makes. By default Envoy waits a second before such a retry, so
/// this sets the shorter back-off that routes have.
pub fn of_filter(retry_on: &str, try_timeout: Duration) -> Option<core::RetryPolicy> {
    let base_interval = Some(duration(Duration::from_millis(25).min(try_timeout)));
    // Envoy also uses `max_interval` as the timeout of each try.
    let max_interval = Some(duration(try_timeout));
    Some(core::RetryPolicy {
        retry_on: retry_on.to_owned(),
        num_retries: number(UpstreamConnections::default().retries),
        retry_back_off: Some(core::BackoffStrategy { base_interval, max_interval }),
        ..Default::default()
    })
}
