//! This module defines Gateway API's kinds with the types of the `gateway-api` crate. Where that crate repeats a type
//! for each kind, one of the copies is used for all.

use gateway_api::experimental::{
    httproutes::{HttpRouteRulesRetry, HttpRouteRulesSessionPersistence, HttpRouteRulesTimeouts},
    listenersets::ListenerSetParentRef,
};
pub use gateway_api::{
    apis::standard::backendtlspolicies::BackendTlsPolicySpec,
    experimental::{
        gatewayclasses::GatewayClassSpec,
        gateways::{GatewayListeners, GatewaySpec},
        grpcroutes::GrpcRouteRulesMatches,
        httproutes::{HttpRouteParentRefs, HttpRouteRulesBackendRefs, HttpRouteRulesFilters, HttpRouteRulesMatches},
    },
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::Lenient;

pub const CONTROLLER: &str = "fleetgate.dev/gateway-controller";

/// A route's spec is decoded rule by rule, so a mistake in one rule leaves the other rules and its own matches
/// readable.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RouteSpec<Match> {
    pub parent_refs: Lenient<Vec<Lenient<HttpRouteParentRefs>>>,
    pub hostnames: Lenient<Vec<Lenient<String>>>,
    pub rules: Lenient<Vec<Lenient<RuleSpec<Match>>>>,
}

impl<Match> Default for RouteSpec<Match> {
    fn default() -> Self {
        Self { parent_refs: Lenient(None), hostnames: Lenient(None), rules: Lenient(None) }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RuleSpec<Match> {
    pub name: Lenient<String>,
    pub matches: Lenient<Vec<Lenient<Match>>>,
    pub filters: Lenient<Vec<HttpRouteRulesFilters>>,
    pub backend_refs: Lenient<Vec<HttpRouteRulesBackendRefs>>,
    pub timeouts: Lenient<HttpRouteRulesTimeouts>,
    pub retry: Lenient<HttpRouteRulesRetry>,
    pub session_persistence: Lenient<HttpRouteRulesSessionPersistence>,
}

impl<Match> Default for RuleSpec<Match> {
    fn default() -> Self {
        let (name, matches, filters, backend_refs, timeouts, retry, session_persistence) = Default::default();
        Self { name, matches, filters, backend_refs, timeouts, retry, session_persistence }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ListenerSetSpec {
    pub parent_ref: ListenerSetParentRef,
    pub listeners: Vec<GatewayListeners>,
}

/// Converts between two types of the `gateway-api` crate that have the same fields.
pub fn recast<T: DeserializeOwned>(source: &impl Serialize) -> Option<T> {
    serde_json::from_value(serde_json::to_value(source).ok()?).ok()
}
