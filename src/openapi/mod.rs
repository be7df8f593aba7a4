//! OpenAPI documents. Nothing is checked that routing, mocking or validation does not need.

pub mod bundle;
pub mod overlay;
pub mod publish;
mod references;
pub mod sample;
pub mod schema;
mod swagger;

use std::cell::Cell;

use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::{
    resources::{
        FieldPath, Findings, Lines, Reason,
        yaml::{self, Dialect},
    },
    text::quoted,
};

pub const METHODS: [&str; 8] = ["get", "put", "post", "delete", "options", "head", "patch", "trace"];

const MAX_HOPS: usize = 64;
/// References let a short document stand for any amount of examples and schemas.
const MAX_EXPANDED_BYTES: usize = 64 << 20;

/// A value, and where it stands in the resource.
#[derive(Clone)]
pub struct Node<'a> {
    pub value: &'a Value,
    pub at: FieldPath,
}

impl<'a> Node<'a> {
    /// `None` if it is absent or null.
    pub fn get(&self, key: &str) -> Option<Self> {
        Some(Self { value: self.value.get(key).filter(|value| !value.is_null())?, at: self.at.key(key) })
    }

    /// Of the mapping under `key`, sorted.
    pub fn entries(&self, key: &str) -> impl Iterator<Item = (&'a str, Self)> + use<'a> {
        let (entries, at) = (self.value.get(key).and_then(Value::as_object), self.at.key(key));
        entries.into_iter().flatten().map(move |(key, value)| (key.as_str(), Self { value, at: at.key(key) }))
    }

    /// Of the list under `key`.
    pub fn items(&self, key: &str) -> impl Iterator<Item = Self> + use<'a> {
        let at = self.at.key(key);
        items(&self.value[key]).enumerate().map(move |(index, value)| Self { value, at: at.index(index) })
    }

    pub fn text(&self, key: &str) -> Option<&'a str> {
        self.value.get(key)?.as_str()
    }
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn entries(mapping: &Value) -> impl Iterator<Item = (&String, &Value)> {
    mapping.as_object().into_iter().flatten()
}

/// One YAML or JSON mapping. The error is the cause and the remedy.
fn parse(text: &str) -> Result<yaml::Document, String> {
    match parse_fragment(text)? {
        document if document.value.is_object() => Ok(document),
        _ => {
            Err("this is not an OpenAPI document; give its content, which starts with `openapi:` or `swagger:`".into())
        }
    }
}

fn parse_fragment(text: &str) -> Result<yaml::Document, String> {
    let mut documents =
        yaml::parse::<yaml::Document>(text.trim_start_matches('\u{feff}'), Dialect::OpenApi).map_err(|error| {
            match error.line {
                Some(line) => format!("line {line} of the document: {}", error.message),
                None => error.message,
            }
        })?;
    match (documents.pop(), documents.is_empty()) {
        (Some(document), true) => Ok(document),
        (None, _) => Err("the document is empty; add its content".into()),
        _ => Err("there are several YAML documents; keep one".into()),
    }
}

/// Roughly its length as JSON.
pub fn weight(value: &Value) -> usize {
    4 + match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(weight).sum(),
        Value::Object(fields) => fields.iter().map(|(key, value)| key.len() + weight(value)).sum(),
        _ => 0,
    }
}

/// The operations have the shape of OpenAPI 3, whatever was written.
pub struct Document {
    root: Value,
    pub lines: Lines,
    at: FieldPath,
    is_swagger: bool,
    bytes_left: Cell<usize>,
}

enum Broken {
    External,
    Dangling,
    Loop,
}

impl Broken {
    fn explain(&self, target: &str) -> String {
        let problem = match self {
            Self::External => "is outside the document, and nothing is fetched; inline it with `fleetgate generate`",
            Self::Dangling => "leads to nothing in the document; correct it, or add what it names",
            Self::Loop => "leads only to more references, in a loop; define one of them",
        };
        format!("{} {problem}", quoted(target))
    }
}

