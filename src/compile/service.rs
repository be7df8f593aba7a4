//! The parts of a Service and of its EndpointSlices that fleetgate uses.

use std::{collections::BTreeMap, net::IpAddr, sync::Arc};

use k8s_openapi::api::{core::v1 as core, discovery::v1 as discovery};

use super::fleet::workload::{FLEET_LABEL, listener_behind};
use crate::{
    api::{FieldPath, Findings, Object},
    common::{FleetId, Name, text::quoted},
    ir::{DnsName, Port},
};

pub const SERVICE_NAME_LABEL: &str = "kubernetes.io/service-name";

/// The protocol that the `appProtocol` of a Service's port asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AppProtocol {
    Http2,
    Https,
    WebSocket,
    SecureWebSocket,
    /// The port has no `appProtocol`, or one that makes no difference to a route.
    Other,
}

impl AppProtocol {
    fn new(written: Option<&str>) -> Self {
        match written.unwrap_or_default() {
            "kubernetes.io/h2c" | "h2c" | "http2" | "grpc" => Self::Http2,
            "https" | "HTTPS" => Self::Https,
            "kubernetes.io/ws" => Self::WebSocket,
            "kubernetes.io/wss" => Self::SecureWebSocket,
            _ => Self::Other,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Service {
    /// SCTP ports are left out.
    Ports(Box<[ServicePort]>),
    ExternalName(DnsName),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServicePort {
    pub number: Port,
    pub is_udp: bool,
    /// This is the port's place in `spec.ports`.
    pub index: u16,
    /// The name may be empty. EndpointSlices refer to a Service's ports only by name.
    pub name: Box<str>,
    pub protocol: AppProtocol,
    /// If the Service belongs to the fleet of the same name, this is the Envoy listener port behind this port.
    pub listener: Option<Port>,
    /// A headless Service has no such address.
    pub cluster_ip: Option<IpAddr>,
    /// The Service has `sessionAffinity: ClientIP`.
    pub has_client_affinity: bool,
    /// The Service's `trafficDistribution` asks for endpoints near the client.
    pub prefers_local_zone: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EndpointSlice {
    pub service: Name,
    /// Each port has its name, and whether it is for UDP.
    pub ports: Vec<(String, bool, Port)>,
    pub ready: Vec<IpAddr>,
    /// These endpoints are terminating, but can still serve requests.
    pub draining: Vec<IpAddr>,
    pub zones: Box<[(IpAddr, Arc<str>)]>,
}

fn is_served(protocol: &Option<String>) -> bool {
    matches!(protocol.as_deref(), None | Some("TCP" | "UDP"))
}

pub fn service(object: &Object, service: &core::Service, findings: &mut Findings) -> Option<Service> {
    let Some(spec) = &service.spec else { return Some(Service::Ports(Box::default())) };
    if spec.type_.as_deref() == Some("ExternalName") {
        let name = spec.external_name.as_deref().unwrap_or_default();
        return findings.check("spec.externalName", name.parse()).map(Service::ExternalName);
    }
    let belongs_to_fleet =
        object.labels.get(FLEET_LABEL).is_some_and(|id| *id == FleetId(object.key().name.clone()).to_string());
    let has_client_affinity = spec.session_affinity.as_deref() == Some("ClientIP");
    let prefers_local_zone =
        matches!(spec.traffic_distribution.as_deref(), Some("PreferClose" | "PreferSameZone" | "PreferSameNode"));
    let cluster_ip = spec.cluster_ip.as_ref().and_then(|it| it.parse().ok());
    let mut ports = BTreeMap::new();
    for (index, port) in spec.ports.iter().flatten().enumerate().filter(|(_, port)| is_served(&port.protocol)) {
        let at = FieldPath::from("spec.ports").index(index);
        let Some(number) = findings.check(at.key("port"), Port::new(port.port)) else { continue };
        let name = port.name.as_deref().unwrap_or_default();
        let protocol = AppProtocol::new(port.app_protocol.as_deref());
        let is_udp = port.protocol.as_deref() == Some("UDP");
        let listener = listener_behind(port).filter(|_| belongs_to_fleet && !is_udp);
        if ports
            .insert(
                (name, is_udp),
                ServicePort {
                    number,
                    is_udp,
                    cluster_ip,
                    index: index.try_into().unwrap_or(u16::MAX),
                    name: name.into(),
                    protocol,
                    listener,
                    has_client_affinity,
                    prefers_local_zone,
                },
            )
            .is_some()
        {
            findings.invalid::<()>(
                at.key("name"),
                "another port has the same name, so EndpointSlices cannot tell the two apart; give each its own name",
            );
        }
    }
    Some(Service::Ports(ports.into_values().collect()))
}

pub fn slice(object: &Object, slice: &discovery::EndpointSlice, findings: &mut Findings) -> Option<EndpointSlice> {
    let Some(service) = object.labels.get(SERVICE_NAME_LABEL) else {
        findings.warn(
            "metadata.labels",
            format!("this EndpointSlice belongs to no Service; add the label `{SERVICE_NAME_LABEL}`"),
        );
        return None;
    };
    if slice.address_type == "FQDN" {
        findings.warn("addressType", "FQDN slices are not used; list IP addresses, or use `upstream.host`");
        return None;
    }
    let service = Name::new(&object.key().name.namespace, service);
    let mut compiled =
        EndpointSlice { service, ports: Vec::new(), ready: Vec::new(), draining: Vec::new(), zones: Box::default() };
    let (mut zones, mut zone_names) = (Vec::new(), BTreeMap::new());
    for (index, port) in slice.ports.iter().flatten().enumerate().filter(|(_, port)| is_served(&port.protocol)) {
        let at = FieldPath::from("ports").index(index).key("port");
        let number = port.port.and_then(|number| findings.check(at, Port::new(number)));
        compiled
            .ports
            .extend(number.map(|number| {
                (port.name.clone().unwrap_or_default(), port.protocol.as_deref() == Some("UDP"), number)
            }));
    }
    for (index, endpoint) in endpoints(slice).enumerate() {
        let at = || FieldPath::from("endpoints").index(index).key("addresses");
        // Kubernetes gives no meaning to the addresses after an endpoint's first.
        let Some((first, further)) = endpoint.addresses.split_first() else { continue };
        if !further.is_empty() {
            findings.warn(at(), "only the first address of an endpoint is used; give each its own entry");
        }
        let Ok(address) = first.parse::<IpAddr>() else {
            findings.invalid::<()>(at(), format!("{} is not an IP address; write one, without a port", quoted(first)));
            continue;
        };
        if let Some(zone) = endpoint.zone.as_deref().filter(|it| !it.is_empty()) {
            zones.push((address.to_canonical(), Arc::clone(zone_names.entry(zone).or_insert_with(|| zone.into()))));
        }
        let conditions = endpoint.conditions.clone().unwrap_or_default();
        let terminating = conditions.terminating == Some(true);
        if conditions.ready.unwrap_or(!terminating) {
            compiled.ready.push(address.to_canonical());
        } else if terminating && conditions.serving != Some(false) {
            compiled.draining.push(address.to_canonical());
        }
    }
    compiled.zones = zones.into();
    compiled.ports.shrink_to_fit();
    compiled.ready.shrink_to_fit();
    Some(compiled)
}

fn endpoints(slice: &discovery::EndpointSlice) -> impl Iterator<Item = &discovery::Endpoint> {
    slice.endpoints.iter().flatten()
}
