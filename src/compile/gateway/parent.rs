//! Compiles GatewayClasses, Gateways and ListenerSets, and derives the fleet that serves a Gateway.

use std::{collections::BTreeSet, net::IpAddr};

use gateway_api::experimental::gateways::{
    GatewayTlsFrontendDefaultValidation, GatewayTlsFrontendDefaultValidationMode,
};
use k8s_openapi::{api::core::v1::ServicePort, apimachinery::pkg::util::intstr::IntOrString};
use serde_json::Value;

use super::{Listener, Namespaces, Reference, listener::listeners, reference::WrittenRef, spec_of};
use crate::{
    api::{
        FieldPath, Findings, Key, Kind, Lenient, Object, Rank, Reason, Refusal,
        fleet::{EnvoyFleetSpec, RouteTables, ServiceType},
        gateway::{CONTROLLER, GatewayClassSpec, GatewaySpec, ListenerSetSpec, recast},
    },
    common::{
        Name,
        text::{printable, quoted},
    },
    compile::{
        Fleet, Platform,
        fleet::{self, Infrastructure, allowed_routes::AllowedRoutes, workload::label_value},
    },
    ir::Port,
};

const NAME_LABEL: &str = "gateway.networking.k8s.io/gateway-name";

#[derive(Clone)]
pub struct GatewayClass {
    pub is_ours: bool,
    pub parameters: Option<Reference>,
}

impl GatewayClass {
    pub fn new(spec: &GatewayClassSpec) -> Self {
        let parameters = spec.parameters_ref.as_ref().map(|it| {
            WrittenRef {
                group: Some(&it.group),
                kind: Some(&it.kind),
                namespace: it.namespace.as_deref().unwrap_or_default(),
                name: &it.name,
            }
            .to_one_of(&[Kind::EnvoyFleet], "spec.parametersRef".into())
        });
        Self { is_ours: spec.controller_name == CONTROLLER, parameters }
    }
}

/// A Gateway's settings for validating client certificates.
#[derive(Clone)]
pub struct Validation {
    pub authorities: Vec<Reference>,
    pub is_enforced: bool,
    pub at: FieldPath,
}

impl Validation {
    fn new(written: GatewayTlsFrontendDefaultValidation, namespace: &str, at: FieldPath) -> Self {
        let authorities = written.ca_certificate_refs.iter().enumerate().map(|(index, it)| {
            WrittenRef {
                group: Some(&it.group),
                kind: Some(&it.kind),
                namespace: it.namespace.as_deref().unwrap_or(namespace),
                name: &it.name,
            }
            .to_one_of(&[Kind::ConfigMap, Kind::Secret], at.key("caCertificateRefs").index(index))
        });
        let is_enforced = !matches!(written.mode, Some(GatewayTlsFrontendDefaultValidationMode::AllowInsecureFallback));
        Self { authorities: authorities.collect(), is_enforced, at }
    }
}

#[derive(Clone)]
pub struct Gateway {
    /// The object is kept without its content, labels and findings.
    object: Object,
    pub class: String,
    pub listeners: Vec<Listener>,
    pub allowed_sets: Namespaces,
    /// This is `spec.tls` as it was written.
    tls: Value,
    /// A later, refused edit asks for different client certificate validation, so this older form must not accept
    /// clients under its own.
    pub lacks_its_check: bool,
    default_validation: Option<Validation>,
    validations: Vec<(i32, Option<Validation>)>,
    pub client_certificate: Option<Reference>,
    pub addresses: Result<Vec<IpAddr>, Refusal>,
    pub parameters: Option<Reference>,
    infrastructure: Infrastructure,
}

