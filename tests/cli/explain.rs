//! These tests cover the details that `explain` reports. `tests/e2e/operating/agreement.rs` compares the outcomes with
//! Envoy's.

use serde_json::{Value, json};

use crate::{
    common::{manifest::*, *},
    fixtures::*,
};

fn explain(manifests: &str, words: &str) -> Finished {
    beside(&[("all.yaml", manifests)], &[&["explain", "all.yaml"], &words.split(' ').collect::<Vec<_>>()[..]].concat())
}

fn shop() -> String {
    let paths = format!("/: {{any: {}}}, /cart/: {{get: {}}}, /cart/items: {{get: {}}}", to(1), to(2), to(3));
    let rival = format!("hosts: [shop.test], paths: {{/cart/items: {{get: {}}}}}", to(4));
    [
        fleet("edge", 8080, "domains: [test]"),
        fleet("inner", 8081, ""),
        route("a-shop", &format!("hosts: [shop.test], auth: {JWT}, paths: {{{paths}}}")),
        route("b-rival", &rival),
        route("docs", &format!("hosts: [docs.test], paths: {{/v1/: {{get: {0}}}, /faq: {{get: {0}}}}}", to(5))),
        route("rest", &format!("hosts: ['*.test'], upstream: {}", at(6))),
        route(
            "lost",
            &format!(
                "fleet: {{name: gone, namespace: default}}, hosts: [docs.test], paths: {{/v2/: {{get: {}}}}}",
                to(7)
            ),
        ),
    ]
    .concat()
}

#[test]
fn a_match_reports_the_fleet_the_rule_the_policies_and_the_shadowed_rules() {
    let text = explain(&shop(), "GET http://SHOP.test//cart/x/../items?a=1").expect(0).stdout;
    assert_contains(
        &text,
        &[
            "edge.default, since the route names no fleet, and only this fleet's selectors or `domains` match it",
            "StaticRoute default/a-shop (all.yaml:15)",
            "jwt: a token of me",
            "127.0.0.1:3 gets /cart/items?a=1",
            "of StaticRoute default/b-rival (all.yaml:20)\n            it is not served, since it lost their conflict: neither has",
            "GET /cart/* on shop.test",
            "an exact path comes before a prefix",
        ],
    );
    assert!(!text.contains("hush"));
    let json = explain(&shop(), "--fleet edge.default GET shop.test/x -o json").expect(0).json();
    assert_eq!(json["resource"], json!({"kind": "StaticRoute", "namespace": "default", "name": "a-shop"}));
}

#[test]
fn a_404_reports_the_nearest_misses() {
    for (request, miss) in [
        ("GET docs.test/v1", "it needs a final `/`"),
        ("POST docs.test/faq", "it matches only GET"),
        ("GET docs.test/FAQ", "differs in letter case"),
        ("GET docs.test/faq/1", "matches nothing below it"),
        ("GET docs.test/x", "do not fall through to `*.test`"),
        ("GET docs.test/v2/x", "it is not served (FleetNotFound)"),
        ("GET docs.tst/faq --fleet edge.default", "its host is `docs.test`, not `docs.tst`"),
        ("GET docs.test/faq --fleet inner.default", "it is on fleet `edge.default`"),
    ] {
        let json = explain(&shop(), &format!("{request} -o json")).expect(0).json();
        assert_eq!((&json["resource"], &json["status"]), (&Value::Null, &404.into()), "{request}");
        let first_two: Vec<_> =
            json["misses"].as_array().unwrap().iter().take(2).map(|it| it["why"].as_str().unwrap()).collect();
        assert_contains(&first_two.join("\n"), &[miss]);
    }
}

#[test]
fn invalid_arguments_are_refused_with_the_cause() {
    for (words, code, cause) in [
        ("GET nowhere/", 2, "could be meant for `edge.default` or `inner.default`"),
        ("GET ftp://a.test/", 2, "is not a URL"),
        ("GET http://me:hush@a.test/", 2, "user name or a password"),
        ("GET a.test/ -H hush", 2, "header 1 cannot be read"),
        ("a.test/", 2, "a method and a URL"),
        ("GET a.test/ --fleet gone.default", 1, "the fleets are: `edge.default` and `inner.default`"),
    ] {
        let said = explain(&shop(), words).expect(code).stderr;
        assert!(said.contains(cause) && !said.contains("hush"), "{words}: {said}");
    }
}

#[test]
fn an_openapi_operation_is_reported_with_its_line_number() {
    let manifest =
        run(fleetgate(&["generate", "--upstream", "127.0.0.1:1"]).arg(in_repository("examples/openapi/books.yaml")))
            .expect(0)
            .stdout;
    let json = explain(&(manifest.clone() + &fleet("edge", 8080, "")), "POST localhost/library/books -o json")
        .expect(0)
        .json();
    let line = json["rule"]["source"]["line"].as_u64().unwrap() as usize;
    assert_eq!(manifest.lines().nth(line - 1).unwrap().trim(), "post:");
}

