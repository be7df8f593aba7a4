//! Finds the `$ref`s of a document. The search tracks its context, because a `$ref` inside an example is only data, and
//! a property may have the same name as a keyword.

use serde_json::Value;

use crate::api::options;

/// The kind of a value, which decides which of its keys are keywords.
#[derive(Clone, Copy, PartialEq)]
pub enum Context {
    Object,
    /// The value is a mapping whose keys are names that the author chose.
    Names,
    Schema,
    NamedSchemas,
}

impl Context {
    /// Returns the context of the field `key`, or `None` if the field holds plain data.
    fn of_field(self, key: &str, value: &Value) -> Option<Self> {
        match (self, key) {
            (Self::Names, _) => Some(Self::Object),
            (Self::NamedSchemas, _) => Some(Self::Schema),
            (_, "example" | "default" | "enum" | "const" | "value") | (Self::Schema, "examples") => None,
            (_, key) if key.starts_with("x-") && key != options::KEY => None,
            (_, "definitions") | (Self::Object, "schemas") => Some(Self::NamedSchemas),
            (Self::Schema, "properties" | "patternProperties" | "dependentSchemas" | "$defs") => {
                Some(Self::NamedSchemas)
            }
            (Self::Schema, _) | (_, "schema") => Some(Self::Schema),
            // In Swagger 2.0, `examples` maps media types directly to example data.
            (_, "examples") if super::entries(value).any(|(name, _)| name.contains('/')) => None,
            (_, "responses" | "parameters" | "headers" | "examples" | "requestBodies" | "encoding")
                if value.is_object() =>
            {
                Some(Self::Names)
            }
            _ => Some(Self::Object),
        }
    }
}

pub struct Reference {
    /// This JSON pointer leads to the mapping that holds the `$ref`.
    pub pointer: String,
    pub target: String,
    pub context: Context,
}

pub fn find(value: &Value, context: Context) -> Vec<Reference> {
    let mut found = Vec::new();
    visit(value, context, &mut |pointer, target, context| {
        found.push(Reference { pointer: pointer.to_owned(), target: target.to_owned(), context })
    });
    found
}

/// Like [`find`], but calls `found` with the fields of each [`Reference`] instead of copying them.
pub fn visit<'a>(value: &'a Value, context: Context, found: &mut impl FnMut(&str, &'a str, Context)) {
    walk(value, context, &mut String::new(), found);
}

fn walk<'a>(value: &'a Value, context: Context, pointer: &mut String, found: &mut impl FnMut(&str, &'a str, Context)) {
    if let Some(target) = value["$ref"].as_str() {
        found(pointer, target, context);
    }
    let mut enter = |key: &str, child: &'a Value, context| {
        if child.is_object() || child.is_array() {
            let len = pointer.len();
            pointer.extend(["/", &key.replace('~', "~0").replace('/', "~1")]);
            walk(child, context, pointer, found);
            pointer.truncate(len);
        }
    };
    super::items(value).enumerate().for_each(|(index, item)| enter(&index.to_string(), item, context));
    for (key, child) in super::entries(value) {
        context.of_field(key, child).into_iter().for_each(|context| enter(key, child, context));
    }
}

/// Replaces the target of each reference for which `change` returns a new one.
pub fn rewrite(value: &mut Value, context: Context, change: &impl Fn(&str) -> Option<String>) {
    if let Some(target) = value["$ref"].as_str().and_then(change) {
        value["$ref"] = target.into();
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| rewrite(item, context, change)),
        Value::Object(fields) => {
            for (key, child) in fields {
                context.of_field(key, child).into_iter().for_each(|context| rewrite(child, context, change));
            }
        }
        _ => {}
    }
}
