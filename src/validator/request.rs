//! Checks one request against its operation's rules. No message quotes a value, since it may be a credential.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use bytes::Bytes;
use regex::Regex;
use serde_json::Value;

use super::{
    form::{self, Part},
    text::{self, Escapes, Text},
    values::{Read, Reader, Unreadable},
};
use crate::{
    common::{
        budget::{Budget, Exhausted},
        text::{listed, quoted},
    },
    ir::request_rules::{
        Body, MAX_BODY_BYTES, Parameter, ParameterLocation, RequestRules, Style, Syntax, essence, media_parameters,
        specificity,
    },
    json_schema::{Checker, Compiler, Definitions, Json, MAX_FAULTS, MAX_PATTERN_STEPS, Schema, SchemaId, Shape},
};

/// This estimates the memory of a path's regex, including its caches.
const PATH_REGEX_BYTES: usize = 16 << 10;

pub enum Outcome {
    Valid,
    Refused(u16, String),
    NeedsBody(Examination),
}

pub struct Operation {
    rules: RequestRules,
    path: Option<Regex>,
    schema: Schema,
    root: SchemaId,
    /// This estimates the memory that the operation takes.
    pub bytes: usize,
}

/// The state of a request whose headers have been checked and whose body is still to come.
#[derive(Clone)]
pub struct Examination {
    faults: Vec<String>,
    /// This is the index of the entry in [`RequestRules::bodies`] that matches the request's content type.
    body: usize,
    syntax: Syntax,
    content_type: String,
}

/// The headers of a request, with the values of a repeated header joined into one.
pub struct Headers(HashMap<String, String>);

impl FromIterator<(String, String)> for Headers {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(all: I) -> Self {
        let mut joined = HashMap::<_, String>::new();
        for (name, value) in all {
            let separator = if name == "cookie" { "; " } else { "," };
            joined.entry(name).and_modify(|earlier| earlier.extend([separator, &value])).or_insert(value);
        }
        Self(joined)
    }
}

impl Headers {
    fn get(&self, name: &str) -> Option<&str> {
        // Envoy stores `Host` under its HTTP/2 name.
        self.0.get(if name == "host" { ":authority" } else { name }).map(String::as_str)
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(|(name, value)| name.len() + value.len()).sum()
    }
}

/// The control plane has already limited the patterns. The extra steps pay for warnings, which are charged too.
pub fn compile_budget(text_len: usize) -> Budget {
    Budget::new(MAX_PATTERN_STEPS + 64 * text_len)
}

impl Operation {
    /// Compiles rules that have their own `$defs`.
    #[cfg(any(test, fuzzing))]
    pub fn whole(text: &str) -> Result<Self, String> {
        Self::new(serde_json::from_str(text).map_err(|error| error.to_string())?, text.len(), None)
    }

    /// `text_len` is the length of the rules as JSON.
    pub fn new(
        mut rules: RequestRules,
        text_len: usize,
        definitions: Option<Arc<Definitions>>,
    ) -> Result<Self, String> {
        let path = (!rules.path_names.is_empty()).then(|| Regex::new(&format!("^(?:{})$", rules.path_pattern)));
        let path = path.transpose().map_err(|error| error.to_string())?;
        let (budget, written) = (compile_budget(text_len), Value::take(&mut rules.schema));
        let compiled = match definitions {
            Some(definitions) => Compiler::new(&budget).compile_with(&written, definitions),
            None => Compiler::new(&budget).compile(&written),
        };
        let (schema, root) = compiled.map_err(|it| it.message)?;
        let bytes = 2 * text_len
            + schema.bytes
            + path.as_ref().map_or(0, |_| PATH_REGEX_BYTES + 100 * rules.path_pattern.len());
        Ok(Self { rules, path, schema, root, bytes })
    }

    fn schema_of(&self, place: &str, name: &str) -> Option<SchemaId> {
        self.schema.property(self.schema.property(self.root, place)?, name)
    }

    fn check<'a>(&'a self, faults: Vec<String>, budget: &'a Budget) -> Check<'a> {
        Check { operation: self, reader: Reader { checker: Checker::new(&self.schema, budget) }, faults }
    }

    pub fn check_head(&self, headers: &Headers, may_have_body: bool, budget: &Budget) -> Result<Outcome, Exhausted> {
        let mut check = self.check(Vec::new(), budget);
        check.parameters(headers)?;
        check.check_body_headers(headers, may_have_body)
    }

    pub fn check_body(
        &self,
        examination: &Examination,
        content: &Bytes,
        budget: &Budget,
    ) -> Result<Outcome, Exhausted> {
        let mut check = self.check(examination.faults.clone(), budget);
        match content.len() {
            0 => check.no_body(),
            1..=MAX_BODY_BYTES => check.body(examination, content)?,
            _ => return Ok(too_large()),
        }
        Ok(check.into_outcome())
    }
}

struct Check<'a> {
    operation: &'a Operation,
    reader: Reader<'a>,
    faults: Vec<String>,
}

