//! The schemas of any OpenAPI version as JSON Schema 2020-12, for checking requests.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use super::{Document, Node, entries, items, place_within, weight};
use crate::{
    json_schema::{self, Checker},
    resources::Findings,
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

/// The schemas that one operation needs. Each is translated once, so recursion needs no more than a reference.
pub struct Schemas<'a> {
    document: &'a Document,
    sources: Vec<Node<'a>>,
    indexes: HashMap<*const Value, usize>,
}

impl<'a> Schemas<'a> {
    pub fn new(document: &'a Document) -> Self {
        Self { document, sources: Vec::new(), indexes: HashMap::new() }
    }

    /// Gives what stands for the schema in the result of [`Self::finish`].
    pub fn add(&mut self, schema: Node<'a>) -> Value {
        let next = self.sources.len();
        let index = *self.indexes.entry(schema.value).or_insert(next);
        self.sources.extend((index == next).then_some(schema));
        json!({"$ref": format!("#/$defs/{index}")})
    }

    /// A schema with these properties, which the validator is sure to accept.
    pub fn finish(mut self, properties: Value, operation: &Node, findings: &mut Findings) -> Option<Value> {
        let mut definitions = Map::new();
        while let Some(source) = self.sources.get(definitions.len()).cloned() {
            self.document.spend(0, findings)?;
            let translated = self.translate(source.value, &source, findings)?;
            self.document.spend(weight(&translated), findings)?;
            definitions.insert(definitions.len().to_string(), translated);
        }
        let schema = json!({"properties": properties, "$defs": definitions});
        let Err(json_schema::Unusable { place, problem }) = Checker::new(&schema) else { return Some(schema) };
        let source = place.and_then(|(name, pointer)| Some((self.sources.get(name.parse::<usize>().ok()?)?, pointer)));
        let at = source.map_or(operation.at.clone(), |(source, pointer)| place_within(source, &pointer));
        findings.invalid(at, format!("this schema cannot be used: {problem}; correct it, or turn `validation` off"))
    }

    fn translate(&mut self, written: &'a Value, source: &Node, findings: &mut Findings) -> Option<Value> {
        if !written.is_object() {
            return Some(written.clone());
        }
        let mut schema = Map::new();
        if let Some(reference) = written["$ref"].as_str() {
            let (value, pointer) = match self.document.target(reference) {
                Ok(target) => target,
                Err(broken) => return findings.invalid(source.at.clone(), broken.explain(reference)),
            };
            schema.insert("$ref".into(), self.add(Node { value, at: self.document.place_of(&pointer) })["$ref"].take());
        }
        let ignores_the_rest = !schema.is_empty() && self.document.is_before_3_1();
        for (key, value) in entries(written).filter(|(key, it)| !ignores_the_rest && (!it.is_null() || *key == "const"))
        {
            let mut inner = |value| self.translate(value, source, findings);
            let (key, value) = match (key.as_str(), value) {
                (key, _) if COPIED.contains(&key) => (key, value.clone()),
                ("items", Value::Array(list)) => ("prefixItems", list.iter().map(inner).collect::<Option<_>>()?),
                (key, Value::Array(list)) if WITH_LIST.contains(&key) => {
                    (key, list.iter().map(inner).collect::<Option<_>>()?)
                }
                (key, _) if WITH_ONE.contains(&key) => (key, inner(value)?),
                (key, Value::Object(named)) if WITH_NAMES.contains(&key) => {
                    let named = named.iter().filter(|(_, it)| !it.is_null());
                    (key, named.map(|(name, it)| Some((name.clone(), inner(it)?))).collect::<Option<_>>()?)
                }
                // Left for the checker to report.
                (key, _) if WITH_LIST.contains(&key) || WITH_NAMES.contains(&key) => (key, value.clone()),
                _ => continue,
            };
            schema.insert(key.to_owned(), value);
        }
        if !ignores_the_rest {
            self.adjust(written, source.value, &mut schema);
        }
        let is_nullable = written["nullable"] == true || written["x-nullable"] == true;
        Some(if is_nullable { json!({"if": {"type": "null"}, "else": schema}) } else { schema.into() })
    }

    fn is_read_only(&self, schema: &Value, name: &str, looks_left: &mut usize) -> bool {
        let property = &schema["properties"][name];
        *looks_left = looks_left.saturating_sub(1);
        [property, self.document.peek(property)].iter().any(|it| it["readOnly"] == true)
            || items(&schema["allOf"])
                .any(|part| *looks_left > 0 && self.is_read_only(self.document.peek(part), name, looks_left))
    }

    /// For what OpenAPI means otherwise than JSON Schema does.
    fn adjust(&self, written: &Value, whole: &Value, schema: &mut Map<String, Value>) {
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
        discriminate(written, schema);
        // A client does not send what is read-only. `required: true` on a property is a common slip, and means nothing.
        if schema.remove("required").is_some() {
            let is_a_part = items(&whole["allOf"]).any(|part| std::ptr::eq(part, written));
            let is_sent = |name: &&str| !self.is_read_only(if is_a_part { whole } else { written }, name, &mut 100);
            let names = items(&written["required"]).filter_map(Value::as_str).filter(is_sent);
            schema.insert("required".into(), json!(names.collect::<std::collections::BTreeSet<_>>()));
        }
    }
}

/// The alternatives often overlap, since the tag is what tells them apart. So any may fit, and the tagged one must.
fn discriminate(written: &Value, schema: &mut Map<String, Value>) {
    let key = if schema.contains_key("anyOf") { "anyOf" } else { "oneOf" };
    let Some(property) = written["discriminator"]["propertyName"].as_str() else { return };
    let Some(alternatives) = schema.remove(key) else { return };
    let tagged = items(&written[key]).zip(items(&alternatives)).filter_map(|(written_one, translated)| {
        let reference = written_one["$ref"].as_str()?;
        let name = reference.rsplit('/').next()?;
        let mapped = entries(&written["discriminator"]["mapping"]).filter(|(_, to)| *to == reference || *to == name);
        let own = written["discriminator"]["mapping"].get(name).is_none().then_some(name);
        let tags: Vec<_> = mapped.map(|(tag, _)| tag.as_str()).chain(own).collect();
        (!tags.is_empty()).then(
            || json!({"if": {"required": [property], "properties": {property: {"enum": tags}}}, "then": translated}),
        )
    });
    let all: Vec<_> = schema.get("allOf").into_iter().flat_map(items).cloned().chain(tagged).collect();
    schema.extend((!all.is_empty()).then(|| ("allOf".to_owned(), all.into())));
    schema.insert("anyOf".to_owned(), alternatives);
}
