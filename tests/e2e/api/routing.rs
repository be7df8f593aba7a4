//! These tests check which requests match an API's operation, and where Envoy sends them.

use std::collections::BTreeMap;

use serde_json::json;

use super::*;

under_each_setup!(
    templates_match_one_segment_and_literals_win,
    x_kusk_options_of_an_operation_override_those_of_the_path_and_the_root,
    weighted_upstreams_each_have_their_own_weight_rewrite_and_host,
    cors_follows_the_requested_method_and_echoes_one_origin,
    operations_conflict_only_on_the_same_host_method_and_prefixed_path,
    a_host_with_many_path_templates_keeps_the_matching_order,
);

fn templates_match_one_segment_and_literals_win(variant: Variant) {
    let paths = "
        '/items/{id}': {get: {}}, /items/search: {get: {x-kusk: {upstream: $b}}},
        '/pets/{pet-id}/photo': {get: {}},
        '/{x}/{y}/z': {get: {x-kusk: {upstream: $b}}}, '/users/{id}/z': {get: {}},
        '/n/{id}': {parameters: [{name: id, in: path, schema: {type: integer}}],
            get: {parameters: [{name: id, in: query, schema: {type: string}}]}},
        '/f/{id}': {get: {parameters: [{name: id, in: path, schema: {type: number}}]}},
        '/v1.0+/{kind}': {get: {parameters: [{name: kind, in: path, schema: {enum: [a.b, 'c d', on, NO]}}]}},
        '/files/{name}.json': {get: {}}, /tree/: {get: {}}";
    let catch_all = route("rest", "hosts: [all.test], upstream: $b");
    let (_backends, _gate, envoy) =
        serving(variant, &[api_of("p", "upstream: $a, hosts: ['*', all.test]", paths), catch_all]);
    let to_a = "items/a_b items/a~b items/a%20b items/a%2Fb items/7?q=/x //items//7 x/../items/7 pets/7/photo users/7/z n/-1 \
        f/-1.5e3 v1.0+/a.b v1.0+/c%20d v1.0+/on v1.0+/NO files/a.json tree/a/b";
    let unmatched = "items/ items/a/b n/x n/1.5 f/x v1x0+/a.b v1.00/a.b v1.0+/aXb v1.0+/true files/aXjson tree";
    for (paths, outcome) in [(to_a, "a"), ("items/search items/%73earch u/v/z", "b"), (unmatched, "404")] {
        paths.split_whitespace().for_each(|path| envoy.assert(&[(&format!("h/{path}"), outcome)]));
    }
    envoy.assert(&[
        ("POST h/items/7", "404"),
        ("all.test/items/7", "a"),
        ("ALL.test:80/items/7", "a"),
        ("all.test/x", "b"),
    ]);
    assert_eq!(envoy.get("h/items/a%2Fb").json()["path"], "/items/a%2Fb");
}

