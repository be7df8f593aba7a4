//! Translates one schema from any OpenAPI version to JSON Schema 2020-12.

use serde_json::{Map, Value, json};

use super::{
    Document, entries, items,
    read_only::{Names, ReadOnly, steps_for},
    steps_to_copy,
};

const COPIED: [&str; 21] = [
    "type",
    "enum",
    "const",
    "format",
    "pattern",
    "minLength",
    "maxLength",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minItems",
    "maxItems",
    "uniqueItems",
    "minContains",
    "maxContains",
    "minProperties",
    "maxProperties",
    "dependentRequired",
    "required",
];
const WITH_ONE: [&str; 10] = [
    "items",
    "contains",
    "additionalProperties",
    "propertyNames",
    "unevaluatedItems",
    "unevaluatedProperties",
    "not",
    "if",
    "then",
    "else",
];
const WITH_LIST: [&str; 4] = ["allOf", "anyOf", "oneOf", "prefixItems"];
const WITH_NAMES: [&str; 3] = ["properties", "patternProperties", "dependentSchemas"];
/// The schemas under these keywords add rules for the same value.
const FOR_SAME_VALUE: [&str; 6] = ["allOf", "anyOf", "oneOf", "then", "else", "dependentSchemas"];
const STEPS_PER_SCHEMA: usize = 40;

/// A schema that is referred to, and the properties that its referrer knows to be read-only.
pub struct Target<'a> {
    pub schema: &'a Value,
    pub pointer: String,
    pub read_only: Names<'a>,
}

pub struct Translator<'a, 't> {
    pub document: &'a Document,
    pub read_only: &'t mut ReadOnly<'a>,
    /// This callback returns the `$ref` to write for a target.
    pub refer: &'t mut dyn FnMut(Target<'a>) -> String,
    /// This explains the first broken reference that was found.
    pub problem: Option<String>,
}

