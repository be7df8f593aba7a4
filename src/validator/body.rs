//! A request's body as the value that its schema describes.

use std::{collections::BTreeMap, convert::Infallible};

use futures_util::stream;
use serde_json::{Map, Value};

use super::parameters::{self, Pairs, Shape};
use crate::{
    model::request_rules::{Body, Encoding, Style, Syntax},
    text::quoted,
};

const MAX_FIELDS: usize = 10_000;

pub enum Content {
    Whole(Vec<u8>),
    /// Of a multipart body, with its length. `None` if it is malformed.
    Parts(Option<Pairs>, usize),
}

pub async fn parts(body: Vec<u8>, content_type: &str) -> Content {
    let len = body.len();
    let reading = async {
        let boundary = multer::parse_boundary(content_type).ok()?;
        let mut multipart = multer::Multipart::new(stream::iter([Ok::<_, Infallible>(body)]), boundary);
        let mut pairs = Pairs::new();
        while let Some(field) = multipart.next_field().await.ok()? {
            let name = field.name()?.to_owned();
            pairs.push((name, String::from_utf8_lossy(&field.bytes().await.ok()?).into_owned()));
        }
        Some(pairs)
    };
    Content::Parts(reading.await, len)
}

impl Content {
    pub fn len(&self) -> usize {
        match self {
            Self::Whole(bytes) => bytes.len(),
            Self::Parts(_, len) => *len,
        }
    }

    /// The error completes "the body …". A fault of one field goes to `faults`.
    pub fn read(self, syntax: Syntax, body: &Body, shape: &Shape, faults: &mut Vec<String>) -> Result<Value, String> {
        let pairs: Pairs = match self {
            Self::Whole(bytes) if syntax == Syntax::Json => {
                let value = serde_json::from_slice(&bytes).map_err(|error| format!("is not JSON: {error}"))?;
                // A backend might take the one that was not checked.
                return if written_keys(&bytes) == keys(&value) {
                    Ok(value)
                } else {
                    Err("has a key twice in one object".to_owned())
                };
            }
            Self::Whole(bytes) => form_urlencoded::parse(&bytes).into_owned().take(MAX_FIELDS + 1).collect(),
            Self::Parts(pairs, _) => pairs.ok_or("is not a well-formed multipart form")?,
        };
        if pairs.len() > MAX_FIELDS {
            return Err(format!("has more than {MAX_FIELDS} fields"));
        }
        let mut by_field = BTreeMap::<String, Pairs>::new();
        for pair in pairs {
            let stem = pair
                .0
                .split('[')
                .next()
                .filter(|stem| body.encodings.get(*stem).is_some_and(|it| it.style == Style::DeepObject));
            by_field.entry(stem.unwrap_or(&pair.0).to_owned()).or_default().push(pair);
        }
        let mut form = Map::new();
        for (name, pairs) in by_field {
            let shape = shape.property(&name);
            let usual = if shape.is_object() {
                Encoding { style: Style::Json, explodes: false }
            } else {
                Encoding { style: Style::Form, explodes: true }
            };
            match parameters::from_pairs(&name, body.encodings.get(&name).copied().unwrap_or(usual), &shape, &pairs) {
                Ok(value) => form.extend(value.map(|value| (name, value))),
                Err(problem) => faults.push(format!("body field {} {problem}", quoted(&name))),
            }
        }
        Ok(form.into())
    }
}

/// In well-formed JSON, each colon outside a string follows a key.
fn written_keys(json: &[u8]) -> usize {
    let (mut count, mut is_in_string, mut bytes) = (0, false, json.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => is_in_string = !is_in_string,
            b':' if !is_in_string => count += 1,
            _ => {}
        }
    }
    count
}

fn keys(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.iter().map(keys).sum(),
        Value::Object(fields) => fields.len() + fields.values().map(keys).sum::<usize>(),
        _ => 0,
    }
}
