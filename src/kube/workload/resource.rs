//! Defines the kinds and the names of a managed fleet's objects.

use crate::{common::FleetId, compile::fleet::workload::service_name};

pub const NAME_LABEL: (&str, &str) = ("app.kubernetes.io/name", "kusk-gateway-envoy-fleet");

#[derive(PartialEq)]
pub struct ManagedResource {
    pub api_version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
    pub component: &'static str,
}

pub const CONFIG_MAP: ManagedResource =
    ManagedResource { api_version: "v1", kind: "ConfigMap", plural: "configmaps", component: "envoy-config" };

pub const DEPLOYMENT: ManagedResource =
    ManagedResource { api_version: "apps/v1", kind: "Deployment", plural: "deployments", component: "envoy" };

pub const DAEMON_SET: ManagedResource =
    ManagedResource { api_version: "apps/v1", kind: "DaemonSet", plural: "daemonsets", component: "envoy" };

pub const AUTOSCALER: ManagedResource = ManagedResource {
    api_version: "autoscaling/v2",
    kind: "HorizontalPodAutoscaler",
    plural: "horizontalpodautoscalers",
    component: "envoy",
};

pub const SERVICE: ManagedResource =
    ManagedResource { api_version: "v1", kind: "Service", plural: "services", component: "envoy-svc" };

pub const BUDGET: ManagedResource = ManagedResource {
    api_version: "policy/v1",
    kind: "PodDisruptionBudget",
    plural: "poddisruptionbudgets",
    component: "envoy",
};

pub const IDENTITY: ManagedResource =
    ManagedResource { api_version: "v1", kind: "Secret", plural: "secrets", component: "envoy-identity" };

pub const ACCOUNT: ManagedResource =
    ManagedResource { api_version: "v1", kind: "ServiceAccount", plural: "serviceaccounts", component: "envoy" };

/// These resources are reconciled for every fleet, whether or not xDS uses TLS.
pub const COMMON_RESOURCES: [ManagedResource; 4] = [CONFIG_MAP, DEPLOYMENT, SERVICE, BUDGET];

/// Only some fleets have these, so fleetgate works without the rights to them until one does.
pub const OPTIONAL_RESOURCES: [ManagedResource; 2] = [DAEMON_SET, AUTOSCALER];

impl ManagedResource {
    pub fn name(&self, id: &FleetId) -> String {
        match *self {
            // The Secret's name has a suffix, because the Secret of the fleet's TLS certificate is likely to have the
            // fleet's name.
            IDENTITY => format!("{}-xds-identity", id.0.name),
            SERVICE => service_name(&id.0.name),
            _ => id.0.name.to_string(),
        }
    }
}
