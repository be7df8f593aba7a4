//! `spec.connections` of an EnvoyFleet. The doc comments here become the descriptions in the CRD.

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Lenient;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Connections {
    /// How long a client may take to send a request's headers. The default is `30s`, and `0s` is no limit.
    pub request_headers_timeout: Lenient<String>,
    /// How long a client may take to finish a TLS handshake. The default is `10s`, and `0s` is no limit.
    pub tls_handshake_timeout: Lenient<String>,
    /// How long a client's connection stays open without a request. The default is `620s`, and `0s` is no limit.
    pub idle_timeout: Lenient<String>,
    /// How long a request or a WebSocket may pass no data. The default is `5m`, and `0s` is no limit.
    pub stream_idle_timeout: Lenient<String>,
    /// The largest size of all the headers of a request or a response. The default is 128.
    #[serde(rename = "maxHeadersKiB")]
    #[schemars(range(min = 8, max = 240))]
    pub max_headers_kib: Lenient<i64>,
    /// The largest number of headers in a request or a response. The default is 1000.
    #[schemars(range(min = 32, max = 5000))]
    pub max_headers: Lenient<i64>,
    /// How much Envoy buffers for a connection before it stops reading from the other side. The default is 32.
    #[serde(rename = "bufferLimitKiB")]
    #[schemars(range(min = 16, max = 65536))]
    pub buffer_limit_kib: Lenient<i64>,
    /// How many requests a client may have open on one HTTP/2 connection. The default is 100.
    #[schemars(range(min = 1, max = 100000))]
    pub http2_max_concurrent_streams: Lenient<i64>,
    /// How much a peer may send on one HTTP/2 stream before Envoy has passed it on. The default is 64.
    #[serde(rename = "http2StreamWindowKiB")]
    #[schemars(range(min = 64, max = 65536))]
    pub http2_stream_window_kib: Lenient<i64>,
    /// TCP keepalive finds the clients and the backends that vanished without closing their connections.
    pub tcp_keepalive: Lenient<TcpKeepalive>,
    /// How many client connections one Envoy accepts. The default is 250000. A change needs a new bootstrap.
    #[schemars(range(min = 1, max = 100000000))]
    pub max_connections: Lenient<i64>,
    /// The memory that one Envoy may use, from which its overload manager is sized. The default is
    /// `resources.limits.memory`. A change needs a new bootstrap.
    pub memory_limit: Lenient<Quantity>,
    /// These settings apply between Envoy and the backends.
    pub upstream: Lenient<UpstreamConnections>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct TcpKeepalive {
    /// How long a connection is silent before the first probe. The default is 60, and 0 turns keepalive off.
    #[schemars(range(min = 0, max = 32767))]
    pub idle_seconds: Lenient<i64>,
    /// The time between two probes. The default is 10.
    #[schemars(range(min = 1, max = 32767))]
    pub interval_seconds: Lenient<i64>,
    /// How many unanswered probes close the connection. The default is 3.
    #[schemars(range(min = 1, max = 127))]
    pub probes: Lenient<i64>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct UpstreamConnections {
    /// How long connecting to an endpoint may take, with its TLS handshake. The default is `5s`.
    pub connect_timeout: Lenient<String>,
    /// How long an unused HTTP/1.1 connection is kept for another request. The default is `4s`, and `0s` is no limit.
    pub idle_timeout: Lenient<String>,
    /// How long a route without a timeout of its own waits for a response to begin. The default is `15s`, and `0s` is
    /// no limit.
    pub response_timeout: Lenient<String>,
    /// How often a failure that is safe to retry is retried, on a route that sets no retries. The default is 2.
    #[schemars(range(min = 0, max = 10))]
    pub retries: Lenient<i64>,
    /// The share of a backend's open requests that may be retries. The default is 50.
    #[schemars(range(min = 0, max = 100))]
    pub retry_budget_percent: Lenient<i64>,
    /// How many retries to a backend may be open at once, whatever that share is. The default is 1000.
    #[schemars(range(min = 0, max = 1000000))]
    pub min_retry_concurrency: Lenient<i64>,
}
