//! These tests cover `explain` against a running server. `agreement.rs` compares many more outcomes with Envoy's.

use super::*;

#[test]
fn a_server_explains_the_served_route_and_not_a_refused_edit() {
    let backend = Backend::start("site");
    let (gate, envoy) = Gate::with_envoy(Protocol::Delta, &site("site", "a.test", &backend));
    gate.apply("routes.yaml", route("site", "hosts: [a.test], upstream: {host: {hostname: b, port: 0}}"));
    envoy.assert(&[("a.test/", "site")]);
    let text = gate.ask(&["explain", "GET", "a.test/"]).expect(0).stdout;
    assert_contains(&text, &[&format!("{} gets /", backend.address), "the last accepted form of this route is served"]);
    assert_contains(&gate.ask(&["explain", "GET", "a b"]).expect(2).stderr, &["is not a URL"]);
}

#[test]
fn a_mock_is_explained_by_the_prefer_header_and_a_mocked_404_counts_as_a_match() {
    let body = |name: &str| format!("{{content: {{text/plain: {{examples: {{{name}: {{value: x}}}}}}}}}}");
    let paths = format!("/a: {{get: {{responses: {{200: {}, 404: {}}}}}}}", body("fine"), body("gone"));
    let (gate, envoy) = Gate::with_envoy(Protocol::Delta, &api_of("api", "mocking: {enabled: true}", &paths));
    for (prefer, status) in
        [("code=404", 404), ("a, example=\"gone\"", 404), ("code=200; example=gone", 200), ("code=1", 200)]
    {
        let told = gate.ask(&["explain", "GET", "h/a", "-H", &format!("Prefer: {prefer}"), "-o", "json"]).json();
        assert_eq!((&told["status"], &told["resource"]["name"]), (&json!(status), &json!("api")), "{prefer}");
        assert_eq!(envoy.send("GET", "h/a", &[("prefer", prefer)]).status, status, "{prefer}");
    }
    assert_eq!(gate.ask(&["explain", "GET", "h/%00", "-o", "json"]).json()["status"], envoy.get("h/%00").status);
}
