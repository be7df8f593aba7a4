//! What fleetgate writes back to a cluster. The doc comments here become the descriptions in the CRDs.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What became of the route.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct RouteStatus {
    /// The id of the fleet that serves it.
    pub fleet: Option<String>,
    /// `Accepted`, `ResolvedRefs` and `Programmed`.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// What became of the fleet.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct FleetStatus {
    /// `Deployed` or `Failed`, as in Kusk. The conditions say more.
    pub state: Option<String>,
    /// Those of its Service: the load balancer's, or for the other types the cluster IPs.
    pub addresses: Vec<Address>,
    /// Where clients reach it.
    pub urls: Vec<String>,
    /// Those that it serves, its CustomDomains' too.
    pub certificates: Vec<CertificateStatus>,
    /// The route resources assigned to it.
    pub attached_routes: u32,
    /// Over all replicas of fleetgate.
    pub connected_envoys: u32,
    /// Of those, the ones that have acknowledged its current listeners, routes and clusters.
    pub synced_envoys: u32,
    /// Advice about its settings, if there is any.
    pub hint: Option<String>,
    /// `Accepted`, `ResolvedRefs`, `Deployed` and `Programmed`.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// What became of the domain.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct DomainStatus {
    /// The id of the fleet that serves it.
    pub fleet: Option<String>,
    /// Point the domain and its wildcard here: by a CNAME for a name, or by A or AAAA records for an IP address.
    pub address: Option<String>,
    /// When the certificate that is served expires.
    pub certificate_expires: Option<String>,
    /// `Accepted`, `ResolvedRefs` and `Programmed`.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct CertificateStatus {
    /// As `<namespace>/<name>`.
    pub secret: String,
    /// In RFC 3339 form.
    pub expires: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Address {
    /// What `value` is.
    pub r#type: AddressType,
    /// The address.
    pub value: String,
}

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
