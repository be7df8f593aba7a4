//! A document as its API's clients may see it.

use serde_json::{Map, Value};

use super::{Document, METHODS, entries, swagger};
use crate::{resources::options, text::closest};

/// As OpenAPI 3, with only the operations that `is_served`, by path and method, and without our options.
pub fn public_form(document: &Document, is_served: impl Fn(&str, &str) -> bool) -> Value {
    let mut root = document.root.clone();
    let paths = entries(&document.root["paths"]).filter_map(|(path, item)| {
        let kept =
            entries(document.peek(item)).filter(|(key, _)| !METHODS.contains(&key.as_str()) || is_served(path, key));
        let item: Map<_, _> = kept.map(|(key, value)| (key.clone(), value.clone())).collect();
        METHODS.iter().any(|method| item.contains_key(*method)).then(|| (path.clone(), item.into()))
    });
    root["paths"] = Value::Object(paths.collect());
    // The paths now hold what is served of these.
    root.get_mut("components").and_then(Value::as_object_mut).and_then(|it| it.remove("pathItems"));
    // YAML reads `version: 1.0` as a number, and clients' tools insist on text.
    for pointer in ["/openapi", "/info/version"] {
        root.pointer_mut(pointer).filter(|it| it.is_number()).into_iter().for_each(|it| *it = it.to_string().into());
    }
    if document.is_swagger {
        swagger::relocate(&mut root);
    }
    remove_options(&mut root);
    root
}

fn remove_options(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(remove_options),
        Value::Object(fields) => {
            // Another extension may hold the YAML anchor that the options share.
            fields.retain(|key, value| !(is_options(key) || (key.starts_with("x-") && holds_credentials(value))));
            fields.values_mut().for_each(remove_options);
        }
        _ => {}
    }
}

/// Whether it is `x-kusk`, or was meant to be.
pub fn is_options(key: &str) -> bool {
    key.len().abs_diff(options::KEY.len()) <= 2 && closest(key, [options::KEY]).is_some()
}

fn holds_credentials(value: &Value) -> bool {
    let is_secret = |key: &str, value: &Value| key.to_ascii_lowercase().ends_with("_secret") && value.is_string();
    entries(value).any(|(key, value)| is_secret(key, value) || holds_credentials(value))
        || super::items(value).any(holds_credentials)
}
