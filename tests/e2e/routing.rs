//! These tests check what a StaticRoute does with requests.

use serde_json::Value;

use crate::harness::{manifest::*, *};

under_each_setup!(
    paths_and_methods_match_in_the_documented_order,
    the_most_specific_host_wins_and_nothing_falls_through,
    a_route_without_paths_matches_every_path_and_method,
    upstream_rewrite_and_path_rewrite_both_rewrite_the_path,
    a_redirect_changes_only_the_configured_parts_of_the_url,
    each_method_has_its_own_cors_policy,
    retries_and_timeouts_apply,
    websockets_work_only_where_allowed,
    access_logs_have_one_line_per_request,
    paths_are_normalised_as_the_fleet_says,
    an_invalid_rule_answers_500_and_the_other_rules_serve,
    endpoints_follow_their_slices,
    a_dual_stack_fleet_serves_both_families,
);

fn paths_and_methods_match_in_the_documented_order(variant: Variant) {
    let backends = ["exact", "regex", "long", "root", "any"].map(Backend::start);
    let [exact, regex, long, root, any] = backends.each_ref().map(Backend::operation);
    let paths = format!(
        "paths: {{/: {{get: {root}}}, /a/b/: {{get: {long}}}, /a/b/12: {{GET: {exact}, any: {any}}},
          '/a/b/[0-9]{{2}}': {{get: {regex}}}, /x.y: {{post: {exact}}}}}"
    );
    let (_gate, envoy) = Gate::with_envoy(variant, &route("site", &paths));
    envoy.assert(&[
        ("h/a/b/12", "exact"),
        ("h/a/b/12?q=/", "exact"),
        ("DELETE h/a/b/12", "any"),
        ("PROPFIND h/a/b/12", "any"),
        ("h/a/b/34", "regex"),
        ("h/a/b/345", "long"),
        ("h/a/b", "root"),
        ("h/A/b/", "root"),
        ("HEAD h/", "root"),
        ("PUT h/", "404"),
        ("POST h/x.y", "exact"),
        ("POST h/xzy", "404"),
    ]);
}

fn the_most_specific_host_wins_and_nothing_falls_through(variant: Variant) {
    let [exact, suffix, prefix, rest] = ["exact", "suffix", "prefix", "rest"].map(Backend::start);
    let routes = [
        route("exact", &format!("hosts: [A.test, 10.0.0.1, '::1'], paths: {{/x: {{get: {}}}}}", exact.operation())),
        route("same-host", &format!("hosts: [a.TEST], paths: {{/y: {{get: {}}}}}", exact.operation())),
        site("suffix", "*.test", &suffix),
        site("prefix", "www.*", &prefix),
        route("rest", &format!("upstream: {}", rest.upstream())),
    ];
    let (_gate, envoy) = Gate::with_envoy(variant, &routes.concat());
    envoy.assert(&[
        ("a.test/x", "exact"),
        ("A.TEST:443/y", "exact"),
        ("a.test./x", "exact"),
        ("10.0.0.1:80/x", "exact"),
        ("[::1]:80/x", "exact"),
        ("a.test/z", "404"),
        ("b.test:8080/", "suffix"),
        ("www.test/", "suffix"),
        ("www.example/", "prefix"),
        ("other/", "rest"),
    ]);
    assert_eq!(envoy.get("A.test:443/x").json()["headers"]["host"], "A.test:443");
}

fn a_route_without_paths_matches_every_path_and_method(variant: Variant) {
    let backend = Backend::start("site");
    let upstream = format!("upstream: {{host: {{hostname: localhost, port: {}}}}}", backend.port());
    let (_gate, envoy) = Gate::with_envoy(variant, &route("site", &upstream));
    for method in ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "PROPFIND"] {
        envoy.assert(&[(&format!("{method} h/any/path"), "site")]);
    }
}

