//! Hashes the parts of a manifest that another controller may act on.

use serde_json::{Value, json};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

/// kubectl and Helm change these labels and annotations although nobody edited the resource.
const VOLATILE_KEYS: [&str; 4] =
    ["kubectl.kubernetes.io/last-applied-configuration", "helm.sh/chart", "chart", "app.kubernetes.io/version"];

/// Hashes everything but `status` and the metadata that tools write. Many kinds keep their settings outside `spec`.
pub fn of_document(document: &Value) -> u128 {
    let fields = document.as_object().into_iter().flatten();
    let content = fields.filter(|(key, _)| !matches!(key.as_str(), "metadata" | "status"));
    let content: Value = content.map(|(key, value)| (key.clone(), value.clone())).collect();
    xxh3_128(sorted_text(json!([content, lasting(document, "labels"), lasting(document, "annotations")])).as_bytes())
}

pub fn of_annotations(document: &Value) -> u64 {
    xxh3_64(sorted_text(lasting(document, "annotations")).as_bytes())
}

/// Returns the labels or the annotations, without the volatile ones.
fn lasting(document: &Value, field: &str) -> Value {
    let entries = document["metadata"][field].as_object().into_iter().flatten();
    let entries = entries.filter(|(key, _)| !VOLATILE_KEYS.contains(&key.as_str()));
    entries.map(|(key, value)| (key.clone(), value.clone())).collect()
}

fn sorted_text(mut value: Value) -> String {
    value.sort_all_objects();
    value.to_string()
}
