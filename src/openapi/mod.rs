//! OpenAPI documents. Nothing is checked that routing, mocking or validation does not need.

pub mod bundle;
mod limits;
pub mod overlay;
pub mod publish;
mod read_only;
mod references;
pub mod sample;
pub mod schema;
mod swagger;
mod translate;

use percent_encoding::percent_decode_str;
use serde_json::Value;

use self::limits::{Limits, MAX_EXPANDED_BYTES, steps_to_copy};
pub use self::limits::{steps_to_read, weight};
use crate::{
    resources::{
        FieldPath, Findings, Lines, Reason,
        yaml::{self, Dialect},
    },
    text::quoted,
};

pub const METHODS: [&str; 8] = ["get", "put", "post", "delete", "options", "head", "patch", "trace"];

const MAX_HOPS: usize = 64;
/// A message shows less of a key than this, and every place below a key holds a copy of it.
const MAX_KEY_BYTES_IN_PLACE: usize = 160;

/// A value, and where it stands in the resource.
#[derive(Clone)]
pub struct Node<'a> {
    pub value: &'a Value,
    pub at: FieldPath,
}

impl<'a> Node<'a> {
    /// `None` if it is absent or null.
    pub fn get(&self, key: &str) -> Option<Self> {
        Some(Self { value: self.value.get(key).filter(|value| !value.is_null())?, at: below(&self.at, key) })
    }

    /// Of the mapping under `key`, sorted.
    pub fn entries(&self, key: &str) -> impl Iterator<Item = (&'a str, Self)> + use<'a> {
        let (entries, at) = (self.value.get(key).and_then(Value::as_object), self.at.key(key));
        entries.into_iter().flatten().map(move |(key, value)| (key.as_str(), Self { value, at: below(&at, key) }))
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

fn below(at: &FieldPath, key: &str) -> FieldPath {
    at.key(&key[..key.floor_char_boundary(MAX_KEY_BYTES_IN_PLACE)])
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

/// The operations have the shape of OpenAPI 3, whatever was written.
pub struct Document {
    root: Value,
    pub lines: Lines,
    at: FieldPath,
    is_swagger: bool,
    /// From 3.1, a schema is plain JSON Schema.
    is_before_3_1: bool,
    limits: Limits,
}

enum Broken {
    External,
    Dangling,
    Loop,
    TooMuchWork,
}

impl Broken {
    fn explain(&self, target: &str) -> String {
        let problem = match self {
            Self::External => "is outside the document, and nothing is fetched; inline it with `fleetgate generate`",
            Self::Dangling => "leads to nothing in the document; correct it, or add what it names",
            Self::Loop => "leads only to more references, in a loop; define one of them",
            Self::TooMuchWork => "was not followed, since the document has passed a limit",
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
        let version = root["openapi"].as_str().map_or_else(|| root["openapi"].to_string(), String::from);
        let is_before_3_1 = !version.starts_with("3.") || version.starts_with("3.0");
        let mut document = Self { root, lines, at, is_swagger, is_before_3_1, limits: Limits::new(text.len()) };
        document.check_references(findings);
        let upgraded = if is_swagger { swagger::upgrade(&mut document, findings) } else { Some(()) };
        document.require_within_limit(findings).and(upgraded).map(|()| document)
    }

    fn check_references(&self, findings: &mut Findings) {
        references::visit(&self.root, references::Context::Object, &mut |pointer, reference, _| {
            let Err((broken, target)) = self.follow(reference) else { return };
            if self.charge_with_findings(steps_for_pointer(pointer), findings).is_none() {
                return;
            }
            let (at, message) = (self.place_of(pointer).key("$ref"), broken.explain(target));
            match broken {
                // An operation that needs it is refused when it finds out.
                Broken::Dangling => findings.warn(at, message),
                _ => findings.refuse(Reason::Invalid, at, message),
            }
        })
    }

    pub fn root(&self) -> Node<'_> {
        Node { value: &self.root, at: self.at.clone() }
    }

    /// OpenAPI 3.0 has consumers ignore the body of a method for which HTTP defines none.
    pub fn ignores_body_of(&self, method: &str) -> bool {
        self.is_before_3_1 && !self.is_swagger && !matches!(method, "post" | "put" | "patch")
    }

    pub fn place_of(&self, pointer: &str) -> FieldPath {
        place_within(&self.root(), pointer)
    }

    /// One hop: what a `$ref` names, and its pointer.
    fn target(&self, reference: &str) -> Result<(&Value, String), Broken> {
        self.charge(steps_for_pointer(reference)).ok_or(Broken::TooMuchWork)?;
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
        self.charge_with_findings(4, findings)?;
        let Some(reference) = node.text("$ref") else { return Some(node) };
        match self.follow(reference) {
            Ok((value, pointer)) => {
                // The caller goes through the target once for each reference to it.
                self.charge(2 * steps_to_read(value) + steps_for_pointer(&pointer))?;
                Some(Node { value, at: self.place_of(&pointer) })
            }
            Err((broken, target)) => findings.invalid(node.at.key("$ref"), broken.explain(target)),
        }
    }

    /// The same for a part that may be left out if it is broken.
    pub fn peek<'a>(&'a self, value: &'a Value) -> &'a Value {
        value["$ref"].as_str().map_or(value, |reference| self.follow(reference).map_or(&Value::Null, |(it, _)| it))
    }
}

fn steps_for_pointer(pointer: &str) -> usize {
    2 + pointer.len() / 8
}

/// The place that a JSON pointer leads to from `start`.
pub fn place_within(start: &Node, pointer: &str) -> FieldPath {
    let (mut value, mut at) = (start.value, start.at.clone());
    for key in pointer
        .split('/')
        .skip(1)
        .take(2 * yaml::MAX_DEPTH)
        .map(|segment| segment.replace("~1", "/").replace("~0", "~"))
    {
        (value, at) = match key.parse::<usize>() {
            Ok(index) if value.is_array() => (&value[index], at.index(index)),
            _ => (&value[&key], below(&at, &key)),
        };
    }
    at
}
