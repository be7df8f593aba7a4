//! Compiles an `EnvoyFleet`.

mod access_log;
mod address;
pub mod allowed_routes;
mod connections;
pub mod patches;
mod rate_limit_service;
mod rollout;
mod telemetry;
pub mod tls;
mod tunnel;
pub mod workload;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use serde_json::Value;

use self::{address::ControlPlane, allowed_routes::AllowedRoutes, tls::FleetTls, workload::DEDICATED_LABEL};
use super::{Platform, fields::all, ingress::Adoption};
use crate::{
    api::{
        FieldPath, Findings, Key, Kind, Lenient, Object, Rank, Reason,
        fleet::{self as written, EnvoyFleetSpec, HostOwnership, RouteTables},
    },
    common::{FleetId, Requirement, Selector, text::quoted},
    ir::{EscapedSlashes, FleetSettings, IpFamily, Port, TableLayout, TlsSettings},
};

/// A fleet is not served at all if one of these fields is invalid, because it is then unknown which routes the fleet
/// may accept, or on which ports.
const ESSENTIAL_FIELDS: [&str; 11] = [
    "metadata.name",
    "metadata.namespace",
    "spec.routeSelector",
    "spec.namespaceSelector",
    "spec.domains",
    "spec.hostOwnership",
    "spec.service.ports",
    "spec.controlPlane",
    "spec.front",
    "spec.ingressClasses",
    "spec.ingressNginxConfigMap",
];

#[derive(Clone, Debug)]
pub struct Fleet {
    pub rank: Rank,
    pub scope: AllowedRoutes,
    pub settings: FleetSettings,
    pub host_ownership: HostOwnership,
    pub tls: FleetTls,
    /// fleetgate creates the fleet's Deployment and Service from `spec`.
    pub is_managed: bool,
    pub spec: Arc<EnvoyFleetSpec>,
    pub control_plane: ControlPlane,
    /// This is the resource as JSON, without its identity.
    pub content: Arc<str>,
    /// These labels and annotations go on each object of the fleet's workload, and on its pods.
    pub infrastructure: Infrastructure,
    pub findings: Findings,
}

#[derive(Clone, Debug, Default)]
pub struct Infrastructure {
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

impl Fleet {
    pub fn is_template(&self) -> bool {
        self.spec.template.0 == Some(true)
    }

    /// Returns the spec as it was written, without these fields.
    pub fn spec_without(&self, left_out: &[&str]) -> Value {
        let mut spec = serde_json::from_str::<Value>(&self.content).unwrap_or_default()["spec"].take();
        if let Some(fields) = spec.as_object_mut() {
            fields.retain(|name, _| !left_out.contains(&name.as_str()));
        }
        spec
    }

