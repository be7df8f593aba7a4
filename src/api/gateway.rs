//! Gateway API's kinds. The types are the crate's, and those that it repeats for each kind are taken from one.

use gateway_api::experimental::{
    httproutes::{HttpRouteRulesRetry, HttpRouteRulesTimeouts},
    listenersets::ListenerSetParentRef,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Lenient, Opaque};

pub use gateway_api::{
    apis::standard::backendtlspolicies::BackendTlsPolicySpec,
    experimental::{
        gatewayclasses::GatewayClassSpec,
        gateways::{GatewayListeners, GatewaySpec},
        grpcroutes::GrpcRouteRulesMatches,
        httproutes::{HttpRouteParentRefs, HttpRouteRulesBackendRefs, HttpRouteRulesFilters, HttpRouteRulesMatches},
    },
};

pub const CONTROLLER: &str = "fleetgate.dev/gateway-controller";

/// Read rule by rule, so that a mistake in one leaves the others, and its own matches.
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
    pub session_persistence: Option<Opaque>,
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

/// Between two of the crate's types that have the same fields.
pub fn recast<T: DeserializeOwned>(twin: &impl Serialize) -> Option<T> {
    serde_json::from_value(serde_json::to_value(twin).ok()?).ok()
}
