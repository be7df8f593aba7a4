//! These tests cover `fleetgate test`.

use crate::{
    common::{manifest::*, *},
    fixtures::*,
};

const HEAD: &str = "apiVersion: fleetgate.dev/v1alpha1\nkind: RouteTest\ntests:\n";

fn test(tests: &str) -> Finished {
    let manifests =
        fleet("edge", 8080, "") + &route("shop", &format!("hosts: [shop.test], auth: {JWT}, upstream: {}", at(1)));
    beside(&[("all.yaml", &manifests), ("tests.yaml", tests)], &["test"])
}

#[test]
fn each_expectation_can_pass_and_fail() {
    let expectations = [
        ("route: default/shop", "route: none", "route: expected `none`, found `StaticRoute default/shop`"),
        ("fleet: edge.default", "fleet: a.b", "fleet: expected `a.b`"),
        ("upstream: '127.0.0.1:1'", "upstream: 'b:1'", "found `127.0.0.1:1`"),
        ("path: /x", "path: /y", "path: expected `/y`, found `/x`"),
        ("auth: [jwt]", "auth: []", "auth: expected `[]`, found `[jwt]`"),
        ("route: shop", "status: 404", "found no status, since Envoy sends no response of its own"),
        ("route: shop", "location: /x", "location: expected `/x`, found none"),
    ];
    let line = |expectation: &str| format!("- {{request: GET shop.test/x, expect: {{{expectation}}}}}\n");
    let tests: String = expectations.iter().map(|(right, wrong, _)| line(right) + &line(wrong)).collect();
    let text = test(&format!("{HEAD}{tests}")).expect(1).stdout;
    assert_contains(&text, &expectations.map(|(.., failure)| failure));
    assert_contains(&text, &["FAIL  GET shop.test/x (./tests.yaml:5)", "7 passed, 7 failed"]);
}

#[test]
fn a_malformed_route_test_fails_with_the_cause() {
    let good = "- {request: shop.test/, expect: {route: shop}}\n";
    for (file, cause) in [
        (String::new(), "these paths hold no test"),
        (format!("{HEAD}- {{request: a/, expect: {{}}}}"), "tests.yaml:4: tests[0].expect: this test expects nothing"),
        (format!("{HEAD}- {{request: a/, expect: {{rout: shop}}}}"), "did you mean `route`"),
        (format!("{HEAD}- {{request: a/, expect: {{auth: [basic]}}}}"), "not a kind of auth"),
        (format!("{HEAD}- {{request: a/, headers: {{x-a: yes}}, expect: {{route: shop}}}}"), "put it in quotes"),
        (format!("{HEAD}{good}---\n{}{good}", HEAD.replace("RouteTest", "Routetests")), "write `RouteTest`"),
        (format!("{HEAD}{good}---\ntests:\n{good}"), "apiVersion"),
    ] {
        assert_contains(&test(&file).expect(1).stderr, &[cause]);
    }
    assert_contains(
        &test(&format!("{HEAD}- {{request: a/, fleet: a.b, expect: {{route: none}}}}")).expect(1).stdout,
        &["no fleet `a.b`"],
    );
}