    /// Tells whether Envoy may see the address of a node or a load balancer in place of the client's.
    pub fn hides_client_addresses(&self) -> bool {
        let front = &self.settings.front;
        let is_translated = self.spec.service.get().is_some_and(|service| {
            service.r#type.0.is_some_and(|it| it != written::ServiceType::ClusterIP)
                && !matches!(service.external_traffic_policy.0, Some(written::ExternalTrafficPolicy::Local))
        });
        is_translated && !front.trusts_proxies() && !front.speaks_proxy_protocol
    }
}

pub fn compile(object: &Object, spec: &EnvoyFleetSpec, platform: Platform) -> Fleet {
    let mut findings = object.findings.clone();
    let (tls, tls_settings) = tls::compile(&spec.tls, &mut findings);
    let mut settings = settings(object.key(), spec, tls_settings, &mut findings);
    let mut scope = AllowedRoutes {
        is_dedicated: object.labels.contains_key(DEDICATED_LABEL),
        adoption: Adoption::compile(object.key(), spec, &mut findings),
        ..scope(spec, &mut findings)
    };
    let control_plane = address::control_plane(spec, platform, &mut findings);
    settings.tunnel = tunnel::compile(object, spec, &settings, &control_plane, &mut findings);
    if spec.size.0.is_some_and(|size| size < 1) {
        findings.refuse(Reason::Invalid, "spec.size", "a fleet needs at least one Envoy; use 1 or more");
    }
    let is_managed = platform == Platform::Kubernetes && spec.managed.0 != Some(false);
    if is_managed {
        workload::check_scaling(spec, &mut findings);
        patches::check(spec, &mut findings);
    }
    if is_managed && spec.template.0 != Some(true) {
        workload::check_managed(object, spec, &settings.ports, &mut findings);
    } else if !is_managed {
        workload::check_unmanaged(spec, &mut findings);
    }
    if spec.agent.is_some() {
        findings.warn("spec.agent", "Kusk's mocking sidecar is gone, so this field has no effect; remove it");
    }
    // An unknown field directly under `spec` may have been meant to restrict the fleet.
    let has_unknown_field =
        findings.refusals.iter().any(|refusal| refusal.is_unknown_field && refusal.field.ancestor(3).is_none());
    if has_unknown_field {
        scope.routes.get_or_insert_default();
    }
    scope.is_served = !has_unknown_field
        && object.duplicates.is_empty()
        && !ESSENTIAL_FIELDS.into_iter().any(|field| findings.affect(field));
    Fleet {
        rank: object.rank.clone(),
        scope,
        settings,
        host_ownership: spec.host_ownership.0.unwrap_or_default(),
        tls,
        is_managed,
        spec: Arc::new(spec.clone()),
        control_plane,
        content: (*object.content).into(),
        infrastructure: Infrastructure::default(),
        findings,
    }
}

fn settings(key: &Key, spec: &EnvoyFleetSpec, tls: TlsSettings, findings: &mut Findings) -> FleetSettings {
    let paths = spec.paths.0.unwrap_or_default();
    let (id, ports) = (&FleetId(key.name.clone()), ports(key.kind, spec, findings));
    let front = address::front(spec, &ports, findings);
    FleetSettings {
        public: address::public(spec, &front, findings),
        telemetry: spec.telemetry.get().map(|it| telemetry::compile(it, id, &ports, findings)).unwrap_or_default(),
        connections: connections::compile(spec, findings),
        ports,
        front,
        tls,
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
        is_layout_automatic: spec.route_tables.0.is_none(),
        access_log: spec.accesslog.get().and_then(|log| access_log::compile(log, findings)),
        validator: Default::default(),
        tunnel: None,
        rate_limit_service: spec.rate_limit_service.get().and_then(|it| rate_limit_service::compile(it, id, findings)),
        rollout: spec.rollout.get().and_then(|it| rollout::compile(it, findings)),
        merge_slashes: paths.merge_slashes.unwrap_or(true),
        escaped_slashes: match paths.escaped_slashes {
            None | Some(written::EscapedSlashes::Keep) => EscapedSlashes::Keep,
            Some(written::EscapedSlashes::Reject) => EscapedSlashes::Reject,
            Some(written::EscapedSlashes::Unescape) => EscapedSlashes::Unescape,
        },
    }
}

fn ports(kind: Kind, spec: &EnvoyFleetSpec, findings: &mut Findings) -> BTreeSet<Port> {
    let declared = spec.service.get().and_then(|service| service.ports.get());
    let mut ports = BTreeSet::new();
    for (index, port) in declared.into_iter().flatten().enumerate() {
        let at = FieldPath::from("spec.service.ports").index(index);
        findings.check(at.key("port"), Port::new(port.port));
        if kind == Kind::EnvoyFleet && port.protocol.as_deref().is_some_and(|protocol| protocol != "TCP") {
            findings.warn(
                at.key("protocol"),
                "an EnvoyFleet listens only on TCP, so this port gets no listener; use a Gateway for UDP",
            );
            continue;
        }
        ports.extend(findings.check(at.key("targetPort"), workload::listener_of(port)));
    }
    if ports.is_empty() {
        ports.insert(Port::DEFAULT_LISTENER);
    }
    ports
}

fn scope(spec: &EnvoyFleetSpec, findings: &mut Findings) -> AllowedRoutes {
    let mut routes = selector(&spec.route_selector, "spec.routeSelector".into(), findings);
    let namespaces = selector(&spec.namespace_selector, "spec.namespaceSelector".into(), findings);
    let at = FieldPath::from("spec.domains");
    let domains = spec.domains.get().into_iter().flatten().enumerate();
    let domains = all(domains.map(|(index, domain)| findings.check(at.index(index), domain.parse())));
    if findings.affect(at) {
        routes.get_or_insert_default();
    }
    AllowedRoutes {
        routes,
        namespaces,
        domains: domains.unwrap_or_default(),
        is_default: spec.default.0 == Some(true),
        is_dedicated: false,
        is_gateway: false,
        is_served: true,
        adoption: Adoption::default(),
    }
}

/// Compiles a label selector. An unreadable selector selects everything, since it might have selected anything.
pub(super) fn selector(written: &Lenient<LabelSelector>, at: FieldPath, findings: &mut Findings) -> Option<Selector> {
    let Some(written) = written.get() else { return findings.affect(at).then(Selector::default) };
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
