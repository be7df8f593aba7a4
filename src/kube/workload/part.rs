//! The kinds and the names of the objects that a managed fleet has.

use crate::{common::FleetId, compile::fleet::workload::service_name};

pub const NAME_LABEL: (&str, &str) = ("app.kubernetes.io/name", "kusk-gateway-envoy-fleet");

#[derive(PartialEq)]
pub struct Part {
    pub api_version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
    pub component: &'static str,
}

pub const CONFIG_MAP: Part =
    Part { api_version: "v1", kind: "ConfigMap", plural: "configmaps", component: "envoy-config" };

pub const DEPLOYMENT: Part =
    Part { api_version: "apps/v1", kind: "Deployment", plural: "deployments", component: "envoy" };

pub const SERVICE: Part = Part { api_version: "v1", kind: "Service", plural: "services", component: "envoy-svc" };

pub const BUDGET: Part =
    Part { api_version: "policy/v1", kind: "PodDisruptionBudget", plural: "poddisruptionbudgets", component: "envoy" };

pub const IDENTITY: Part = Part { api_version: "v1", kind: "Secret", plural: "secrets", component: "envoy-identity" };

pub const ACCOUNT: Part =
    Part { api_version: "v1", kind: "ServiceAccount", plural: "serviceaccounts", component: "envoy" };

/// Of every fleet.
pub const PARTS: [Part; 4] = [CONFIG_MAP, DEPLOYMENT, SERVICE, BUDGET];

impl Part {
    pub fn name(&self, id: &FleetId) -> String {
        match *self {
            // The fleet's own name is likely that of its certificate's Secret.
            IDENTITY => format!("{}-xds-identity", id.0.name),
            SERVICE => service_name(&id.0.name),
            _ => id.0.name.to_string(),
        }
    }
}
