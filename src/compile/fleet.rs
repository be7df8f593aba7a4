//! `EnvoyFleet`.

use std::{collections::BTreeSet, sync::Arc};

use k8s_openapi::apimachinery::pkg::{
    apis::meta::v1::{LabelSelector, LabelSelectorRequirement},
    util::intstr::IntOrString,
};

use super::{Platform, access_log, all, workload};
use crate::{
    model::{
        EscapedSlashes, FleetSettings, Host, IpFamily, Port, Requirement, Scope, Selector, ServerAddress, TableLayout,
    },
    resources::{
        FieldPath, Findings, Lenient, Object, Rank, Reason,
        fleet::{self as written, EnvoyFleetSpec, HostOwnership, RouteTables},
    },
    text::quoted,
};

/// Without these, it is unknown whose routes the fleet may take, or on which ports.
const ESSENTIAL_FIELDS: [&str; 8] = [
    "metadata.name",
    "metadata.namespace",
    "spec.routeSelector",
    "spec.namespaceSelector",
    "spec.domains",
    "spec.hostOwnership",
    "spec.service.ports",
    "spec.controlPlane",
];

#[derive(Clone, Debug)]
pub struct Fleet {
    pub rank: Rank,
    pub scope: Scope,
    pub settings: FleetSettings,
    pub host_ownership: HostOwnership,
    pub closed_hosts: ClosedHosts,
    /// Its Deployment and Service are ours to make, from `spec`.
    pub is_managed: bool,
    pub spec: Arc<EnvoyFleetSpec>,
    control_plane_host: Option<Host>,
    control_plane_port: Option<Port>,
    pub findings: Findings,
}

impl Fleet {
    /// Where this fleet's Envoys reach us, if others do so at `usual`.
    pub fn control_plane(&self, usual: ServerAddress) -> ServerAddress {
        ServerAddress {
            host: self.control_plane_host.clone().unwrap_or(usual.host),
            port: self.control_plane_port.unwrap_or(usual.port),
        }
    }
}

/// The hosts that must not be served without TLS, which this release lacks.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClosedHosts {
    all: bool,
    listed: BTreeSet<Host>,
}

impl ClosedHosts {
    pub fn contains(&self, host: &Host) -> bool {
        self.all || self.listed.contains(host)
    }

    pub fn extend(&mut self, other: &Self) {
        self.all |= other.all;
        self.listed.extend(other.listed.iter().cloned());
    }
}

pub fn compile(object: &Object, spec: &EnvoyFleetSpec, platform: Platform) -> Fleet {
    let mut findings = object.findings.clone();
    let settings = settings(spec, &mut findings);
    let mut scope = scope(spec, &mut findings);
    let closed_hosts = closed_hosts(spec, &mut findings);
    let (control_plane_host, control_plane_port) = control_plane(spec, &mut findings);
    if spec.size.0.is_some_and(|size| size < 1) {
        findings.refuse(Reason::Invalid, "spec.size", "a fleet needs at least one Envoy; use 1 or more");
    }
    let is_managed = platform == Platform::Kubernetes && spec.managed.0 != Some(false);
    if is_managed {
        workload::check_managed(object, spec, &settings.ports, &mut findings);
    } else {
        workload::check_unmanaged(spec, &mut findings);
    }
    report_unbuilt_fields(spec, &mut findings);
    // A stray field at the top may have been meant to restrict the fleet.
    let has_stray = findings.refusals.iter().any(|refusal| refusal.is_stray && refusal.field.ancestor(3).is_none());
    if has_stray {
        scope.routes.get_or_insert_default();
    }
    scope.is_served =
        !has_stray && object.rivals.is_empty() && !ESSENTIAL_FIELDS.into_iter().any(|field| findings.touch(field));
    Fleet {
        rank: object.rank.clone(),
        scope,
        settings,
        host_ownership: spec.host_ownership.0.unwrap_or_default(),
        closed_hosts,
        is_managed,
        spec: Arc::new(spec.clone()),
        control_plane_host,
        control_plane_port,
        findings,
    }
}

