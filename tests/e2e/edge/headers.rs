//! These tests cover the headers that Envoy removes and sets.

use serde_json::{Value, json};

use super::*;

under_two_setups!(
    a_client_cannot_forge_forwarding_or_identity_headers,
    cors_responses_vary_by_origin_and_list_the_exposed_headers
);

#[test]
fn the_oldest_envoy_removes_and_sets_the_same_headers() {
    let oldest = Variant::default().with_envoy(EnvoyVersion::Oldest);
    // The state-of-the-world bootstrap leaves Envoy's limit on the size of a regex at its default.
    a_client_cannot_forge_forwarding_or_identity_headers(Variant { protocol: Protocol::StateOfTheWorld, ..oldest });
    assert_forwarded_host_and_server_headers(oldest);
}

const OF_PROXIES: [&str; 5] = ["X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Port", "X-Real-IP", "Forwarded"];
const OUR_OWN: [&str; 5] =
    ["x-envoy-original-path", "X-Envoy-Anything", "x-request-id", "x-fleetgate-claims", "x-forwarded-client-cert"];
const ORDINARY: [&str; 4] = ["x_api_key", "x-current-users", "x-real-ips", "forwarded_by"];

/// Returns the spellings of `name` in which one dash, or every dash, is replaced by another character.
fn misspellings(name: &str) -> Vec<String> {
    let one_at_a_time = name.match_indices('-').map(|(at, _)| format!("{}_{}", &name[..at], &name[at + 1..]));
    one_at_a_time.chain(["_", ".", "~"].map(|mark| name.replace('-', mark))).filter(|it| it != name).collect()
}

fn a_client_cannot_forge_forwarding_or_identity_headers(variant: Variant) {
    let backend = Backend::start("a");
    let by_user = "{matches: [{headers: [{name: x-current-user, value: admin}]}], $a}";
    let edge = Edge::start(variant, "", &[backend.address], &http_route("by-user", "user.test", by_user));
    let vouched = || OF_PROXIES.into_iter().chain(OUR_OWN).chain(["X-Current-User"]);
    let names: Vec<_> = vouched().chain(ORDINARY).map(String::from).chain(vouched().flat_map(misspellings)).collect();
    let forged: String = names.iter().map(|name| format!("{name}: 203.0.113.7\r\n")).collect();
    let assert_passed = |trusted: &[&str]| {
        let mut expected: Vec<_> = ORDINARY.iter().chain(trusted).map(|name| name.to_lowercase()).collect();
        expected.sort();
        for (envoy, target) in edge.targets() {
            let passed = || {
                let seen = http::send_raw(envoy.port, &head("GET", target, &forged)).json()["headers"].take();
                let is_forged = |(_, value): &(&String, &Value)| value.as_str().unwrap().contains("203.0.113.7");
                let mut names: Vec<_> =
                    seen.as_object().unwrap().iter().filter(is_forged).map(|(name, _)| name.clone()).collect();
                names.sort();
                names
            };
            eventually(target, passed, |names| *names == expected);
        }
    };
    let as_admin = || {
        let told = edge.gate.call(
            "Explain",
            json!({"fleet": "gw.default", "method": "GET", "url": "user.test/", "headers": ["x-current-user: admin"]}),
        );
        (edge.gateway.send("GET", "user.test/", &[("x-current-user", "admin")]).status, told.json()["status"].clone())
    };
    assert_passed(&[]);
    assert_eq!(as_admin(), (404, json!(404)));

    // Envoy derives this header from the trusted `X-Forwarded-For`.
    let derived = "x-envoy-external-address";
    edge.configure("front: {trustedHops: 1}");
    assert_passed(&[&OF_PROXIES[..], &[derived]].concat());
    edge.configure("front: {trustsCurrentUser: true}");
    assert_passed(&["x-current-user"]);
    assert_eq!(as_admin(), (200, json!(0)));
}

#[test]
fn a_host_rewrite_sets_x_forwarded_host_and_a_filter_can_edit_the_server_header() {
    assert_forwarded_host_and_server_headers(Variant::default());
}