fn x_kusk_options_of_an_operation_override_those_of_the_path_and_the_root(variant: Variant) {
    let root = "hosts: [a.test], path: {prefix: /lib/}, qos: {retries: 2, request_timeout: 1}, WebSocket: true,
        upstream: {host: {@a}, rewrite: {pattern: '^/lib', substitution: ''}}";
    let paths = r"
        /books: {get: {}, put: {x-kusk: {upstream: $b}}, delete: {x-kusk: {disabled: true}}},
        /slow: {x-kusk: {qos: {idle_timeout: 30}}, get: {}},
        /own: {x-kusk: {path: {prefix: /other}, websocket: false}, get: {}},
        /off: {x-kusk: {hidden: true}, get: {}, put: {x-kusk: {disabled: false, mocking: {enabled: true}}},
            post: {x-kusk: {disabled: false, upstreams: [{host: {@b, weight: 5}}]}}},
        '/old/{id}': {x-kusk: {redirect: {rewrite_regex: {pattern: '/old/(.*)', substitution: '/new/\1'}, response_code: 308,
            scheme_redirect: https, host_redirect: b.test, port_redirect: 8443, strip_query: true}},
            get: {}, put: {x-kusk: {upstreams: [{host: {@b, weight: 100}}]}}},
        /service: {get: {x-kusk: {upstream: {service: {name: web}}}}}";
    let older = api_of(
        "older",
        "hosts: [old.test], path: {prefix: /v1, rewrite: {pattern: '^/v1', substitution: /v2}}, mocking: {}",
        "/x: {get: {x-kusk: {upstream: $a}}}",
    );
    let ([a, _b], gate, envoy) = serving(variant, &[api_of("lib", root, paths), older, service("web")]);
    assert_eq!(envoy.send("GET", "a.test/lib/slow", &[("x-fail-first", "2")]).outcome(), "a");
    assert_eq!(envoy.send("GET", "a.test/lib/slow", &[("x-hang", "")]).status, 504);
    assert_contains(&envoy.config_dump().to_string(), &[r#""idle_timeout":"30s""#]);

    let seen = |method, target| {
        let reply = envoy.send(method, target, &[]);
        json!([reply.outcome(), reply.json()["path"], reply.json()["headers"]["host"]])
    };
    assert_eq!(seen("GET", "a.test/lib/books?q"), json!(["a", "/books?q", "127.0.0.1"]));
    assert_eq!(seen("PUT", "a.test/lib/books"), json!(["b", "/lib/books", "127.0.0.1"]));
    assert_eq!(seen("GET", "old.test/v1/x"), json!(["a", "/v2/x", "127.0.0.1"]));
    envoy.assert(&[
        ("DELETE a.test/lib/books", "404"),
        ("a.test/other/own", "a"),
        ("a.test/lib/own", "404"),
        ("a.test/lib/off", "404"),
        ("PUT a.test/lib/off", "200"),
        ("POST a.test/lib/off", "b"),
        ("PUT a.test/lib/old/7", "b"),
        ("b.test/lib/books", "404"),
    ]);
    let moved = envoy.get("a.test/lib/old/7?q");
    assert_eq!((moved.status, moved.header("location")), (308, Some("https://b.test:8443/lib/new/7")));
    assert!(envoy.websocket("a.test/lib/books").is_ok());
    assert_eq!(["a.test/other/own", "A.test/other/own"].map(|it| envoy.websocket(it).err()), [Some(403); 2]);
    let offering_tls = envoy.send("GET", "a.test/other/own", &[("upgrade", "TLS/1.2"), ("connection", "upgrade")]);
    assert_eq!(offering_tls.outcome(), "a");

    gate.write("slice.yaml", slice("web", "web", a.address, ""));
    assert_eq!(envoy.expect("a.test/lib/service", "a").json()["headers"]["host"], "web.default.svc.cluster.local.");
}

fn weighted_upstreams_each_have_their_own_weight_rewrite_and_host(variant: Variant) {
    let root = "validation: {request: {enabled: true}}, upstreams: [
        {host: {@a, weight: 80}, rewrite: {pattern: '^/', substitution: /one/}},
        {service: {name: web, weight: 20}, rewrite: {pattern: '^/', substitution: /two/}}]";
    let paths = "/x: {get: {parameters: [{name: n, in: query, schema: {type: integer}}]}},
        /even: {get: {x-kusk: {upstreams: [{host: {@a, weight: 1}}, {service: {name: web, weight: 1}}]}}}";
    let ([a, b], gate, envoy) = serving(variant, &[api_of("split", root, paths), service("web")]);
    gate.apply("slice.yaml", slice("web", "web", b.address, ""));
    envoy.expect("h/x", "b");
    let tally = |target| {
        let mut counts = BTreeMap::new();
        for reply in (0..300).map(|_| envoy.get(target)) {
            let seen =
                json!([reply.json()["path"], reply.json()["headers"]["host"], reply.header("x-kusk-weighted-cluster")]);
            counts.entry(reply.outcome()).or_insert((0, seen)).0 += 1;
        }
        counts
    };
    let (uneven, even, service) = (tally("h/x"), tally("h/even"), "web.default.svc.cluster.local.");
    assert!((195..285).contains(&uneven["a"].0) && (95..205).contains(&even["a"].0), "{uneven:?} {even:?}");
    assert_eq!(uneven["a"].1, json!(["/one/x", "127.0.0.1", format!("127.0.0.1-{}", a.port())]));
    assert_eq!(uneven["b"].1, json!(["/two/x", service, format!("{service}-80")]));
    assert_eq!(even["b"].1, json!(["/even", service, format!("{service}-80")]));
    envoy.assert(&[("h/x?n=x", "400"); 20]);
}

fn cors_follows_the_requested_method_and_echoes_one_origin(variant: Variant) {
    let root = "upstream: $a, cors: {origins: ['https://one.test', 'https://two.test'], methods: [GET], headers: [x-a],
        expose_headers: [x-b], credentials: true, max_age: 5}";
    let paths = "'/p/{id}': {get: {}, put: {x-kusk: {cors: {origins: ['https://admin.test'], methods: [PUT]}}}},
        /mocked: {get: {x-kusk: {mocking: {enabled: true}}}}, /moved: {get: {x-kusk: {redirect: {path_redirect: /a}}}}";
    let ([a, _b], _gate, envoy) = serving(variant, &[api_of("p", root, paths)]);
    let preflight = |target, origin, method| {
        envoy.send("OPTIONS", target, &[("origin", origin), ("access-control-request-method", method)])
    };
    let allowed = |reply: &Reply| reply.header("access-control-allow-origin").map(String::from);
    for target in ["h/p/1", "h/mocked", "h/moved"] {
        let reply = preflight(target, "https://two.test", "GET");
        let headers = ["allow-origin", "allow-methods", "allow-headers", "allow-credentials", "max-age"];
        assert_eq!(
            headers.map(|name| reply.header(&format!("access-control-{name}")).unwrap_or_default().to_owned()),
            ["https://two.test", "GET", "x-a", "true", "5"],
            "{target}"
        );
    }
    assert_eq!(allowed(&preflight("h/p/1", "https://admin.test", "PUT")).as_deref(), Some("https://admin.test"));
    assert_eq!(allowed(&preflight("h/p/1", "https://one.test", "PUT")), None);
    assert_eq!(a.requests(), 0);
    for target in ["h/p/1", "h/mocked", "h/moved"] {
        let [known, unknown] =
            ["https://one.test", "https://evil.test"].map(|origin| envoy.send("GET", target, &[("origin", origin)]));
        assert_eq!((allowed(&known).as_deref(), allowed(&unknown)), (Some("https://one.test"), None), "{target}");
        assert_eq!(known.header("access-control-expose-headers"), Some("x-b"));
    }
    assert_eq!(
        envoy.send("GET", "h/p/1", &[("origin", "https://one.test")]).json()["headers"]["origin"],
        "https://one.test"
    );
}

