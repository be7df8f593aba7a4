//! Compiles a fleet's `telemetry`. An invalid field disables only the feature that it belongs to.

use std::collections::BTreeSet;

use super::workload::PROBE_PORT;
use crate::{
    api::{FieldPath, Findings, fleet as written, route},
    common::FleetId,
    compile::{fields::is_plain_text, kusk::upstream},
    ir::{Port, Telemetry, Tracing, Upstream},
};

pub fn compile(
    written: &written::Telemetry,
    id: &FleetId,
    ports: &BTreeSet<Port>,
    findings: &mut Findings,
) -> Telemetry {
    let at = FieldPath::from("spec.telemetry");
    let metrics_port = written.metrics_port.0.and_then(|number| {
        let port = findings.check(at.key("metricsPort"), Port::new(number))?;
        if ports.contains(&port) || port.get() == PROBE_PORT {
            let message =
                format!("Envoy already listens on {port} for requests or for probes; use another port, such as 19002");
            return findings.invalid(at.key("metricsPort"), message);
        }
        Some(port)
    });
    Telemetry {
        metrics_port,
        has_route_stats: written.route_stats.0 == Some(true),
        withholds_reports: written.reports.0 == Some(false),
        tracing: written.tracing.get().and_then(|it| tracing(it, id, &at.key("tracing"), findings)),
    }
}

fn tracing(written: &written::Tracing, id: &FleetId, at: &FieldPath, findings: &mut Findings) -> Option<Tracing> {
    let written::Collector { service, host } = written.collector.clone();
    let collector = route::Upstream { service, host, rewrite: None, via: None, tls: None, protocol: None };
    let collector = upstream::lone_cluster(&collector, &at.key("collector"), findings);
    let percent = Some(written.sampling_percent.unwrap_or(100.0))
        .filter(|percent| (0.0..=100.0).contains(percent))
        .or_else(|| findings.invalid(at.key("samplingPercent"), "this is out of range; use 0 to 100"));
    let service_name = Some(written.service_name.clone().unwrap_or_else(|| id.to_string()))
        .filter(|name| is_plain_text(name))
        .or_else(|| {
            findings
                .invalid(at.key("serviceName"), "this is empty or has special characters; use ASCII, without spaces")
        });
    Some(Tracing {
        collector: Upstream { is_http2: Some(true), ..collector?.upstream? },
        service_name: service_name?,
        sampled_per_million: (percent? * 10_000.0).round() as u32,
    })
}
