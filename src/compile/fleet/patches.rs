//! Decides which fields a fleet's `podPatch` and `servicePatch` may have.
//!
//! fleetgate creates the pods and the Service with its own rights. So a tenant, who may lack those rights, gets only the
//! fields that are listed here, and no field that Kubernetes adds later.

use serde_json::{Value, json};

use super::workload::FLEET_LABEL;
use crate::api::{FieldPath, Findings, Reason, fleet::EnvoyFleetSpec};

/// A name stands for a field and all that is below it. It leaves out the indexes of lists.
const POD_FIELDS_OF_TENANTS: [&str; 21] = [
    "metadata",
    "spec.affinity",
    "spec.containers.env.name",
    "spec.containers.env.value",
    "spec.containers.env.valueFrom.fieldRef",
    "spec.containers.env.valueFrom.resourceFieldRef",
    "spec.containers.imagePullPolicy",
    "spec.containers.name",
    "spec.containers.resources.limits",
    "spec.containers.resources.requests",
    "spec.containers.volumeMounts",
    "spec.dnsConfig",
    "spec.dnsPolicy",
    "spec.hostAliases",
    "spec.imagePullSecrets",
    "spec.nodeSelector",
    "spec.readinessGates",
    "spec.tolerations",
    "spec.topologySpreadConstraints",
    "spec.volumes.emptyDir",
    "spec.volumes.name",
];
const SERVICE_FIELDS_OF_TENANTS: [&str; 8] = [
    "metadata",
    "spec.allocateLoadBalancerNodePorts",
    "spec.internalTrafficPolicy",
    "spec.loadBalancerClass",
    "spec.loadBalancerSourceRanges",
    "spec.sessionAffinity",
    "spec.sessionAffinityConfig",
    "spec.trafficDistribution",
];
/// fleetgate changes these in step with the Envoys.
const OWN_SERVICE_FIELDS: [&str; 4] = ["spec.externalName", "spec.ports", "spec.selector", "spec.type"];
const SELECTING_LABELS: [&str; 6] = ["name", "instance", "component", "part-of", "managed-by", "created-by"];

/// One value of a patch that has no further fields.
struct Leaf {
    name: String,
    at: FieldPath,
}

impl Leaf {
    fn is_within(&self, fields: &[&str]) -> bool {
        fields.iter().any(|it| self.name.strip_prefix(it).is_some_and(|rest| rest.is_empty() || rest.starts_with('.')))
    }
}

fn leaves(value: &Value, name: &str, at: FieldPath) -> Vec<Leaf> {
    let below = |key: &str| if name.is_empty() { key.to_owned() } else { format!("{name}.{key}") };
    match value {
        Value::Null => Vec::new(),
        // An empty list replaces the one that it is merged into. Every pod spec has `containers`, which is merged by name.
        Value::Array(items) if !items.is_empty() || name == "spec.containers" => {
            items.iter().enumerate().flat_map(|(index, it)| leaves(it, name, at.index(index))).collect()
        }
        Value::Object(fields) if !fields.is_empty() || !name.contains('.') => {
            fields.iter().flat_map(|(key, it)| leaves(it, &below(key), at.key(key))).collect()
        }
        _ => vec![Leaf { name: name.to_owned(), at }],
    }
}

fn of_patches(spec: &EnvoyFleetSpec) -> [Vec<Leaf>; 2] {
    [("spec.podPatch", json!(spec.pod_patch.0)), ("spec.servicePatch", json!(spec.service_patch.0))]
        .map(|(field, patch)| leaves(&patch, "", field.into()))
}

/// Refuses the fields that nobody may patch.
pub fn check(spec: &EnvoyFleetSpec, findings: &mut Findings) {
    let [of_pod, of_service] = of_patches(spec);
    for leaf in of_pod.iter().chain(&of_service).filter(|it| it.is_within(&["metadata"])) {
        let selects = |label: &str| {
            label == FLEET_LABEL
                || label.strip_prefix("app.kubernetes.io/").is_some_and(|it| SELECTING_LABELS.contains(&it))
        };
        if !leaf.is_within(&["metadata.labels", "metadata.annotations"]) {
            findings.refuse(
                Reason::Invalid,
                leaf.at.clone(),
                "only `labels` and `annotations` can be patched here; remove this",
            );
        } else if leaf.name.strip_prefix("metadata.labels.").is_some_and(selects) {
            findings.refuse(Reason::Invalid, leaf.at.clone(), "fleetgate finds its objects by this label; use another");
        }
    }
    for leaf in of_service.iter().filter(|it| it.is_within(&OWN_SERVICE_FIELDS)) {
        findings.refuse(
            Reason::Invalid,
            leaf.at.clone(),
            "fleetgate derives this field from `spec.service`; write it there",
        );
    }
}

/// Refuses what would give a tenant rights on the nodes, on the network or to Secrets.
pub fn restrict_to_tenant(spec: &EnvoyFleetSpec, findings: &mut Findings) {
    const REMEDY: &str = "is allowed only in a namespace that `--operator-namespaces` lists; remove it, or ask an operator to define the fleet";
    let [of_pod, of_service] = of_patches(spec);
    let of_pod = of_pod.into_iter().filter(|it| !it.is_within(&POD_FIELDS_OF_TENANTS));
    for leaf in of_pod.chain(of_service.into_iter().filter(|it| !it.is_within(&SERVICE_FIELDS_OF_TENANTS))) {
        findings.refuse(Reason::Invalid, leaf.at, format!("this field could grant rights, so it {REMEDY}"));
    }
    if spec.daemon_set.0.is_some() {
        findings.refuse(Reason::Invalid, "spec.daemonSet", format!("a pod on every node {REMEDY}"));
    }
}
