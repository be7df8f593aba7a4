//! The protocol and socket options that carry a fleet's `connections`, towards clients and towards backends.

use envoy_types::pb::envoy::{
    config::{
        cluster::v3::{
            CircuitBreakers, UpstreamConnectionOptions,
            circuit_breakers::{Thresholds, thresholds::RetryBudget},
        },
        core::v3::{self, Http2ProtocolOptions, HttpProtocolOptions, SocketOption, socket_option},
    },
    r#type::v3::Percent,
};

use super::wire::{duration, number};
use crate::ir::{Connections, TcpKeepalive, UpstreamConnections};

/// By default, Envoy does not decode a single HTTP/2 header above this size.
const DEFAULT_HTTP2_FIELD_KIB: u32 = 64;
/// HTTP/2 allows no larger window.
pub const MAX_WINDOW_BYTES: u32 = i32::MAX.cast_unsigned();
/// Envoy opens another connection to a backend when one has this many streams.
const UPSTREAM_STREAMS: u32 = 1024;

pub fn downstream_http(connections: &Connections) -> HttpProtocolOptions {
    HttpProtocolOptions {
        idle_timeout: Some(duration(connections.idle_timeout)),
        max_headers_count: number(connections.max_headers),
        ..Default::default()
    }
}

/// Only HTTP/1.1 gets the fleet's idle timeout. An HTTP/2 backend closes a connection with a GOAWAY, which loses no
/// request, so HTTP/2 keeps Envoy's default of an hour.
pub fn upstream_http(connections: &Connections, is_http2: bool) -> HttpProtocolOptions {
    HttpProtocolOptions {
        idle_timeout: (!is_http2).then(|| duration(connections.upstream.idle_timeout)),
        max_headers_count: number(connections.max_headers),
        max_response_headers_kb: number(connections.max_headers_kib),
        ..Default::default()
    }
}

pub fn downstream_http2(connections: &Connections) -> Http2ProtocolOptions {
    const STREAMS_AT_FULL_WINDOW: u32 = 16;
    http2(connections, connections.http2_max_concurrent_streams, STREAMS_AT_FULL_WINDOW)
}

/// Many clients share a connection to a backend. The connection window has room for every stream's window, so that slow
/// streams do not stall the others.
pub fn upstream_http2(connections: &Connections) -> Http2ProtocolOptions {
    http2(connections, UPSTREAM_STREAMS, UPSTREAM_STREAMS)
}

fn http2(connections: &Connections, streams: u32, streams_at_full_window: u32) -> Http2ProtocolOptions {
    let (window, headers_kib) = (connections.http2_stream_window_bytes(), connections.max_headers_kib);
    Http2ProtocolOptions {
        max_concurrent_streams: number(streams),
        initial_stream_window_size: number(window),
        initial_connection_window_size: number(window.saturating_mul(streams_at_full_window).min(MAX_WINDOW_BYTES)),
        max_header_field_size_kb: Some(headers_kib).filter(|it| *it > DEFAULT_HTTP2_FIELD_KIB).and_then(number),
        ..Default::default()
    }
}

/// Accepted connections inherit these options. Envoy 1.36 has no field for a listener's keepalive.
pub fn listener_keepalive(TcpKeepalive { idle_seconds, interval_seconds, probes }: TcpKeepalive) -> Vec<SocketOption> {
    // Each pair is the level and the number of the option on Linux.
    const SO_KEEPALIVE: (i64, i64) = (1, 9);
    const TCP_KEEPIDLE: (i64, i64) = (6, 4);
    const TCP_KEEPINTVL: (i64, i64) = (6, 5);
    const TCP_KEEPCNT: (i64, i64) = (6, 6);
    let option = |((level, name), value): (_, u32)| SocketOption {
        level,
        name,
        value: Some(socket_option::Value::IntValue(value.into())),
        ..Default::default()
    };
    [(SO_KEEPALIVE, 1), (TCP_KEEPIDLE, idle_seconds), (TCP_KEEPINTVL, interval_seconds), (TCP_KEEPCNT, probes)]
        .map(option)
        .into()
}

pub fn upstream_keepalive(keepalive: TcpKeepalive) -> UpstreamConnectionOptions {
    let keepalive = v3::TcpKeepalive {
        keepalive_time: number(keepalive.idle_seconds),
        keepalive_interval: number(keepalive.interval_seconds),
        keepalive_probes: number(keepalive.probes),
    };
    UpstreamConnectionOptions { tcp_keepalive: Some(keepalive), ..Default::default() }
}

/// Returns circuit breakers that limit only retries. Envoy's defaults would queue a backend's 1,025th request, and
/// allow only three concurrent retries.
pub fn circuit_breakers(upstream: &UpstreamConnections) -> CircuitBreakers {
    let budget = RetryBudget {
        budget_percent: Some(Percent { value: upstream.retry_budget_percent.into() }),
        min_retry_concurrency: number(upstream.min_retry_concurrency),
        ..Default::default()
    };
    let limits = Thresholds {
        max_connections: number(u32::MAX),
        max_pending_requests: number(u32::MAX),
        max_requests: number(u32::MAX),
        retry_budget: Some(budget),
        ..Default::default()
    };
    CircuitBreakers { thresholds: vec![limits], ..Default::default() }
}
