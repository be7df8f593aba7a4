//! These tests cover what `fleetgate check` prints, and the warnings that only it gives. `tests/golden` has the
//! engine's own verdicts.

use serde_json::{Value, json};

use crate::{
    common::{manifest::*, *},
    fixtures::*,
};

#[test]
fn mistakes_are_shown_with_file_line_and_a_suggestion() {
    for (from, to, shown) in [
        ("hosts:", "host:", "a.yaml:10: spec.host: unknown field `host`; did you mean `hosts`?"),
        ("[a.test]", "a.test", "a.yaml:10: spec.hosts: expected a list, found text; put it in square brackets"),
        ("[a.test]", "[*.a.test]", "put a value that starts with `*` in quotes"),
        (
            "post: {route",
            "post: {rout",
            "a.yaml:14: spec.paths[\"/shop/\"].post.rout: unknown field `rout`; did you mean `route`?",
        ),
        (
            "kind: StaticRoute",
            "kind: StaticRoutes",
            "a.yaml:6: kind: gateway.kusk.io has no kind `StaticRoutes`; did you mean",
        ),
        ("  name: shop\n", "  namespace: shop\n", "a.yaml:7: metadata.name: this StaticRoute has no name"),
        ("---\n", "", "a.yaml:4: "),
        (
            "  name: shop\n",
            "  name: shop\n  fleet: {}\n",
            "a.yaml:9: metadata.fleet: unknown field `fleet`; indent it under `spec`",
        ),
        ("  hosts: [a.test]", "  fleet: edge.default", "write `{name: …, namespace: …}`"),
        ("post: {route: {", "route: {a: {", "spec.paths[\"/shop/\"].route: this field belongs under a method"),
    ] {
        assert_contains(&check(&CLEAN.replace(from, to)).expect(1).stdout, &[shown]);
    }
    let twice =
        offline(&[("a.yaml", CLEAN.as_bytes()), ("b.yml", CLEAN.replace("80", "81").as_bytes())], &["check", "."])
            .expect(1);
    assert_contains(&twice.stdout, &["StaticRoute default/shop", "DuplicateResource", "a.yaml:", "b.yml:", "keep one"]);
    assert_contains(&offline(&[], &["check", "absent.yaml"]).expect(1).stdout, &["absent.yaml: cannot read"]);
    assert_contains(
        &offline(&[("a.yaml", b"a: 1\nb: caf\xe9\n")], &["check", "."]).expect(1).stdout,
        &["a.yaml:2", "UTF-8"],
    );
}

#[test]
fn check_prints_the_documented_json() {
    let text =
        [fleet("a", 1, "image: envoy"), fleet("b", 2, ""), route("r", "upstream: {host: {hostname: h, port: 1}}")]
            .concat();
    let report = offline(&[("a.yaml", text.as_bytes())], &["check", ".", "a.yaml", "-o", "json"]).expect(1).json();
    let brief = |it: &Value| ["kind", "namespace", "name", "fleet", "accepted", "reason"].map(|key| it[key].clone());
    assert_eq!(
        json!(report["resources"].as_array().unwrap().iter().map(brief).collect::<Vec<_>>()),
        json!([
            ["EnvoyFleet", "default", "a", "a.default", true, "Accepted"],
            ["EnvoyFleet", "default", "b", "b.default", true, "Accepted"],
            ["StaticRoute", "default", "r", null, false, "AmbiguousFleet"],
        ])
    );
    assert_contains(report["resources"][0]["warnings"][0].as_str().unwrap(), &["spec.image", "no effect"]);
    assert_contains(report["resources"][2]["message"].as_str().unwrap(), &["spec.fleet"]);
}

#[test]
fn check_warns_of_unreachable_rules() {
    let checked = beside(&[("all.yaml", &gateway_routes())], &["check", ".", "-o", "json"]).expect(0).json();
    let warnings = |name: &str| {
        checked["resources"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()["warnings"].clone()
    };
    assert_eq!([warnings("a"), warnings("rpc"), warnings("db")], [json!([]), json!([]), json!([])]);
    assert_eq!(warnings("b").as_array().unwrap().len(), 2);
    assert_contains(
        &warnings("b").to_string(),
        &["spec.rules[0]: no request reaches", "spec.rules[1]", "`ANY ~/old/.*` of HTTPRoute default/a"],
    );
    assert_contains(&warnings("c").to_string(), &["a narrower listener"]);
    assert_contains(&warnings("d").to_string(), &["Envoy matches it as `/~me`"]);
}

#[test]
fn check_warns_of_an_entry_that_redirects_nothing() {
    let site = |name, host| route(name, &format!("hosts: ['{host}'], upstream: {}", at(1)));
    let entries = "https_redirect_hosts: [a.test, x.b.test, '*.b.test', a.tset, '*', '*.test']";
    let manifests = fleet("edge", 8080, &tls(&[], entries)) + &site("a", "a.test") + &site("b", "*.b.test");
    let report = check(&manifests).expect(0).stdout;
    assert_contains(
        &report,
        &[
            "https_redirect_hosts: `a.tset` redirects nothing",
            "`*` redirects",
            "`*.test` redirects",
            "httpsRedirect: true",
        ],
    );
    assert_eq!(report.matches("redirects nothing").count(), 3, "{report}");
}

#[test]
fn each_tunnel_field_is_refused_while_the_feature_gate_is_off() {
    let via = "{host: {hostname: 127.0.0.1, port: 1}, via: {name: a, namespace: default}}";
    let all = [
        fleet("hub", 8080, "default: true, tunnel: {acceptPort: 9443}"),
        fleet("a", 8081, "tunnel: {hub: {name: hub, namespace: default}, host: hub.test, port: 1}"),
        route("shop", &format!("fleet: {{name: hub, namespace: default}}, upstream: {via}")),
    ]
    .concat();
    let check = |flags: &[&str]| beside(&[("all.yaml", &all)], &[&["check", "all.yaml"], flags].concat());
    assert_eq!(check(&[]).expect(1).stdout.matches("--feature-gates ReverseTunnel=true").count(), 3);
    check(&["--feature-gates=ReverseTunnel=true"]).expect(0);
    assert_contains(&check(&["--feature-gates=Tunnel=true"]).expect(2).stderr, &["write `ReverseTunnel=true`"]);
}
