//! This module defines `spec.connections` of an EnvoyFleet. Its doc comments become the descriptions in the CRD, in
//! docs/reference and in the JSON Schema.

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Lenient;

/// These fields set the timeouts, limits and retries of a fleet's connections.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Connections {
    /// `requestHeadersTimeout` is how long a client may take to send a request's headers. The default is `30s`, and
    /// `0s` means no limit.
    pub request_headers_timeout: Lenient<String>,
    /// `tlsHandshakeTimeout` is how long a client may take to finish a TLS handshake. The default is `10s`, and `0s`
    /// means no limit.
    pub tls_handshake_timeout: Lenient<String>,
    /// `idleTimeout` is how long a client's connection stays open without a request. The default is `620s`, and `0s`
    /// means no limit.
    pub idle_timeout: Lenient<String>,
    /// `streamIdleTimeout` is how long a request or a WebSocket may pass no data. The default is `5m`, and `0s` means
    /// no limit.
    pub stream_idle_timeout: Lenient<String>,
    /// `maxHeadersKiB` limits the total size of the headers of a request or a response, from 8 to 240 KiB. The default
    /// is 128.
    #[serde(rename = "maxHeadersKiB")]
    #[schemars(range(min = 8, max = 240))]
    pub max_headers_kib: Lenient<i64>,
    /// `maxHeaders` limits the number of headers in a request or a response, from 32 to 5000. The default is 1000.
    #[schemars(range(min = 32, max = 5000))]
    pub max_headers: Lenient<i64>,
    /// `bufferLimitKiB` is how much Envoy buffers for a connection before it stops reading from the other side, from 16
    /// to 65536 KiB. The default is 32.
    #[serde(rename = "bufferLimitKiB")]
    #[schemars(range(min = 16, max = 65536))]
    pub buffer_limit_kib: Lenient<i64>,
    /// `http2MaxConcurrentStreams` is how many requests a client may have open on one HTTP/2 connection, from 1 to
    /// 100000. The default is 100.
    #[schemars(range(min = 1, max = 100000))]
    pub http2_max_concurrent_streams: Lenient<i64>,
    /// `http2StreamWindowKiB` is the flow-control window of each HTTP/2 stream, from 64 to 65536 KiB. The default is
    /// 64.
    #[serde(rename = "http2StreamWindowKiB")]
    #[schemars(range(min = 64, max = 65536))]
    pub http2_stream_window_kib: Lenient<i64>,
    /// `tcpKeepalive` configures the probes that detect clients and backends that vanished without closing their
    /// connections. Keepalive is on by default.
    pub tcp_keepalive: Lenient<TcpKeepalive>,
    /// `maxConnections` is how many client connections one Envoy accepts, from 1 to 100000000. The default is 250000. A
    /// change needs a new bootstrap.
    #[schemars(range(min = 1, max = 100000000))]
    pub max_connections: Lenient<i64>,
    /// `memoryLimit` is the memory that one Envoy may use, as a Kubernetes quantity of at least `32Mi`. It sizes
    /// Envoy's overload manager. The default is `resources.limits.memory`, and without either the heap is not watched.
    /// A change needs a new bootstrap.
    pub memory_limit: Lenient<Quantity>,
    /// `upstream` sets the timeouts and retries between Envoy and the backends.
    pub upstream: Lenient<UpstreamConnections>,
}

/// These fields configure TCP keepalive.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct TcpKeepalive {
    /// `idleSeconds` is how long a connection is silent before the first probe, up to 32767. The default is 60, and 0
    /// turns keepalive off.
    #[schemars(range(min = 0, max = 32767))]
    pub idle_seconds: Lenient<i64>,
    /// `intervalSeconds` is the time between two probes, from 1 to 32767. The default is 10.
    #[schemars(range(min = 1, max = 32767))]
    pub interval_seconds: Lenient<i64>,
    /// `probes` is how many unanswered probes close the connection, from 1 to 127. The default is 3.
    #[schemars(range(min = 1, max = 127))]
    pub probes: Lenient<i64>,
}

/// These fields set the timeouts and retries between Envoy and the backends.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct UpstreamConnections {
    /// `connectTimeout` is how long connecting to an endpoint may take, including the TLS handshake. The default is
    /// `5s`, and `0s` is not allowed.
    pub connect_timeout: Lenient<String>,
    /// `idleTimeout` is how long an unused HTTP/1.1 connection to a backend is kept for another request. The default is
    /// `4s`, and `0s` means no limit.
    pub idle_timeout: Lenient<String>,
    /// `responseTimeout` is how long a route without its own timeout waits for a response to begin. The default is
    /// `15s`, and `0s` means no limit.
    pub response_timeout: Lenient<String>,
    /// `retries` is how many times, from 0 to 10, Envoy retries a failure that is safe to retry, on a route that sets
    /// no retries. The default is 2.
    #[schemars(range(min = 0, max = 10))]
    pub retries: Lenient<i64>,
    /// `retryBudgetPercent` limits the concurrent retries to a backend to this percentage of its open requests, from 0
    /// to 100. The default is 50.
    #[schemars(range(min = 0, max = 100))]
    pub retry_budget_percent: Lenient<i64>,
    /// `minRetryConcurrency` is how many concurrent retries to a backend are allowed regardless of
    /// `retryBudgetPercent`, from 0 to 1000000. The default is 1000.
    #[schemars(range(min = 0, max = 1000000))]
    pub min_retry_concurrency: Lenient<i64>,
}
