//! Parses URL-encoded and multipart forms into the object that their schema describes.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashSet},
    convert::Infallible,
};

use axum::http::HeaderMap;
use bytes::Bytes;
use futures_util::{FutureExt, stream};
use xxhash_rust::xxh3::xxh3_64;

use super::{
    text::{Escapes, Pairs, Text},
    values::{Read, Reader},
};
use crate::{
    common::text::listed,
    ir::request_rules::{Body, Encoding, Style, Syntax, essence, media_parameters, specificity},
    json_schema::{Json, Shape, Type},
};

const MAX_FIELDS: usize = 10_000;
pub const OCTET_STREAM: &str = "application/octet-stream";

/// The fields of a form, each with its value or with the reason why it cannot be read.
pub type Fields = Vec<(String, Read)>;

/// One value of a field.
#[derive(Default)]
pub struct Part {
    content: Bytes,
    pub headers: HeaderMap,
}

impl Part {
    fn content_type(&self) -> Option<Cow<'_, str>> {
        self.headers.get("content-type").map(|value| String::from_utf8_lossy(value.as_bytes()))
    }

    fn text(&self) -> Cow<'_, str> {
        let charset = self.content_type().and_then(|it| media_parameters(&it).find(|(name, _)| name == "charset"));
        let encoding = charset.and_then(|(_, label)| encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()));
        encoding.unwrap_or(encoding_rs::UTF_8).decode_without_bom_handling(&self.content).0
    }

    /// Returns the media type to parse the part as. A client cannot choose one that the document does not name, since
    /// that would let it bypass the schema.
    fn media_type(&self, allowed: &[String]) -> Read<Option<String>> {
        match self.content_type().map(|it| essence(&it)) {
            given if allowed.is_empty() => Ok(given.filter(|it| is_json(it))),
            Some(given) if allowed.iter().any(|range| specificity(range, &given).is_some()) => Ok(Some(given)),
            // `application/octet-stream` accepts any type, because a browser sets a file's type from its name.
            Some(_) if allowed.iter().any(|it| it == OCTET_STREAM) => Ok(Some(OCTET_STREAM.to_owned())),
            Some(_) => Err(format!("must have the `content-type` {}", listed(allowed, "or")).into()),
            None => Ok(allowed.iter().find(|it| is_json(it)).or(allowed.first()).cloned()),
        }
    }
}

fn is_json(media_type: &str) -> bool {
    Syntax::of(media_type) == Some(Syntax::Json)
}

fn too_many_fields() -> String {
    format!("has more than {MAX_FIELDS} fields")
}

/// Splits a multipart body into its parts, by field name. The error completes the sentence "the body …".
pub fn parts(body: Bytes, content_type: &str) -> Result<BTreeMap<String, Vec<Part>>, String> {
    let mut count = 0;
    let reading = async {
        let boundary = multer::parse_boundary(content_type).ok()?;
        let mut multipart = multer::Multipart::new(stream::iter([Ok::<_, Infallible>(body)]), boundary);
        let mut parts = BTreeMap::<_, Vec<_>>::new();
        while let Some(field) = multipart.next_field().await.ok()? {
            count += 1;
            let (name, headers) = (field.name().filter(|_| count <= MAX_FIELDS)?.to_owned(), field.headers().clone());
            parts.entry(name).or_default().push(Part { content: field.bytes().await.ok()?, headers });
        }
        Some(parts)
    };
    // The whole body is already in memory, so the future completes at once.
    let parts = reading.now_or_never().flatten();
    parts.ok_or_else(
        || if count > MAX_FIELDS { too_many_fields() } else { "is not a well-formed multipart form".into() },
    )
}

impl<'a> Reader<'a> {
    pub fn url_encoded_form(&mut self, body: &Body, shape: &Shape<'a>, content: &[u8]) -> Read<Fields> {
        if memchr::memchr_iter(b'&', content).count() >= MAX_FIELDS {
            return Err(too_many_fields().into());
        }
        let content = String::from_utf8_lossy(content);
        let pairs = Text { raw: &content, escapes: Escapes::Form }.pairs('&');
        let (mut fields, used) = self.styled_fields(body, shape, &pairs)?;
        for (name, texts) in pairs.iter().filter(|(name, _)| !used.contains(&***name)) {
            let part = |text: &Text| Part { content: text.bytes().into_owned().into(), ..Part::default() };
            let parts: Vec<_> = texts.iter().map(part).collect();
            fields.push((name.to_string(), self.field(body, shape, name, &parts)));
        }
        Ok(fields)
    }

