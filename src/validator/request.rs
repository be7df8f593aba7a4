//! Holds one request to its operation's rules. No message quotes a value, since it may be a credential.

use std::sync::Arc;

use percent_encoding::percent_decode_str;
use regex::Regex;
use serde_json::{Value, json};

use super::{
    body::{self, Content},
    parameters::{self, Pairs, Shape},
};
use crate::{
    json_schema::Checker,
    model::request_rules::{Parameter, Place, RequestRules, Syntax, essence},
    text::{listed, quoted},
};

/// Envoy's buffer holds no more, and answers 413 by itself if the length was not announced.
const MAX_BODY_BYTES: usize = 1 << 20;
const MAX_FAULTS: usize = 100;

pub enum Outcome {
    Valid,
    Refused(u16, String),
    NeedsBody(Examination),
}

pub struct Operation {
    rules: RequestRules,
    path: Regex,
    checker: Checker,
}

/// A request whose head has been read.
pub struct Examination {
    operation: Arc<Operation>,
    /// In the shape that the schema describes.
    values: Value,
    faults: Vec<String>,
    /// Which of the rules' bodies it has, in what syntax, and its `Content-Type`.
    body: Option<(usize, Syntax, String)>,
}

fn joined(headers: &[(String, String)], name: &str, separator: &str) -> Option<String> {
    let values: Vec<_> = headers.iter().filter(|(key, _)| key == name).map(|(_, value)| value.as_str()).collect();
    (!values.is_empty()).then(|| values.join(separator))
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

impl Operation {
    pub fn new(rules: &str) -> Result<Self, String> {
        let rules: RequestRules = serde_json::from_str(rules).map_err(|error| error.to_string())?;
        let path = Regex::new(&format!("^(?:{})$", rules.path_pattern)).map_err(|error| error.to_string())?;
        let checker = Checker::new(&rules.schema).map_err(|unusable| unusable.problem)?;
        Ok(Self { rules, path, checker })
    }

    fn shape(&self, place: &str, name: &str) -> Shape<'_> {
        Shape::new(&self.rules.schema, [&self.rules.schema["properties"][place]["properties"][name]])
    }

    pub fn examine_head(self: Arc<Self>, headers: &[(String, String)], may_have_body: bool) -> Outcome {
        let mut examination =
            Examination { operation: self.clone(), values: json!({}), faults: Vec::new(), body: None };
        let target = joined(headers, ":path", "").unwrap_or_default();
        let (path, query) = target.split_once('?').unwrap_or((&target, ""));
        let query: Pairs = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        let cookies = joined(headers, "cookie", ";").unwrap_or_default();
        let cookies = cookies.split(';').filter_map(|cookie| cookie.trim().split_once('='));
        let cookies: Pairs =
            cookies.map(|(name, value)| (name.trim().to_owned(), decoded(value.trim().trim_matches('"')))).collect();
        let segments = self.path.captures(path);

        for parameter @ Parameter { name, place, encoding, .. } in &self.rules.parameters {
            let shape = self.shape(place.as_str(), name);
            let from_text = |text: Option<String>| {
                text.map(|text| parameters::from_text(name, *encoding, &shape, &text)).transpose()
            };
            let from_pairs = |pairs: &Pairs| {
                let is_anothers = |key: &str| {
                    self.rules.parameters.iter().any(|it| it.place == *place && it.name == key && key != name)
                };
                let is_wanted = |(key, value): &&(String, String)| {
                    !(is_anothers(key) || (parameter.may_be_empty && value.is_empty()))
                };
                parameters::from_pairs(
                    name,
                    *encoding,
                    &shape,
                    &pairs.iter().filter(is_wanted).cloned().collect::<Pairs>(),
                )
            };
            let value = match place {
                Place::Path => {
                    let group = self.rules.path_names.iter().position(|it| it == name).map(|index| index + 1);
                    from_text(group.and_then(|group| segments.as_ref()?.get(group)).map(|it| decoded(it.as_str())))
                }
                Place::Header => from_text(joined(headers, name, ",")),
                Place::Query => from_pairs(&query),
                Place::Cookie => from_pairs(&cookies),
            };
            let is_given_empty = || *place == Place::Query && query.iter().any(|(key, _)| key == name);
            let mut fault = |problem: &str| {
                examination.faults.push(format!("{} parameter {} {problem}", place.as_str(), quoted(name)))
            };
            match value {
                Ok(Some(value)) => examination.values[place.as_str()][name] = value,
                Ok(None) if (parameter.is_required || *place == Place::Path) && !is_given_empty() => {
                    fault("is required")
                }
                Ok(None) => {}
                Err(problem) => fault(problem),
            }
        }
        examination.consider_body(headers, may_have_body)
    }
}

