//! Measures what a large OpenAPI document costs to compile, and what validation adds to a request.

use std::{fs, time::Instant};

use crate::{
    harness::{
        Backend, Gate, Protocol, fleetgate,
        http::{agent, request_with},
        manifest, run as run_command,
    },
    measure::Samples,
};

const OPERATIONS: usize = 1_000;
const COMPILES: usize = 10;
const REQUESTS: usize = 5_000;

/// Returns a document in which each resource has four operations and its own schema, and all resources share one more
/// schema.
fn document(options: &str, operations: usize) -> String {
    let mut text = format!("openapi: 3.0.3\ninfo: {{title: t, version: '1'}}\nx-kusk: {{{options}}}\npaths:\n");
    let mut schemas =
        "components:\n  schemas:\n    Owner: {type: object, properties: {mail: {type: string, format: email}}}\n"
            .to_owned();
    for n in 0..operations / 4 {
        let content = format!("{{application/json: {{schema: {{$ref: '#/components/schemas/S{n}'}}}}}}");
        let rest = format!(
            "summary: An operation\n      responses:\n        200: {{description: ok, content: {content}}}\n        404: {{description: none}}"
        );
        let read = format!(
            "    get:\n      parameters: [{{name: limit, in: query, schema: {{type: integer, maximum: 100}}}}]\n      {rest}\n"
        );
        let write = format!("    post:\n      requestBody: {{required: true, content: {content}}}\n      {rest}\n");
        text += &format!(
            "  /r{n}:\n{read}{write}  /r{n}/{{id}}:\n    parameters: [{{name: id, in: path, schema: {{type: integer}}}}]\n{read}{write}"
        );
        schemas += &format!(
            "    S{n}:\n      type: object\n      required: [name]\n      properties:\n        name: {{type: string, pattern: '^[a-z]+$'}}\n        \
             tags: {{type: array, items: {{type: string}}}}\n        owner: {{$ref: '#/components/schemas/Owner'}}\n"
        );
    }
    text + &schemas
}

pub fn run() {
    let backend = Backend::start("a");
    let proxied = format!("upstream: {}", backend.upstream());
    let validated = format!("{proxied}, validation: {{request: {{enabled: true}}}}");
    for (what, options) in
        [("proxied", &proxied), ("mocked and validated", &format!("{validated}, mocking: {{enabled: true}}"))]
    {
        let (file, document) = (tempfile::NamedTempFile::new().unwrap(), document(options, OPERATIONS));
        fs::write(&file, manifest::fleet("edge", 1, "") + &manifest::api("big", &document)).unwrap();
        let mut times = Samples::default();
        for _ in 0..COMPILES {
            let start = Instant::now();
            run_command(fleetgate(&["check"]).arg(file.path())).expect(0);
            times.add(start.elapsed());
        }
        println!("`check` of {OPERATIONS} operations in {} kB, {what}: {times}", document.len() / 1000);
    }

    let on_host = |host, options| manifest::api(host, &document(&format!("hosts: [{host}], {options}"), 4));
    let (_gate, envoy) =
        Gate::with_envoy(Protocol::Delta, &(on_host("plain", &proxied) + &on_host("validated", &validated)));
    let (agent, url) = (agent(1), format!("http://127.0.0.1:{}/r0/7?limit=5", envoy.port));
    let body =
        serde_json::json!({"name": "rex", "tags": vec!["a-tag"; 120], "owner": {"mail": "a@b.test"}}).to_string();
    let get = |host: &str| request_with(&agent, "GET", &url, &[("host", host)]).status;
    let post = |host: &str| {
        let mut answer = agent.post(&url).header("host", host).content_type("application/json").send(&body).unwrap();
        answer.body_mut().read_to_vec().map(|_| answer.status().as_u16()).unwrap()
    };
    for (what, send) in
        [("GET with two parameters", &get as &dyn Fn(&str) -> u16), ("POST with 1 kB of JSON too", &post)]
    {
        let mut times = [Samples::default(), Samples::default()];
        for (host, index) in [("plain", 0), ("validated", 1)].repeat(REQUESTS) {
            let start = Instant::now();
            assert_eq!(send(host), 200);
            times[index].add(start.elapsed());
        }
        let [p50, p99] = [0.5, 0.99].map(|share| times.each_ref().map(|it| it.percentile(share)));
        println!(
            "{what}: p50 {:.2} ms plain, {:.2} ms validated => +{:.2} ms; p99 {:.2} and {:.2} ms (n={REQUESTS})",
            p50[0],
            p50[1],
            p50[1] - p50[0],
            p99[0],
            p99[1]
        );
    }
}
