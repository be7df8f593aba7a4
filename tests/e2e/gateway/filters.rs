//! These tests cover the filters, timeouts and retries of an HTTPRoute rule.

use serde_json::json;

use super::*;

under_each_setup!(
    header_modifiers_apply_and_an_invalid_filter_fails_only_its_rule,
    replace_prefix_match_replaces_whole_path_segments
);

fn filtered(path: &str, kind: &str, settings: &str) -> String {
    let field = kind.replace("URL", "url").replace("CORS", "cors");
    let backend = if kind == "RequestRedirect" { "" } else { "$a" };
    format!(
        "{{{}, filters: [{{type: {kind}, {}{}: {{{settings}}}}}], {backend}}}",
        prefix(path),
        field[..1].to_lowercase(),
        &field[1..]
    )
}

fn header_modifiers_apply_and_an_invalid_filter_fails_only_its_rule(variant: Variant) {
    let (_backends, services) = backends(["a"]);
    let edits = "set: [{name: set, value: '100% %REQ(x)%'}], add: [{name: added, value: v}], remove: [gone]";
    let for_backend = format!(
        "{{{}, backendRefs: [{{name: a, port: 80, filters: [{{type: RequestHeaderModifier, requestHeaderModifier: {{{edits}}}}}]}}]}}",
        prefix("/backend")
    );
    let rules = [
        filtered("/request", "RequestHeaderModifier", edits),
        for_backend,
        filtered("/response", "ResponseHeaderModifier", "set: [{name: x-backend, value: edited}]"),
        filtered("/host", "RequestHeaderModifier", "set: [{name: Host, value: inner.test}]"),
        filtered("/add-host", "RequestHeaderModifier", "add: [{name: host, value: x}]"),
        filtered("/pseudo", "RequestHeaderModifier", "remove: [':path']"),
        filtered("/answer-host", "ResponseHeaderModifier", "set: [{name: host, value: x}]"),
        filtered("/line", "RequestHeaderModifier", r#"set: [{name: a, value: "b\r\nc: d"}]"#),
        filtered("/auth", "ExtensionRef", "group: a.test, kind: Auth, name: a"),
        filtered("/typo", "RequestHeaderModifier", "remvoe: [secret]"),
        "{$a}".to_owned(),
    ];
    let (gate, envoy) = serve(variant, HTTP, "", &(services + &http_route("r", "", &rules.join(", "))));
    for target in ["h/request", "h/backend"] {
        let seen = envoy.send("GET", target, &[("set", "old"), ("gone", "x")]).json()["headers"].take();
        assert_eq!(json!([seen["set"], seen["added"], seen["gone"]]), json!(["100% %REQ(x)%", "v", null]));
    }
    assert_eq!(envoy.get("h/host").json()["headers"]["host"], "inner.test");
    envoy.assert(&[("h/response", "edited"), ("h/", "a")]);
    envoy.assert(
        &["h/add-host", "h/pseudo", "h/answer-host", "h/line", "h/auth", "h/typo"].map(|target| (target, "500")),
    );
    assert_contains(
        gate.await_refusal("r", "Invalid")["message"].as_str().unwrap(),
        &["rules[4].filters[0].requestHeaderModifier.add[0]", "URLRewrite"],
    );
}

fn replace_prefix_match_replaces_whole_path_segments(variant: Variant) {
    let (_backends, services) = backends(["a"]);
    let cases = [("/a/", "/b/"), ("/strip", "/"), ("/empty", "''"), ("/c.d", "/x/y"), ("/", "/root")];
    let rules = |kind| {
        cases
            .map(|(from, to)| {
                filtered(from, kind, &format!("path: {{type: ReplacePrefixMatch, replacePrefixMatch: {to}}}"))
            })
            .join(", ")
    };
    let whole =
        filtered("/", "URLRewrite", "hostname: inner.test, path: {type: ReplaceFullPath, replaceFullPath: /one}");
    let routes = [
        services,
        http_route("in", "in", &rules("URLRewrite")),
        http_route("out", "out", &rules("RequestRedirect")),
        http_route("whole", "whole", &whole),
    ];
    let (_gate, envoy) = serve(variant, HTTP, "", &routes.concat());
    for (asked, wanted) in [
        ("/a", "/b"),
        ("/a/", "/b/"),
        ("/a/x?q=/a", "/b/x?q=/a"),
        ("/strip", "/"),
        ("/strip/", "/"),
        ("/strip/x", "/x"),
        ("/strip?q", "/?q"),
        ("/empty/x/", "/x/"),
        ("/c.d/e", "/x/y/e"),
        ("/cxd", "/root/cxd"),
        ("/", "/root/"),
    ] {
        assert_eq!(envoy.get(&format!("in{asked}")).json()["path"], wanted);
        assert_eq!(
            envoy.get(&format!("out{asked}")).header("location"),
            Some(&*format!("http://out:{}{wanted}", envoy.port))
        );
    }
    let seen = envoy.get("whole/x/y?q").json();
    assert_eq!([&seen["path"], &seen["headers"]["host"]], ["/one?q", "inner.test"]);
}

#[test]
fn a_redirect_uses_the_gateway_listeners_port_and_not_the_container_port() {
    in_private_network(&[], || {
        let rules = [
            ("/same", "hostname: b.test, statusCode: 308"),
            ("/tls", "scheme: https"),
            ("/port", "scheme: https, port: 8443"),
        ];
        let rules = rules.map(|(path, settings)| filtered(path, "RequestRedirect", settings)).join(", ");
        let listeners = "{name: a, port: 80, protocol: HTTP}, {name: b, port: 8080, protocol: HTTP}";
        let (_gate, _envoy) = serve(Protocol::Delta, listeners, "", &http_route("r", "", &rules));
        for (port, host, same) in
            [(10_080, "a.test", "http://b.test/same"), (8080, "a.test:8080", "http://b.test:8080/same")]
        {
            let replies = ["same", "tls", "port"]
                .map(|path| request("GET", &format!("http://127.0.0.1:{port}/{path}"), &[("host", host)]));
            let seen = replies.each_ref().map(|reply| (reply.status, reply.header("location").unwrap()));
            assert_eq!(seen, [(308, same), (302, "https://a.test/tls"), (302, "https://a.test:8443/port")]);
        }
    });
}

#[test]
fn an_http_routes_cors_timeouts_and_retries_apply() {
    let ([_a, flaky], services) = backends(["a", "flaky"]);
    let rules = [
        filtered("/cors", "CORS", "allowOrigins: ['https://b.test']")
            .replace("/cors}", "/cors}, headers: [{name: a, value: b}]"),
        filtered("/cors", "CORS", "allowOrigins: ['https://*.a.test'], allowMethods: ['*'], allowCredentials: true"),
        format!(
            "{{{}, timeouts: {{request: 50ms}}, $a}}, {{{}, timeouts: {{backendRequest: 50ms}}, $a}}",
            prefix("/whole"),
            prefix("/try")
        ),
        format!("{{{}, retry: {{attempts: 2, codes: [503], backoff: 1ms}}, $flaky}}", prefix("/retry")),
    ];
    let (_gate, envoy) = serve(Protocol::Delta, HTTP, "", &(services + &http_route("r", "", &rules.join(", "))));
    let preflight =
        |origin| envoy.send("OPTIONS", "h/cors", &[("origin", origin), ("access-control-request-method", "PUT")]);
    let allowed = preflight("https://x.y.a.test");
    assert_eq!(
        ["origin", "methods", "credentials"].map(|it| allowed.header(&format!("access-control-allow-{it}")).unwrap()),
        ["https://x.y.a.test", "PUT", "true"]
    );
    assert_eq!(preflight("https://x.a.test.evil").header("access-control-allow-origin"), None);
    assert_eq!(["h/whole", "h/try"].map(|target| envoy.send("GET", target, &[("x-hang", "1")]).status), [504, 504]);
    assert_eq!(
        (envoy.send("GET", "h/retry", &[("x-fail-first", "2")]).outcome(), flaky.requests()),
        ("flaky".to_owned(), 3)
    );
}
