//! The names, headers and limits that the two ends of a tunnel must agree on.

use std::time::Duration;

use envoy_types::pb::envoy::config::core::v3::{Http2ProtocolOptions, KeepaliveSettings};
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    ir::{Connections, Subject},
    render::{
        connections::MAX_WINDOW_BYTES,
        wire::{duration, flag, number},
    },
};

/// This header names the cluster that the site must use. The hub's route overwrites whatever a client sent.
pub const UPSTREAM_HEADER: &str = "x-fleetgate-upstream";

/// A site adds this header to its 503 for a cluster that it lacks. It holds the seconds until the hub should retry.
pub const NOT_YET_HEADER: &str = "x-fleetgate-not-yet";

/// The limit is high because all of a worker's requests for a site share one connection.
pub const MAX_STREAMS: u32 = 100_000;

/// The window bounds how much a slow reader makes an Envoy buffer. It is larger than a client's window, since a site
/// may be far away.
pub const STREAM_WINDOW_BYTES: u32 = 512 << 10;

/// A tunnel carries any headers that a hub's `connections` can allow, and those that the hub adds.
pub const MAX_HEADERS_KIB: u32 = Connections::MOST_HEADERS_KIB + 16;

pub const MAX_HEADERS: u32 = 2 * Connections::MOST_HEADERS;

pub const NAME_PREFIX: &str = "tunnel_";

/// Returns the SNI that a site sends. It selects the hub's filter chain, which accepts only that site's identity.
pub fn server_name(site: &Subject) -> String {
    format!("{:016x}.tunnel.fleetgate", xxh3_64(site.fleet.to_string().as_bytes()))
}

/// Returns a site's tenant id. It includes the incarnation, so that the tunnels of a deleted site are never used for a
/// new site of the same name.
pub fn tenant(site: &Subject) -> String {
    format!("{}.{}", site.fleet, site.incarnation)
}

pub fn http2(ping_seconds: u64, timeout_seconds: u64) -> Http2ProtocolOptions {
    let seconds = |count| Some(duration(Duration::from_secs(count)));
    Http2ProtocolOptions {
        allow_connect: true,
        max_header_field_size_kb: number(MAX_HEADERS_KIB),
        max_concurrent_streams: number(MAX_STREAMS),
        initial_stream_window_size: number(STREAM_WINDOW_BYTES),
        // With Envoy's default windows, two slow readers would stall every request of the tunnel.
        initial_connection_window_size: number(MAX_WINDOW_BYTES),
        override_stream_error_on_invalid_http_message: flag(true),
        connection_keepalive: Some(KeepaliveSettings {
            interval: seconds(ping_seconds),
            timeout: seconds(timeout_seconds),
            ..Default::default()
        }),
        ..Default::default()
    }
}