impl Document {
    /// `at` is the field that holds the text.
    pub fn read(text: &str, at: FieldPath, findings: &mut Findings) -> Option<Self> {
        let yaml::Document { value: root, lines } =
            parse(text).map_or_else(|message| findings.invalid(at.clone(), message), Some)?;
        let is_swagger = root.get("swagger").is_some();
        if !is_swagger && root.get("openapi").is_none() {
            findings.warn(at.clone(), "this has neither `openapi` nor `swagger`, so it is read as OpenAPI 3.0");
        }
        let mut document = Self { root, lines, at, is_swagger, bytes_left: MAX_EXPANDED_BYTES.into() };
        document.check_references(findings);
        if is_swagger {
            swagger::upgrade(&mut document, findings)?;
        }
        Some(document)
    }

    fn check_references(&self, findings: &mut Findings) {
        for reference in references::find(&self.root, references::Context::Object) {
            let Err((broken, target)) = self.follow(&reference.target) else { continue };
            let (at, message) = (self.place_of(&reference.pointer).key("$ref"), broken.explain(target));
            match broken {
                // An operation that needs it is refused when it finds out.
                Broken::Dangling => findings.warn(at, message),
                Broken::External | Broken::Loop => findings.refuse(Reason::Invalid, at, message),
            }
        }
    }

    pub fn root(&self) -> Node<'_> {
        Node { value: &self.root, at: self.at.clone() }
    }

    /// From 3.1, a schema is plain JSON Schema.
    fn is_before_3_1(&self) -> bool {
        let version = &self.root["openapi"];
        let version = version.as_str().map_or_else(|| version.to_string(), String::from);
        !version.starts_with("3.") || version.starts_with("3.0")
    }

    pub fn place_of(&self, pointer: &str) -> FieldPath {
        place_within(&self.root(), pointer)
    }

    /// One hop: what a `$ref` names, and its pointer.
    fn target(&self, reference: &str) -> Result<(&Value, String), Broken> {
        let pointer = percent_decode_str(reference.strip_prefix('#').ok_or(Broken::External)?).decode_utf8_lossy();
        Ok((self.root.pointer(&pointer).ok_or(Broken::Dangling)?, pointer.into_owned()))
    }

    fn follow<'a>(&'a self, first: &'a str) -> Result<(&'a Value, String), (Broken, &'a str)> {
        let mut reference = first;
        for _ in 0..MAX_HOPS {
            let (value, pointer) = self.target(reference).map_err(|broken| (broken, reference))?;
            match value["$ref"].as_str() {
                Some(next) => reference = next,
                None => return Ok((value, pointer)),
            }
        }
        Err((Broken::Loop, first))
    }

    /// The node itself, or the end of its references.
    pub fn resolve<'a>(&'a self, node: Node<'a>, findings: &mut Findings) -> Option<Node<'a>> {
        let Some(reference) = node.text("$ref") else { return Some(node) };
        match self.follow(reference) {
            Ok((value, pointer)) => Some(Node { value, at: self.place_of(&pointer) }),
            Err((broken, target)) => findings.invalid(node.at.key("$ref"), broken.explain(target)),
        }
    }

    /// The same for a part that may be left out if it is broken.
    pub fn peek<'a>(&'a self, value: &'a Value) -> &'a Value {
        value["$ref"].as_str().map_or(value, |reference| self.follow(reference).map_or(&Value::Null, |(it, _)| it))
    }

    /// Counts what is made from the document. `None` once that is too much.
    pub fn spend(&self, bytes: usize, findings: &mut Findings) -> Option<()> {
        self.bytes_left.set(self.bytes_left.get().saturating_sub(bytes));
        if self.bytes_left.get() > 0 {
            return Some(());
        }
        let message = format!(
            "with references expanded, its examples and schemas pass the limit of {} MiB; mock or validate fewer \
             operations, or split the API",
            MAX_EXPANDED_BYTES >> 20
        );
        findings.invalid(self.at.clone(), message)
    }
}

/// The place that a JSON pointer leads to from `start`.
pub fn place_within(start: &Node, pointer: &str) -> FieldPath {
    let (mut value, mut at) = (start.value, start.at.clone());
    for key in pointer.split('/').skip(1).map(|segment| segment.replace("~1", "/").replace("~0", "~")) {
        (value, at) = match key.parse::<usize>() {
            Ok(index) if value.is_array() => (&value[index], at.index(index)),
            _ => (&value[&key], at.key(&key)),
        };
    }
    at
}
