//! Compiles a fleet's `connections`. A field that is refused keeps its default.

use std::{ops::RangeInclusive, time::Duration};

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use crate::{
    api::{FieldPath, Findings, Lenient, connections as written, fleet::EnvoyFleetSpec},
    common::text::quoted,
    compile::fields::{self, duration},
    ir::{Connections, Overload, TcpKeepalive, UpstreamConnections},
};

/// With a lower memory limit than this, even an idle Envoy would refuse every request.
const MIN_MEMORY_BYTES: u64 = 32 << 20;

/// A reader for the fields of one nested block of `connections`.
struct Block<'a> {
    at: FieldPath,
    findings: &'a mut Findings,
}

impl Block<'_> {
    fn inner(&mut self, field: &str) -> Block<'_> {
        Block { at: self.at.key(field), findings: self.findings }
    }

    fn duration(&mut self, field: &str, written: &Lenient<String>, value: &mut Duration) {
        *value = duration(written.0.as_deref(), self.at.key(field), self.findings).flatten().unwrap_or(*value);
    }

    fn number(&mut self, field: &str, written: &Lenient<i64>, range: RangeInclusive<u32>, value: &mut u32) {
        match written.0.map(u32::try_from) {
            None => {}
            Some(Ok(number)) if range.contains(&number) => *value = number,
            Some(_) => {
                let message = format!("this is out of range; use {} to {}", range.start(), range.end());
                self.findings.invalid::<()>(self.at.key(field), message);
            }
        }
    }
}

pub fn compile(spec: &EnvoyFleetSpec, findings: &mut Findings) -> Connections {
    let written = spec.connections.0.clone().unwrap_or_default();
    let mut block = Block { at: "spec.connections".into(), findings };
    let mut it = Connections {
        tcp_keepalive: keepalive(&written.tcp_keepalive.0.clone().unwrap_or_default(), block.inner("tcpKeepalive")),
        upstream: upstream(&written.upstream.0.clone().unwrap_or_default(), block.inner("upstream")),
        overload: overload(&written, spec, &mut block),
        ..Connections::default()
    };
    block.duration("requestHeadersTimeout", &written.request_headers_timeout, &mut it.request_headers_timeout);
    block.duration("tlsHandshakeTimeout", &written.tls_handshake_timeout, &mut it.tls_handshake_timeout);
    block.duration("idleTimeout", &written.idle_timeout, &mut it.idle_timeout);
    block.duration("streamIdleTimeout", &written.stream_idle_timeout, &mut it.stream_idle_timeout);
    block.number("maxHeadersKiB", &written.max_headers_kib, 8..=Connections::MOST_HEADERS_KIB, &mut it.max_headers_kib);
    block.number("maxHeaders", &written.max_headers, 32..=Connections::MOST_HEADERS, &mut it.max_headers);
    block.number("bufferLimitKiB", &written.buffer_limit_kib, 16..=65_536, &mut it.buffer_limit_kib);
    block.number(
        "http2MaxConcurrentStreams",
        &written.http2_max_concurrent_streams,
        1..=100_000,
        &mut it.http2_max_concurrent_streams,
    );
    block.number(
        "http2StreamWindowKiB",
        &written.http2_stream_window_kib,
        64..=65_536,
        &mut it.http2_stream_window_kib,
    );
    it
}

/// Compiles `tcpKeepalive`. The allowed ranges are Linux's, because Envoy rejects a listener whose socket options the
/// kernel refuses.
fn keepalive(written: &written::TcpKeepalive, mut block: Block) -> Option<TcpKeepalive> {
    let mut it = TcpKeepalive::default();
    block.number("idleSeconds", &written.idle_seconds, 0..=32_767, &mut it.idle_seconds);
    block.number("intervalSeconds", &written.interval_seconds, 1..=32_767, &mut it.interval_seconds);
    block.number("probes", &written.probes, 1..=127, &mut it.probes);
    (it.idle_seconds > 0).then_some(it)
}

fn upstream(written: &written::UpstreamConnections, mut block: Block) -> UpstreamConnections {
    let mut it = UpstreamConnections::default();
    block.duration("connectTimeout", &written.connect_timeout, &mut it.connect_timeout);
    if it.connect_timeout.is_zero() {
        let message = "Envoy does not allow a connect timeout of zero; write a duration such as `5s`";
        block.findings.invalid::<()>(block.at.key("connectTimeout"), message);
        it = UpstreamConnections::default();
    }
    block.duration("idleTimeout", &written.idle_timeout, &mut it.idle_timeout);
    block.duration("responseTimeout", &written.response_timeout, &mut it.response_timeout);
    block.number("retries", &written.retries, 0..=10, &mut it.retries);
    block.number("retryBudgetPercent", &written.retry_budget_percent, 0..=100, &mut it.retry_budget_percent);
    block.number("minRetryConcurrency", &written.min_retry_concurrency, 0..=1_000_000, &mut it.min_retry_concurrency);
    it
}

fn overload(written: &written::Connections, spec: &EnvoyFleetSpec, block: &mut Block) -> Overload {
    let bytes = |size: &Quantity| fields::bytes(size).filter(|it| *it >= MIN_MEMORY_BYTES);
    let own = written.memory_limit.get().and_then(|limit| {
        bytes(limit).or_else(|| {
            let message = format!("{} is not a size of 32Mi or more; write one such as `512Mi`", quoted(&limit.0));
            block.findings.invalid(block.at.key("memoryLimit"), message)
        })
    });
    let container_limit = spec.resources.get().and_then(|it| it.limits.as_ref()?.get("memory")).and_then(bytes);
    let mut it = Overload { memory_limit_bytes: own.or(container_limit), ..Overload::default() };
    block.number("maxConnections", &written.max_connections, 1..=100_000_000, &mut it.max_connections);
    it
}
