//! Compiles the fields that say how clients reach a fleet, and how its Envoys reach fleetgate.

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::{
    api::{
        FieldPath, Findings, Reason,
        fleet::{Authentication, EnvoyFleetSpec, ServiceType},
    },
    compile::{Platform, fields::parse_each},
    ir::{Authentications, Front, Host, Port, PublicAddress, Scheme, ServerAddress},
    pem,
};

const MAX_TRUSTED_CIDRS: usize = 1024;

fn one_host(text: &str, at: &str, findings: &mut Findings) -> Option<Host> {
    match findings.check(at, text.parse::<Host>())? {
        host if host.is_wildcard() => {
            findings.invalid(at, "a wildcard is not an address that clients can connect to; name one host")
        }
        host => Some(host),
    }
}

pub fn front(spec: &EnvoyFleetSpec, listening: &std::collections::BTreeSet<Port>, findings: &mut Findings) -> Front {
    let written = spec.front.0.clone().unwrap_or_default();
    let ports = written.ends_tls_on.iter().enumerate().filter_map(|(index, number)| {
        let port = Port::new(*number).ok().filter(|port| listening.contains(port) || spec.template.0 == Some(true));
        let at = FieldPath::from("spec.front.endsTlsOn").index(index);
        port.or_else(|| {
            findings.invalid(
                at,
                format!(
                    "the fleet does not listen on port {number}; use the `targetPort` of one of its Service's ports"
                ),
            )
        })
    });
    let ends_tls_on = ports.collect();
    let at = FieldPath::from("spec.front.trustedCIDRs");
    if written.trusted_hops > 0 && !written.trusted_cidrs.is_empty() {
        findings.invalid::<()>(at.clone(), "`trustedHops` and `trustedCIDRs` exclude each other; keep one");
    }
    Front {
        trusted_hops: written.trusted_hops,
        trusted_cidrs: parse_each(&written.trusted_cidrs, MAX_TRUSTED_CIDRS, &at, findings).unwrap_or_default(),
        speaks_proxy_protocol: written.proxy_protocol,
        ends_tls_on,
        trusts_current_user: written.trusts_current_user,
    }
}

pub fn public(spec: &EnvoyFleetSpec, front: &Front, findings: &mut Findings) -> PublicAddress {
    let (external, service) = (spec.external.get(), spec.service.0.clone().unwrap_or_default());
    let kind = service.r#type.0.unwrap_or_default();
    let service_port = |scheme: Scheme| {
        // If `external` is set, clients never see the ports of a ClusterIP Service.
        let ports = service.ports.get().filter(|_| external.is_none() || kind != ServiceType::ClusterIP)?;
        let usual = ports.iter().find(|it| it.port == i32::from(scheme.default_port().get()));
        let named = ports.iter().find(|it| it.name.as_deref() == Some(scheme.as_str()));
        let port = usual.or(named).or(ports.first().filter(|_| scheme == Scheme::Http))?;
        Port::new(port.node_port.filter(|_| kind == ServiceType::NodePort).unwrap_or(port.port)).ok()
    };
    let mut schemes = Vec::new();
    let mut port = |scheme: Scheme, written: Option<i64>, at: &str| {
        let known = written.and_then(|number| findings.check(at, Port::new(number))).or(service_port(scheme));
        schemes.extend((known.is_some() || (external.is_some() && kind == ServiceType::ClusterIP)).then_some(scheme));
        known.unwrap_or(scheme.default_port())
    };
    PublicAddress {
        http_port: port(Scheme::Http, external.and_then(|it| it.http_port), "spec.external.httpPort"),
        https_port: port(Scheme::Https, external.and_then(|it| it.https_port), "spec.external.httpsPort"),
        schemes,
        hostname: external.and_then(|it| one_host(it.hostname.as_ref()?, "spec.external.hostname", findings)),
        is_declared: external.is_some(),
        is_scheme_forwarded: front.trusts_proxies(),
    }
}

#[derive(Clone, Debug)]
pub struct ControlPlane {
    host: Option<Host>,
    port: Option<Port>,
    /// The CA certificates are held in PEM format.
    pub ca_bundle: Option<String>,
    pub authentications: Authentications,
}

impl ControlPlane {
    /// Returns the address at which this fleet's Envoys reach fleetgate. `usual` supplies the host and the port unless
    /// the fleet overrides them.
    pub fn address(&self, usual: ServerAddress) -> ServerAddress {
        ServerAddress { host: self.host.clone().unwrap_or(usual.host), port: self.port.unwrap_or(usual.port) }
    }
}

pub fn control_plane(spec: &EnvoyFleetSpec, platform: Platform, findings: &mut Findings) -> ControlPlane {
    const METHODS: &str = "spec.controlPlane.authentications";
    let written = spec.control_plane.get();
    let methods = written.and_then(|it| it.authentications.as_deref()).unwrap_or(&[Authentication::Mtls]);
    let [mtls, token] = [Authentication::Mtls, Authentication::Token].map(|method| methods.contains(&method));
    match (mtls, token, platform) {
        (false, false, _) => findings.refuse(
            Reason::Invalid,
            METHODS,
            "no authentication method is listed, so no Envoy could connect; list `mtls`, `token` or both",
        ),
        (false, true, Platform::Files) => findings.warn(
            METHODS,
            "only a Kubernetes cluster can verify a token, so no Envoy can authenticate to this fleet when it is \
             served from files; add `mtls`",
        ),
        _ => {}
    }
    let ca_bundle = written.and_then(|it| it.ca_bundle.as_ref()).and_then(|text| {
        let decoded = BASE64_STANDARD.decode(text.trim()).unwrap_or_else(|_| text.clone().into_bytes());
        match pem::control_plane_certificates(&decoded) {
            Ok(all) => Some(pem::certificates(&all)),
            Err(problem) => findings.invalid("spec.controlPlane.caBundle", format!("the CA bundle {problem}")),
        }
    });
    ControlPlane {
        host: written.and_then(|it| one_host(it.host.as_ref()?, "spec.controlPlane.host", findings)),
        port: written.and_then(|it| findings.check("spec.controlPlane.port", Port::new(it.port?))),
        ca_bundle,
        authentications: Authentications { mtls, token },
    }
}