fn operations_conflict_only_on_the_same_host_method_and_prefixed_path(variant: Variant) {
    let get = "'/pets/{id}': {get: {}}";
    let manifests = [
        api_of("a", "upstream: $a, path: {prefix: /v1}", get),
        api_of("other-host", "upstream: $b, path: {prefix: /v1}, hosts: [b.test]", get),
        api_of("other-method", "upstream: $b, path: {prefix: /v1}", "'/pets/{id}': {put: {}}"),
        api_of("other-prefix", "upstream: $b, path: {prefix: /v2}", &format!("{get}, /list: {{get: {{}}}}")),
        api_of("same", "upstream: $b", "'/v1/pets/{name}': {get: {}}, /own: {get: {}}"),
        api_of("twice", "upstream: $b", "/t/x: {get: {}}, /x: {get: {x-kusk: {path: {prefix: /t}}}}"),
        route("static", "paths: {/v2/list: {get: {route: {upstream: $a}}}}"),
    ];
    let (_backends, gate, envoy) = serving_any(variant, &manifests);
    envoy.assert(&[
        ("h/v1/pets/1", "a"),
        ("b.test/v1/pets/1", "b"),
        ("PUT h/v1/pets/1", "b"),
        ("h/v2/pets/1", "b"),
        ("h/own", "b"),
        ("h/v2/list", "b"),
        ("h/t/x", "500"),
    ]);
    for (name, parts) in [
        ("same", [r#"spec.spec.paths["/v1/pets/{name}"].get"#, "API default/a"]),
        ("twice", [r#"spec.spec.paths["/x"].get"#, "`/t/x`"]),
        ("static", ["/v2/list", "API default/other-prefix"]),
    ] {
        assert_contains(gate.await_refusal(name, "RouteConflict")["message"].as_str().unwrap(), &parts);
    }
    assert_eq!(gate.metric("fleetgate_refused_resources"), 3);
}

fn a_host_with_many_path_templates_keeps_the_matching_order(variant: Variant) {
    let many =
        (0..100).map(|n| format!("'/r{n}/{{id}}': {{get: {{}}}}, /r{n}/me: {{get: {{x-kusk: {{upstream: $b}}}}}}, "));
    let paths = many.collect::<String>() + "'/{any}/{id}/x': {get: {x-kusk: {mocking: {enabled: true}}}}";
    let (_backends, _gate, envoy) = serving(variant, &[api_of("many", "upstream: $a, hosts: [h]", &paths)]);
    assert_contains(&envoy.admin("/config_dump").body, &["prefix_match_map"]);
    envoy.assert(&[("h/r7/1", "a"), ("h/r77/me", "b"), ("H/r77/mee", "a"), ("h/r77/1/x", "200"), ("h/r777/1", "404")]);
}