fn settings(spec: &EnvoyFleetSpec, findings: &mut Findings) -> FleetSettings {
    let paths = spec.paths.0.unwrap_or_default();
    FleetSettings {
        ports: ports(spec, findings),
        ip_family: match spec.ip_family.get() {
            None | Some(written::IpFamily::IPv4) => IpFamily::V4,
            Some(written::IpFamily::IPv6) => IpFamily::V6,
            Some(written::IpFamily::DualStack) => IpFamily::Dual,
        },
        layout: if spec.route_tables.0 == Some(RouteTables::PerHost) {
            TableLayout::PerHost
        } else {
            TableLayout::Shared
        },
        access_log: spec.accesslog.get().and_then(|log| access_log::compile(log, findings)),
        validator: Default::default(),
        merge_slashes: paths.merge_slashes.unwrap_or(true),
        escaped_slashes: match paths.escaped_slashes {
            None | Some(written::EscapedSlashes::Keep) => EscapedSlashes::Keep,
            Some(written::EscapedSlashes::Reject) => EscapedSlashes::Reject,
            Some(written::EscapedSlashes::Unescape) => EscapedSlashes::Unescape,
        },
    }
}

fn ports(spec: &EnvoyFleetSpec, findings: &mut Findings) -> BTreeSet<Port> {
    let declared = spec.service.get().and_then(|service| service.ports.get());
    let mut ports = BTreeSet::new();
    for (index, port) in declared.into_iter().flatten().enumerate() {
        let at = FieldPath::from("spec.service.ports").index(index);
        findings.check(at.key("port"), Port::new(port.port));
        if port.protocol.as_deref().is_some_and(|protocol| protocol != "TCP") {
            findings.warn(at.key("protocol"), "Envoy listens only on TCP, so this port gets no listener");
            continue;
        }
        ports.extend(match port.target_port {
            // Kubernetes writes an absent targetPort as 0.
            Some(IntOrString::Int(number)) if number != 0 => findings.check(at.key("targetPort"), Port::new(number)),
            _ => Some(Port::DEFAULT_LISTENER),
        });
    }
    if ports.is_empty() {
        ports.insert(Port::DEFAULT_LISTENER);
    }
    ports
}

fn scope(spec: &EnvoyFleetSpec, findings: &mut Findings) -> Scope {
    let mut routes = selector(&spec.route_selector, "spec.routeSelector".into(), findings);
    let namespaces = selector(&spec.namespace_selector, "spec.namespaceSelector".into(), findings);
    let at = FieldPath::from("spec.domains");
    let domains = spec.domains.get().into_iter().flatten().enumerate();
    let domains = all(domains.map(|(index, domain)| findings.check(at.index(index), domain.parse())));
    if findings.touch(at) {
        routes.get_or_insert_default();
    }
    Scope {
        routes,
        namespaces,
        domains: domains.unwrap_or_default(),
        is_default: spec.default.0 == Some(true),
        is_served: true,
    }
}

/// An unreadable selector selects everything, since it might have selected anything.
fn selector(written: &Lenient<LabelSelector>, at: FieldPath, findings: &mut Findings) -> Option<Selector> {
    let Some(written) = written.get() else { return findings.touch(at).then(Selector::default) };
    let labels = written.match_labels.iter().flatten();
    let mut requirements: Vec<_> =
        labels.map(|(key, value)| (key.clone(), Requirement::In([value.clone()].into()))).collect();
    for (index, expression) in written.match_expressions.iter().flatten().enumerate() {
        let requirement = requirement(expression, &at.key("matchExpressions").index(index), findings);
        requirements.extend(requirement.map(|requirement| (expression.key.clone(), requirement)));
    }
    Some(Selector(requirements))
}

