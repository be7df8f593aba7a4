//! Puts Envoy's response flags and response code details into words.

use envoy_types::pb::envoy::data::accesslog::v3::{AccessLogCommon, ResponseFlags};

/// Why a request failed, or why Envoy answered it. The text is fixed, since Envoy's details may quote a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cause {
    pub text: &'static str,
    /// The request had been given to a backend's cluster.
    pub is_of_backend: bool,
    /// The request counts against its route. A client's own mistake does not, and neither does a redirect.
    pub is_failure: bool,
}

const fn of_backend(text: &'static str) -> Cause {
    Cause { text, is_of_backend: true, is_failure: true }
}

const fn of_envoy(text: &'static str) -> Cause {
    Cause { text, is_of_backend: false, is_failure: true }
}

const fn harmless(text: &'static str) -> Cause {
    Cause { text, is_of_backend: false, is_failure: false }
}

impl Cause {
    /// Returns `None` for a backend's own response below 500.
    pub fn of(status: u16, details: &str, common: &AccessLogCommon) -> Option<Self> {
        let flags = common.response_flags.unwrap_or_default();
        let has_client_left = flags.downstream_connection_termination || flags.downstream_remote_reset;
        // A client that leaves within a second has more likely changed its mind than lost its patience.
        let has_waited = common.upstream_request_attempt_count > 0 && common.duration.is_some_and(|it| it.seconds >= 1);
        let is_cut_off = flags.upstream_connection_termination
            || flags.upstream_remote_reset
            || flags.upstream_protocol_error
            || flags.stream_idle_timeout;
        match details {
            _ if status == 0 && has_client_left && has_waited => {
                Some(of_backend("the client gave up waiting for the backend"))
            }
            _ if status == 0 && has_client_left => {
                Some(Self { is_of_backend: true, ..harmless("the client left before the response began") })
            }
            "via_upstream" if status >= 500 => Some(of_backend("the backend itself sent this status")),
            "via_upstream" if !is_cut_off => None,
            _ if status > 0 && status < 500 && has_client_left && common.upstream_request_attempt_count > 0 => None,
            _ => Some(
                from_flags(status, details, &flags, &common.upstream_transport_failure_reason)
                    .unwrap_or_else(|| from_details(status, details, common.upstream_request_attempt_count > 0)),
            ),
        }
    }
}

fn from_flags(status: u16, details: &str, flags: &ResponseFlags, transport: &str) -> Option<Cause> {
    let says = |words: &[&str]| words.iter().any(|it| transport.contains(it) || details.contains(it));
    let has_lost_upstream =
        flags.upstream_connection_termination || flags.upstream_remote_reset || flags.upstream_protocol_error;
    Some(match flags {
        ResponseFlags { no_healthy_upstream: true, .. } => {
            of_backend("the backend has no endpoint that is ready and healthy")
        }
        ResponseFlags { upstream_overflow: true, .. } => {
            of_backend("the limit on the backend's connections or requests was hit")
        }
        _ if says(&["CERTIFICATE_VERIFY_FAILED", "verify_cert_failed", "verify cert failed"]) => {
            of_backend("the backend's certificate is not trusted, has expired, or is for another name")
        }
        _ if says(&["TLS_error", "TLS error"]) => of_backend("the TLS handshake with the backend failed"),
        ResponseFlags { upstream_connection_failure: true, .. } => of_backend(match () {
            () if says(&["Connection_refused", "Connection refused"]) => "the backend refused the connection",
            () if says(&["connection_timeout"]) => "the connection to the backend timed out",
            () => "the connection to the backend failed",
        }),
        ResponseFlags { upstream_request_timeout: true, .. } => of_backend(TIMED_OUT),
        ResponseFlags { upstream_max_stream_duration_reached: true, .. }
        | ResponseFlags { duration_timeout: true, .. } => of_backend("the request lasted longer than its timeout"),
        ResponseFlags { upstream_protocol_error: true, .. } if status >= 500 => {
            of_backend("the backend's response is not valid in the protocol that Envoy speaks to it")
        }
        _ if has_lost_upstream && status < 500 => of_backend("the backend closed the connection during its response"),
        _ if has_lost_upstream => of_backend("the backend closed the connection before it answered"),
        // An idle timeout is the usual end of a WebSocket, and 408 is the fault of a slow client.
        ResponseFlags { stream_idle_timeout: true, .. } => Cause {
            is_failure: !matches!(status, 101 | 408),
            ..of_backend("the stream was idle for longer than its timeout")
        },
        ResponseFlags { no_cluster_found: true, .. } => of_envoy("the rule's backend is unusable"),
        ResponseFlags { rate_limited: true, .. } => of_envoy(RATE_LIMITED),
        ResponseFlags { rate_limit_service_error: true, .. } => of_envoy("the rate limit service is down"),
        ResponseFlags { overload_manager: true, .. } => of_envoy("Envoy is overloaded"),
        ResponseFlags { fault_injected: true, .. } => of_envoy("a RoutePolicy injected this fault"),
        ResponseFlags { no_route_found: true, .. } => harmless(NO_ROUTE),
        _ => return None,
    })
}

const TIMED_OUT: &str = "the backend did not answer within the timeout";
const RATE_LIMITED: &str = "a rate limit was hit";
const NO_ROUTE: &str = "no route matches";

fn from_details(status: u16, details: &str, was_forwarded: bool) -> Cause {
    let is = |start: &str| details.starts_with(start);
    match status {
        429 => of_envoy(RATE_LIMITED),
        413 => of_envoy("the limit on the size of a request's body was hit"),
        431 => of_envoy("the limit on the size of a request's headers was hit"),
        // The upstream filter that stands in for a retry after a timeout sets no flag.
        504 if was_forwarded => of_backend(TIMED_OUT),
        _ if is("ext_authz_error") => of_envoy("the auth service is down, failed, or did not answer in time"),
        500.. if is("ext_authz") => of_envoy("the auth service failed"),
        _ if is("ext_authz") => harmless("the check of credentials denied the request"),
        _ if is("ext_proc_error") => of_envoy("the validator of requests is down, or did not answer in time"),
        _ if is("jwt_authn") && details.contains("Jwks_remote_fetch") => {
            of_envoy("the keys that verify a JWT could not be fetched")
        }
        _ if is("jwt_authn") => harmless("the JWT is missing or not valid"),
        _ if is("rbac") => harmless("an IP filter or another guard denied the request"),
        300..400 if is("oauth") => harmless("the login redirected the request"),
        500.. if is("direct_response") => {
            of_envoy("the route or one of its guards is refused, so Envoy answers in its place")
        }
        500.. if is("lua_response") && !was_forwarded => {
            of_envoy("a mock or a RoutePolicy's `respond` answers with this status")
        }
        404 if is("direct_response") => harmless(NO_ROUTE),
        300..400 if !was_forwarded => harmless("Envoy redirected the request"),
        0 => harmless("the connection ended before a response began"),
        500.. => Cause { is_of_backend: was_forwarded, ..of_envoy("Envoy answered with this error itself") },
        400.. => harmless("Envoy refused the request"),
        _ => Cause { is_of_backend: was_forwarded, ..harmless("Envoy answered itself") },
    }
}
