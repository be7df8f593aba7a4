//! Describes the settings of a fleet that affect its requests, each by the name of its field.

use super::{
    details::{detail, tls_values},
    proto::Detail,
    summary::{joined, span},
};
use crate::ir::{AccessLog, Connections, FleetSettings, Front, IpFamily, Telemetry, UpstreamConnections};

/// Returns every setting, always in the same order. A setting that is absent has an empty value.
pub fn all(settings: &FleetSettings) -> Vec<Detail> {
    let [min_version, max_version, ciphers] = tls_values(&settings.tls);
    let (public, limits) = (&settings.public, settings.rate_limit_service.as_ref());
    let declared = |port: String| if public.is_declared { port } else { String::new() };
    let family = match settings.ip_family {
        IpFamily::V4 => "IPv4",
        IpFamily::V6 => "IPv6",
        IpFamily::Dual => "DualStack",
    };
    let log_format = settings.access_log.as_ref().map_or("", |it| match it {
        AccessLog::Text(_) => "text",
        AccessLog::Json(_) => "json",
    });
    let own = [
        detail("ipFamily", family),
        detail("tls.tlsMinimumProtocolVersion", min_version),
        detail("tls.tlsMaximumProtocolVersion", max_version),
        detail("tls.cipherSuites", ciphers),
        detail("external.hostname", joined(public.hostname.iter().map(ToString::to_string))),
        detail("external.httpPort", declared(public.http_port.to_string())),
        detail("external.httpsPort", declared(public.https_port.to_string())),
        detail("rateLimitService", joined(limits.map(|it| it.upstream.backend.to_string()))),
        detail("rateLimitService.timeout", joined(limits.map(|it| span(it.timeout)))),
        detail("accesslog.format", log_format),
    ];
    let others = front(&settings.front).chain(connections(&settings.connections)).chain(telemetry(&settings.telemetry));
    own.into_iter().chain(others).collect()
}

pub fn defaults() -> Vec<Detail> {
    all(&FleetSettings::default())
}

pub fn other_than_defaults(settings: &FleetSettings) -> Vec<Detail> {
    all(settings).into_iter().zip(defaults()).filter(|(own, default)| own != default).map(|(own, _)| own).collect()
}

fn front(front: &Front) -> impl Iterator<Item = Detail> {
    [
        detail("front.trustedHops", front.trusted_hops),
        detail("front.trustedCIDRs", joined(front.trusted_cidrs.iter().map(ToString::to_string))),
        detail("front.proxyProtocol", front.speaks_proxy_protocol),
        detail("front.endsTlsOn", joined(front.ends_tls_on.iter().map(ToString::to_string))),
        detail("front.trustsCurrentUser", front.trusts_current_user),
    ]
    .into_iter()
}

/// The overload limits are left out, because only a bootstrap sets them.
fn connections(it: &Connections) -> impl Iterator<Item = Detail> {
    let UpstreamConnections {
        connect_timeout,
        idle_timeout,
        response_timeout,
        retries,
        retry_budget_percent,
        min_retry_concurrency,
    } = it.upstream;
    let keepalive = it.tcp_keepalive.map_or("off".to_owned(), |it| {
        format!("{} probes, every {} s after {} s", it.probes, it.interval_seconds, it.idle_seconds)
    });
    [
        detail("connections.requestHeadersTimeout", span(it.request_headers_timeout)),
        detail("connections.tlsHandshakeTimeout", span(it.tls_handshake_timeout)),
        detail("connections.idleTimeout", span(it.idle_timeout)),
        detail("connections.streamIdleTimeout", span(it.stream_idle_timeout)),
        detail("connections.maxHeadersKiB", it.max_headers_kib),
        detail("connections.maxHeaders", it.max_headers),
        detail("connections.bufferLimitKiB", it.buffer_limit_kib),
        detail("connections.http2MaxConcurrentStreams", it.http2_max_concurrent_streams),
        detail("connections.http2StreamWindowKiB", it.http2_stream_window_kib),
        detail("connections.tcpKeepalive", keepalive),
        detail("connections.upstream.connectTimeout", span(connect_timeout)),
        detail("connections.upstream.idleTimeout", span(idle_timeout)),
        detail("connections.upstream.responseTimeout", span(response_timeout)),
        detail("connections.upstream.retries", retries),
        detail("connections.upstream.retryBudgetPercent", retry_budget_percent),
        detail("connections.upstream.minRetryConcurrency", min_retry_concurrency),
    ]
    .into_iter()
}

fn telemetry(
    Telemetry { metrics_port, has_route_stats, withholds_reports, tracing }: &Telemetry,
) -> impl Iterator<Item = Detail> {
    let tracing = tracing.iter().map(|it| {
        format!("{}% to {} as {}", f64::from(it.sampled_per_million) / 10_000.0, it.collector.backend, it.service_name)
    });
    [
        detail("telemetry.metricsPort", joined(metrics_port.map(|it| it.to_string()))),
        detail("telemetry.routeStats", has_route_stats),
        detail("telemetry.reports", !withholds_reports),
        detail("telemetry.tracing", joined(tracing)),
    ]
    .into_iter()
}
