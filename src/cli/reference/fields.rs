//! This module writes the page of a kind or of `x-kusk`, with one table of fields for each distinct object.

use serde_json::Value;

use super::markdown::{link, table};
use crate::api::{Kind, crd::NATIVE_FIELDS, options::KEY};

/// A section lists the fields of an object once, however many paths lead to it.
struct Section<'a> {
    schema: &'a Value,
    /// The first path is the section's heading.
    paths: Vec<String>,
}

pub fn kind_page(kind: &str, schema: &Value) -> String {
    let [spec, status] = ["spec", "status"].map(|root| sections(root, &schema["properties"][root]));
    let api_version = kind.parse::<Kind>().unwrap().api_version();
    format!("# {kind}\n\n{} Its `apiVersion` is `{api_version}`.\n{spec}{status}", description(schema))
}

pub fn options_page(schema: &Value) -> String {
    format!("# The {KEY} options\n\n{}\n{}", description(schema), sections(KEY, schema))
}

/// Tells whether an object needs a field. The CRDs leave some required fields for fleetgate to check, and only the
/// description marks those.
pub fn is_required(object: &Value, name: &str) -> bool {
    object["required"].as_array().is_some_and(|names| names.contains(&name.into()))
        || description(&object["properties"][name]).contains("This field is required.")
}

fn description(schema: &Value) -> &str {
    schema["description"].as_str().unwrap_or_default()
}

/// Visits the objects breadth first, so that a repeated object is listed under its shortest path.
fn sections(root: &str, schema: &Value) -> String {
    let mut sections = vec![Section { schema, paths: vec![root.to_owned()] }];
    let mut tables = Vec::new();
    while let Some(section) = sections.get(tables.len()) {
        let (object, parent) = (section.schema, section.paths[0].clone());
        let mut fields: Vec<_> = object["properties"].as_object().unwrap().iter().collect();
        // Older spellings come last, so that a section is named after the current one.
        fields.sort_by_key(|(_, field)| description(field).contains("is the older spelling of"));
        let rows = fields.into_iter().map(|(name, field)| {
            let path = format!("{parent}.{name}");
            assert!(description(field).ends_with('.'), "{path} needs a doc comment that is a whole sentence");
            let kind = type_of(field, path, NATIVE_FIELDS.contains(&name.as_str()), &mut sections);
            let required = if is_required(object, name) { "yes" } else { "no" };
            [format!("`{name}`"), kind, required.to_owned(), description(field).to_owned()]
        });
        tables.push(table(["Field", "Type", "Required", "Description"], rows));
    }
    let mut texts: Vec<_> = sections.iter().map(|section| &section.paths).zip(tables).collect();
    texts.sort();
    let text = |(paths, table): (&Vec<String>, String)| match &paths[1..] {
        [] => format!("\n## `{}`\n\n{table}", paths[0]),
        others => format!("\n## `{}`\n\nThe same fields appear under `{}`.\n\n{table}", paths[0], others.join("`, `")),
    };
    texts.into_iter().map(text).collect()
}

/// Names the type of a field. An object becomes a link to its section, which is added if it is new.
fn type_of<'a>(schema: &'a Value, path: String, is_native: bool, sections: &mut Vec<Section<'a>>) -> String {
    if let Some(items) = schema.get("items") {
        return format!("list of {}", type_of(items, format!("{path}[]"), is_native, sections));
    }
    if let Some(values) = schema.get("additionalProperties") {
        return format!("map of {}", type_of(values, format!("{path}.*"), is_native, sections));
    }
    if schema.get("type").is_none() && schema["x-kubernetes-preserve-unknown-fields"] == true {
        return schema["title"].as_str().unwrap_or("string or object").to_owned();
    }
    if schema["properties"].as_object().is_none_or(|it| it.is_empty()) || is_native {
        return schema["type"].as_str().unwrap_or("integer or string").to_owned();
    }
    let known = sections.iter().position(|section| section.schema["properties"] == schema["properties"]);
    let index = known.unwrap_or_else(|| {
        sections.push(Section { schema, paths: Vec::new() });
        sections.len() - 1
    });
    sections[index].paths.push(path);
    link("object", &sections[index].paths[0])
}
