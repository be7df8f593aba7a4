//! This module defines the fields of an EnvoyFleet that choose how its pods are run and counted.

use k8s_openapi::{
    api::core::v1::{ResourceRequirements, ServiceSpec},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// These fields configure the HorizontalPodAutoscaler of a managed fleet.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Autoscaling {
    /// `minReplicas` is the least number of pods, at least 1. The default is 2, or 1 if `maxReplicas` is 1.
    #[schemars(range(min = 1))]
    pub min_replicas: Option<i32>,
    /// `maxReplicas` is the greatest number of pods.
    #[schemars(range(min = 1))]
    pub max_replicas: i32,
    /// `targetCPUPercent` is the average CPU use of the Envoys to aim for, as a percentage of their CPU request. The
    /// default is 70.
    #[serde(rename = "targetCPUPercent")]
    #[schemars(range(min = 1))]
    pub target_cpu_percent: Option<i32>,
}

impl Autoscaling {
    pub fn min_replicas(&self) -> i32 {
        self.min_replicas.unwrap_or(2.min(self.max_replicas))
    }
}

/// These fields configure the DaemonSet of a managed fleet.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct DaemonSet {
    /// When `hostPorts` is true, each node takes connections on the ports of the fleet's Service, and passes them to its
    /// own pod. A node then has no pod for a moment whenever the pods are replaced. The default is false.
    pub host_ports: bool,
}

/// These fields configure fleetgate's sidecar in the pods of a managed fleet.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Sidecar {
    /// `resources` holds the sidecar's Kubernetes resource requests and limits. By default it requests 10m of CPU and
    /// 32Mi of memory, is limited to 512Mi, and has the CPU limit of the Envoy container, if that has one.
    pub resources: Option<ResourceRequirements>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct ServicePatch {
    pub metadata: Option<ObjectMeta>,
    pub spec: Option<ServiceSpec>,
}
