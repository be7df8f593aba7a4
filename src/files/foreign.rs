//! Recognises the resources of other projects that a review of routing must know about.

use serde_json::Value;

use super::fingerprint;
use crate::{
    api::{GATEWAY_GROUP, Location},
    common::{Name, text::printable},
};

const MAX_SHOWN_CHARS: usize = 253;

/// A kind whose name has one of these endings routes traffic, whatever its group is.
const ROUTING_ENDINGS: [&str; 14] = [
    "Route",
    "RouteTCP",
    "RouteUDP",
    "RouteTable",
    "RouteGroup",
    "Ingress",
    "Gateway",
    "HTTPProxy",
    "VirtualService",
    "VirtualServer",
    "TransportServer",
    "DomainMapping",
    "EnvoyConfig",
    "TargetGroupBinding",
];

/// Every kind of these groups routes traffic, or changes what a route does.
const ROUTING_GROUPS: [&str; 15] = [
    GATEWAY_GROUP,
    "apisix.apache.org",
    "configuration.konghq.com",
    "gateway.envoyproxy.io",
    "gateway.kgateway.dev",
    "gateway.networking.x-k8s.io",
    "gateway.solo.io",
    "getambassador.io",
    "k8s.nginx.org",
    "networking.istio.io",
    "projectcontour.io",
    "security.istio.io",
    "serving.knative.dev",
    "traefik.containo.us",
    "traefik.io",
];

/// A resource of a kind that fleetgate does not serve.
#[derive(Clone, Debug, PartialEq)]
pub struct ForeignResource {
    pub group: String,
    pub kind: String,
    /// The namespace is empty if the manifest names none.
    pub name: Name,
    pub place: Option<Location>,
    pub role: ForeignRole,
    /// The fingerprint hashes all of the manifest but its status and its volatile metadata.
    pub fingerprint: u128,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ForeignRole {
    /// The resource routes traffic through another proxy.
    Routing,
    /// The resource is a Certificate, which cert-manager issues into a Secret of the same namespace.
    Certificate { secret: String, dns_names: Vec<String>, is_rsa: bool },
}

impl ForeignResource {
    /// Returns `None` for a document that has no bearing on routing, such as a Deployment.
    pub(super) fn read(document: &Value) -> Option<Self> {
        let (group, _) = document["apiVersion"].as_str()?.split_once('/')?;
        let (kind, spec) = (document["kind"].as_str()?, &document["spec"]);
        let role = if (group, kind) == ("cert-manager.io", "Certificate") {
            let dns_names = spec["dnsNames"].as_array().into_iter().flatten().filter_map(Value::as_str);
            ForeignRole::Certificate {
                secret: spec["secretName"].as_str()?.to_owned(),
                dns_names: dns_names.map(String::from).collect(),
                is_rsa: spec["privateKey"]["algorithm"].as_str().is_none_or(|it| it == "RSA"),
            }
        } else if routes_traffic(group, kind, spec) {
            ForeignRole::Routing
        } else {
            return None;
        };
        let shown = |text: &str| printable(text, MAX_SHOWN_CHARS);
        let metadata = |field: &str| document["metadata"][field].as_str().map(shown);
        let name = Name::new(&metadata("namespace").unwrap_or_default(), &metadata("name").unwrap_or("unnamed".into()));
        Some(Self {
            group: shown(group),
            kind: shown(kind),
            name,
            place: None,
            role,
            fingerprint: fingerprint::of_document(document),
        })
    }
}

fn routes_traffic(group: &str, kind: &str, spec: &Value) -> bool {
    let mut targets = spec["targetRefs"].as_array().into_iter().flatten().chain([&spec["targetRef"]]);
    // A ReferenceGrant gets here only if it has no name, and it routes nothing.
    kind != "ReferenceGrant"
        && (ROUTING_GROUPS.contains(&group)
            || ROUTING_ENDINGS.iter().any(|ending| kind.ends_with(ending))
            || targets.any(|it| it["group"] == GATEWAY_GROUP))
}