fn upstream_rewrite_and_path_rewrite_both_rewrite_the_path(variant: Variant) {
    let backend = Backend::start("site");
    let host = format!("host: {{hostname: 127.0.0.1, port: {}}}", backend.port());
    let paths = format!(
        r"paths: {{
          /new/: {{get: {{route: {{upstream: {{{host}, rewrite: {{pattern: '^/new/(\w+)', substitution: '/v2/\1%20$1'}}}}}}}}}},
          /old/: {{get: {{route: {{upstream: {{{host}}}, path: {{rewrite: {{pattern: ^/old, substitution: ''}}}}}}}}}},
          /bare: {{get: {{route: {{upstream: {{{host}, rewrite: {{pattern: '^/other|^/bare', substitution: ''}}}}}}}}}},
          /long/: {{get: {{route: {{upstream: {{{host}, rewrite: {{pattern: '[a-z]{{120}}', substitution: short}}}}}}}}}}}}"
    );
    let (_gate, envoy) = Gate::with_envoy(variant, &route("site", &paths));
    let long = format!("h/long/{}", "a".repeat(120));
    for (target, seen) in [
        ("h/new/a/b?q=1", "/v2/a%20$1/b?q=1"),
        ("h/old/x", "/x"),
        ("h/bare", "/"),
        ("h/bare?q=1", "/?q=1"),
        (&long, "/long/short"),
    ] {
        let reply = envoy.get(target);
        assert_eq!(reply.json()["path"], seen, "{reply:?}");
    }
}

fn a_redirect_changes_only_the_configured_parts_of_the_url(variant: Variant) {
    let paths = r"paths: {
      /a: {get: {redirect: {path_redirect: /b}}},
      /b: {get: {redirect: {scheme_redirect: https, host_redirect: b.test, port_redirect: 8443, response_code: 308}}},
      /c/: {get: {redirect: {rewrite_regex: {pattern: '^/c/(.*)', substitution: '/d/\1'}, strip_query: true, response_code: 302}}},
      /e: {get: {redirect: {path_redirect: '/100%25%HOSTNAME%', response_code: 303}, route: {upstream: {host: {hostname: h, port: 1}}}}}}";
    let (_gate, envoy) = Gate::with_envoy(variant, &route("site", paths));
    for (target, status, location) in [
        ("a.test/a?q=1", 301, "http://a.test/b?q=1"),
        ("a.test/b", 308, "https://b.test:8443/b"),
        ("a.test/c/x?q=1", 302, "http://a.test/d/x"),
        ("a.test/e", 303, "http://a.test/100%25%HOSTNAME%"),
    ] {
        let reply = envoy.get(target);
        assert_eq!((reply.status, reply.header("location")), (status, Some(location)));
    }
}

fn each_method_has_its_own_cors_policy(variant: Variant) {
    let backend = Backend::start("site");
    let upstream = backend.upstream();
    let paths = format!(
        "paths: {{/a: {{
          get: {{route: {{upstream: {upstream}, cors: {{origins: ['*'], methods: [GET], expose_headers: [X-A, X-B]}}}}}},
          put: {{route: {{upstream: {upstream}, cors: {{origins: ['https://a.test'], methods: [PUT], headers: [X-Key],
            credentials: true, max_age: 60}}}}}}}}}}"
    );
    let (_gate, envoy) = Gate::with_envoy(variant, &route("site", &paths));
    let preflight =
        |origin, method| envoy.send("OPTIONS", "h/a", &[("origin", origin), ("access-control-request-method", method)]);
    let allowed = |reply: &Reply, what: &str| reply.header(&format!("access-control-{what}")).map(String::from);

    let put = preflight("https://a.test", "PUT");
    let policy = ["allow-origin", "allow-methods", "allow-headers", "allow-credentials", "max-age"]
        .map(|it| allowed(&put, it).unwrap());
    assert_eq!(policy, ["https://a.test", "PUT", "X-Key", "true", "60"]);
    let get = preflight("https://b.test", "GET");
    assert_eq!(["allow-origin", "max-age"].map(|it| allowed(&get, it).unwrap()), ["https://b.test", "0"]);
    for origin in ["https://b.test", "https://aXtest", "https://A.test"] {
        assert_eq!(allowed(&preflight(origin, "PUT"), "allow-origin"), None);
    }
    assert_eq!(allowed(&preflight("https://b.test", "POST"), "allow-origin"), None);
    assert_eq!(backend.requests(), 0);
    envoy.assert(&[("OPTIONS h/a", "site")]);

    let actual = envoy.send("GET", "h/a", &[("origin", "https://b.test")]);
    assert_eq!(
        ["allow-origin", "expose-headers"].map(|it| allowed(&actual, it).unwrap()),
        ["https://b.test", "X-A,X-B"]
    );
    assert_eq!(actual.json()["headers"]["origin"], "https://b.test");
}