impl<'a> Check<'a> {
    fn fault(&mut self, message: impl FnOnce() -> String) {
        if self.faults.len() <= MAX_FAULTS {
            self.faults.push(message());
        }
    }

    /// Validates a value and records its faults. `subject` names the value, or the part of it at a given path, for the
    /// messages.
    fn validate(
        &mut self,
        schema: Option<SchemaId>,
        value: Read,
        subject: impl Fn(&str) -> String,
    ) -> Result<(), Exhausted> {
        match (value, schema.filter(|_| self.faults.len() <= MAX_FAULTS)) {
            (Ok(value), Some(schema)) => {
                for fault in self.reader.checker.faults(schema, &value)? {
                    self.fault(|| format!("{}: {}", subject(&fault.path), fault.message));
                }
            }
            (Ok(_), None) => {}
            (Err(Unreadable::Because(cause)), _) => self.fault(|| format!("{} {cause}", subject(""))),
            (Err(Unreadable::Exhausted), _) => return Err(Exhausted),
        }
        Ok(())
    }

    fn parameters(&mut self, headers: &Headers) -> Result<(), Exhausted> {
        let Operation { rules, path: regex, .. } = self.operation;
        let target = headers.get(":path").unwrap_or_default();
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        self.reader.spend(headers.bytes() + path.len() * rules.path_pattern.len() / 32 + 8 * rules.parameters.len())?;
        let segments = regex.as_ref().and_then(|regex| regex.captures(path));
        let may_have_plus_signs = query.contains('+') && rules.parameters.iter().any(|it| it.allows_reserved);
        let with_plus_signs = may_have_plus_signs.then(|| Text { raw: query, escapes: Escapes::Percent }.pairs('&'));
        let mut query = Text { raw: query, escapes: Escapes::Form }.pairs('&');
        let cookies = text::cookies(headers.get("cookie").unwrap_or_default());
        let mut given_empty = HashSet::new();
        for Parameter { name, .. } in
            rules.parameters.iter().filter(|it| it.may_be_empty && it.place == ParameterLocation::Query)
        {
            let Some(texts) = query.get_mut(name.as_str()) else { continue };
            texts.retain(|text| !text.raw.is_empty());
            if texts.is_empty() {
                query.remove(name.as_str());
                given_empty.insert(name);
            }
        }
        let styles: HashMap<_, _> =
            rules.parameters.iter().map(|it| ((it.place, &*it.name), it.encoding.style)).collect();

        for Parameter { name, place, encoding, is_required, allows_reserved, .. } in &rules.parameters {
            let schema = self.operation.schema_of(place.as_str(), name);
            let shape = Shape::new(schema, &self.reader.checker)?;
            let is_taken = |key: &str| {
                let stem = key.split('[').next().unwrap_or(key);
                (key != name && styles.contains_key(&(*place, key)))
                    || styles.get(&(*place, stem)) == Some(&Style::DeepObject)
            };
            let value = match place {
                ParameterLocation::Path | ParameterLocation::Header => {
                    let segment = || segments.as_ref()?.get(rules.path_names.iter().position(|it| it == name)? + 1);
                    let text = match place {
                        ParameterLocation::Path => {
                            segment().map(|it| Text { raw: it.as_str(), escapes: Escapes::Percent })
                        }
                        _ => headers.get(name).map(Text::plain),
                    };
                    text.map(|text| self.reader.styled_text(name, *encoding, &shape, text)).transpose()
                }
                ParameterLocation::Query => {
                    let all = [&query].into_iter().chain(with_plus_signs.iter().filter(|_| *allows_reserved));
                    let read = |pairs| self.reader.styled_pairs(name, *encoding, &shape, pairs, &is_taken).transpose();
                    let readings: Option<Vec<_>> = all.map(read).collect();
                    readings.map(|readings| self.reader.choose(&shape, readings)).transpose()
                }
                ParameterLocation::Cookie => self.reader.styled_pairs(name, *encoding, &shape, &cookies, &is_taken),
            };
            let is_needed = *place == ParameterLocation::Path
                || (*is_required && !(*place == ParameterLocation::Query && given_empty.contains(name)));
            if let Some(value) = value.transpose().or_else(|| is_needed.then(|| Err("is required".into()))) {
                self.validate(schema, value, |path| format!("{} parameter {}", place.as_str(), full_name(name, path)))?;
            }
        }
        Ok(())
    }

    fn no_body(&mut self) {
        if self.operation.rules.is_body_required {
            self.fault(|| "the body is required".to_owned());
        }
    }

