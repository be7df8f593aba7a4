//! Builds the rules that the validator checks an operation's requests against.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use super::{media, operation::Operation};
use crate::{
    api::Findings,
    compile::fields::all,
    ir::{
        Definitions, PathMatch, Validation,
        request_rules::{
            Body, Encoding, Parameter, ParameterLocation, RequestRules, Style, Syntax, essence, media_parameters,
        },
    },
    openapi::{Document, Node, schema::Schemas, steps_to_read},
};

/// The size of the rules is limited because Envoy may have to send them to the validator with each request.
const MAX_RULES_BYTES: usize = 1 << 20;
/// OpenAPI says to ignore header parameters with the first three names. The others are hop-by-hop headers, which Envoy
/// removes.
const IGNORED_HEADERS: [&str; 9] = [
    "accept",
    "content-type",
    "authorization",
    "connection",
    "expect",
    "keep-alive",
    "te",
    "transfer-encoding",
    "upgrade",
];

/// The schemas of one operation, each keyed by the two property names that lead to it in [`RequestRules::schema`].
type Roots<'a> = BTreeMap<(&'static str, String), Node<'a>>;

#[derive(Default, Serialize)]
struct Properties<'a> {
    properties: BTreeMap<String, &'a RawValue>,
}

#[derive(Serialize)]
struct RequestSchema<'a> {
    properties: BTreeMap<&'a str, Properties<'a>>,
}

pub fn rules<'a>(
    operation: &Operation<'a, '_>,
    path: &PathMatch,
    path_names: &[&str],
    schemas: &mut Schemas<'a>,
    definitions: &Arc<OnceLock<Definitions>>,
    findings: &mut Findings,
) -> Option<Arc<Validation>> {
    let (document, mut roots) = (operation.document, Roots::new());
    document.spend(0, findings)?;
    let parameters = parameters(operation, path_names, &mut roots, findings)?;
    let (is_body_required, bodies) = match operation.node.get("requestBody") {
        Some(body) if document.ignores_body_of(operation.method) => {
            findings.warn(body.at, "OpenAPI 3.0 ignores the body of this method; to have it checked, use OpenAPI 3.1");
            (false, Vec::new())
        }
        Some(body) => {
            let body = document.resolve(body, findings)?;
            (body.value["required"] == true, bodies(document, &body, &mut roots, findings)?)
        }
        None => (false, Vec::new()),
    };
    let checked = bodies.iter().filter(|body| roots.contains_key(&("body", body.key())));
    let checked_media_types = checked.map(|body| body.media_type.clone()).collect();

    let (names, roots): (Vec<_>, _) = roots.into_iter().unzip();
    let (roots, needed) = schemas.translate(roots, &operation.node, findings)?;
    let too_large = |findings: &mut Findings| {
        let message = format!(
            "the operation's schemas exceed the limit of {} MiB; simplify them, or turn `validation` off",
            MAX_RULES_BYTES >> 20
        );
        findings.invalid(operation.node.at.clone(), message)
    };
    let referenced_len = needed.iter().map(|(name, it)| name.len() + it.get().len()).sum();
    if referenced_len + roots.iter().map(|it| it.get().len()).sum::<usize>() > MAX_RULES_BYTES {
        return too_large(findings);
    }
    let mut schema = RequestSchema { properties: BTreeMap::new() };
    for ((place, name), root) in names.into_iter().zip(roots) {
        schema.properties.entry(place).or_default().properties.insert(name, root);
    }
    let path_pattern = if path_names.is_empty() { String::new() } else { path.pattern().to_owned() };
    let path_names = path_names.iter().map(ToString::to_string).collect();
    let rules =
        RequestRules { path_pattern, path_names, parameters, is_body_required, bodies, schema, definitions: None };
    let mut validation = Validation {
        own_rules: serde_json::to_string(&rules).ok()?,
        references: needed.into_keys().cloned().collect(),
        definitions: definitions.clone(),
        referenced_len,
        checked_media_types,
    };
    validation.own_rules.shrink_to_fit();
    document.spend(validation.text_len(), findings)?;
    let is_too_large = validation.own_rules.len() + referenced_len > MAX_RULES_BYTES;
    if is_too_large { too_large(findings) } else { Some(validation.into()) }
}

fn parameters<'a>(
    operation: &Operation<'a, '_>,
    path_names: &[&str],
    roots: &mut Roots<'a>,
    findings: &mut Findings,
) -> Option<Vec<Parameter>> {
    let read = |node| named_parameter(&operation.document.resolve(node, findings)?, findings);
    let declared = all(operation.parameters().map(read))?;
    let declared: BTreeMap<_, _> = declared.into_iter().map(|it| ((it.0.place, it.0.name.clone()), it)).collect();
    let mut parameters = Vec::new();
    for ((place, name), (parameter, schema)) in declared {
        let is_ignored = match place {
            ParameterLocation::Header => IGNORED_HEADERS.contains(&name.as_str()),
            ParameterLocation::Path => !path_names.contains(&name.as_str()),
            ParameterLocation::Query | ParameterLocation::Cookie => false,
        };
        if !is_ignored {
            roots.extend(schema.map(|schema| ((place.as_str(), name), schema)));
            parameters.push(parameter);
        }
    }
    Some(parameters)
}

