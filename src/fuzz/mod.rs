//! The bodies of the targets in `fuzz/`. Each panics if an invariant is broken, and libFuzzer watches time and memory.
//! The unit tests run them on the files in `fuzz/inputs/`, which hold the seeds and what fuzzing has found.

use std::{str::from_utf8, sync::Arc};

use base64::{Engine as _, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::{
    api::{
        Event, Kind, Object, Origin, read_document,
        yaml::{self, Dialect, Document},
    },
    compile::{Compiled, Platform, compile},
    engine::{Engine, Options},
    ir::{Accepts, Host, LogFormat, PathMatch, Regex, Rewrite},
    json_schema::{
        Checker, Compiler, Json,
        pattern::{Matcher, Pattern},
    },
    render::Renderer,
    validator::{
        request::{Headers, Operation, Outcome},
        scheduler::full_budget,
    },
};

/// This line separates the parts of an input.
const SEPARATOR: &str = "\n====\n";

fn object(kind: Kind, field: &str, content: Value) -> Object {
    let document =
        json!({"apiVersion": kind.api_version(), "kind": kind.as_str(), "metadata": {"name": "a"}, field: content});
    read_document(&document, Origin::default()).ok().flatten().expect("the resource has a kind and a name")
}

fn serve(objects: impl IntoIterator<Item = Object>) {
    let mut engine = Engine::new(Options::default());
    let changes = engine.apply(objects.into_iter().map(|object| Event::Put(Arc::new(object))));
    Renderer::default().update(&changes.fleets);
    assert!(engine.verdicts().all(|verdict| verdict.is_accepted() || !verdict.message().is_empty()));
}

/// The input is a file of manifests, which goes through the whole engine.
pub fn manifest(input: &[u8]) {
    let documents = yaml::parse::<Document>(&String::from_utf8_lossy(input), Dialect::Kubectl).unwrap_or_default();
    serve(documents.iter().filter_map(|it| read_document(&it.value, Origin::default()).ok()?));
}

/// The validator must accept all rules that the control plane sends.
fn validated_operations(document: &str) -> Vec<Operation> {
    let api = object(Kind::Api, "spec", json!({"spec": document}));
    let Compiled::Route(route) = compile(&api, Platform::Files) else { return Vec::new() };
    let validations = route.by_host.rules().filter_map(|rule| rule.policy.as_ref()?.validation.as_ref());
    validations
        .take(32)
        .map(|it| Operation::whole(&it.whole_rules()).expect("the validator accepts the rules"))
        .collect()
}

/// The input is an OpenAPI document.
pub fn openapi(input: &[u8]) {
    validated_operations(&String::from_utf8_lossy(input));
}

/// The input has three parts: the operation `POST /{p}`, a request's target and headers with one on each line, and the
/// request's body.
pub fn request(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let [operation, head, _] = text.splitn(3, SEPARATOR).collect::<Vec<_>>()[..] else { return };
    let body = memchr::memmem::find_iter(input, SEPARATOR).nth(1).map_or(&[][..], |at| &input[at + SEPARATOR.len()..]);
    let options = "{mocking: {enabled: true}, validation: {request: {enabled: true}}}";
    let document = format!("{{openapi: 3.1.0, x-kusk: {options}, paths: {{'/{{p}}': {{post: {operation}}}}}}}");
    let (target, headers) = head.split_once('\n').unwrap_or((head, ""));
    let headers = headers.lines().filter_map(|line| line.split_once(": ")).chain([(":path", target)]);
    let headers: Headers = headers.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    for operation in validated_operations(&document) {
        if let Ok(Outcome::NeedsBody(examination)) = operation.check_head(&headers, true, &full_budget(headers.bytes()))
        {
            _ = operation.check_body(&examination, &body.to_vec().into(), &full_budget(body.len()));
        }
    }
}

/// The input is a JSON Schema and a value. A value has faults exactly if it is invalid.
pub fn schema(input: &[u8]) {
    let Some((schema, value)) = from_utf8(input).ok().and_then(|text| text.split_once(SEPARATOR)) else { return };
    let (Ok(schema), Ok(value)) = (serde_json::from_str(schema), Json::parse(value.as_bytes())) else { return };
    let budget = full_budget(input.len());
    let Ok((schema, root)) = Compiler::new(&budget).compile(&schema) else { return };
    let mut checker = Checker::new(&schema, &budget);
    if let (Ok(is_valid), Ok(faults)) = (checker.is_valid(root, &value), checker.faults(root, &value)) {
        assert_eq!(is_valid, faults.is_empty());
    }
}

/// The input is a pattern and a text. Backtracking and the DFA, which takes over after some matches, must agree.
pub fn pattern(input: &[u8]) {
    let Some((pattern, text)) = from_utf8(input).ok().and_then(|text| text.split_once(SEPARATOR)) else { return };
    let (budget, mut matcher) = (full_budget(input.len()), Matcher::default());
    let Ok(pattern) = Pattern::new(pattern, &budget) else { return };
    let Ok(is_match) = matcher.is_match(&pattern, text, &budget) else { return };
    matcher.prefer_dfa(&pattern);
    assert_ne!(matcher.is_match(&pattern, text, &budget), Ok(!is_match));
}

/// The input is read as each of the fields that have a syntax of their own.
pub fn route_fields(input: &[u8]) {
    let Ok(text) = from_utf8(input) else { return };
    let (text, second) = text.split_once(SEPARATOR).unwrap_or((text, ""));
    _ = (text.parse::<LogFormat>(), text.parse::<Host>());
    if let Ok(regex) = text.parse::<Regex>() {
        regex_syntax::ast::parse::Parser::new().parse(&regex.respelled()).expect("an accepted regex can be read");
        _ = Rewrite::new(regex, second);
    }
    let accepts = |name: &str| match name {
        "n" => Accepts::Number,
        "e" => Accepts::OneOf(second.split(',').map(String::from).collect()),
        _ => Accepts::Anything,
    };
    if let Ok((path, names @ [_, ..])) =
        PathMatch::from_openapi(text, accepts).as_ref().map(|(path, names)| (path, &names[..]))
    {
        let groups = regex_syntax::parse(path.pattern()).expect("the validator can read a template's regex");
        assert_eq!(groups.properties().explicit_captures_len(), names.len());
    }
}

/// The input is a certificate and a key. Each is wrapped in PEM unless it is PEM already, since mutations of base64
/// would seldom reach the DER inside.
pub fn pem(input: &[u8]) {
    let (certificate, rest) = input.split_at(memchr::memmem::find(input, SEPARATOR.as_bytes()).unwrap_or(input.len()));
    let entry = |label: &str, content: &[u8]| {
        let block = format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", BASE64_STANDARD.encode(content));
        BASE64_STANDARD.encode(if content.starts_with(b"-") { content } else { block.as_bytes() })
    };
    for label in ["PRIVATE KEY", "RSA PRIVATE KEY", "EC PRIVATE KEY"] {
        let (chain, key) =
            (entry("CERTIFICATE", certificate), entry(label, rest.get(SEPARATOR.len()..).unwrap_or_default()));
        compile(
            &object(Kind::Secret, "data", json!({"tls.crt": chain, "ca.crt": chain, "tls.key": key})),
            Platform::Files,
        );
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, path::Path, thread};

    use super::*;

    #[test]
    fn no_stored_input_breaks_an_invariant() {
        let targets = [
            ("manifest", manifest as fn(&[u8])),
            ("openapi", openapi),
            ("request", request),
            ("schema", schema),
            ("pattern", pattern),
            ("route_fields", route_fields),
            ("pem", pem),
        ];
        for (name, target) in targets {
            for file in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/inputs").join(name)).unwrap() {
                let (path, runner) =
                    (file.unwrap().path(), thread::Builder::new().stack_size(crate::common::parallel::STACK_BYTES));
                let input = fs::read(&path).unwrap();
                assert!(runner.spawn(move || target(&input)).unwrap().join().is_ok(), "{}", path.display());
            }
        }
    }
}
