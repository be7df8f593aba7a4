//! This module defines the status that fleetgate writes to its resources in a cluster. Its doc comments become the
//! descriptions in the CRDs, in docs/reference and in the JSON Schemas.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The status reports whether the route is served, and by which fleet. fleetgate writes it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct RouteStatus {
    /// `fleet` is the id of the fleet that serves the route, as `<name>.<namespace>`.
    pub fleet: Option<String>,
    /// `conditions` holds the Kubernetes conditions `Accepted`, `ResolvedRefs` and `Programmed`.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// The status reports the fleet's addresses, routes and Envoys. fleetgate writes it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct FleetStatus {
    /// `state` is `Deployed` or `Failed`, as in Kusk. The conditions give the details.
    pub state: Option<String>,
    /// `addresses` lists the addresses of the fleet's Service: those of its load balancer, or its cluster IPs if it is
    /// of another type.
    pub addresses: Vec<Address>,
    /// `urls` lists the URLs at which clients reach the fleet.
    pub urls: Vec<String>,
    /// `certificates` lists the certificates that the fleet serves, including those of its CustomDomains.
    pub certificates: Vec<CertificateStatus>,
    /// `attachedRoutes` is the number of route resources that are assigned to the fleet.
    pub attached_routes: u32,
    /// `connectedEnvoys` is the number of the fleet's Envoys that are connected to any replica of fleetgate.
    pub connected_envoys: u32,
    /// `syncedEnvoys` is the number of connected Envoys that have acknowledged the fleet's current listeners, routes
    /// and clusters.
    pub synced_envoys: u32,
    /// `hint` gives advice about the fleet's settings, if there is any.
    pub hint: Option<String>,
    /// `conditions` holds the Kubernetes conditions `Accepted`, `ResolvedRefs`, `Deployed` and `Programmed`.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// The status reports whether the domain is served, and at which address. fleetgate writes it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct DomainStatus {
    /// `fleet` is the id of the fleet that serves the domain, as `<name>.<namespace>`.
    pub fleet: Option<String>,
    /// `address` is where the DNS records of the domain and its wildcard should point. Use a CNAME record for a name,
    /// and A or AAAA records for an IP address.
    pub address: Option<String>,
    /// `certificateExpires` is the time at which the served certificate expires, in RFC 3339 form.
    pub certificate_expires: Option<String>,
    /// `conditions` holds the Kubernetes conditions `Accepted`, `ResolvedRefs` and `Programmed`.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// Each entry describes a certificate that the fleet serves.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct CertificateStatus {
    /// `secret` names the certificate's Secret, as `<namespace>/<name>`.
    pub secret: String,
    /// `expires` is the time at which the certificate expires, in RFC 3339 form.
    pub expires: String,
}

/// Each entry is an address of the fleet's Service.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Address {
    /// `type` tells whether `value` is an `IPAddress` or a `Hostname`.
    pub r#type: AddressType,
    /// `value` is the IP address or the hostname.
    pub value: String,
}

/// An address is either an IP address or a hostname.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub enum AddressType {
    IPAddress,
    Hostname,
}

impl Address {
    pub fn new(value: String) -> Self {
        Self {
            r#type: if value.parse::<std::net::IpAddr>().is_ok() {
                AddressType::IPAddress
            } else {
                AddressType::Hostname
            },
            value,
        }
    }
}

/// The status reports whether the policy applies, in the form that Gateway API gives its policies. fleetgate writes it.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "the status is written as JSON, and this type gives the CRD its schema")]
pub struct PolicyStatus {
    /// `ancestors` has an entry for each target, up to 16. Those with a fault come first.
    pub ancestors: Option<Vec<PolicyAncestorStatus>>,
}

/// Each entry reports on one target of the policy.
#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
#[expect(dead_code, reason = "the status is written as JSON, and this type gives the CRD its schema")]
pub struct PolicyAncestorStatus {
    /// `ancestorRef` names the target by `group`, `kind`, `namespace`, `name` and `sectionName`.
    pub ancestor_ref: std::collections::BTreeMap<String, String>,
    /// `controllerName` is the name of fleetgate's controller.
    pub controller_name: String,
    /// `conditions` holds the Kubernetes conditions `Accepted` and `ResolvedRefs`, and `Warning` if there is one.
    pub conditions: Vec<Condition>,
}