fn bodies<'a>(
    document: &'a Document,
    body: &Node<'a>,
    roots: &mut Roots<'a>,
    findings: &mut Findings,
) -> Option<Vec<Body>> {
    let mut bodies = BTreeMap::<String, Vec<Body>>::new();
    for (list, media) in body.entries("content") {
        for name in media::types_in(list) {
            document.charge(8 + name.len() + 4 * steps_to_read(&media.value["encoding"]))?;
            let mut body = Body { media_type: essence(name), ..Body::default() };
            let alike = bodies.entry(body.media_type.clone()).or_default();
            // The first body of a media type also takes the requests whose parameters match no other.
            if !alike.is_empty() {
                body.parameters = media_parameters(name).collect();
            }
            // A file may have any content, even if the validator could parse its media type.
            let schema = media.get("schema").filter(|it| {
                let schema = document.peek(it.value);
                !(schema["format"] == "binary" || schema["type"] == "file")
            });
            roots.extend(schema.map(|schema| (("body", body.key()), schema)));
            all(media
                .entries("encoding")
                .map(|(field, it)| add_encoding(document, field, &it, &mut body, roots, findings)))?;
            alike.push(body);
        }
    }
    Some(bodies.into_values().flatten().collect())
}

fn add_encoding<'a>(
    document: &'a Document,
    field: &str,
    node: &Node<'a>,
    body: &mut Body,
    roots: &mut Roots<'a>,
    findings: &mut Findings,
) -> Option<()> {
    if node.get("style").or(node.get("explode")).is_some() {
        body.encodings.insert(field.to_owned(), encoding(node, Style::Form, findings)?);
    }
    if let Some(list) = node.text("contentType").filter(|list| list.contains('/')) {
        body.content_types.insert(field.to_owned(), media::types_in(list).map(essence).collect());
    }
    let has_headers = |name: &str| body.media_type == Syntax::MULTIPART && !name.eq_ignore_ascii_case("content-type");
    let mut headers = Vec::new();
    for (name, header) in node.entries("headers").filter(|(name, _)| has_headers(name)) {
        let (header, schema) =
            parameter(name, ParameterLocation::Header, &document.resolve(header, findings)?, findings)?;
        let key = body.part_key(field, &header.name);
        document.charge(key.len())?;
        roots.extend(schema.map(|schema| (("part", key), schema)));
        headers.push(header);
    }
    body.part_headers.extend((!headers.is_empty()).then(|| (field.to_owned(), headers)));
    Some(())
}

fn named_parameter<'a>(node: &Node<'a>, findings: &mut Findings) -> Option<(Parameter, Option<Node<'a>>)> {
    let Some(name) = node.text("name").filter(|name| !name.is_empty()) else {
        return findings.invalid(node.at.key("name"), "a parameter needs a name, as text; add one, in quotes");
    };
    let Some(place) = ParameterLocation::ALL.into_iter().find(|place| node.text("in") == Some(place.as_str())) else {
        return findings.invalid(
            node.at.key("in"),
            "the parameter's location is missing or unknown; use `path`, `query`, `header` or `cookie`",
        );
    };
    parameter(name, place, node, findings)
}

/// Returns the parameter and its schema.
fn parameter<'a>(
    name: &str,
    place: ParameterLocation,
    node: &Node<'a>,
    findings: &mut Findings,
) -> Option<(Parameter, Option<Node<'a>>)> {
    let usual =
        if matches!(place, ParameterLocation::Path | ParameterLocation::Header) { Style::Simple } else { Style::Form };
    let (encoding, schema) = match node.entries("content").next() {
        Some((media_type, media)) if essence(media_type).ends_with("json") => {
            (Encoding { style: Style::Json, explodes: false }, media.get("schema"))
        }
        Some(_) => (Encoding { style: usual, explodes: false }, None),
        None => (encoding(node, usual, findings)?, node.get("schema")),
    };
    let parameter = Parameter {
        name: if place == ParameterLocation::Header { name.to_ascii_lowercase() } else { name.to_owned() },
        place,
        encoding,
        is_required: node.value["required"] == true,
        may_be_empty: node.value["allowEmptyValue"] == true,
        allows_reserved: node.value["allowReserved"] == true,
    };
    Some((parameter, schema))
}

fn encoding(node: &Node, usual: Style, findings: &mut Findings) -> Option<Encoding> {
    let style = match &node.value["style"] {
        Value::Null => usual,
        written => Style::deserialize(written).ok().or_else(|| {
            let message = "this style is unknown; use `simple`, `label`, `matrix`, `form`, `spaceDelimited`, \
                `pipeDelimited` or `deepObject`";
            findings.invalid(node.at.key("style"), message)
        })?,
    };
    Some(Encoding { style, explodes: node.value["explode"].as_bool().unwrap_or(style == Style::Form) })
}