fn retries_and_timeouts_apply(variant: Variant) {
    let backend = Backend::start("site");
    let with = |qos| format!("{{get: {{route: {{upstream: {}, qos: {{{qos}}}}}}}}}", backend.upstream());
    let paths = format!(
        "paths: {{/once: {}, /retried: {}, /slow: {}, /idle: {}}}",
        with(""),
        with("retries: 2"),
        with("request_timeout: 1"),
        with("idle_timeout: 1")
    );
    let (_gate, envoy) = Gate::with_envoy(variant, &route("site", &paths));
    // Envoy ignores a client's own retry header.
    assert_eq!(envoy.send("GET", "h/once", &[("x-fail-first", "3"), ("x-envoy-retry-on", "5xx")]).status, 503);
    assert_eq!(envoy.send("GET", "h/retried", &[("x-fail-first", "3")]).status, 200);
    assert_eq!(backend.requests(), 4);
    assert_eq!(envoy.send("GET", "h/slow", &[("x-hang", "1")]).body, "upstream request timeout");
    assert_eq!(envoy.send("GET", "h/idle", &[("x-hang", "1")]).body, "stream timeout");
}

fn websockets_work_only_where_allowed(variant: Variant) {
    let backend = Backend::start("site");
    let chat = route(
        "chat",
        &format!("paths: {{/chat: {{get: {{route: {{upstream: {}, websocket: true}}}}}}}}", backend.upstream()),
    );
    let rest = route("site", &format!("paths: {{/: {{get: {}}}}}", backend.operation()));
    let (gate, envoy) = Gate::with_envoy(variant, &[chat, rest].concat());
    assert_eq!(envoy.websocket("h/other").err(), Some(403));
    let mut socket = envoy.websocket("h/chat").unwrap();
    let declined = envoy.send("GET", "h/chat", &[("connection", "upgrade"), ("upgrade", "other")]);
    assert!(declined.outcome() == "site" && declined.json()["headers"]["upgrade"].is_null());

    let cors =
        format!("paths: {{/new: {{get: {{route: {{upstream: {}, cors: {{origins: ['*']}}}}}}}}}}", backend.upstream());
    gate.write("new.yaml", route("new", &format!("hosts: [new.test], {cors}")));
    envoy.expect("new.test/", "404");
    socket.send("still here".into()).unwrap();
    assert_eq!(socket.read().unwrap(), "still here".into());
    assert_eq!(envoy.stat("listener_manager.listener_(modified|in_place_updated)"), 0);
}

