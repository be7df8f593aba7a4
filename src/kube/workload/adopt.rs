//! Decides whether an existing object with a fleet's name belongs to that fleet, and who manages its fields.

use serde_json::{Value, json};

use super::resource::NAME_LABEL;
use crate::{
    api::Key,
    common::FleetId,
    compile::fleet::workload::{FLEET_LABEL, label_value},
    kube::api::NAME,
};

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Tells whether an object belongs to the fleet. An object without a controller belongs to it if it has the fleet's
/// labels, as after a restore from a backup.
pub fn belongs_to(object: &Value, fleet: &Key) -> bool {
    let id = FleetId(fleet.name.clone());
    let metadata = &object["metadata"];
    let is_the_fleet = |owner: &Value| owner["kind"] == fleet.kind.as_str() && owner["name"] == *id.0.name;
    let has_labels = metadata["labels"][FLEET_LABEL] == label_value(&id.to_string())
        && metadata["labels"][NAME_LABEL.0] == NAME_LABEL.1;
    let mut owners = items(&metadata["ownerReferences"]);
    items(&metadata["ownerReferences"]).any(is_the_fleet)
        || (has_labels && !owners.any(|owner| owner["controller"] == true))
}

fn is_ours(entry: &Value) -> bool {
    entry["manager"] == NAME && entry["operation"] == "Apply"
}

/// Returns the object's `managedFields` with its creator's fields transferred to fleetgate, or `None` if it is already
/// adopted. The next server-side apply then removes the fields that only Kusk sets, such as its admin port.
pub fn managers_after_adoption(object: &Value) -> Option<Value> {
    let mut entries: Vec<_> = items(&object["metadata"]["managedFields"]).cloned().collect();
    if entries.iter().any(is_ours) {
        return None;
    }
    let owns_selector_or_data = |entry: &&mut Value| {
        !entry["fieldsV1"]["f:spec"]["f:selector"].is_null() || !entry["fieldsV1"]["f:data"].is_null()
    };
    let creator = entries.iter_mut().find(owns_selector_or_data)?;
    (creator["manager"], creator["operation"]) = (json!(NAME), json!("Apply"));
    Some(entries.into())
}

/// Returns the replica count to keep applying for a fleet without `size`. If fleetgate omitted the field while no other
/// field manager owns it, the count would fall to 1.
pub fn owned_replicas(deployment: &Value) -> Option<i64> {
    let mut managers = items(&deployment["metadata"]["managedFields"]);
    let is_owned = managers.any(|entry| is_ours(entry) && !entry["fieldsV1"]["f:spec"]["f:replicas"].is_null());
    deployment["spec"]["replicas"].as_i64().filter(|_| is_owned)
}

/// Returns the Service's ports without those that someone else added, or `None` if there are none to remove. A
/// server-side apply alone would keep them.
pub fn without_foreign_ports(service: &Value, wanted: &Value) -> Option<Value> {
    let is_wanted = |port: &&Value| {
        items(&wanted["spec"]["ports"]).any(|it| (&it["port"], &it["protocol"]) == (&port["port"], &port["protocol"]))
    };
    let kept: Vec<_> = items(&service["spec"]["ports"]).filter(is_wanted).cloned().collect();
    let has_foreign_ports = kept.len() < items(&service["spec"]["ports"]).count();
    // A Service must have at least one port.
    has_foreign_ports.then(|| if kept.is_empty() { wanted["spec"]["ports"].clone() } else { kept.into() })
}
