//! The limits and timeouts of a fleet's connections. docs/defaults.md gives the reason for each default.

use std::time::Duration;

const KIB: u32 = 1024;

/// A timeout of zero means that there is no limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Connections {
    pub request_headers_timeout: Duration,
    pub tls_handshake_timeout: Duration,
    pub idle_timeout: Duration,
    pub stream_idle_timeout: Duration,
    pub max_headers_kib: u32,
    pub max_headers: u32,
    pub buffer_limit_kib: u32,
    pub http2_max_concurrent_streams: u32,
    pub http2_stream_window_kib: u32,
    /// Keepalive is off if this is `None`.
    pub tcp_keepalive: Option<TcpKeepalive>,
    pub overload: Overload,
    pub upstream: UpstreamConnections,
}

impl Connections {
    /// This is the highest allowed `max_headers_kib`. It leaves room for the headers that a hub adds on the way to a
    /// site.
    pub const MOST_HEADERS_KIB: u32 = 240;
    /// This is the highest allowed `max_headers`.
    pub const MOST_HEADERS: u32 = 5000;

    pub fn buffer_limit_bytes(&self) -> u32 {
        self.buffer_limit_kib * KIB
    }

    pub fn http2_stream_window_bytes(&self) -> u32 {
        self.http2_stream_window_kib * KIB
    }
}

impl Default for Connections {
    fn default() -> Self {
        Self {
            request_headers_timeout: Duration::from_secs(30),
            tls_handshake_timeout: Duration::from_secs(10),
            idle_timeout: Duration::from_secs(620),
            stream_idle_timeout: Duration::from_secs(300),
            max_headers_kib: 128,
            max_headers: 1000,
            buffer_limit_kib: 32,
            http2_max_concurrent_streams: 100,
            http2_stream_window_kib: 64,
            tcp_keepalive: Some(TcpKeepalive::default()),
            overload: Overload::default(),
            upstream: UpstreamConnections::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TcpKeepalive {
    pub idle_seconds: u32,
    pub interval_seconds: u32,
    pub probes: u32,
}

impl Default for TcpKeepalive {
    fn default() -> Self {
        Self { idle_seconds: 60, interval_seconds: 10, probes: 3 }
    }
}

/// The limits of Envoy's overload manager, which only a bootstrap can set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Overload {
    pub max_connections: u32,
    /// Envoy does not monitor its heap if the memory limit is unknown.
    pub memory_limit_bytes: Option<u64>,
}

impl Default for Overload {
    fn default() -> Self {
        Self { max_connections: 250_000, memory_limit_bytes: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UpstreamConnections {
    /// This timeout is never zero.
    pub connect_timeout: Duration,
    pub idle_timeout: Duration,
    pub response_timeout: Duration,
    pub retries: u32,
    pub retry_budget_percent: u32,
    pub min_retry_concurrency: u32,
}

impl Default for UpstreamConnections {
    fn default() -> Self {
        Self {
            connect_timeout: Duration::from_secs(5),
            idle_timeout: Duration::from_secs(4),
            response_timeout: Duration::from_secs(15),
            retries: 2,
            retry_budget_percent: 50,
            min_retry_concurrency: 1000,
        }
    }
}
