//! Searches a parsed document.

use serde_json::Value;

/// Tells whether some entry of a mapping, at any depth, passes the test.
pub fn any_entry(value: &Value, test: &impl Fn(&str, &Value) -> bool) -> bool {
    match value {
        Value::Object(entries) => entries.iter().any(|(key, value)| test(key, value) || any_entry(value, test)),
        Value::Array(items) => items.iter().any(|item| any_entry(item, test)),
        _ => false,
    }
}