    pub fn multipart_form(
        &mut self,
        body: &Body,
        shape: &Shape<'a>,
        parts: &BTreeMap<String, Vec<Part>>,
    ) -> Read<Fields> {
        let texts = parts.iter().filter(|_| !body.encodings.is_empty());
        let texts: Vec<(_, Vec<_>)> =
            texts.map(|(name, parts)| (name, parts.iter().map(Part::text).collect())).collect();
        let pairs: Pairs = texts
            .iter()
            .map(|(name, texts)| ((*name).into(), texts.iter().map(|it| Text::plain(it)).collect()))
            .collect();
        let (styled, used) = self.styled_fields(body, shape, &pairs)?;
        let mut fields = Fields::new();
        for (name, value) in styled {
            // OpenAPI 3.0 ignores `style` in a multipart form, but Swagger 2.0 and OpenAPI 3.1 do not, so both readings
            // are tried.
            let unstyled = parts.get(&name).map(|parts| self.field(body, shape, &name, parts));
            let property = shape.property(&name, &mut self.checker)?;
            let value = self.choose(&property, [value].into_iter().chain(unstyled).collect());
            fields.push((name, value));
        }
        for (name, parts) in parts.iter().filter(|(name, _)| !used.contains(name.as_str())) {
            fields.push((name.clone(), self.field(body, shape, name, parts)));
        }
        Ok(fields)
    }

    /// Reads the fields that have a `style`, and returns them with the names of the pairs that they consumed.
    fn styled_fields<'p>(
        &mut self,
        body: &Body,
        form: &Shape<'a>,
        pairs: &'p Pairs,
    ) -> Read<(Fields, HashSet<&'p str>)> {
        let stem = |name: &'p str| name.split('[').next().unwrap_or(name);
        let is_deep = |name: &str| body.encodings.get(name).is_some_and(|it| it.style == Style::DeepObject);
        let (mut fields, mut used, mut declared) = (Fields::new(), HashSet::new(), HashSet::new());
        for name in pairs.keys().map(|name| &**name).filter(|_| !body.encodings.is_empty()) {
            if body.encodings.contains_key(name) || is_deep(stem(name)) {
                used.insert(name);
            }
            if used.contains(name) || form.declares(name, &mut self.checker)? {
                declared.insert(name);
            }
        }
        for (name, encoding @ Encoding { style, explodes }) in &body.encodings {
            let shape = form.property(name, &mut self.checker)?;
            let is_taken = |key: &str| key != name && declared.contains(key);
            if *explodes && *style != Style::DeepObject && shape.allows(Type::Object) {
                used.extend(self.properties_among(&shape, pairs, &is_taken)?.into_iter().map(|(name, _)| name));
            }
            let value = self.styled_pairs(name, *encoding, &shape, pairs, &is_taken).transpose();
            fields.extend(value.map(|value| (name.clone(), value)));
        }
        Ok((fields, used))
    }

    /// Reads a field by its media type. A list comes as one part for each item, or as JSON in a single part.
    fn field(&mut self, body: &Body, form: &Shape<'a>, name: &str, parts: &[Part]) -> Read {
        let shape = &form.property(name, &mut self.checker)?;
        let allowed = body.content_types.get(name).map_or(&[][..], Vec::as_slice);
        self.spend(parts.len() * (16 + allowed.len()))?;
        let mut readings = Vec::new();
        if shape.allows(Type::Array) {
            let item = shape.item(0, &self.checker)?;
            if let [part] = parts
                && part.media_type(allowed)?.map_or(item.allows(Type::Object), |it| is_json(&it))
                && !item.is_binary
                && let Ok(list @ Json::Array(_)) = self.json(&part.content)
            {
                readings.push(Ok(list));
            }
            if readings.is_empty() || item.allows(Type::Array) {
                readings.push(self.list_of(shape, parts, |reader, item, part| reader.part(item, allowed, part)));
            }
        }
        if readings.is_empty() || (parts.len() == 1 && shape.allows_other_than_array()) {
            readings.push(self.only(shape, parts, |reader, part| reader.part(shape, allowed, part)));
        }
        self.choose(shape, readings)
    }

    fn part(&mut self, shape: &Shape<'a>, allowed: &[String], part: &Part) -> Read {
        self.spend(part.content.len() / 2)?;
        let may_be_text = shape.allows(Type::String) || shape.is_untyped();
        match part.media_type(allowed)?.as_deref() {
            // Each byte becomes one character, so that the length of a file is counted in bytes.
            _ if shape.is_binary => Ok(Json::String(part.content.iter().copied().map(char::from).collect())),
            Some(json) if is_json(json) => {
                let mut readings = vec![self.json(&part.content)];
                if shape.allows(Type::String) || (may_be_text && readings[0].is_err()) {
                    readings.push(Ok(Json::String(part.text().into())));
                }
                self.choose(shape, readings)
            }
            Some(other) if other != "text/plain" && !may_be_text => Ok(Json::Opaque(xxh3_64(&part.content))),
            _ => self.scalar(shape, &part.text()),
        }
    }
}
