//! Reads the JSON of Kubernetes objects.

use serde_json::Value;

/// An absent list has no items, because the API server leaves empty lists out.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}
