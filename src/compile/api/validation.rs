//! What the validator is to hold an operation's requests to.

use std::{collections::BTreeMap, sync::Arc};

use serde::Deserialize;
use serde_json::{Value, json};

use super::Operation;
use crate::{
    compile::all,
    model::{
        PathMatch,
        request_rules::{Body, Encoding, Parameter, Place, RequestRules, Style, essence},
    },
    openapi::{Node, schema::Schemas},
    resources::Findings,
};

/// They travel with each request.
const MAX_RULES_BYTES: usize = 1 << 20;
/// OpenAPI says to ignore parameters of these names.
const IGNORED_HEADERS: [&str; 3] = ["accept", "content-type", "authorization"];

pub fn rules(
    operation: &Operation,
    path: &PathMatch,
    path_names: &[&str],
    findings: &mut Findings,
) -> Option<Arc<str>> {
    let document = operation.document;
    let (mut schemas, mut properties) = (Schemas::new(document), json!({}));
    let mut rules = RequestRules {
        path_pattern: if path_names.is_empty() { String::new() } else { path.pattern().to_owned() },
        path_names: path_names.iter().map(ToString::to_string).collect(),
        ..RequestRules::default()
    };

    let declared = all(operation.parameters().map(|node| parameter(&document.resolve(node, findings)?, findings)))?;
    let declared: BTreeMap<_, _> = declared.into_iter().map(|it| ((it.0.place, it.0.name.clone()), it)).collect();
    for ((place, name), (parameter, schema)) in declared {
        let is_ignored = match place {
            Place::Header => IGNORED_HEADERS.contains(&name.as_str()),
            Place::Path => !path_names.contains(&name.as_str()),
            Place::Query | Place::Cookie => false,
        };
        if !is_ignored {
            schema.into_iter().for_each(|it| properties[place.as_str()]["properties"][&name] = schemas.add(it));
            rules.parameters.push(parameter);
        }
    }

    if let Some(body) = operation.node.get("requestBody") {
        let body = document.resolve(body, findings)?;
        rules.is_body_required = body.value["required"] == true;
        for (name, media) in body.entries("content") {
            let media_type = essence(name);
            media
                .get("schema")
                .into_iter()
                .for_each(|it| properties["body"]["properties"][&media_type] = schemas.add(it));
            let styled = media.entries("encoding").filter(|(_, it)| it.get("style").or(it.get("explode")).is_some());
            let encodings =
                all(styled.map(|(field, it)| Some((field.to_owned(), encoding(&it, Style::Form, findings)?))))?;
            rules.bodies.push(Body { media_type, encodings: encodings.into_iter().collect() });
        }
    }

    rules.schema = schemas.finish(properties, &operation.node, findings)?;
    match serde_json::to_string(&rules) {
        Ok(text) if text.len() <= MAX_RULES_BYTES => Some(text.into()),
        _ => findings.invalid(
            operation.node.at.clone(),
            format!(
                "its schemas pass the limit of {} MiB; simplify them, or turn `validation` off",
                MAX_RULES_BYTES >> 20
            ),
        ),
    }
}

/// With its schema.
fn parameter<'a>(node: &Node<'a>, findings: &mut Findings) -> Option<(Parameter, Option<Node<'a>>)> {
    let Some(name) = node.text("name").filter(|name| !name.is_empty()) else {
        return findings.invalid(node.at.key("name"), "a parameter needs a name, as text; add one, in quotes");
    };
    let Some(place) = Place::ALL.into_iter().find(|place| node.text("in") == Some(place.as_str())) else {
        return findings
            .invalid(node.at.key("in"), "this is missing or unknown; use `path`, `query`, `header` or `cookie`");
    };
    let usual = if matches!(place, Place::Path | Place::Header) { Style::Simple } else { Style::Form };
    let (encoding, schema) = match node.entries("content").next() {
        Some((media_type, media)) if essence(media_type).ends_with("json") => {
            (Encoding { style: Style::Json, explodes: false }, media.get("schema"))
        }
        Some(_) => (encoding(node, usual, findings)?, None),
        None => (encoding(node, usual, findings)?, node.get("schema")),
    };
    let parameter = Parameter {
        name: if place == Place::Header { name.to_ascii_lowercase() } else { name.to_owned() },
        place,
        encoding,
        is_required: node.value["required"] == true,
        may_be_empty: node.value["allowEmptyValue"] == true,
    };
    Some((parameter, schema))
}

fn encoding(node: &Node, usual: Style, findings: &mut Findings) -> Option<Encoding> {
    let style = match &node.value["style"] {
        Value::Null => usual,
        written => Style::deserialize(written).ok().or_else(|| {
            let message = "this is unknown; use `simple`, `label`, `matrix`, `form`, `spaceDelimited`, `pipeDelimited` or `deepObject`";
            findings.invalid(node.at.key("style"), message)
        })?,
    };
    Some(Encoding { style, explodes: node.value["explode"].as_bool().unwrap_or(style == Style::Form) })
}
