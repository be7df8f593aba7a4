//! Generates a value from a schema, for a mock that has no example. The same schema always gives the same value.

use serde_json::{Map, Value, json};

use super::{Document, entries, items, steps_to_copy, weight};

const MAX_DEPTH: usize = 24;
/// Once a sample is this large, only required properties are added. At ten times this size, nothing more is added.
const SOFT_MAX_BYTES: usize = 16 << 10;
const BOUNDS: [&str; 7] =
    ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength"];
const MAX_ITEMS: u64 = 100;
const MAX_TEXT_LEN: u64 = 4096;

/// Generates a sample of the schema. The work is charged to the document, and the sample is incomplete if the
/// document's budget runs out.
pub fn sample(document: &Document, schema: &Value) -> Value {
    let mut sampler = Sampler { document, within: Vec::new(), bytes: 0 };
    sampler.of(schema).unwrap_or_else(|| json!({}))
}

struct Sampler<'a> {
    document: &'a Document,
    within: Vec<&'a Value>,
    bytes: usize,
}

impl<'a> Sampler<'a> {
    /// Returns `None` if the schema is reached again inside itself, or if a limit on depth, size or work is reached.
    fn of(&mut self, written: &'a Value) -> Option<Value> {
        let schema = self.document.peek(written);
        self.bytes += 16;
        let is_within = self.within.iter().any(|outer| std::ptr::eq(*outer, schema));
        if is_within || self.within.len() >= MAX_DEPTH || self.bytes > 10 * SOFT_MAX_BYTES {
            return None;
        }
        let lists = ["oneOf", "anyOf", "required", "type"].map(|key| schema[key].as_array().map_or(0, Vec::len));
        self.document.charge(8 + lists.iter().sum::<usize>())?;
        let given = [
            &written["example"],
            &schema["example"],
            &schema["examples"][0],
            &schema["const"],
            &schema["default"],
            &schema["enum"][0],
        ];
        if let Some(given) = given.into_iter().find(|value| !value.is_null()) {
            self.document.charge(steps_to_copy(given))?;
            self.bytes += weight(given);
            return Some(given.clone());
        }
        self.within.push(schema);
        let value = self.combined(schema);
        self.within.pop();
        value
    }

    fn combined(&mut self, schema: &'a Value) -> Option<Value> {
        if let Some(scalar) = self.scalar(schema) {
            return Some(scalar);
        }
        let mut parts: Vec<_> = items(&schema["allOf"]).filter_map(|part| self.of(part)).collect();
        let alternatives = items(&schema["oneOf"]).chain(items(&schema["anyOf"]));
        parts.extend(alternatives.filter(|it| it["type"] != "null").find_map(|it| self.of(it)));
        if parts.is_empty() || schema["properties"].is_object() {
            parts.push(self.by_type(schema));
        }
        parts.into_iter().reduce(|whole, part| match (whole, part) {
            (Value::Object(whole), Value::Object(part)) => whole.into_iter().chain(part).collect(),
            (Value::Object(_), other) | (other, _) => other,
        })
    }

    /// Generates a sample if the schema has a scalar type. Its keywords may be spread over the parts of an `allOf`.
    fn scalar(&mut self, schema: &'a Value) -> Option<Value> {
        let parts: Vec<_> = items(&schema["allOf"]).map(|part| self.document.peek(part)).chain([schema]).collect();
        let keyword = |name: &str| parts.iter().rev().find_map(|part| part.get(name)).unwrap_or(&Value::Null);
        self.document.charge(2 * parts.len() + keyword("type").as_array().map_or(0, Vec::len))?;
        let kind = items(keyword("type")).find(|it| *it != "null").unwrap_or(keyword("type")).as_str()?;
        if matches!(kind, "object" | "array") {
            return None;
        }
        let bounds: Value = BOUNDS
            .into_iter()
            .map(|name| (name, Some(keyword(name)).filter(|it| it.is_number() || it.is_boolean()).cloned()))
            .collect();
        let given = [keyword("example"), keyword("const"), keyword("default"), &keyword("enum")[0]]
            .into_iter()
            .find(|it| !it.is_null());
        let made = match kind {
            "integer" => number(&bounds, 1.0),
            "number" => number(&bounds, 0.5),
            "boolean" => true.into(),
            "null" => Value::Null,
            _ => text(keyword("format").as_str().unwrap_or_default(), &bounds).into(),
        };
        let value = given.cloned().unwrap_or(made);
        self.document.charge(8 + steps_to_copy(&value) + value.as_str().map_or(0, |text| text.len() / 8))?;
        self.bytes += weight(&value) + parts.len();
        Some(value)
    }

