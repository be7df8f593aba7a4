//! These tests cover an API's rate limits and its response cache.

use serde_json::json;

use super::*;

under_each_setup!(
    each_operation_has_its_own_rate_limit_bucket,
    caching_is_per_route_and_comes_after_auth_and_rate_limits
);

fn each_operation_has_its_own_rate_limit_bucket(variant: Variant) {
    let paths = "'/a/{id}': {get: {}, put: {}}, /mock: {get: {x-kusk: {mocking: {enabled: true}}}},
        /moved: {get: {x-kusk: {redirect: {path_redirect: /}, rate_limit: {requests_per_unit: 1, unit: minute, response_code: 503}}}},
        /each: {get: {x-kusk: {rate_limit: {requests_per_unit: 1, unit: hour, per_connection: true}}}},
        /quick: {get: {x-kusk: {rate_limit: {requests_per_unit: 2, unit: second}}}}";
    let options = "upstream: $a, hosts: [a.test, '*.test'], rate_limit: {requests_per_unit: 2, unit: hour}";
    let (_backends, _gate, envoy) =
        serving(variant, &[api_of("p", options, paths), route("free", "hosts: [free.test], upstream: $b")]);
    envoy.assert(&[
        ("a.test/a/1", "a"),
        ("A.test/a/2", "a"),
        ("a.test/a/3", "429"),
        ("A.TEST:80/a/3", "429"),
        ("PUT a.test/a/1", "a"),
    ]);
    envoy.assert(&[("b.test/a/1", "a"), ("c.test/a/1", "a"), ("d.test/a/1", "429")]);
    envoy.assert(&[
        ("a.test/mock", "200"),
        ("a.test/mock", "200"),
        ("a.test/mock", "429"),
        ("a.test/moved", "301"),
        ("a.test/moved", "503"),
    ]);
    envoy.assert(&[[("free.test/", "b"); 3], [("a.test/each", "a"); 3]].concat());
    let (agent, url) = (http::agent(1), format!("http://127.0.0.1:{}/each", envoy.port));
    assert_eq!([(); 2].map(|()| http::request_with(&agent, "GET", &url, &[("host", "a.test")]).status), [200, 429]);
    envoy.expect("a.test/quick", "429");
    envoy.expect("a.test/quick", "a");
}

fn caching_is_per_route_and_comes_after_auth_and_rate_limits(variant: Variant) {
    let provider = IdentityProvider::start();
    let paths = format!(
        "/cached: {{get: {{}}, put: {{}}}}, /brief: {{get: {{x-kusk: {{cache: {{enabled: true, max_age: 1}}}}}}}},
        /plain: {{get: {{x-kusk: {{cache: {{enabled: false}}}}}}}}, /mock: {{get: {{x-kusk: {{mocking: {{enabled: true}}}}}}}},
        /custom: {{get: {{x-kusk: {{auth: {}}}}}}}, /jwt: {{get: {{x-kusk: {{auth: {}}}}}}},
        /limited: {{get: {{x-kusk: {{rate_limit: {{requests_per_unit: 2, unit: hour}}}}}}}}",
        provider.custom(),
        provider.jwt()
    );
    let options = "cache: {enabled: true}, upstream: {host: {@a}, rewrite: {pattern: '^/', substitution: /up/}}";
    let ([a, b], gate, envoy) = serving(variant, &[api_of("p", options, &paths)]);
    // This closure sends the same request twice, and counts how many of the two reach the backend.
    let misses = |method, target, headers: &[(&str, &str)]| {
        let before = a.requests();
        let [first, second] = [(); 2].map(|()| envoy.send(method, target, headers));
        assert_eq!((first.outcome(), second.outcome()), ("a".to_owned(), "a".to_owned()), "{target}: {second:?}");
        assert_eq!(
            (second.header("content-type"), &second.json()["path"]),
            (first.header("content-type"), &first.json()["path"])
        );
        a.requests() - before
    };
    assert_eq!(
        [misses("GET", "h/cached", &[]), misses("GET", "h/cached?other", &[]), misses("GET", "other/cached", &[])],
        [1; 3]
    );
    let hit = envoy.get("h/cached");
    assert_eq!(
        (hit.header("cache-control"), hit.header("age").is_some(), &hit.json()["path"]),
        (Some("max-age=60"), true, &json!("/up/cached"))
    );
    assert_eq!(envoy.get("h/mock").header("cache-control"), Some("max-age=60"));
    assert_eq!(misses("PUT", "h/cached", &[]), 2);
    assert_eq!(misses("GET", "h/cached", &[("cache-control", "no-cache")]), 2);
    assert_eq!(misses("GET", "h/plain", &[("x-answer-with", "cache-control=public, max-age=600")]), 2);
    assert_eq!(misses("GET", "h/cached?a", &[("x-answer-with", "set-cookie=a=b")]), 2);
    assert_eq!(misses("GET", "h/cached?p", &[("x-answer-with", "cache-control=private")]), 2);
    assert_eq!(misses("GET", "h/cached?b", &[("x-answer-with", "vary=x-tenant")]), 2);
    assert_eq!(envoy.send("GET", "h/cached?c", &[("x-fail-first", "999")]).header("cache-control"), None);
    assert_eq!(misses("GET", "h/cached?c", &[]), 1);

    let tokens = [1u64, 2].map(|user| provider.bearer(json!({"uid": (1 << 60) + user})));
    for (target, callers) in [("h/custom", ["ann", "bob"]), ("h/jwt", [&*tokens[0], &*tokens[1]])] {
        assert_eq!(callers.map(|caller| misses("GET", target, &[("authorization", caller)])), [1, 1]);
        assert_eq!((envoy.get(target).status, envoy.get(target).header("cache-control")), (401, None));
    }
    assert_eq!(provider.checks.lock().len(), 6);
    assert_eq!((misses("GET", "h/limited", &[]), envoy.get("h/limited").status), (1, 429));

    envoy.get("h/brief");
    let before = a.requests();
    eventually("the answer to expire", || (envoy.get("h/brief").status, a.requests()), |(_, count)| *count > before);
    gate.apply("routes.yaml", b.fill(&api_of("p", &options.replace("@a", "@b"), &paths)));
    envoy.expect("h/cached", "b");
}
