//! Reads and runs `RouteTest` documents, which list requests and their expected outcomes. docs/operating.md states the
//! format.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use serde::Deserialize;
use serde_json::Value;

use super::{
    Explainer,
    proto::{ExplainRequest, Explanation, Policy, policy},
};
use crate::{
    api::{
        FieldPath, FieldValidation, Findings, Lines, Location, Opaque, decode,
        yaml::{self, Dialect, Document},
    },
    common::text::{closest, listed, quoted},
    files::{FileError, Text},
};

pub const API_VERSION: &str = "fleetgate.dev/v1alpha1";
pub const KIND: &str = "RouteTest";
const NO_ROUTE: &str = "none";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RouteTest {
    api_version: String,
    kind: String,
    #[expect(dead_code, reason = "people write it out of habit")]
    metadata: Option<Opaque>,
    fleet: Option<String>,
    tests: Vec<Written>,
}

#[derive(Deserialize)]
struct Written {
    name: Option<String>,
    request: String,
    #[serde(default)]
    headers: BTreeMap<String, Value>,
    #[serde(default, rename = "clientIP")]
    client_ip: String,
    fleet: Option<String>,
    expect: Expectation,
}

#[derive(Default, PartialEq, Deserialize)]
struct Expectation {
    route: Option<String>,
    fleet: Option<String>,
    upstream: Option<String>,
    path: Option<String>,
    status: Option<u32>,
    location: Option<String>,
    auth: Option<Vec<String>>,
    guards: Option<Vec<String>>,
}

pub struct Case {
    pub name: String,
    pub place: Location,
    request: ExplainRequest,
    expectation: Expectation,
}

/// Reads the cases of every RouteTest in a file.
pub fn read(Text { file: path, content }: &Text) -> Result<Vec<Case>, Vec<FileError>> {
    let fault = |line, message| FileError { place: Location { file: path.clone(), line }, message };
    let documents: Vec<Document> =
        yaml::parse(content, Dialect::Kubectl).map_err(|it| vec![fault(it.line, it.message)])?;
    let (mut cases, mut faults) = (Vec::new(), Vec::new());
    for Document { value, lines } in documents.iter().filter(|it| is_meant_as_a_test(&it.value)) {
        let mut findings = Findings::default();
        let written = decode(value, FieldPath::default(), FieldValidation::Refuse, &mut findings);
        cases.extend(written.into_iter().flat_map(|it| compile(it, path, lines, &mut findings)));
        faults.extend(
            findings.refusals.iter().map(|it| fault(lines.of(&it.field), format!("{}: {}", it.field, it.message))),
        );
    }
    if faults.is_empty() { Ok(cases) } else { Err(faults) }
}

/// Tells whether a document looks like a RouteTest. The check is lenient, since a test that was skipped for a typo
/// would pass silently.
fn is_meant_as_a_test(document: &Value) -> bool {
    let is_like = |field: &str, wanted| document[field].as_str().is_some_and(|it| closest(it, [wanted]).is_some());
    is_like("kind", KIND)
        || (is_like("apiVersion", API_VERSION) && (document["spec"].is_null() || !document["spec"]["tests"].is_null()))
        || document["tests"][0].get("expect").is_some_and(|_| document["tests"][0]["request"].is_string())
}