impl Gateway {
    pub fn new(object: &Object, spec: &GatewaySpec, findings: &mut Findings) -> Option<Self> {
        let (name, tls) = (&object.key().name, spec.tls.as_ref());
        let (frontend, at) = (tls.and_then(|tls| tls.frontend.as_ref()), FieldPath::from("spec.tls.frontend"));
        let default = frontend.and_then(|it| it.default.validation.clone());
        let validations = frontend.iter().flat_map(|it| it.per_port.iter().flatten()).enumerate().map(|(index, it)| {
            let at = at.key("perPort").index(index).key("tls").key("validation");
            (
                it.port,
                it.tls
                    .validation
                    .as_ref()
                    .and_then(recast)
                    .map(|written| Validation::new(written, &name.namespace, at)),
            )
        });
        let client_certificate = tls.and_then(|tls| tls.backend.as_ref()?.client_certificate_ref.as_ref()).map(|it| {
            let namespace = it.namespace.as_deref().unwrap_or(&name.namespace);
            WrittenRef { group: it.group.as_deref(), kind: it.kind.as_deref(), namespace, name: &it.name }
                .to_one_of(&[Kind::Secret], "spec.tls.backend.clientCertificateRef".into())
        });
        let written = spec.infrastructure.clone().unwrap_or_default();
        let parameters = written.parameters_ref.map(|it| {
            WrittenRef { group: Some(&it.group), kind: Some(&it.kind), namespace: &name.namespace, name: &it.name }
                .to_one_of(&[Kind::EnvoyFleet], "spec.infrastructure.parametersRef".into())
        });
        let mut labels = written.labels.unwrap_or_default();
        labels.insert(NAME_LABEL.to_owned(), label_value(&name.name));
        if spec.default_scope.is_some() {
            findings
                .warn("spec.defaultScope", "this field has no effect; name the Gateway in each route's `parentRefs`");
        }
        let allowed_sets = spec.allowed_listeners.as_ref().and_then(|it| it.namespaces.as_ref());
        Some(Self {
            object: Object {
                content: Box::default(),
                labels: Default::default(),
                findings: Findings::default(),
                ..object.clone()
            },
            class: spec.gateway_class_name.clone(),
            tls: spec_of(object)["tls"].take(),
            lacks_its_check: false,
            allowed_sets: Namespaces::read(
                allowed_sets,
                Namespaces::None,
                "spec.allowedListeners.namespaces".into(),
                findings,
            ),
            default_validation: default
                .map(|it| Validation::new(it, &name.namespace, at.key("default").key("validation"))),
            validations: validations.collect(),
            client_certificate,
            addresses: addresses(spec),
            parameters,
            infrastructure: Infrastructure { labels, annotations: written.annotations.unwrap_or_default() },
            listeners: listeners(&spec.listeners, &name.namespace, findings)?,
        })
    }

    /// Prepares this form to keep serving in place of the `refused` edit. It sets `lacks_its_check` if the edit changes
    /// or misspells `spec.tls`.
    pub fn restrict_as_fallback(&mut self, refused: &Object, findings: &Findings) {
        let written = spec_of(refused)["tls"].take();
        let is_misspelt = findings.refusals.iter().any(|it| it.meant == Some("spec.tls".into()));
        self.lacks_its_check |= is_misspelt || (!written.is_null() && written != self.tls);
    }

    pub fn rank(&self) -> &Rank {
        &self.object.rank
    }

    pub fn validation_on(&self, port: Port) -> Option<&Validation> {
        let own = self.validations.iter().find(|(number, _)| *number == i32::from(port.get()));
        own.map_or(&self.default_validation, |(_, validation)| validation).as_ref()
    }

    pub fn references(&self) -> Vec<Reference> {
        let validations = self.validations.iter().flat_map(|(_, it)| it).chain(&self.default_validation);
        let certificates = self.listeners.iter().flat_map(|it| &it.certificates);
        validations
            .flat_map(|it| &it.authorities)
            .chain(certificates)
            .chain(&self.client_certificate)
            .cloned()
            .collect()
    }

