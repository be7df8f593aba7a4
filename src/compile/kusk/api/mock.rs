//! Builds the responses of a mocked operation from its `responses`.

use std::collections::{HashMap, hash_map::Entry};

use serde_json::Value;

use super::{media, operation::Operation};
use crate::{
    api::Findings,
    common::text::quoted,
    compile::fields::all,
    ir::{
        Mock, MockAnswer,
        request_rules::{Syntax, essence},
    },
    openapi::{Document, Node, sample::sample},
};

const MAX_ANSWERS: usize = 500;
const MAX_MEDIA_TYPE_LEN: usize = 256;

/// A cache of the bodies that were generated from schemas, keyed by schema and media type. Many operations share the
/// same schema.
#[derive(Default)]
pub struct Samples(HashMap<(*const Value, String), String>);

struct Response {
    status: u16,
    /// The status is written as a range such as `2XX`, or as `default`.
    is_wildcard: bool,
    has_example: bool,
    answers: Vec<MockAnswer>,
}

pub fn answers(operation: &Operation, samples: &mut Samples, findings: &mut Findings) -> Option<Mock> {
    operation.document.spend(0, findings)?;
    let written = operation.node.entries("responses").filter_map(|(key, node)| Some((status_of(key)?, key, node)));
    let read = |(status, key, node): (u16, &str, _)| {
        let response = response(operation.document, status, node, samples, findings)?;
        Some((key == "default", Response { is_wildcard: key.parse::<u16>().is_err(), ..response }))
    };
    let mut responses = all(written.map(read))?;
    // If the operation also lists a successful response, `default` describes its errors.
    let has_success = responses.iter().any(|(is_default, it)| !is_default && it.status < 400);
    responses.iter_mut().filter(|(is_default, _)| *is_default && has_success).for_each(|(_, it)| it.status = 500);
    let mut responses: Vec<_> = responses.into_iter().map(|(_, response)| response).collect();
    responses.sort_by_key(|it| (it.status, it.is_wildcard));
    responses.dedup_by_key(|it| it.status);
    responses.sort_by_key(|it| (it.status / 100, !it.has_example));

    let with_status =
        |it: Response| it.answers.into_iter().map(move |answer| MockAnswer { status: it.status, ..answer });
    let mut answers: Vec<_> = responses.into_iter().flat_map(with_status).collect();
    if answers.len() > MAX_ANSWERS {
        return findings.invalid(
            operation.node.at.key("responses"),
            format!("a mock may have {MAX_ANSWERS} examples at most; remove some"),
        );
    }
    answers.extend(answers.is_empty().then(|| without_body(200)));
    Some(Mock(answers))
}

fn status_of(key: &str) -> Option<u16> {
    let status = if key == "default" { 200 } else { key.to_ascii_uppercase().replace("XX", "00").parse().ok()? };
    (200..600).contains(&status).then_some(status)
}

fn without_body(status: u16) -> MockAnswer {
    MockAnswer { status, media_type: String::new(), example: String::new(), body: String::new() }
}

fn response(
    document: &Document,
    status: u16,
    node: Node,
    samples: &mut Samples,
    findings: &mut Findings,
) -> Option<Response> {
    let node = document.resolve(node, findings)?;
    let mut response = Response { status, is_wildcard: false, has_example: false, answers: Vec::new() };
    let mut ranked = Vec::new();
    let content = node.entries("content").filter(|_| !matches!(status, 204 | 205 | 304));
    for (name, media) in content.flat_map(|(list, media)| media::types_in(list).map(move |it| (it, media.clone()))) {
        document.spend(0, findings)?;
        let media_type = concrete_type(name, &media, findings)?;
        let schema = document.peek(&media.value["schema"]);
        if let Some(broken) = media.get("schema").filter(|_| schema.is_null()) {
            document.resolve(broken, findings)?;
        }
        let written = examples(document, &media, schema, findings)?;
        let (has_example, essence) = (!written.is_empty(), essence(media_type));
        let is_json = Syntax::of(&essence) == Some(Syntax::Json);
        response.has_example |= has_example;
        let body_of = |value: &Value| {
            document.charge(media::steps(media_type, value)).map(|()| media::body(media_type, value, schema))
        };
        let mut add = |example: &str, body: String| {
            document.spend(body.len() + example.len() + media_type.len() + 128, findings)?;
            let answer = MockAnswer { status, media_type: media_type.to_owned(), example: example.to_owned(), body };
            ranked.push(((!has_example, essence != "application/json", !is_json), answer));
            Some(())
        };
        if has_example {
            written.into_iter().try_for_each(|(example, value)| add(example, body_of(value)?))?;
        } else if schema.is_null() && !is_json {
            add("", String::new())?;
        } else {
            let body = match samples.0.entry((schema, essence.clone())) {
                Entry::Occupied(known) => known.get().clone(),
                Entry::Vacant(free) => free.insert(body_of(&sample(document, schema))?).clone(),
            };
            add("", body)?;
        }
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    response.answers = ranked.into_iter().map(|(_, answer)| answer).collect();
    response.answers.extend(response.answers.is_empty().then(|| without_body(status)));
    Some(response)
}

fn concrete_type<'a>(name: &'a str, media: &Node, findings: &mut Findings) -> Option<&'a str> {
    let is_valid = name.len() <= MAX_MEDIA_TYPE_LEN && name.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic());
    match name.parse::<mime::Mime>().ok().filter(|_| is_valid) {
        Some(range) if range.subtype() == "*" && range.type_() == "text" => Some("text/plain"),
        Some(range) if range.subtype() == "*" && range.type_() != "*" && range.type_() != "application" => {
            Some("application/octet-stream")
        }
        Some(range) if range.subtype() == "*" => Some("application/json"),
        Some(_) => Some(name),
        None => findings.invalid(
            media.at.clone(),
            format!("{} is not a media type; write one such as `application/json`", quoted(name)),
        ),
    }
}

/// Returns the examples of a media type with their names, in Kusk's order of preference.
fn examples<'a>(
    document: &'a Document,
    media: &Node<'a>,
    schema: &'a Value,
    findings: &mut Findings,
) -> Option<Vec<(&'a str, &'a Value)>> {
    let unnamed = [&media.value["example"], &media.value["schema"]["example"], &schema["example"]]
        .into_iter()
        .find(|it| !it.is_null());
    let named = all(media
        .entries("examples")
        .map(|(name, it)| Some((name, document.resolve(it, findings)?.value.get("value")))))?;
    let named = named.into_iter().filter_map(|(name, value)| Some((name, value?)));
    Some(unnamed.map(|value| ("", value)).into_iter().chain(named).collect())
}