fn compile(test: RouteTest, path: &Arc<Path>, lines: &Lines, findings: &mut Findings) -> Vec<Case> {
    for (field, written, wanted) in [("apiVersion", &test.api_version, API_VERSION), ("kind", &test.kind, KIND)] {
        if written != wanted {
            findings.invalid::<()>(field, format!("{} is not known; write `{wanted}`", quoted(written)));
        }
    }
    let case = |(index, written): (usize, Written)| {
        let at = FieldPath::from("tests").index(index);
        if written.expect == Expectation::default() {
            return findings
                .invalid(at.key("expect"), "this test expects nothing; add `route`, `upstream` or `status`");
        }
        if let Some(unknown) = written.expect.auth.iter().flatten().find(|it| !policy::AUTH.contains(&it.as_str())) {
            let message = format!("{} is not a kind of auth; use {}", quoted(unknown), listed(policy::AUTH, "or"));
            return findings.invalid(at.key("expect").key("auth"), message);
        }
        let guards = policy::AUTH.into_iter().chain(policy::OTHER_GUARDS);
        if let Some(unknown) =
            written.expect.guards.iter().flatten().find(|it| !guards.clone().any(|known| known == *it))
        {
            let message = format!("{} is not a kind of guard; use {}", quoted(unknown), listed(guards, "or"));
            return findings.invalid(at.key("expect").key("guards"), message);
        }
        let headers = written.headers.iter().map(|(name, value)| match value {
            Value::String(text) => Some(format!("{name}: {text}")),
            _ => findings.invalid(at.key("headers").key(name), "this is not text; put it in quotes"),
        });
        let headers = headers.collect::<Option<_>>()?;
        let asked = written.request.trim();
        let (method, url) = asked.split_once(char::is_whitespace).unwrap_or(("GET", asked));
        let fleet = written.fleet.or(test.fleet.clone()).unwrap_or_default();
        Some(Case {
            name: written.name.unwrap_or_else(|| asked.to_owned()),
            place: Location { file: path.clone(), line: lines.of(&at) },
            request: ExplainRequest {
                fleet,
                method: method.to_owned(),
                url: url.trim_start().to_owned(),
                headers,
                client_ip: written.client_ip,
            },
            expectation: written.expect,
        })
    };
    test.tests.into_iter().enumerate().filter_map(case).collect()
}

impl Case {
    /// Returns the unmet expectations, and the explanation if the request could be routed.
    pub fn run(&self, explainer: &Explainer) -> (Vec<String>, Option<Explanation>) {
        match explainer.explain(&self.request) {
            Ok(explanation) => (self.expectation.failures(&explanation), Some(explanation)),
            Err(error) => (vec![error.to_string()], None),
        }
    }
}

impl Expectation {
    fn failures(&self, seen: &Explanation) -> Vec<String> {
        let routes = seen.resource.as_ref().map_or(vec![NO_ROUTE.to_owned()], |it| {
            vec![it.to_string(), format!("{}/{}", it.namespace, it.name), it.name.clone()]
        });
        let upstreams = seen.upstreams.iter().filter_map(|it| it.upstream.as_ref()).map(|it| match it.via.as_str() {
            "" => it.address.clone(),
            site => format!("{} via {site}", it.address),
        });
        let sorted = |mut kinds: Vec<String>| {
            kinds.sort();
            kinds.dedup();
            format!("[{}]", kinds.join(", "))
        };
        let kinds = |is_wanted: fn(&Policy) -> bool| {
            sorted(seen.policies.iter().filter(|it| is_wanted(it)).map(|it| it.kind.clone()).collect())
        };
        let checks = [
            ("route", self.route.clone(), routes),
            ("fleet", self.fleet.clone(), vec![seen.fleet.clone()]),
            ("upstream", self.upstream.clone(), upstreams.collect()),
            ("path", self.path.clone(), seen.upstreams.iter().map(|it| it.path.clone()).collect()),
            (
                "status",
                self.status.map(|it| it.to_string()),
                (seen.status > 0).then(|| seen.status.to_string()).into_iter().collect(),
            ),
            (
                "location",
                self.location.clone(),
                Some(seen.location.clone()).into_iter().filter(|it| !it.is_empty()).collect(),
            ),
            ("auth", self.auth.clone().map(sorted), vec![kinds(Policy::is_auth)]),
            ("guards", self.guards.clone().map(sorted), vec![kinds(Policy::is_guard)]),
        ];
        let failure = |(field, wanted, found): (_, Option<String>, Vec<String>)| {
            let wanted = wanted.filter(|wanted| !found.contains(wanted))?;
            let found = match (field, &found[..]) {
                ("status", []) => "no status, since Envoy sends no response of its own".to_owned(),
                ("route", [whole, ..]) => quoted(whole),
                _ => listed(&found, "and"),
            };
            Some(format!("{field}: expected {}, found {found}", quoted(&wanted)))
        };
        // A request that may never reach the fleet would meet an expectation for the wrong reason.
        checks.into_iter().filter_map(failure).chain(seen.problems.iter().cloned()).collect()
    }
}
