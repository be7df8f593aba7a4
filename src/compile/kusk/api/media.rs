//! Parses lists of media types, and serializes an example as a body of a given media type.

use serde_json::Value;

use crate::{
    api::yaml,
    ir::request_rules::{self, Syntax},
    openapi,
};

/// Splits a list of media types. Real documents use a list such as `text/csv, text/plain` even where OpenAPI expects a
/// single media type.
pub fn types_in(list: &str) -> impl Iterator<Item = &str> {
    let mut is_quoted = false;
    let is_separator = move |c| {
        is_quoted ^= c == '"';
        c == ',' && !is_quoted
    };
    list.split(is_separator).map(str::trim).filter(|it| !it.is_empty())
}

/// Returns an upper bound on the steps that [`body`] takes. XML and forms repeat a list's name for each item, and YAML
/// indents each line.
pub fn steps(media_type: &str, example: &Value) -> usize {
    fn repeated(value: &Value, depth: usize) -> usize {
        let of_fields = openapi::entries(value).map(|(name, it)| name.len() * each(it).len() + repeated(it, depth + 1));
        let own = value.as_str().map_or(0, |text| text.len() * (1 + depth / 4));
        32 + 4 * depth + own + of_fields.chain(openapi::items(value).map(|it| repeated(it, depth + 1))).sum::<usize>()
    }
    match (Syntax::of(&request_rules::essence(media_type)), example) {
        (Some(Syntax::Json), Value::String(text)) if text.trim_start().starts_with(['{', '[']) => text.len() / 2,
        (Some(Syntax::Json), _) | (_, Value::String(_)) => openapi::weight(example) / 8,
        _ => repeated(example, 0) / 2,
    }
}

pub fn body(media_type: &str, example: &Value, schema: &Value) -> String {
    let essence = request_rules::essence(media_type);
    match (Syntax::of(&essence), example) {
        // Authors often write a JSON example as one string, especially in Swagger documents.
        (Some(Syntax::Json), Value::String(text)) if schema["type"] != "string" => {
            let parsed = serde_json::from_str::<Value>(text).ok().filter(|it| it.is_object() || it.is_array());
            parsed.as_ref().unwrap_or(example).to_string()
        }
        (Some(Syntax::Json), _) => example.to_string(),
        (_, Value::String(text)) => text.clone(),
        (Some(Syntax::UrlEncoded), Value::Object(fields)) => {
            let pairs = fields.iter().flat_map(|(name, value)| each(value).iter().map(move |it| (name, plain(it))));
            form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
        }
        _ if essence.ends_with("xml") => xml(example),
        _ if essence.ends_with("yaml") => yaml::write(example).unwrap_or_else(|_| example.to_string()),
        _ => example.to_string(),
    }
}

/// Returns the items of a list. Any other value counts as a list of one.
fn each(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

/// Serializes an example as XML in the way that Kusk did. An object's only key becomes the root element, several keys
/// are wrapped in `<doc>`, and any other value is wrapped in `<root>`.
fn xml(example: &Value) -> String {
    match example.as_object().map(Vec::from_iter).as_deref() {
        Some([(name, value)]) if !value.is_array() => element(name, value),
        Some(_) => element("doc", example),
        None => element("root", example),
    }
}

fn element(name: &str, value: &Value) -> String {
    let mut name = name.replace(|c: char| !c.is_alphanumeric() && !"_-.".contains(c), "_");
    if !name.starts_with(|c: char| c.is_alphabetic() || c == '_') {
        name.insert(0, '_');
    }
    let content = match value {
        Value::Object(_) => {
            openapi::entries(value).flat_map(|(name, it)| each(it).iter().map(|it| element(name, it))).collect()
        }
        Value::Array(items) => items.iter().map(|item| element("item", item)).collect(),
        scalar => plain(scalar).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
    };
    format!("<{name}>{content}</{name}>")
}
