//! Applies overlays in the OpenAPI Overlay 1.0 format, or in the draft of it that Kusk read.

use anyhow::{Context, anyhow, bail, ensure};
use serde_json::{Map, Value};
use serde_json_path::JsonPath;

use crate::common::{json::any_entry, text::quoted};

/// Applies an overlay to the document, and returns a warning for each target that matched nothing.
pub fn apply(overlay: &Value, document: &mut Value) -> anyhow::Result<Vec<String>> {
    ensure!(
        overlay.get("overlay").or(overlay.get("overlays")).is_some(),
        "this file is not an overlay; start it with `overlay: 1.0.0`"
    );
    let actions = overlay["actions"].as_array().context("`actions` is missing or not a list; add it")?;
    let mut unmatched = Vec::new();
    for (index, action) in actions.iter().enumerate() {
        if !apply_action(action, document).with_context(|| format!("actions[{index}]"))? {
            unmatched.push(format!(
                "actions[{index}]: {} matches nothing",
                quoted(action["target"].as_str().unwrap_or_default())
            ));
        }
    }
    Ok(unmatched)
}

fn apply_action(action: &Value, document: &mut Value) -> anyhow::Result<bool> {
    let is_known = |key: &&String| {
        key.starts_with("x-") || ["target", "description", "update", "remove", "where"].contains(&key.as_str())
    };
    if let Some(key) = super::entries(action).map(|(key, _)| key).find(|key| !is_known(key)) {
        bail!("unknown field {}; use `target` with `update` or `remove`", quoted(key));
    }
    let target = action["target"].as_str().context("`target` is missing; add a JSONPath, such as `$.info`")?;
    let path = JsonPath::parse(target)
        .or_else(|error| JsonPath::parse(&with_brackets(target)).map_err(|_| error))
        .map_err(|error| anyhow!("{} is not a JSONPath ({error}); correct it", quoted(target)))?;
    let mut pointers: Vec<_> = path.query_located(document).locations().map(|it| it.to_json_pointer()).collect();
    ensure!(
        !pointers.is_empty() || !any_entry(&action["update"], &|key, _| key == "auth"),
        "{} matches nothing, so its `auth` would protect nothing; correct it",
        quoted(target)
    );
    // Later list items are handled first, so that removing one does not shift the others.
    pointers.sort_by(|a, b| (b.len(), b).cmp(&(a.len(), a)));
    pointers.dedup();
    for pointer in &pointers {
        match (&action["remove"], action.get("update"), document.pointer_mut(pointer)) {
            (Value::Bool(true), ..) => remove(document, pointer)?,
            (_, None, _) => bail!("this action does nothing; add `update`, or `remove: true`"),
            (_, Some(update), Some(Value::Array(list))) if !update.is_array() => list.push(update.clone()),
            (_, Some(update), Some(node)) => merge(node, update),
            (_, _, None) => {}
        }
    }
    Ok(!pointers.is_empty())
}

/// Rewrites a JSONPath in bracket notation. Kusk's library accepted `$.paths./pets.get`, where the standard needs
/// `$.paths['/pets'].get`.
fn with_brackets(target: &str) -> String {
    let (mut respelled, mut rest) = (String::new(), target);
    while let Some(start) = rest.find(['.', '[']) {
        respelled.push_str(&rest[..start]);
        rest = &rest[start..];
        if rest.starts_with('[') {
            let (selector, after) = rest.split_at(rest.find(']').map_or(rest.len(), |end| end + 1));
            respelled.push_str(selector);
            rest = after;
            continue;
        }
        let after_dots = rest.trim_start_matches('.');
        respelled.push_str(if rest.starts_with("..") { ".." } else { "" });
        let in_quotes = after_dots.strip_prefix(['"', '\'']).and_then(|it| it.split_once(['"', '\'']));
        let (name, after) =
            in_quotes.unwrap_or_else(|| after_dots.split_at(after_dots.find(['.', '[']).unwrap_or(after_dots.len())));
        match name {
            "" => {}
            "*" => respelled.push_str("[*]"),
            name => respelled.push_str(&format!("[{}]", Value::from(name))),
        }
        rest = after;
    }
    respelled + rest
}

fn remove(document: &mut Value, pointer: &str) -> anyhow::Result<()> {
    let (parent, last) =
        pointer.rsplit_once('/').context("this action would remove the whole document; narrow `target`")?;
    match (document.pointer_mut(parent), last.parse::<usize>()) {
        (Some(Value::Array(list)), Ok(index)) if index < list.len() => _ = list.remove(index),
        (Some(Value::Object(fields)), _) => _ = fields.remove(&last.replace("~1", "/").replace("~0", "~")),
        _ => {}
    }
    Ok(())
}

fn merge(node: &mut Value, update: &Value) {
    match (node, update) {
        (Value::Object(fields), Value::Object(updates)) => merge_fields(fields, updates),
        (Value::Array(list), Value::Array(more)) => list.extend_from_slice(more),
        (node, update) => *node = update.clone(),
    }
}

fn merge_fields(fields: &mut Map<String, Value>, updates: &Map<String, Value>) {
    updates.iter().for_each(|(key, update)| merge(fields.entry(key).or_insert(Value::Null), update));
}