#[test]
fn every_kind_of_gateway_route_is_explained() {
    for (request, parts) in [
        (
            "GET app.test/app/1 -H x-canary:yes",
            &[
                "HTTPRoute default/a",
                "spec.rules[0]",
                "default/canary:80",
                "HTTPRoute default/a comes first by namespace and name",
            ][..],
        ),
        (
            "GET app.test/app/1 -H x-canary:hush",
            &["it needs the header `x-canary=yes`, and the request has another value"],
        ),
        ("POST http://rpc.test:10080/a.B/C", &["GRPCRoute default/rpc", "`parentRefs`"]),
        ("GET https://db.test/", &["TLSRoute default/db", "Upstream  default/db:80\n"]),
        ("GET https://other.test/", &["the connection is closed"]),
        ("GET http://app.test:81/", &["no listener on port 81"]),
    ] {
        let text = explain(&gateway_routes(), request).expect(0).stdout;
        assert_contains(&text, parts);
        assert!(!text.contains("hush"));
    }
}

#[test]
fn the_port_of_the_url_selects_the_fleet() {
    let fleet_for = |port: u16| explain(&shop(), &format!("GET shop.test:{port}/ -o json")).json()["fleet"].take();
    assert_eq!([8080, 8081, 9].map(fleet_for), ["edge.default", "inner.default", "edge.default"]);
}

#[test]
fn a_tie_is_explained_by_what_really_broke_it() {
    let rival = |name: &str, created: &str| {
        let metadata =
            if created.is_empty() { String::new() } else { format!("creationTimestamp: '{created}T00:00:00Z'") };
        document("StaticRoute", name, &metadata, &format!("spec: {{upstream: {}}}", at(1)))
    };
    for (a, b, why) in [
        ("", "", "neither has a `creationTimestamp`, and StaticRoute default/a comes first by namespace and name"),
        ("2026-01-01", "2026-01-01", "both were created in the same second, and StaticRoute default/a comes first"),
        ("", "2026-01-01", "only StaticRoute default/b has a `creationTimestamp`"),
        ("2026-02-01", "2026-01-01", "StaticRoute default/b is older"),
    ] {
        assert_contains(
            &explain(&[fleet("edge", 8080, ""), rival("a", a), rival("b", b)].concat(), "GET h/").expect(0).stdout,
            &[why],
        );
    }
}

#[test]
fn the_losers_include_broader_hosts_and_other_methods_and_are_all_counted() {
    let on = |name: &str, host: &str, paths: &str| route(name, &format!("hosts: ['{host}'], paths: {{{paths}}}"));
    let (get, post) = (format!("/x: {{get: {}}}", to(1)), format!("/x: {{post: {}}}", to(2)));
    let routes = [
        on("a", "a.b.test", &get),
        on("b", "a.b.test", &post),
        on("c", "*.b.test", &get),
        on("d", "*", &get),
        on("e", "*.c.test", &get),
    ]
    .concat();
    let told = explain(&(fleet("edge", 8080, "") + &routes), "GET a.b.test/x -o json").expect(0).json();
    let loser =
        |it: &Value| format!("{}: {}", it["rule"]["resource"]["name"].as_str().unwrap(), it["why"].as_str().unwrap());
    assert_eq!(
        Vec::from_iter(told["shadowed"].as_array().unwrap().iter().map(loser)),
        [
            "c: `a.b.test` is the more specific host, and its requests do not fall through to `*.b.test`",
            "d: `a.b.test` is the more specific host, and its requests do not fall through to `*`",
            "b: it matches only POST",
        ]
    );
    let many: String = (0..31).map(|n| on(&format!("r{n}"), "h", &get)).collect();
    assert_contains(
        &explain(&(fleet("edge", 8080, "") + &many), "GET h/x").expect(0).stdout,
        &["Shadows   and 10 more"],
    );
}

#[test]
fn the_fleet_that_names_a_host_answers_for_it_and_an_unknown_port_is_a_problem() {
    let on = |fleet: &str, spec: &str| route(fleet, &format!("fleet: {{name: {fleet}, namespace: default}}, {spec}"));
    let manifests = [
        fleet("public", 8080, "domains: [example.com]"),
        fleet("internal", 8081, ""),
        on("public", &format!("hosts: [shop.example.com], paths: {{/cart: {{get: {}}}}}", to(1))),
        on("internal", &format!("upstream: {}", at(2))),
    ];
    let told = |url: &str| explain(&manifests.concat(), &format!("GET {url} -o json")).expect(0).json();
    for (url, fleet, status) in [
        ("shop.example.com/cart", "public", 0),
        ("shop.example.com/other", "public", 404),
        ("new.example.com/", "public", 404),
        ("shop.example.com:8081/other", "internal", 0),
        ("other.test/", "internal", 0),
    ] {
        let told = told(url);
        assert_eq!(
            json!([told["fleet"], told["status"], told["problems"]]),
            json!([format!("{fleet}.default"), status, []]),
            "{url}"
        );
    }
    assert_contains(&told("shop.example.com/other")["notes"].to_string(), &["if it were sent to `internal.default`"]);
    assert_contains(
        &told("shop.example.com:9999/cart")["problems"].to_string(),
        &["listens on `8080`, not on port 9999"],
    );
}
