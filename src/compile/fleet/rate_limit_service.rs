//! Compiles a fleet's `rateLimitService`.

use std::time::Duration;

use crate::{
    api::{FieldPath, Findings, fleet as written, route},
    common::FleetId,
    compile::{fields::duration_within, kusk::upstream},
    ir::{RateLimitService, Transport, Upstream},
};

const DEFAULT_TIMEOUT: Duration = Duration::from_millis(250);

pub fn compile(
    written: &written::RateLimitService,
    fleet: &FleetId,
    findings: &mut Findings,
) -> Option<RateLimitService> {
    let at = FieldPath::from("spec.rateLimitService");
    let (service, host) = (written.service.clone(), written.host.clone());
    let target = route::Upstream { service, host, rewrite: None, via: None, tls: None, protocol: None };
    let cluster = upstream::lone_cluster(&target, &at, findings);
    let range = (Duration::from_millis(1)..=Duration::from_secs(10), "`1ms` to `10s`");
    let timeout = duration_within(written.timeout.as_deref(), range, at.key("timeout"), findings);
    Some(RateLimitService {
        fleet: fleet.clone(),
        upstream: Upstream { is_http2: Some(true), transport: Transport::ToAuthorizer, ..cluster?.upstream? },
        timeout: timeout?.unwrap_or(DEFAULT_TIMEOUT),
    })
}
