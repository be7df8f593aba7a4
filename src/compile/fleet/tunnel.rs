//! Compiles a fleet's `tunnel`. If that is invalid, the fleet gets no tunnel and the rest of it still serves.

use super::{
    address::ControlPlane,
    workload::{PROBE_PORT, chosen_image, envoy_minor},
};
use crate::{
    api::{
        FieldPath, Findings, Object,
        fleet::{self as written, EnvoyFleetSpec},
    },
    common::FleetId,
    compile::fields::reference,
    ir::{FleetSettings, Host, Port, ServerAddress, Tunnel},
};

const OLDEST_ENVOY_MINOR: u32 = 40;

pub fn compile(
    object: &Object,
    spec: &EnvoyFleetSpec,
    settings: &FleetSettings,
    control_plane: &ControlPlane,
    findings: &mut Findings,
) -> Option<Tunnel> {
    let at = FieldPath::from("spec.tunnel");
    let written = spec.tunnel.get().filter(|_| !findings.affect(at.clone()))?;
    if spec.template.0 == Some(true) {
        return findings.invalid(at, "a Gateway can be neither a hub nor a site; remove `tunnel` from this template");
    } else if !control_plane.authentications.mtls {
        return findings
            .invalid(at, "a tunnel needs the fleet's certificate; add `mtls` to spec.controlPlane.authentications");
    } else if chosen_image(spec).and_then(envoy_minor).is_some_and(|minor| minor < OLDEST_ENVOY_MINOR) {
        return findings.invalid(at, format!("a tunnel needs Envoy 1.{OLDEST_ENVOY_MINOR}; name a newer `image`"));
    } else if control_plane.ca_bundle.is_some() {
        findings.warn(
            at.clone(),
            "the other end of the tunnel is verified against spec.controlPlane.caBundle, so that bundle must include \
             fleetgate's certificate authority too",
        );
    }
    match written {
        written::Tunnel { accept_port: Some(number), hub: None, host: None, port: None } => {
            let accept_port = findings.check(at.key("acceptPort"), Port::new(*number))?;
            let declared = spec.service.get().and_then(|it| it.ports.get()).into_iter().flatten();
            let is_taken = settings.ports.contains(&accept_port)
                || settings.telemetry.metrics_port == Some(accept_port)
                || accept_port.get() == PROBE_PORT
                || declared.into_iter().any(|it| i64::from(it.port) == *number);
            if is_taken {
                return findings.invalid(
                    at.key("acceptPort"),
                    format!("the fleet or its Service already uses {accept_port}; choose another port"),
                );
            }
            if spec.size.0.is_some_and(|size| size > 1) {
                let message = "behind a load balancer, a hub pod that starts after the sites have connected gets no \
                    tunnel, and answers 503; set `size: 1`, or give the sites a `host` that has an address for each \
                    pod";
                findings.warn(at, message);
            }
            Some(Tunnel::Hub { accept_port })
        }
        written::Tunnel { accept_port: None, hub: Some(hub), host: Some(host), port: Some(port) } => {
            let hub = reference(hub, "EnvoyFleet", &at.key("hub"), findings);
            let port = findings.check(at.key("port"), Port::new(*port));
            let host: Host = findings.check(at.key("host"), host.parse())?;
            if host.is_wildcard() {
                return findings.invalid(at.key("host"), "a site cannot connect to a wildcard; name one host");
            } else if hub.as_ref() == Some(&object.key().name) {
                return findings.invalid(at.key("hub"), "a site cannot be its own hub; name another fleet");
            }
            Some(Tunnel::Site { hub: FleetId(hub?), address: ServerAddress { host, port: port? } })
        }
        _ => findings.invalid(
            at,
            "a hub has only `acceptPort`, and a site has `hub`, `host` and `port`; use the fields of only one role",
        ),
    }
}
