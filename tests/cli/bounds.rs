//! These tests check that no manifest makes `fleetgate check` take much memory.

use std::{fs, path::Path, process::Command};

use serde_json::{Value, json};

use crate::common::{manifest::*, *};

/// Runs `check` with about 600 MB of address space.
fn check_in_bounded_memory(path: &Path) -> Finished {
    run(Command::new("sh").args(["-c", r#"ulimit -v 600000 && exec "$0" check "$1""#, THIS_BUILD]).arg(path))
}

#[test]
fn input_past_the_limits_is_refused_in_bounded_memory() {
    let levels: String = (1..40).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))).collect();
    let hosts: Vec<_> = (0..20_000).map(|n| format!("h{n}")).collect();
    let inputs = [
        format!("a0: &a0 x\n{levels}"),
        "[".repeat(1 << 20),
        "#".repeat(33 << 20),
        route("wide", &format!("hosts: [{}], upstream: {{host: {{hostname: h, port: 1}}}}", hosts.join(","))),
    ];
    for input in inputs {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, input).unwrap();
        assert_contains(&check_in_bounded_memory(file.path()).expect(1).stdout, &["limit"]);
    }
}

#[test]
fn a_small_manifest_is_checked_in_bounded_memory() {
    let many = |count, item: &dyn Fn(usize) -> (String, Value)| (0..count).map(item).collect::<Value>();
    let document = |paths: Value, shared: Value| {
        let options = json!({"mocking": {"enabled": true}, "validation": {"request": {"enabled": true}}});
        api("a", &json!({"openapi": "3.0.3", "x-kusk": options, "paths": paths, "s": shared}).to_string())
    };
    let content = |schema| json!({"content": {"application/json": {"schema": schema}}});
    let mock = |response| json!({"get": {"responses": {"200": response}}});
    let patterns = |count| {
        let properties = many(count, &|n| (format!("p{n}"), json!({"pattern": format!(r"^[\p{{L}} ]{{1,100}}x{n}$")})));
        document(json!({"/": {"post": {"requestBody": content(json!({"properties": properties}))}}}), json!({}))
    };
    let fan_out = many(25, &|n| (n.to_string(), json!({"allOf": vec![json!({"$ref": format!("#/s/{}", n + 1)}); 9]})));
    let mocks =
        |schema: Value| document(many(100, &|n| (format!("/p{n}"), mock(content(schema.clone())))), fan_out.clone());
    let long = "k".repeat(1_000);
    let deep = (0..50).fold(json!(vec![json!({"$ref": "#/no"}); 10_000]), |inner, _| json!({&long: inner}));
    let aliases: String = (1..6).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))).collect();
    let copy =
        |n| format!("- {{apiVersion: gateway.kusk.io/v1alpha1, kind: API, metadata: {{name: a{n}}}, spec: *s}}\n");
    let cases = [
        (patterns(200), 0, "accepted"),
        (patterns(900), 1, "limit on patterns"),
        (mocks(json!({"$ref": "#/s/0"})), 0, "accepted"),
        (mocks(json!({"items": {"$ref": "#/s/0"}})), 1, "processing limit"),
        (
            document(
                json!({"/": mock(json!({"content": {"text/xml": {"example": {&long: vec![0; 20_000]}}}}))}),
                json!({}),
            ),
            1,
            "processing limit",
        ),
        (document(json!({"/": {"get": {}}}), deep), 1, "processing limit"),
        (api("a", &format!("a0: &a0 [x,x,x,x,x,x,x,x,x]\n{aliases}")), 1, "16 for each byte"),
        (
            format!(
                "kind: List\nx: &s {{spec: {}}}\nitems:\n{}",
                long.repeat(100),
                (0..99).map(copy).collect::<String>()
            ),
            1,
            "16 times the file's size",
        ),
    ];
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("fleet.yaml"), fleet("edge", 1, "")).unwrap();
    for (manifest, code, part) in cases {
        fs::write(directory.path().join("api.yaml"), manifest).unwrap();
        assert_contains(&check_in_bounded_memory(directory.path()).expect(code).stdout, &[part]);
    }
}

#[test]
fn references_cannot_expand_a_document_beyond_the_size_limit() {
    let operations: String =
        (0..2000).map(|n| format!("/p{n}: {{get: {{responses: {{200: {{$ref: '#/big'}}}}}}}},")).collect();
    let big = format!("{{content: {{text/plain: {{example: {}}}}}}}", "x".repeat(1 << 20));
    let document =
        format!("{{openapi: 3.0.0, x-kusk: {{mocking: {{enabled: true}}}}, big: {big}, paths: {{{operations}}}}}");
    assert_contains(
        &check(&[fleet("edge", 1, ""), api("big", &document)].concat()).expect(1).stdout,
        &["limit of 64 MiB"],
    );
}