    fn check_body_headers(mut self, headers: &Headers, may_have_body: bool) -> Result<Outcome, Exhausted> {
        let bodies = &self.operation.rules.bodies;
        let length = headers.get("content-length").and_then(|text| text.parse::<usize>().ok());
        if !may_have_body || length == Some(0) {
            // A HEAD request may have matched the route of a GET operation, whose required body does not apply to it.
            if headers.get(":method") != Some("HEAD") {
                self.no_body();
            }
            return Ok(self.into_outcome());
        }
        // RFC 9110, section 8.3, gives this default.
        let content_type = headers.get("content-type").unwrap_or(form::OCTET_STREAM);
        self.reader.spend(bodies.iter().map(|it| 2 + it.parameters.len()).sum())?;
        let Some(body) = closest_body(bodies, content_type) else {
            if !bodies.is_empty() {
                self.fault(|| format!("header `content-type` must be {}", listed(bodies.iter().map(Body::key), "or")));
            }
            return Ok(self.into_outcome());
        };
        let has_schema = self.operation.schema_of("body", &bodies[body].key()).is_some();
        let Some(syntax) = Syntax::of(&essence(content_type)).filter(|_| has_schema) else {
            return Ok(self.into_outcome());
        };
        if length.is_some_and(|length| length > MAX_BODY_BYTES) {
            return Ok(too_large());
        }
        if headers.get("content-encoding").is_some_and(|coding| !coding.eq_ignore_ascii_case("identity")) {
            self.fault(|| "a compressed body cannot be checked; send it without `content-encoding`".to_owned());
            return Ok(self.into_outcome());
        }
        Ok(Outcome::NeedsBody(Examination { faults: self.faults, body, syntax, content_type: content_type.to_owned() }))
    }

    fn body(&mut self, examination: &Examination, content: &Bytes) -> Result<(), Exhausted> {
        let body = &self.operation.rules.bodies[examination.body];
        let schema = self.operation.schema_of("body", &body.key());
        let value = match examination.syntax {
            Syntax::Json => self.reader.json(content),
            _ => self.form(body, schema, examination, content),
        };
        let subject =
            |path: &str| if path.is_empty() { "the body".to_owned() } else { format!("body field {}", quoted(path)) };
        self.validate(schema, value, subject)
    }

    fn form(&mut self, body: &Body, schema: Option<SchemaId>, examination: &Examination, content: &Bytes) -> Read {
        self.reader.spend(2 * content.len())?;
        let shape = Shape::new(schema, &self.reader.checker)?;
        let fields = if examination.syntax == Syntax::Multipart {
            let parts = form::parts(content.clone(), &examination.content_type)?;
            self.part_headers(body, &parts)?;
            self.reader.multipart_form(body, &shape, &parts)?
        } else {
            self.reader.url_encoded_form(body, &shape, content)?
        };
        let mut values = Vec::new();
        for (name, value) in fields {
            // A field that cannot be read is reported once. It gets a placeholder, so that it is not also reported as
            // missing.
            let value = value.or_else(|cause| {
                self.validate(None, Err(cause), |_| format!("body field {}", quoted(&name))).map(|()| Json::Opaque(0))
            })?;
            values.push((name.into(), value));
        }
        Ok(Json::object(values).ok_or("has a field twice")?)
    }

    fn part_headers(&mut self, body: &Body, parts: &BTreeMap<String, Vec<Part>>) -> Result<(), Exhausted> {
        for (field, parts) in parts {
            for Parameter { name, encoding, is_required, .. } in body.part_headers.get(field).into_iter().flatten() {
                let key = body.part_key(field, name);
                let schema = self.operation.schema_of("part", &key);
                let shape = Shape::new(schema, &self.reader.checker)?;
                for part in parts {
                    self.reader.spend(8 + key.len() / 16)?;
                    let given: Vec<_> =
                        part.headers.get_all(name).iter().map(|it| String::from_utf8_lossy(it.as_bytes())).collect();
                    let value = match given.is_empty() {
                        true if *is_required => Err("is required".into()),
                        true => continue,
                        false => self.reader.styled_text(name, *encoding, &shape, Text::plain(&given.join(","))),
                    };
                    self.validate(schema, value, |path| {
                        format!("header {} of body field {}", full_name(name, path), quoted(field))
                    })?;
                }
            }
        }
        Ok(())
    }

    fn into_outcome(mut self) -> Outcome {
        if self.faults.len() > MAX_FAULTS {
            self.faults[MAX_FAULTS] = "and more".to_owned();
        }
        if self.faults.is_empty() { Outcome::Valid } else { Outcome::Refused(400, self.faults.join("; ")) }
    }
}

/// Returns the index of the body that best matches `content_type`. The most specific media range wins. Within a range,
/// a body whose media type parameters all match is preferred to the range's first body, which has none.
fn closest_body(bodies: &[Body], content_type: &str) -> Option<usize> {
    let (essence, given): (_, HashSet<_>) = (essence(content_type), media_parameters(content_type).collect());
    let fitting = bodies.iter().enumerate().filter(|(_, body)| body.parameters.iter().all(|it| given.contains(it)));
    let ranked =
        fitting.filter_map(|(index, it)| Some((specificity(&it.media_type, &essence)?, it.parameters.len(), index)));
    ranked.max().map(|(.., index)| index)
}

fn full_name(name: &str, path: &str) -> String {
    if path.is_empty() { quoted(name) } else { quoted(&format!("{name}.{path}")) }
}

fn too_large() -> Outcome {
    Outcome::Refused(413, format!("the body is larger than the limit of {MAX_BODY_BYTES} bytes"))
}