    /// Builds the fleet that serves this Gateway. The fields of `settings` that select routes, ports or certificates
    /// are ignored. Each of the `ports` comes with whether it is for UDP.
    pub fn fleet(
        &self,
        settings: Option<&EnvoyFleetSpec>,
        ports: &BTreeSet<(Port, bool)>,
        platform: Platform,
    ) -> Fleet {
        let mut spec = settings.cloned().unwrap_or_default();
        (spec.host_ownership, spec.template, spec.tunnel) = Default::default();
        if let Some(tls) = &mut spec.tls.0 {
            (tls.tls_secrets, tls.default_certificate, tls.https_redirect_hosts, tls.client_validation) =
                Default::default();
        }
        if let Some(front) = &mut spec.front.0 {
            front
                .ends_tls_on
                .retain(|number| ports.iter().any(|(port, _)| i64::from(port.unprivileged().get()) == *number));
        }
        spec.route_tables.0.get_or_insert(RouteTables::PerHost);
        let service = spec.service.0.get_or_insert_default();
        service.r#type.0.get_or_insert(ServiceType::LoadBalancer);
        service.ports = Lenient(Some(
            ports
                .iter()
                .map(|(port, is_udp)| ServicePort {
                    name: Some(format!("{}-{port}", if *is_udp { "udp" } else { "port" })),
                    protocol: is_udp.then(|| "UDP".to_owned()),
                    port: port.get().into(),
                    target_port: Some(IntOrString::Int(port.unprivileged().get().into())),
                    ..ServicePort::default()
                })
                .collect(),
        ));
        // A Service can request only one load balancer address.
        service.load_balancer_ip.0 =
            self.addresses.iter().flatten().last().map(IpAddr::to_string).or(service.load_balancer_ip.0.take());

        let mut fleet = fleet::compile(&self.object, &spec, platform);
        fleet.scope = AllowedRoutes { is_gateway: true, is_served: true, ..AllowedRoutes::default() };
        fleet.infrastructure = self.infrastructure.clone();
        fleet
    }
}

fn addresses(spec: &GatewaySpec) -> Result<Vec<IpAddr>, Refusal> {
    let asked = spec.addresses.iter().flatten().enumerate().filter_map(|(index, address)| {
        let at = FieldPath::from("spec.addresses").index(index);
        let fault = |message| Refusal::for_gateway_api("UnsupportedAddress", Reason::Unsupported, at, message);
        Some(match address.r#type.as_deref() {
            None | Some("IPAddress") => {
                let value = address.value.as_deref().filter(|it| !it.is_empty())?;
                value.parse().map_err(|_| fault(format!("{} is not an IP address; write one", quoted(value))))
            }
            Some(other) => Err(fault(format!("the address type {} is not supported; use `IPAddress`", quoted(other)))),
        })
    });
    asked.collect()
}

pub struct ListenerSet {
    pub rank: Rank,
    pub parent: Reference,
    pub listeners: Vec<Listener>,
}

impl ListenerSet {
    pub fn new(object: &Object, spec: &ListenerSetSpec, findings: &mut Findings) -> Option<Self> {
        let (own, parent) = (&object.key().name.namespace, &spec.parent_ref);
        let namespace = parent.namespace.as_deref().unwrap_or(own);
        let parent =
            WrittenRef { group: parent.group.as_deref(), kind: parent.kind.as_deref(), namespace, name: &parent.name };
        Some(Self {
            rank: object.rank.clone(),
            parent: parent.to_one_of(&[Kind::Gateway], "spec.parentRef".into()),
            listeners: listeners(&spec.listeners, own, findings)?,
        })
    }
}

/// Returns the GatewayClass of a Gateway or the Gateway of a ListenerSet, even if the rest of the resource is invalid.
pub fn owner_of(object: &Object) -> Option<Key> {
    let (spec, own) = (spec_of(object), object.key());
    Some(match own.kind {
        Kind::Gateway => {
            Key { kind: Kind::GatewayClass, name: Name::new("", &printable(spec["gatewayClassName"].as_str()?, 253)) }
        }
        _ => {
            let namespace = spec["parentRef"]["namespace"].as_str().unwrap_or(&own.name.namespace);
            let parent = WrittenRef { group: None, kind: None, namespace, name: spec["parentRef"]["name"].as_str()? };
            parent.to_one_of(&[Kind::Gateway], FieldPath::default()).target.ok()?
        }
    })
}
