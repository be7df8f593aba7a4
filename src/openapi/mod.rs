//! Reads OpenAPI documents. Only the parts that routing, mocking or validation need are checked.

pub mod bundle;
mod document;
mod limits;
mod node;
pub mod overlay;
pub mod publish;
mod read_only;
mod references;
pub mod sample;
pub mod schema;
mod swagger;
mod translate;

use self::limits::{Limits, MAX_EXPANDED_BYTES, steps_to_copy};
pub use self::{
    document::Document,
    limits::{steps_to_read, weight},
    node::{METHODS, Node, entries, items},
};
use crate::api::{
    FieldPath, Findings,
    yaml::{self, Dialect},
};

/// Parses text that holds one YAML or JSON mapping. The error states the cause and the remedy.
pub fn parse(text: &str) -> Result<yaml::Document, String> {
    match parse_fragment(text)? {
        document if document.value.is_object() => Ok(document),
        _ => {
            Err("this text is not an OpenAPI document; give its content, which starts with `openapi:` or `swagger:`"
                .into())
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

impl Document {
    /// Parses a document, checks its references and upgrades it from Swagger 2.0. `at` is the field that holds the
    /// text.
    pub fn read(text: &str, at: FieldPath, findings: &mut Findings) -> Option<Self> {
        let yaml::Document { value: root, lines } =
            parse(text).map_or_else(|message| findings.invalid(at.clone(), message), Some)?;
        let is_swagger = root.get("swagger").is_some();
        if !is_swagger && root.get("openapi").is_none() {
            findings.warn(at.clone(), "the document has neither `openapi` nor `swagger`, so it is read as OpenAPI 3.0");
        }
        let version = root["openapi"].as_str().map_or_else(|| root["openapi"].to_string(), String::from);
        let is_before_3_1 = !version.starts_with("3.") || version.starts_with("3.0");
        let mut document = Self { root, lines, at, is_swagger, is_before_3_1, limits: Limits::new(text.len()) };
        document.check_references(findings);
        let upgraded = if is_swagger { swagger::upgrade(&mut document, findings) } else { Some(()) };
        document.require_within_limit(findings).and(upgraded).map(|()| document)
    }
}
