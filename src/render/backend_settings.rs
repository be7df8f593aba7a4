//! Applies the settings of BackendPolicies to a cluster.

use std::time::Duration;

use envoy_types::pb::envoy::{
    config::{
        cluster::v3::{
            self as envoy, Cluster,
            cluster::{LbConfig, LbPolicy, LeastRequestLbConfig, RoundRobinLbConfig, SlowStartConfig},
        },
        core::v3::{
            self as core, HttpProtocolOptions, ProxyProtocolConfig, TransportSocket,
            health_check::{GrpcHealthCheck, HealthChecker, HttpHealthCheck, TcpHealthCheck},
            proxy_protocol_config::Version,
            transport_socket::ConfigType,
        },
    },
    extensions::transport_sockets::proxy_protocol::v3::ProxyProtocolUpstreamTransport,
    r#type::v3::{CodecClientType, Int64Range},
};

use super::wire::{any, any_of_bytes, duration, flag, number};
use crate::ir::{BackendSetting, HealthCheck, LoadBalancer, OutlierDetection, Probe, Upstream};

/// The cluster must already have its circuit breakers and its transport socket.
pub fn apply(setting: &BackendSetting, upstream: &Upstream, cluster: &mut Cluster, http: &mut HttpProtocolOptions) {
    let mut limits = cluster.circuit_breakers.iter_mut().flat_map(|it| &mut it.thresholds);
    match setting {
        BackendSetting::LoadBalancer(balancer) => balance(balancer, cluster),
        BackendSetting::HealthCheck(check) => {
            cluster.health_checks = vec![health_check(check, upstream)];
            // Otherwise an endpoint that has left the Service would get requests for as long as it passes the check.
            cluster.ignore_health_on_host_removal = true;
        }
        BackendSetting::OutlierDetection(detection) => cluster.outlier_detection = Some(outlier_detection(detection)),
        BackendSetting::MaxConnections(count) => limits.by_ref().for_each(|it| it.max_connections = number(*count)),
        BackendSetting::MaxPendingRequests(count) => {
            limits.by_ref().for_each(|it| it.max_pending_requests = number(*count))
        }
        BackendSetting::MaxRequests(count) => limits.by_ref().for_each(|it| it.max_requests = number(*count)),
        BackendSetting::ConnectTimeout(limit) => cluster.connect_timeout = Some(duration(*limit)),
        BackendSetting::IdleTimeout(limit) => http.idle_timeout = Some(duration(*limit)),
        BackendSetting::MaxRequestsPerConnection(count) => http.max_requests_per_connection = number(*count),
        BackendSetting::ProxyProtocol(version) => {
            cluster.transport_socket = Some(with_proxy_protocol(*version, cluster.transport_socket.take()));
        }
        // The route carries a session, and the endpoints carry their zones.
        BackendSetting::StickyCookie(_) | BackendSetting::PrefersLocalZone(_) => {}
    }
}

fn balance(balancer: &LoadBalancer, cluster: &mut Cluster) {
    let over =
        |window: Duration| Some(SlowStartConfig { slow_start_window: Some(duration(window)), ..Default::default() });
    let (policy, config) = match balancer {
        LoadBalancer::RoundRobin { slow_start } => (
            LbPolicy::RoundRobin,
            slow_start.map(|it| LbConfig::RoundRobinLbConfig(RoundRobinLbConfig { slow_start_config: over(it) })),
        ),
        LoadBalancer::LeastRequest { slow_start } => (
            LbPolicy::LeastRequest,
            slow_start.map(|it| {
                LbConfig::LeastRequestLbConfig(LeastRequestLbConfig {
                    slow_start_config: over(it),
                    ..Default::default()
                })
            }),
        ),
        LoadBalancer::Random => (LbPolicy::Random, None),
        // A ring moves fewer clients than Maglev does when the endpoints change.
        LoadBalancer::ConsistentHash(_) => (LbPolicy::RingHash, None),
    };
    (cluster.lb_policy, cluster.lb_config) = (policy.into(), config);
}

fn health_check(check: &HealthCheck, upstream: &Upstream) -> core::HealthCheck {
    let (is_http2, host) = (upstream.is_http2 == Some(true), upstream.host_header());
    let checker = match &check.probe {
        Probe::Http { path } => HealthChecker::HttpHealthCheck(HttpHealthCheck {
            host,
            path: path.clone(),
            // These are the statuses that pass a kubelet's probe.
            expected_statuses: vec![Int64Range { start: 200, end: 400 }],
            codec_client_type: if is_http2 { CodecClientType::Http2 } else { CodecClientType::Http1 }.into(),
            ..Default::default()
        }),
        // Envoy rejects a gRPC check on a cluster without HTTP/2.
        Probe::Grpc { service } if is_http2 => HealthChecker::GrpcHealthCheck(GrpcHealthCheck {
            service_name: service.clone(),
            authority: host,
            ..Default::default()
        }),
        Probe::Grpc { .. } | Probe::Tcp => HealthChecker::TcpHealthCheck(TcpHealthCheck::default()),
    };
    core::HealthCheck {
        interval: Some(duration(check.interval)),
        // By default Envoy checks a cluster that has had no request only once a minute.
        no_traffic_interval: Some(duration(check.interval)),
        timeout: Some(duration(check.timeout)),
        unhealthy_threshold: number(check.unhealthy_after),
        healthy_threshold: number(check.healthy_after),
        // A check on an old connection would not show that the endpoint takes no new ones, and would fail whenever the
        // endpoint closes that connection as idle.
        reuse_connection: flag(false),
        health_checker: Some(checker),
        ..Default::default()
    }
}

fn outlier_detection(detection: &OutlierDetection) -> envoy::OutlierDetection {
    envoy::OutlierDetection {
        consecutive_5xx: number(detection.consecutive_errors),
        base_ejection_time: Some(duration(detection.eject_for)),
        max_ejection_time: Some(duration(10 * detection.eject_for)),
        // Envoy ends ejections only at this interval, which is 10 s by default.
        interval: Some(duration(Duration::from_secs(1))),
        max_ejection_percent: number(detection.max_ejected_percent),
        enforcing_success_rate: number(0),
        // An endpoint may pass its health check and still fail every real request.
        successful_active_health_check_uneject_host: flag(false),
        ..Default::default()
    }
}

fn with_proxy_protocol(version: u8, inner: Option<TransportSocket>) -> TransportSocket {
    let socket = |name: &str, config| TransportSocket {
        name: name.to_owned(),
        config_type: Some(ConfigType::TypedConfig(config)),
    };
    let plain =
        || socket("raw_buffer", any_of_bytes("envoy.extensions.transport_sockets.raw_buffer.v3.RawBuffer", Vec::new()));
    let version = if version == 1 { Version::V1 } else { Version::V2 };
    let config = ProxyProtocolUpstreamTransport {
        config: Some(ProxyProtocolConfig { version: version.into(), ..Default::default() }),
        transport_socket: Some(inner.unwrap_or_else(plain)),
        ..Default::default()
    };
    socket(
        "proxy_protocol",
        any("envoy.extensions.transport_sockets.proxy_protocol.v3.ProxyProtocolUpstreamTransport", &config),
    )
}