impl Examination {
    fn consider_body(mut self, headers: &[(String, String)], may_have_body: bool) -> Outcome {
        let operation = self.operation.clone();
        let RequestRules { bodies, schema, .. } = &operation.rules;
        let length = joined(headers, "content-length", ",").and_then(|text| text.parse::<usize>().ok());
        if !may_have_body || length == Some(0) {
            return self.finish(Content::Whole(Vec::new()));
        }
        let content_type = joined(headers, "content-type", ",").unwrap_or_default();
        let essence = essence(&content_type);
        let ranges =
            [essence.clone(), format!("{}/*", essence.split('/').next().unwrap_or_default()), "*/*".to_owned()];
        let Some(index) = ranges.iter().find_map(|range| bodies.iter().position(|body| body.media_type == *range))
        else {
            if !bodies.is_empty() {
                self.faults.push(format!(
                    "header `content-type` must be {}",
                    listed(bodies.iter().map(|it| &it.media_type), "or")
                ));
            }
            return self.conclude();
        };
        let has_schema = !schema["properties"]["body"]["properties"][&bodies[index].media_type].is_null();
        let Some(syntax) = Syntax::of(&essence).filter(|_| has_schema) else { return self.conclude() };
        if length.is_some_and(|length| length > MAX_BODY_BYTES) {
            return too_large();
        }
        if joined(headers, "content-encoding", ",").is_some_and(|coding| !coding.eq_ignore_ascii_case("identity")) {
            self.faults.push("a compressed body cannot be checked; send it without `content-encoding`".to_owned());
            return self.conclude();
        }
        self.body = Some((index, syntax, content_type));
        Outcome::NeedsBody(self)
    }

    pub async fn split(&self, body: Vec<u8>) -> Content {
        match &self.body {
            Some((_, Syntax::Multipart, content_type)) if !body.is_empty() => body::parts(body, content_type).await,
            _ => Content::Whole(body),
        }
    }

    pub fn finish(mut self, content: Content) -> Outcome {
        if content.len() > MAX_BODY_BYTES {
            return too_large();
        }
        let operation = self.operation.clone();
        match self.body.take().filter(|_| content.len() > 0) {
            Some((index, syntax, _)) => {
                let body = &operation.rules.bodies[index];
                match content.read(syntax, body, &operation.shape("body", &body.media_type), &mut self.faults) {
                    Ok(value) => self.values["body"][&body.media_type] = value,
                    Err(problem) => self.faults.push(format!("the body {problem}")),
                }
            }
            None if operation.rules.is_body_required => self.faults.push("the body is required".to_owned()),
            None => {}
        }
        self.conclude()
    }

    fn conclude(mut self) -> Outcome {
        match self.operation.checker.faults(&self.values) {
            Some(found) => {
                self.faults.extend(found.iter().map(|(pointer, message)| format!("{}: {message}", field_name(pointer))))
            }
            None => self.faults.push("the request is too deeply nested, or too complex, to be checked".to_owned()),
        }
        if let more @ 1.. = self.faults.len().saturating_sub(MAX_FAULTS) {
            self.faults.truncate(MAX_FAULTS);
            self.faults.push(format!("and {more} more"));
        }
        if self.faults.is_empty() { Outcome::Valid } else { Outcome::Refused(400, self.faults.join("; ")) }
    }
}

fn too_large() -> Outcome {
    Outcome::Refused(413, format!("the body is larger than the limit of {MAX_BODY_BYTES} bytes"))
}

fn field_name(pointer: &str) -> String {
    let segments: Vec<_> = pointer.split('/').skip(1).map(|it| it.replace("~1", "/").replace("~0", "~")).collect();
    match &segments[..] {
        [place, _, path @ ..] if place == "body" && !path.is_empty() => {
            format!("body field {}", quoted(&path.join(".")))
        }
        [place, path @ ..] if place != "body" => format!("{place} parameter {}", quoted(&path.join("."))),
        _ => "the body".to_owned(),
    }
}