fn requirement(expression: &LabelSelectorRequirement, at: &FieldPath, findings: &mut Findings) -> Option<Requirement> {
    let values: BTreeSet<_> = expression.values.iter().flatten().cloned().collect();
    if expression.key.is_empty() {
        return findings.invalid(at.key("key"), "this field is required; add it");
    }
    match (expression.operator.as_str(), values.is_empty()) {
        ("In", false) => Some(Requirement::In(values)),
        ("NotIn", false) => Some(Requirement::NotIn(values)),
        ("Exists", true) => Some(Requirement::Exists),
        ("DoesNotExist", true) => Some(Requirement::DoesNotExist),
        ("In" | "NotIn", true) => findings.invalid(at.key("values"), "this operator needs values; list at least one"),
        ("Exists" | "DoesNotExist", false) => {
            findings.invalid(at.key("values"), "this operator takes no values; remove them")
        }
        (other, _) => {
            let message = format!("{} is not allowed; use `In`, `NotIn`, `Exists` or `DoesNotExist`", quoted(other));
            findings.invalid(at.key("operator"), message)
        }
    }
}

fn closed_hosts(spec: &EnvoyFleetSpec, findings: &mut Findings) -> ClosedHosts {
    let mut closed = ClosedHosts { all: findings.touch("spec.tls"), listed: BTreeSet::new() };
    let Some(tls) = spec.tls.get() else { return closed };
    let at = FieldPath::from("spec.tls.https_redirect_hosts");
    for (index, host) in tls.https_redirect_hosts.iter().enumerate() {
        closed.listed.extend(findings.check(at.index(index), host.parse()));
    }
    let mut unsupported = |field: &str, effect: &str| {
        let message =
            format!("this release has no TLS, so {effect}; end TLS in front of the fleet and remove this field");
        findings.refuse(Reason::Unsupported, FieldPath::from("spec.tls").key(field), message);
    };
    if tls.client_validation.is_some() {
        closed.all = true;
        unsupported("clientValidation", "every route answers 500");
    }
    if !tls.https_redirect_hosts.is_empty() {
        unsupported("https_redirect_hosts", "these hosts answer 500");
    }
    if !tls.tls_secrets.is_empty() {
        unsupported("tlsSecrets", "the fleet serves plain HTTP only");
    } else if !(tls.cipher_suites.is_empty()
        && tls.tls_minimum_protocol_version.is_empty()
        && tls.tls_maximum_protocol_version.is_empty())
    {
        findings.warn("spec.tls", "ciphers and protocol versions have no effect without `tlsSecrets`");
    }
    closed
}

fn control_plane(spec: &EnvoyFleetSpec, findings: &mut Findings) -> (Option<Host>, Option<Port>) {
    let Some(written) = spec.control_plane.get() else { return (None, None) };
    if written.ca_bundle.is_some() || written.authentications.is_some() {
        let message = "this release cannot authenticate Envoys, so the fleet is not served; remove `caBundle` and \
                       `authentications` to serve it over plaintext xDS";
        findings.refuse(Reason::Unsupported, "spec.controlPlane", message);
    }
    let host = written.host.as_ref().and_then(|host| {
        match findings.check("spec.controlPlane.host", host.parse::<Host>())? {
            host if host.is_wildcard() => {
                findings.invalid("spec.controlPlane.host", "Envoy cannot dial a wildcard; name one host")
            }
            host => Some(host),
        }
    });
    (host, written.port.and_then(|port| findings.check("spec.controlPlane.port", Port::new(port))))
}

fn report_unbuilt_fields(spec: &EnvoyFleetSpec, findings: &mut Findings) {
    if spec.tunnel.is_some() {
        findings.refuse(Reason::Unsupported, "spec.tunnel", "this release has no reverse tunnels; remove this field");
    }
    if spec.external.is_some() {
        findings.warn("spec.external", "this has no effect in this release");
    }
    if spec.agent.is_some() {
        findings.warn("spec.agent", "Kusk's mocking sidecar is gone, so this has no effect; remove it");
    }
}