impl<'a> Translator<'a, '_> {
    /// Translates a schema. `inherited` names the properties that an enclosing schema of the same value marks as
    /// read-only.
    pub fn translate(&mut self, written: &'a Value, inherited: &Names<'a>) -> Option<Value> {
        let Value::Object(fields) = written else { return self.copy(written) };
        self.document.charge(STEPS_PER_SCHEMA + fields.len())?;
        let reference = written["$ref"].as_str();
        let is_only_a_reference = reference.is_some() && (fields.len() == 1 || self.document.is_before_3_1);
        let mut read_only = inherited.clone();
        if !is_only_a_reference && FOR_SAME_VALUE.iter().chain(&["required", "$ref"]).any(|it| fields.contains_key(*it))
        {
            read_only.extend(self.read_only.declared_in(written).iter());
        }
        self.document.charge(steps_for(&read_only))?;

        let mut schema = Map::new();
        if let Some(reference) = reference {
            schema.insert("$ref".into(), self.reference(reference, &read_only)?.into());
        }
        if !is_only_a_reference {
            for (key, value) in fields.iter().filter(|(key, it)| !it.is_null() || *key == "const") {
                schema.extend(self.keyword(key, value, &read_only)?);
            }
            adjust(written, &read_only, &mut schema);
            self.discriminate(written, &mut schema)?;
        }
        let is_nullable = written["nullable"] == true || written["x-nullable"] == true;
        Some(if is_nullable { unless_null(schema) } else { schema.into() })
    }

    fn copy(&self, value: &Value) -> Option<Value> {
        self.document.charge(steps_to_copy(value)).map(|()| value.clone())
    }

    fn reference(&mut self, reference: &'a str, read_only: &Names<'a>) -> Option<String> {
        if let Err((broken, target)) = self.document.follow(reference) {
            self.problem = Some(broken.explain(target));
            return None;
        }
        let (schema, pointer) = self.document.target(reference).ok()?;
        let read_only = self.read_only.needed_by(schema, read_only);
        Some((self.refer)(Target { schema, pointer, read_only }))
    }

    /// Translates one keyword. Returns `Some(None)` if the keyword does not constrain the value.
    fn keyword(&mut self, key: &str, value: &'a Value, read_only: &Names<'a>) -> Option<Option<(String, Value)>> {
        let mut inherited = &Names::new();
        let required_by_all;
        if key == "oneOf" {
            // A read-only property stays required unless every alternative requires it, because it may be what tells
            // the alternatives apart.
            required_by_all = items(value).fold(read_only.clone(), |names, it| self.read_only.needed_by(it, &names));
            inherited = &required_by_all;
        } else if FOR_SAME_VALUE.contains(&key) {
            inherited = read_only;
        }
        let mut inner = |value| self.translate(value, inherited);
        let (key, value) = match (key, value) {
            ("items" | "allOf", Value::Array(list)) if list.is_empty() => return Some(None),
            ("items", Value::Array(list)) => ("prefixItems", list.iter().map(inner).collect::<Option<_>>()?),
            (key, Value::Array(list)) if WITH_LIST.contains(&key) => {
                (key, list.iter().map(inner).collect::<Option<_>>()?)
            }
            (key, _) if WITH_ONE.contains(&key) => (key, inner(value)?),
            (key, Value::Object(named)) if WITH_NAMES.contains(&key) => {
                let named = named.iter().filter(|(_, it)| !it.is_null());
                (key, named.map(|(name, it)| Some((name.clone(), inner(it)?))).collect::<Option<_>>()?)
            }
            // A list or a mapping of the wrong type is copied too, so that compiling reports it.
            (key, _) if [&COPIED[..], &WITH_LIST, &WITH_NAMES].iter().any(|it| it.contains(&key)) => {
                (key, self.copy(value)?)
            }
            _ => return Some(None),
        };
        Some(Some((key.to_owned(), value)))
    }

    /// Translates `discriminator`. The alternatives often overlap, since only the discriminator property tells them
    /// apart. So `oneOf` becomes `anyOf`, and the alternative that the property selects must match.
    fn discriminate(&self, written: &Value, schema: &mut Map<String, Value>) -> Option<()> {
        let key = if schema.contains_key("anyOf") { "anyOf" } else { "oneOf" };
        let mapping = &written["discriminator"]["mapping"];
        let Some(property) = written["discriminator"]["propertyName"].as_str() else { return Some(()) };
        let Some(alternatives) = schema.remove(key) else { return Some(()) };
        let mut all = if let Some(Value::Array(parts)) = schema.remove("allOf") { parts } else { Vec::new() };
        for (alternative, translated) in items(&written[key]).zip(items(&alternatives)) {
            let Some(reference) = alternative["$ref"].as_str() else { continue };
            self.document.charge(entries(mapping).count() / 4)?;
            let name = reference.rsplit('/').next().unwrap_or_default();
            let mapped = entries(mapping).filter(|(_, to)| *to == reference || *to == name).map(|it| it.0.as_str());
            let tags: Vec<_> = mapped.chain(mapping.get(name).is_none().then_some(name)).collect();
            if !tags.is_empty() {
                let is_tagged =
                    json!({"type": "object", "required": [property], "properties": {property: {"enum": tags}}});
                let target = translated.get("$ref").unwrap_or(&translated["else"]["$ref"]);
                all.push(self.copy(&json!({"if": is_tagged, "then": {"$ref": target}}))?);
            }
        }
        schema.extend((!all.is_empty()).then(|| ("allOf".to_owned(), all.into())));
        schema.insert("anyOf".to_owned(), alternatives);
        Some(())
    }
}

fn unless_null(schema: Map<String, Value>) -> Value {
    Value::from_iter([("if", json!({"type": "null"})), ("else", schema.into())])
}

/// Rewrites the keywords that mean something else in OpenAPI than in JSON Schema.
fn adjust(written: &Value, read_only: &Names, schema: &mut Map<String, Value>) {
    for (exclusive, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if let Some(is_exclusive) = written[exclusive].as_bool() {
            schema.remove(exclusive);
            let bound = is_exclusive.then(|| schema.remove(bound)).flatten();
            schema.extend(bound.map(|bound| (exclusive.to_owned(), bound)));
        }
    }
    for (format, min, max) in [("int32", i32::MIN.into(), i32::MAX.into()), ("int64", i64::MIN, i64::MAX)] {
        if written["format"] == format {
            schema.entry("minimum").or_insert(min.into());
            schema.entry("maximum").or_insert(max.into());
        }
    }
    if written["type"] == "file" {
        schema.remove("type");
    }
    // `required: true` on a property is a common mistake, and is ignored.
    if schema.remove("required").is_some() {
        let names = items(&written["required"]).filter_map(Value::as_str).filter(|name| !read_only.contains(name));
        schema.insert("required".into(), json!(names.collect::<Names>()));
    }
}