fn access_logs_have_one_line_per_request(variant: Variant) {
    let backend = Backend::start("site");
    let (gate, envoy) = Gate::with_fleet(variant, "accesslog: {format: text}", &site("site", "*", &backend));
    let cluster = format!("127.0.0.1-{}", backend.port());
    envoy.get("h/in-text");
    let line = envoy.process.await_line("/in-text");
    assert_contains(&line, &["] \"GET /in-text HTTP/1.1\" 200 - via_upstream ", &cluster, " /-GET\n"]);

    let logged_with = |accesslog: &str, marker: &str| {
        gate.apply("fleet.yaml", variant.fleet("edge", envoy.port, &format!("accesslog: {accesslog}")));
        let look = || (envoy.get("h/\"x"), envoy.process.output().contains(marker)).1;
        eventually("the new log format", look, |seen| *seen);
        envoy.process.await_line(marker)
    };
    let entry: Value = serde_json::from_str(&logged_with("{format: json}", "\"route_name\"")).unwrap();
    assert_eq!(entry.as_object().unwrap().len(), 24);
    assert_eq!((&entry["response_code"], &entry["upstream_cluster"]), (&200.into(), &cluster.into()));
    let custom = logged_with("{format: json, json_template: {verb: '%REQ(:METHOD)%', share: '5%%'}}", "\"verb\"");
    assert_eq!(serde_json::from_str::<Value>(&custom).unwrap(), serde_json::json!({"verb": "GET", "share": "5%"}));
    assert_eq!(logged_with(r#"{format: text, text_template: "got %RESPONSE_CODE%\n"}"#, "got "), "got 200\n");
}

fn paths_are_normalised_as_the_fleet_says(variant: Variant) {
    let [inner, outer] = ["inner", "outer"].map(Backend::start);
    let paths = format!("paths: {{/a/b: {{get: {}}}, /: {{get: {}}}}}", inner.operation(), outer.operation());
    let (gate, envoy) = Gate::with_envoy(variant, &route("site", &paths));
    envoy.assert(&[("h/x/../a/./b", "inner"), ("h//a//b", "inner"), ("h/x/%2e%2e/a/b", "inner")]);
    assert_eq!(envoy.get("h/a%2Fb").json()["path"], "/a%2Fb");

    gate.write("fleet.yaml", variant.fleet("edge", envoy.port, "paths: {mergeSlashes: false, escapedSlashes: Reject}"));
    envoy.expect("h/a%2Fb", "400");
    assert_eq!(envoy.get("h/a//b").json()["path"], "/a//b");
    gate.write("fleet.yaml", variant.fleet("edge", envoy.port, "paths: {escapedSlashes: Unescape}"));
    envoy.expect("h/a%2Fb", "inner");
}

fn an_invalid_rule_answers_500_and_the_other_rules_serve(variant: Variant) {
    let backend = Backend::start("site");
    let ok = backend.operation();
    let openapi = r#"{"x-kusk": {"path": {"prefix": "/api"}}, "paths": {"/pets/{id}": {"get": {}}}}"#;
    let routes = [
        site("everything", "*", &backend),
        route(
            "partly",
            &format!("paths: {{/good: {{get: {ok}}}, /bad: {{get: {{redirect: {{response_code: 200}}}}, put: {ok}}}}}"),
        ),
        route(
            "guarded",
            &format!(
                "auth: {{oauth2: {{credentials: {{client_secret: hunter2}}}}}}, paths: {{/admin/: {{any: {ok}}}}}"
            ),
        ),
        document("StaticRoute", "misplaced", "auth: {}", &format!("spec: {{paths: {{/private: {{get: {ok}}}}}}}")),
        route("misspelt", &format!("auht: {{}}, paths: {{/secret: {{get: {ok}}}}}")),
        route(
            "no-port",
            "paths: {/svc: {get: {route: {upstream: {service: {name: web, namespace: default, port: 81}}}}}}",
        ),
        service("web"),
        document("API", "pets", "", &format!("spec: {{spec: '{openapi}'}}")),
    ];
    let (gate, envoy) = Gate::with_envoy(variant, &routes.concat());
    envoy.assert(&[("h/good", "site"), ("PUT h/bad", "site"), ("h/other", "site")]);
    envoy.assert(&["h/bad", "POST h/admin/x", "h/secret", "h/private", "h/svc", "h/api/pets/7"].map(|it| (it, "500")));
    for (name, reason) in
        [("partly", "Invalid"), ("guarded", "Invalid"), ("no-port", "BackendNotFound"), ("pets", "Invalid")]
    {
        gate.await_refusal(name, reason);
    }
    assert!(!format!("{}{}", gate.status(), gate.process.output()).contains("hunter2"));

    gate.write("fleet.yaml", variant.fleet("edge", envoy.port, "tls: {clientValidation: {required: true}}"));
    envoy.expect("h/other", "500");
}

fn endpoints_follow_their_slices(variant: Variant) {
    let [old, new] = ["old", "new"].map(Backend::start);
    let documents = [site_of_service("site", "*", "web"), service("web"), slice("web-1", "web", old.address, "")];
    let (gate, envoy) = Gate::with_envoy(variant, &documents.concat());
    gate.await_synced(1);
    let load = Load::start(&envoy, "h/");
    let route_updates = envoy.stat("rds.*update_attempt|cds.update_attempt");

    let terminating = slice("web-1", "web", old.address, "ready: false, serving: true, terminating: true");
    gate.apply("routes.yaml", [documents[..2].concat(), terminating].concat());
    gate.apply("new.yaml", slice("web-2", "web", new.address, "ready: false"));
    gate.await_synced(1);
    envoy.assert(&[("h/", "old"); 4]);
    gate.apply("new.yaml", slice("web-2", "web", new.address, "ready: true"));
    envoy.expect("h/", "new");
    envoy.assert(&[("h/", "new"); 4]);

    load.assert_only(&["old", "new"]);
    assert_eq!(envoy.stat("rds.*update_attempt|cds.update_attempt"), route_updates);
}

fn a_dual_stack_fleet_serves_both_families(variant: Variant) {
    let (v4, v6) = (Backend::start("v4"), Backend::start_at("v6", "[::1]:0"));
    let slices = [slice("web-4", "web", v4.address, ""), slice("web-6", "web", v6.address, "")];
    let documents = [site_of_service("site", "*", "web"), service("web"), slices.concat()];
    let (gate, envoy) = Gate::with_fleet(variant, "ipFamily: DualStack", &documents.concat());
    let over_ipv6 = || request("GET", &format!("http://[::1]:{}/", envoy.port), &[]).outcome();
    envoy.assert(&[("h/", "v4"); 3]);
    assert_eq!(over_ipv6(), "v4");

    gate.write("fleet.yaml", variant.fleet("edge", envoy.port, "ipFamily: IPv6"));
    eventually("the IPv6 endpoint", over_ipv6, |outcome| outcome == "v6");
    gate.await_synced(1);
}
