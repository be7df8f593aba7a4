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
    /// The route resources assigned to it.
    pub attached_routes: u32,
    /// Over all replicas of fleetgate.
    pub connected_envoys: u32,
    /// Of those, the ones that have acknowledged its current listeners, routes and clusters.
    pub synced_envoys: u32,
    /// Advice about its settings, if there is any.
    pub hint: Option<String>,
    /// `Accepted`, `Deployed` and `Programmed`.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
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
