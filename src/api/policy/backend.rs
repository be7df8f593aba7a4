//! This module defines the fields of a BackendPolicy.

use schemars::JsonSchema;
use serde::Deserialize;

use super::common::{By, TargetRef};
use crate::api::Lenient;

/// A BackendPolicy sets how Envoy chooses the endpoints of a backend, checks them and connects to them.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct BackendPolicySpec {
    /// `targetRefs` lists 1 to 64 resources in the policy's own namespace. Each is a Service, or a StaticRoute or an API
    /// for the backends that it names with `host`. This field is required.
    pub target_refs: Lenient<Vec<Lenient<TargetRef>>>,
    /// `loadBalancer` chooses among the endpoints. The default is `RoundRobin`, or a hash of the client's address for a
    /// Service with `sessionAffinity: ClientIP`.
    pub load_balancer: Lenient<LoadBalancer>,
    /// `stickyCookie` keeps a client on one endpoint for as long as that endpoint is healthy.
    pub sticky_cookie: Lenient<StickyCookie>,
    /// `healthCheck` makes each Envoy probe each endpoint, and avoid those that fail. It needs exactly one of `path`,
    /// `grpc` and `tcp`.
    pub health_check: Lenient<HealthCheck>,
    /// `outlierDetection` makes each Envoy avoid an endpoint whose responses keep failing.
    pub outlier_detection: Lenient<OutlierDetection>,
    /// `limits` sets how much each Envoy asks of the backend at once. A request above a limit gets 503. By default,
    /// there is no limit.
    pub limits: Lenient<Limits>,
    /// `connection` configures the connections to the endpoints. The defaults are those of the fleet's `connections`.
    pub connection: Lenient<Connection>,
    /// With `zones: PreferLocal`, an Envoy uses the endpoints in its own zone while enough of them are healthy. The
    /// default is `Any`, unless the Service's `trafficDistribution` is `PreferClose` or `PreferSameZone`.
    pub zones: Lenient<Zones>,
}

/// These fields configure the choice of an endpoint.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LoadBalancer {
    /// `type` is `RoundRobin` (the default), `LeastRequest`, `Random` or `ConsistentHash`.
    pub r#type: Option<LoadBalancerType>,
    /// `slowStart` is the time over which a new endpoint's share grows to the full one. It applies only to `RoundRobin`
    /// and `LeastRequest`.
    pub slow_start: Option<String>,
    /// `by` is what `ConsistentHash` hashes: `ClientIP` (the default), `{header: NAME}`, `{cookie: NAME}` or
    /// `{queryParameter: NAME}`. A request without that value goes to a random endpoint.
    pub by: Option<By>,
}

/// Envoy chooses an endpoint in one of these ways.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
pub enum LoadBalancerType {
    RoundRobin,
    LeastRequest,
    Random,
    ConsistentHash,
}

/// These fields configure the cookie that names a client's endpoint.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StickyCookie {
    /// `name` is the name of the cookie. Give each backend of a host its own.
    pub name: String,
    /// `maxAge` is how long the cookie lasts, in whole seconds. By default, it lasts until the browser closes.
    pub max_age: Option<String>,
}

/// These fields configure active health checks. They need exactly one of `path`, `grpc` and `tcp`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HealthCheck {
    /// `path` gets a GET, and a status from 200 to 399 passes.
    pub path: Option<String>,
    /// `grpc` calls gRPC's health service. Write `{}` to ask about the whole server. A backend that Envoy does not
    /// reach by HTTP/2 gets the `tcp` check instead.
    pub grpc: Option<GrpcHealthCheck>,
    /// `tcp`, written as `{}`, only opens a connection.
    pub tcp: Option<TcpHealthCheck>,
    /// `interval` is the time between two checks, at least `100ms`. The default is `5s`.
    pub interval: Option<String>,
    /// `timeout` is how long a check may take. The default is `1s`.
    pub timeout: Option<String>,
    /// `unhealthyAfter` is how many checks in a row must go unanswered before an endpoint is avoided, from 1 to 100.
    /// The default is 2. An answer that fails counts at once.
    pub unhealthy_after: Option<i64>,
    /// `healthyAfter` is how many checks in a row must pass before an endpoint is used again, from 1 to 100. The
    /// default is 1.
    pub healthy_after: Option<i64>,
}

/// These fields configure a gRPC health check.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct GrpcHealthCheck {
    /// `service` is the name of the gRPC service to ask about. By default, the check asks about the whole server.
    pub service: Option<String>,
}

/// A TCP health check has no fields.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct TcpHealthCheck {}

/// These fields configure the ejection of endpoints that fail real requests.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OutlierDetection {
    /// `consecutiveErrors` is how many 5xx responses, resets or timeouts in a row eject an endpoint, from 1 to 1000.
    /// The default is 5.
    pub consecutive_errors: Option<i64>,
    /// `ejectFor` is how long the first ejection lasts, at least `1s`. Repeated ones last up to ten times as long. The
    /// default is `30s`.
    pub eject_for: Option<String>,
    /// `maxEjectedPercent` is the share of the endpoints that may be ejected at once, from 0 to 100. The default is 50.
    pub max_ejected_percent: Option<i64>,
}

/// These fields limit the load that one Envoy puts on a backend.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    /// `connections` limits the open connections, and is at least 1. Further requests wait for a connection.
    pub connections: Option<i64>,
    /// `pendingRequests` limits the requests that wait for a connection, and is at least 1.
    pub pending_requests: Option<i64>,
    /// `requests` limits the requests in progress, and is at least 1.
    pub requests: Option<i64>,
}

/// These fields configure the connections to a backend.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Connection {
    /// `connectTimeout` is how long connecting may take, including the TLS handshake. `0s` is not allowed.
    pub connect_timeout: Option<String>,
    /// `idleTimeout` is how long an unused connection is kept. `0s` means no limit.
    pub idle_timeout: Option<String>,
    /// `maxRequests` is how many requests one connection carries before Envoy closes it, at least 1.
    pub max_requests: Option<i64>,
    /// `proxyProtocol`, `V1` or `V2`, starts each connection with the client's address. Clients then no longer share
    /// connections to the backend.
    pub proxy_protocol: Option<ProxyProtocol>,
}

/// The PROXY protocol has these versions.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
pub enum ProxyProtocol {
    V1,
    V2,
}

/// An Envoy either prefers the endpoints in its own zone, or treats all alike.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
pub enum Zones {
    Any,
    PreferLocal,
}
