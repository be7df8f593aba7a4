//! Reads a parameter or a form field by its `style`. On the wire all is text, so the schema tells the types.

use serde_json::{Map, Value};

use crate::{
    json_schema::facets,
    model::request_rules::{Encoding, Style},
};

/// Names and values, decoded.
pub type Pairs = Vec<(String, String)>;
/// The error completes "parameter `x` …".
type Read<T> = Result<T, &'static str>;

const MAX_BRACKETS: usize = 8;

/// All that a schema says about the form of a value.
pub struct Shape<'a> {
    root: &'a Value,
    facets: Vec<&'a Value>,
}

impl<'a> Shape<'a> {
    pub fn new(root: &'a Value, schemas: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut facets: Vec<_> = schemas.into_iter().flat_map(|schema| facets(root, schema)).collect();
        facets.sort_by_key(|facet| std::ptr::from_ref(*facet));
        facets.dedup_by_key(|facet| std::ptr::from_ref(*facet));
        Self { root, facets }
    }

    fn allows(&self, name: &str) -> bool {
        let is_of_type =
            |value: &Value| if name == "boolean" { value.is_boolean() } else { name == "number" && value.is_number() };
        self.facets.iter().any(|facet| match &facet["type"] {
            Value::Array(names) => names.iter().any(|it| it == name),
            Value::Null if name == "array" => facet.get("items").is_some(),
            Value::Null if name == "object" => facet.get("properties").is_some(),
            Value::Null => facet["enum"].as_array().into_iter().flatten().chain([&facet["const"]]).any(is_of_type),
            one => one == name,
        })
    }

    pub fn is_object(&self) -> bool {
        self.allows("object")
    }

    fn item(&self) -> Self {
        let leading = self.facets.iter().filter_map(|facet| facet["prefixItems"].as_array()).flatten();
        Self::new(self.root, self.facets.iter().filter_map(|facet| facet.get("items")).chain(leading))
    }

    pub fn property(&self, name: &str) -> Self {
        let declared =
            self.facets.iter().filter_map(|it| it["properties"].get(name).or(it.get("additionalProperties")));
        Self::new(self.root, declared)
    }

    fn declares(&self, name: Option<&str>) -> bool {
        self.facets
            .iter()
            .filter_map(|facet| facet.get("properties"))
            .any(|all| name.is_none_or(|name| all.get(name).is_some()))
    }

    /// Text that is not of the wanted type stays text, and so fails the schema.
    fn scalar(&self, text: &str) -> Value {
        let number = || text.parse::<i64>().map(Value::from).or_else(|_| text.parse::<u64>().map(Value::from)).ok();
        let fraction = || text.parse::<f64>().ok().filter(|it| it.is_finite()).map(Value::from);
        let typed = [
            (self.allows("integer") || self.allows("number")).then(number).flatten(),
            self.allows("number").then(fraction).flatten(),
            self.allows("boolean").then(|| text.parse::<bool>().ok().map(Value::from)).flatten(),
            self.is_object().then(|| serde_json::from_str::<Map<_, _>>(text).ok().map(Value::from)).flatten(),
        ];
        typed.into_iter().flatten().next().unwrap_or_else(|| text.into())
    }

    fn list<'t>(&self, texts: impl Iterator<Item = &'t str>) -> Value {
        let item = self.item();
        texts.map(|text| item.scalar(text)).collect()
    }

    fn object<'t>(&self, fields: impl Iterator<Item = (&'t str, &'t str)>) -> Read<Value> {
        let mut grouped = std::collections::BTreeMap::<_, Vec<_>>::new();
        fields.for_each(|(name, text)| grouped.entry(name).or_default().push(text));
        grouped.into_iter().map(|(name, texts)| Ok((name, self.property(name).repeated(&texts)?))).collect()
    }

    /// A backend might take the first or the last of a repeated value, so only a list may be repeated.
    fn repeated(&self, texts: &[&str]) -> Read<Value> {
        match texts {
            _ if self.allows("array") => Ok(self.list(texts.iter().copied())),
            [text] => Ok(self.scalar(text)),
            _ if self.facets.iter().all(|facet| !facet.is_object()) => Ok(self.list(texts.iter().copied())),
            _ => Err("is given more than once"),
        }
    }
}

