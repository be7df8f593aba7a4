//! Builds the form of a document that is published to the API's clients.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::{Document, METHODS, entries, swagger};
use crate::{api::options, common::text::closest};

/// Returns the document as OpenAPI 3, without its `x-kusk` options. An operation is kept only if `is_served` accepts
/// its path and method.
pub fn public_form(document: &Document, is_served: impl Fn(&str, &str) -> bool) -> Value {
    let mut root = document.root.clone();
    let paths = entries(&document.root["paths"]).filter_map(|(path, item)| {
        let kept =
            entries(document.peek(item)).filter(|(key, _)| !METHODS.contains(&key.as_str()) || is_served(path, key));
        let item: Map<_, _> = kept.map(|(key, value)| (key.clone(), value.clone())).collect();
        METHODS.iter().any(|method| item.contains_key(*method)).then(|| (path.clone(), item.into()))
    });
    root["paths"] = Value::Object(paths.collect());
    // The served operations of the shared path items have been inlined into `paths`, and the rest must not be
    // published.
    root.get_mut("components").and_then(Value::as_object_mut).and_then(|it| it.remove("pathItems"));
    // YAML reads `version: 1.0` as a number, but client tools require a string.
    for pointer in ["/openapi", "/info/version"] {
        root.pointer_mut(pointer).filter(|it| it.is_number()).into_iter().for_each(|it| *it = it.to_string().into());
    }
    if document.is_swagger {
        swagger::relocate(&mut root);
    }
    let mut secrets = Vec::new();
    gather_secrets(&document.root, &mut secrets);
    remove_options(&mut root, &secrets.into_iter().collect());
    root
}

fn gather_secrets<'a>(value: &'a Value, secrets: &mut Vec<&'a str>) {
    let named = entries(value).filter(|(key, _)| key.to_ascii_lowercase().ends_with("_secret"));
    secrets.extend(named.filter_map(|(_, value)| value.as_str()).filter(|text| !text.is_empty()));
    entries(value).map(|(_, it)| it).chain(super::items(value)).for_each(|it| gather_secrets(it, secrets));
}

fn remove_options(value: &mut Value, secrets: &HashSet<&str>) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|it| remove_options(it, secrets)),
        Value::Object(fields) => {
            // Another extension may hold a secret that the options share through a YAML anchor, so it is removed too.
            fields.retain(|key, value| !(is_options(key) || (key.starts_with("x-") && holds_any(value, secrets))));
            fields.values_mut().for_each(|it| remove_options(it, secrets));
        }
        _ => {}
    }
}

/// Tells whether the key is `x-kusk` or a likely misspelling of it.
pub fn is_options(key: &str) -> bool {
    key.len().abs_diff(options::KEY.len()) <= 2 && closest(key, [options::KEY]).is_some()
}

fn holds_any(value: &Value, secrets: &HashSet<&str>) -> bool {
    value.as_str().is_some_and(|text| secrets.contains(text))
        || entries(value).map(|(_, it)| it).chain(super::items(value)).any(|it| holds_any(it, secrets))
}
