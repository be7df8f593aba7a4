//! Whether an object that already has a fleet's name is the fleet's, and who manages its fields.

use serde_json::{Value, json};

use super::part::NAME_LABEL;
use crate::{
    api::Key,
    common::FleetId,
    compile::fleet::workload::{FLEET_LABEL, label_value},
    kube::api::NAME,
};

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// An object without an owner counts if it has the fleet's labels, as after a restore from backup.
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

/// The object's field managers, with its creator's fields made ours, if it has not been adopted yet.
/// Our next apply then drops what Kusk set and we do not, such as its admin port.
pub fn managers_after_adoption(object: &Value) -> Option<Value> {
    let mut entries: Vec<_> = items(&object["metadata"]["managedFields"]).cloned().collect();
    if entries.iter().any(is_ours) {
        return None;
    }
    let set_the_core = |entry: &&mut Value| {
        !entry["fieldsV1"]["f:spec"]["f:selector"].is_null() || !entry["fieldsV1"]["f:data"].is_null()
    };
    let creator = entries.iter_mut().find(set_the_core)?;
    (creator["manager"], creator["operation"]) = (json!(NAME), json!("Apply"));
    Some(entries.into())
}

/// The replica count to go on stating for a fleet without `size`. If we stopped while nobody else
/// manages it, it would fall to 1.
pub fn replicas_left_to_us(deployment: &Value) -> Option<i64> {
    let mut managers = items(&deployment["metadata"]["managedFields"]);
    let is_left_to_us = managers.any(|entry| is_ours(entry) && !entry["fieldsV1"]["f:spec"]["f:replicas"].is_null());
    deployment["spec"]["replicas"].as_i64().filter(|_| is_left_to_us)
}

/// The Service's ports without those that someone else added, if there are such. An apply would keep them.
pub fn ports_without_strangers(service: &Value, wanted: &Value) -> Option<Value> {
    let is_wanted = |port: &&Value| {
        items(&wanted["spec"]["ports"]).any(|it| (&it["port"], &it["protocol"]) == (&port["port"], &port["protocol"]))
    };
    let kept: Vec<_> = items(&service["spec"]["ports"]).filter(is_wanted).cloned().collect();
    let has_strangers = kept.len() < items(&service["spec"]["ports"]).count();
    // A Service must have a port.
    has_strangers.then(|| if kept.is_empty() { wanted["spec"]["ports"].clone() } else { kept.into() })
}