/// For a path segment or a header.
pub fn from_text(name: &str, encoding: Encoding, shape: &Shape, text: &str) -> Read<Value> {
    match encoding.style {
        Style::Label => delimited(encoding, shape, text.strip_prefix('.').ok_or("must start with `.`")?),
        Style::Matrix => {
            let pairs = text.strip_prefix(';').ok_or("must start with `;`")?.split(';');
            let pairs = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")));
            let pairs: Pairs = pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
            from_pairs(name, encoding, shape, &pairs)?.ok_or("must be written as `;name=value`")
        }
        _ => delimited(encoding, shape, text),
    }
}

fn delimited(Encoding { style, explodes }: Encoding, shape: &Shape, text: &str) -> Read<Value> {
    let separator = match style {
        Style::Json => return serde_json::from_str(text).map_err(|_| "is not JSON"),
        Style::Label if explodes => '.',
        Style::SpaceDelimited => ' ',
        Style::PipeDelimited => '|',
        Style::TabDelimited => '\t',
        _ => ',',
    };
    // A header's list may have spaces after its commas.
    let parts = text
        .split(separator)
        .filter(|_| !text.is_empty())
        .map(|it| if style == Style::Simple { it.trim() } else { it });
    if shape.allows("array") {
        Ok(shape.list(parts))
    } else if !shape.is_object() {
        Ok(shape.scalar(text))
    } else if explodes {
        let fields: Option<Vec<_>> = parts.map(|part| part.split_once('=')).collect();
        shape.object(fields.ok_or("must be a list of `name=value`")?.into_iter())
    } else {
        let parts: Vec<_> = parts.collect();
        let (fields, []) = parts.as_chunks::<2>() else { return Err("must be a list of names, each with its value") };
        shape.object(fields.iter().map(|[name, text]| (*name, *text)))
    }
}

/// For a query, cookies or a form. `None` if it is absent.
pub fn from_pairs(name: &str, encoding: Encoding, shape: &Shape, pairs: &[(String, String)]) -> Read<Option<Value>> {
    let pairs = pairs.iter().map(|(key, value)| (key.as_str(), value.as_str()));
    if encoding.style == Style::DeepObject {
        let within = pairs.filter_map(|(key, value)| Some((key.strip_prefix(name)?, value)));
        let within: Vec<_> = within.filter(|(rest, _)| rest.is_empty() || rest.starts_with('[')).collect();
        return (!within.is_empty()).then(|| bracketed(shape, &within, 0)).transpose();
    }
    if encoding.explodes && shape.is_object() {
        let mut fields = pairs.filter(|(key, _)| shape.declares(Some(key)) || !shape.declares(None)).peekable();
        return fields.peek().is_some().then(|| shape.object(fields)).transpose();
    }
    match &pairs.filter(|(key, _)| *key == name).map(|(_, value)| value).collect::<Vec<_>>()[..] {
        [] => Ok(None),
        texts if encoding.explodes => shape.repeated(texts).map(Some),
        [text] => delimited(encoding, shape, text).map(Some),
        _ => Err("is given more than once"),
    }
}

/// Each entry is what is left of a key, such as `[a][b]`, and its value.
fn bracketed(shape: &Shape, entries: &[(&str, &str)], depth: usize) -> Read<Value> {
    if entries.iter().all(|(rest, _)| rest.is_empty() || *rest == "[]") {
        return shape.repeated(&entries.iter().map(|(_, text)| *text).collect::<Vec<_>>());
    }
    let mut grouped = std::collections::BTreeMap::<_, Vec<_>>::new();
    for (rest, text) in entries {
        let split = rest.strip_prefix('[').and_then(|rest| rest.split_once(']')).filter(|_| depth < MAX_BRACKETS);
        let (key, rest) = split.ok_or("must be written as `name[key]=value`")?;
        grouped.entry(key).or_default().push((rest, *text));
    }
    if shape.allows("array") {
        return grouped.values().map(|entries| bracketed(&shape.item(), entries, depth + 1)).collect();
    }
    grouped.iter().map(|(key, entries)| Ok((*key, bracketed(&shape.property(key), entries, depth + 1)?))).collect()
}
