//! Finds the `$ref`s of a document. One inside an example is data, and a property may be called anything.

use serde_json::Value;

use crate::resources::options;

/// What a value is, as far as that tells which of its keys are keywords.
#[derive(Clone, Copy, PartialEq)]
pub enum Context {
    Object,
    /// Its keys are names that the author chose.
    Names,
    Schema,
    NamedSchemas,
}

impl Context {
    /// `None` for plain data.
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
            // Swagger 2.0 has the examples themselves here, by media type.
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
    /// To the mapping that holds the `$ref`.
    pub pointer: String,
    pub target: String,
    pub context: Context,
}

pub fn find(value: &Value, context: Context) -> Vec<Reference> {
    let mut found = Vec::new();
    walk(value, context, &mut String::new(), &mut found);
    found
}

fn walk(value: &Value, context: Context, pointer: &mut String, found: &mut Vec<Reference>) {
    if let Some(target) = value["$ref"].as_str() {
        found.push(Reference { pointer: pointer.clone(), target: target.to_owned(), context });
    }
    let mut enter = |key: &str, child: &Value, context| {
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