fn assert_forwarded_host_and_server_headers(variant: Variant) {
    let backend = Backend::start("a");
    let rewrite = "{type: URLRewrite, urlRewrite: {hostname: inner.test}}";
    let sets_host = "{type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: host, value: inner.test}]}}";
    let response = |edit: &str| format!("{{type: ResponseHeaderModifier, responseHeaderModifier: {{{edit}}}}}");
    let [sets, removes] = ["set: [{name: Server, value: mine}]", "remove: [Server]"].map(response);
    let on_rule =
        |name: &str, filter: &str| http_route(name, &format!("{name}.test"), &format!("{{filters: [{filter}], $a}}"));
    let on_backend = |name: &str, filter: &str| {
        http_route(
            name,
            &format!("{name}.test"),
            &format!("{{backendRefs: [{{name: a, port: 80, filters: [{filter}]}}]}}"),
        )
    };
    let split = "upstreams: [{service: {name: a, namespace: default, port: 80, weight: 50}}, {host: {@a, weight: 50}}]";
    let more = [
        on_rule("rewrite", rewrite) + &on_backend("backend-rewrite", sets_host),
        http_route(
            "split",
            "split.test",
            &format!("{{filters: [{rewrite}], backendRefs: [{{name: a, port: 80}}, {{name: a, port: 80}}]}}"),
        ),
        on_rule("sets", &sets) + &on_backend("backend-sets", &sets),
        on_rule("removes", &removes) + &on_backend("backend-removes", &removes),
        api_of("split", &backend.fill(&format!("hosts: [split.test], {split}")), "/x: {get: {}}"),
    ];
    let edge = Edge::start(variant, "", &[backend.address], &more.concat());
    let (fleet, gateway) = (&edge.fleet, &edge.gateway);
    let rewriting =
        [(fleet, "api"), (fleet, "split"), (gateway, "rewrite"), (gateway, "backend-rewrite"), (gateway, "split")];
    for (envoy, name) in rewriting {
        let public = format!("{name}.test:8443");
        let seen =
            envoy.send("GET", &format!("{public}/x"), &[("x-forwarded-host", "forged")]).json()["headers"].take();
        assert_eq!(seen["x-forwarded-host"], public);
        assert_ne!(seen["host"], public);
    }

    let server = |envoy: &Envoy, name: &str| {
        let reply = envoy.send("GET", &format!("{name}.test/x"), &[("x-answer-with", "server=gunicorn")]);
        reply.headers.get_all("server").iter().map(|it| it.to_str().unwrap()).collect::<Vec<_>>().join(",")
    };
    assert_eq!(["short", "api", "split"].map(|name| server(fleet, name)), ["envoy"; 3]);
    let names = ["rule", "split", "sets", "backend-sets", "removes", "backend-removes"];
    assert_eq!(names.map(|name| server(gateway, name)), ["envoy", "envoy", "mine", "mine", "", ""]);

    edge.configure("front: {trustedHops: 1}");
    let from_proxy = || fleet.send("GET", "api.test/x", &[("x-forwarded-host", "shop.test")]).json();
    eventually("a trusted proxy's value", from_proxy, |seen| seen["headers"]["x-forwarded-host"] == "shop.test");
}

fn cors_responses_vary_by_origin_and_list_the_exposed_headers(variant: Variant) {
    const ORIGIN: &str = "https://one.test";
    let backend = Backend::start("a");
    let cors = format!("cors: {{origins: ['{ORIGIN}'], methods: [GET], credentials: true, expose_headers: ['*']}}");
    let filter =
        format!("{{type: CORS, cors: {{allowOrigins: ['{ORIGIN}'], allowCredentials: true, exposeHeaders: ['*']}}}}");
    let mock = "{x-kusk: {mocking: {enabled: true}}, responses: {'200': {description: d, content: {text/plain: {example: e}}}}}";
    let paths = format!(
        "/x: {{get: {{}}}}, /cached: {{get: {{x-kusk: {{cache: {{enabled: true}}}}}}}}, /mock: {{get: {mock}}}"
    );
    let redirect = "{type: RequestRedirect, requestRedirect: {hostname: b.test}}";
    let rules = format!(
        "{{filters: [{filter}], $a}}, {{matches: [{{path: {{value: /away}}}}], filters: [{filter}, {redirect}]}}"
    );
    let more = [
        operation("static", &cors),
        api_of("cors", &format!("hosts: [cors.test], {UPSTREAM}, {cors}"), &paths),
        http_route("cors", "cors.test", &rules),
    ];
    let edge = Edge::start(variant, "", &[backend.address], &more.concat());
    let expectations = [
        (&edge.fleet, "static.test/x", "x-backend"),
        (&edge.fleet, "cors.test/x", "x-backend"),
        (&edge.fleet, "cors.test/cached", "x-backend"),
        (&edge.fleet, "cors.test/cached", "age"),
        (&edge.fleet, "cors.test/mock", "x-kusk-mocked"),
        (&edge.gateway, "cors.test/x", "x-backend"),
        (&edge.gateway, "cors.test/away", "location"),
    ];
    let varies = |reply: &Reply| reply.headers.get_all("vary").iter().any(|it| it.to_str().unwrap().contains("Origin"));
    for (envoy, target, exposed) in expectations {
        let reply = envoy.send("GET", target, &[("origin", ORIGIN), ("x-answer-with", "vary=accept")]);
        assert_eq!(reply.header("access-control-allow-origin"), Some(ORIGIN), "{target}");
        let listed: Vec<_> = reply.header("access-control-expose-headers").unwrap().split(',').collect();
        assert!(listed.contains(&exposed) && !listed.contains(&"*"), "{target}: {listed:?}");
        // A cache must not reuse the response to a request without `Origin` for a request with one.
        assert!([reply, envoy.get(target)].iter().all(varies), "{target}");
    }
    let moved = edge.fleet.send("GET", "cors.test/x", &[("x-answer-with", "location=https://b.test:1/")]);
    assert_eq!(moved.header("location"), Some("https://b.test:1/"));
}