    fn by_type(&mut self, schema: &'a Value) -> Value {
        let is_array =
            schema["type"] == "array" || items(&schema["type"]).any(|it| it == "array") || !schema["items"].is_null();
        if is_array { self.array(schema).into() } else { self.object(schema).into() }
    }

    fn object(&mut self, schema: &'a Value) -> Map<String, Value> {
        let required: std::collections::BTreeSet<_> = items(&schema["required"]).filter_map(Value::as_str).collect();
        let mut object = Map::new();
        for (name, property) in entries(&schema["properties"]) {
            if self.document.charge(1 + name.len() / 32).is_none() {
                break;
            }
            let is_wanted = self.bytes < SOFT_MAX_BYTES || required.contains(name.as_str());
            self.bytes += name.len();
            if is_wanted && self.document.peek(property)["writeOnly"] != true {
                object.extend(self.of(property).map(|value| (name.clone(), value)));
            }
        }
        object
    }

    fn array(&mut self, schema: &'a Value) -> Vec<Value> {
        if schema["prefixItems"].is_array() {
            return items(&schema["prefixItems"]).map_while(|item| self.of(item)).collect();
        }
        let most = schema["maxItems"].as_u64().unwrap_or(MAX_ITEMS).min(MAX_ITEMS);
        (0..schema["minItems"].as_u64().unwrap_or(1).max(1).min(most))
            .map_while(|_| self.of(&schema["items"]))
            .collect()
    }
}

/// Returns a number as near to zero as the schema's bounds allow.
fn number(schema: &Value, step: f64) -> Value {
    let multiple = schema["multipleOf"].as_f64().filter(|it| *it > 0.0);
    let bound = |inclusive: &str, exclusive: &str| match schema[exclusive].as_f64() {
        Some(bound) => Some((bound, true)),
        None => schema[inclusive].as_f64().map(|bound| (bound, schema[exclusive] == true)),
    };
    let (low, high) = (bound("minimum", "exclusiveMinimum"), bound("maximum", "exclusiveMaximum"));
    let span = low.zip(high).map(|(low, high)| (high.0 - low.0) / 2.0).filter(|half| *half > 0.0 && step < 1.0);
    let unit = multiple.unwrap_or(span.map_or(step, |half| half.min(step)));
    let first_past = |bound: f64, is_exclusive| {
        unit * if is_exclusive { (bound / unit).floor() + 1.0 } else { (bound / unit).ceil() }
    };
    let value = match (low, high) {
        (Some((low, false)), _) if low >= 0.0 && step < 1.0 && multiple.is_none() => low,
        (Some((low, is_exclusive)), _) if low >= 0.0 => first_past(low, is_exclusive),
        (_, Some((high, is_exclusive))) if high <= 0.0 => -first_past(-high, is_exclusive),
        _ => 0.0,
    };
    if value.fract() == 0.0 { (value as i64).into() } else { value.into() }
}

fn text(format: &str, schema: &Value) -> String {
    let text = match format {
        "date" => "2024-01-31",
        "date-time" => "2024-01-31T12:00:00Z",
        "time" => "12:00:00Z",
        "duration" => "P1D",
        "email" => "user@example.com",
        "uuid" => "00000000-0000-4000-8000-000000000000",
        "uri" | "url" | "uri-reference" => "https://example.com/",
        "hostname" => "example.com",
        "ipv4" => "192.0.2.1",
        "ipv6" => "2001:db8::1",
        "byte" => "c3RyaW5n",
        _ => "string",
    };
    let least = schema["minLength"].as_u64().unwrap_or(0).max(text.len() as u64);
    text.chars()
        .cycle()
        .take(least.min(schema["maxLength"].as_u64().unwrap_or(MAX_TEXT_LEN)).min(MAX_TEXT_LEN) as usize)
        .collect()
}
