//! These tests cover which policies apply to a route, and what their edits and their mistakes do to its requests.

use super::*;

under_each_setup!(
    every_guard_applies_and_the_narrowest_setting_wins,
    a_route_answers_500_until_the_policy_that_it_names_applies,
    a_broken_setting_keeps_the_last_form_and_a_broken_guard_closes,
    each_of_many_guards_is_enforced_up_to_the_limit,
);
under_two_setups!(no_edit_of_a_policy_fails_a_request_or_drains_a_connection);

fn setting_headers(entries: &str) -> String {
    format!("requestHeaders: {{set: {{{entries}}}}}")
}

fn every_guard_applies_and_the_narrowest_setting_wins(variant: Variant) {
    let own = "filters: [{type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: a, value: own}]}}]";
    let rules = format!("{{name: one, matches: [{{path: {{value: /one}}}}], {own}, $a}}, {{$a}}");
    let more = [
        http_route("r", "r.test", &rules),
        api_of("ops", &format!("hosts: [ops.test], {UPSTREAM}"), "/one: {get: {operationId: one}}, /two: {get: {}}"),
        api_keys("keys", json!({"ann": "the-key-of-ann-1"})),
    ];
    let (_backend, edge) = edge(variant, "", &more.concat());
    let key = |header: &str| format!("apiKey: {{secretRef: {{name: keys}}, header: {header}}}");
    let level = |name: &str, targets, count: usize, more: &str| {
        let entries: String = ["a", "b", "c", "d", "e"][..count].iter().map(|it| format!("{it}: {name},")).collect();
        route_policy(name, targets, &format!("{}, {more}", setting_headers(&entries)))
    };
    let policies = [
        level("section", "HTTPRoute/r/one API/ops/one", 2, ""),
        level("route", "HTTPRoute/r API/ops", 3, &format!("{}, exemptPaths: [/two]", key("x-team"))),
        level("listener", "Gateway/gw/http", 4, ""),
        level("fleet", "Gateway/gw EnvoyFleet/edge", 5, &key("x-platform")),
        level("younger", "Gateway/gw EnvoyFleet/edge", 5, "responseHeaders: {set: {x-rest: applies}}"),
    ];
    edge.write_policies(&policies.concat());
    edge.gate.await_refusal("younger", "Conflicted");
    let [team, platform] = ["x-team", "x-platform"].map(|it| (it, "the-key-of-ann-1"));
    for (envoy, host, on_one, on_two) in [
        (&edge.gateway, "r.test", "own section route listener fleet", "route route route listener fleet"),
        (&edge.fleet, "ops.test", "section section route fleet fleet", "route route route fleet fleet"),
    ] {
        let send = |path, headers: &[_]| envoy.send("GET", &format!("{host}{path}"), headers);
        let values = |reply: Reply| {
            ["a", "b", "c", "d", "e"].map(|it| forwarded(&reply)[it].as_str().unwrap().to_owned()).join(" ")
        };
        assert_eq!([values(send("/one", &[team, platform])), values(send("/two", &[platform]))], [on_one, on_two]);
        assert_eq!([send("/one", &[team]), send("/one", &[platform]), send("/two", &[])].map(|it| it.status), [401; 3]);
        assert_eq!(send("/two", &[platform]).header("x-rest"), Some("applies"));
    }
}

fn a_route_answers_500_until_the_policy_that_it_names_applies(variant: Variant) {
    let filter = "filters: [{type: ExtensionRef, extensionRef: {group: fleetgate.dev, kind: RoutePolicy, name: p}}]";
    let spec = format!("spec: {{{ON_FLEET}, hosts: [s.test], {UPSTREAM}}}");
    let grpc = format!("{{{filter}, $a}}");
    let more = [
        http_route("r", "r.test", &format!("{{matches: [{{path: {{value: /admin}}}}], {filter}, $a}}, {{$a}}")),
        attached("GRPCRoute", "g", "{name: gw}", "g.test", &grpc),
        document("StaticRoute", "s", "annotations: {fleetgate.dev/requires-policy: p}", &spec),
    ];
    let (_backend, edge) = edge(variant, "", &more.concat());
    let assert = |by_filter, by_annotation, grpc_status| {
        edge.gateway.assert(&[("r.test/admin", by_filter), ("r.test/", "a")]);
        edge.fleet.assert(&[("s.test/", by_annotation)]);
        let call = http::send_http2(edge.gateway.port, "POST", "g.test/a.B/C", &[("content-type", "application/grpc")]);
        assert_eq!(call.header("grpc-status"), Some(grpc_status), "{call:?}");
    };
    assert("500", "500", "2");
    edge.gate.await_refusal("s", "PolicyNotFound");
    let guard = "ipFilter: {allow: [10.0.0.0/8]}";
    edge.write_policies(&route_policy("p", "StaticRoute/z", guard));
    assert("403", "500", "7");
    assert_contains(&edge.gate.await_refusal("p", "TargetNotFound").to_string(), &["StaticRoute default/z"]);
    edge.write_policies(&route_policy("p", "StaticRoute/s", guard));
    assert("403", "403", "7");
    edge.gate.remove("policies.yaml");
    edge.gate.await_refusal("s", "PolicyNotFound");
    edge.gate.await_synced(2);
    assert("500", "500", "2");
}

fn a_broken_setting_keeps_the_last_form_and_a_broken_guard_closes(variant: Variant) {
    let (_backend, edge) = edge(variant, "", "");
    let write = |spec: &str| {
        edge.write_policies(&route_policy("p", EACH_KIND, spec));
        edge.gate.await_refusal("p", "Invalid");
    };
    edge.set_policy("respond: {status: 204}");
    write("respond: {status: 202}, timeouts: {request: soon}");
    edge.assert_each(&[], "204");
    // The new guard applies, although the settings beside it are refused.
    write("respond: {status: 202}, timeouts: {request: soon}, ipFilter: {allow: [10.0.0.0/8]}");
    edge.assert_each(&[], "403");
    edge.set_policy("ipFilter: {allow: [127.0.0.0/8]}");
    edge.assert_each(&[], "a");
    for broken in [
        "ipFilter: {allow: [127.0.0.0/33]}",
        "ipFilter: {alow: [127.0.0.0/8]}",
        "ipFiltre: {allow: [127.0.0.0/8]}",
        "ipFilter: 7",
    ] {
        write(broken);
        edge.assert_each(&[], "500");
    }
}

fn no_edit_of_a_policy_fails_a_request_or_drains_a_connection(variant: Variant) {
    let (backend, provider) = (Backend::start("a"), IdentityProvider::start());
    let chat = chat(&backend).replace("spec: {", &format!("spec: {{{ON_FLEET}, "));
    let edge = Edge::start(variant, "", &[backend.address], &chat);
    let (token, key) = (provider.bearer(json!({"sub": "ann"})), "the-key-of-ann-1");
    let keys = |other: usize| {
        api_keys(&format!("keys{}", other % 2), json!({"ann": key, "bob": format!("the-key-of-bob-{other}")}))
    };
    let headers = [("authorization", &*token), ("x-api-key", key)];
    let socket = Load::with_websocket(&edge.fleet, "chat.test/");
    let loads = edge.targets().map(|(envoy, target)| Load::of_clients(2, envoy, target, &headers));
    let mut dice = Dice::new();
    for round in 0..16 {
        let fields = [
            format!("ipFilter: {{deny: [10.0.0.{round}]}}"),
            format!("apiKey: {{secretRef: {{name: keys{}}}}}", round % 2),
            jwt(&provider, "").replace("/keys", &format!("/keys?{}", dice.below(2))),
            format!("forwardAuth: {{url: '{}/{round}'}}", provider.url),
            format!("rateLimits: [{{requests: {}, per: 1s, by: Client}}]", 100_000 + dice.below(3)),
            format!("timeouts: {{request: {}s}}, retry: {{attempts: 1}}, maxRequestBody: 1Mi", 20 + round),
            format!(
                "compression: [gzip], errorPages: [{{status: [404], body: '{round}'}}], cors: {{allowOrigins: ['*']}}"
            ),
        ];
        let spec: Vec<_> = fields.into_iter().filter(|_| dice.below(2) == 0).collect();
        let of_backend = dice.pick(&[
            "zones: Any",
            "loadBalancer: {type: LeastRequest}, outlierDetection: {}",
            "healthCheck: {path: /, interval: 1s}, stickyCookie: {name: pod}",
            "connection: {maxRequests: 5}, loadBalancer: {type: ConsistentHash}",
        ]);
        let policies = route_policy("p", EACH_KIND, &spec.join(", ")) + &backend_policy("b", "Service/a", of_backend);
        edge.write_policies(&(policies + &keys(round)));
        assert_eq!(edge.gate.status()["refusals"], json!([]));
    }
    loads.into_iter().chain([socket]).for_each(|load| load.assert_only(&["a"]));
    edge.assert_no_listener_drained();
}

#[test]
fn an_older_envoy_closes_the_routes_whose_guards_it_lacks_and_serves_the_rest() {
    let provider = IdentityProvider::start();
    for layout in Layout::ALL {
        let variant = Variant { protocol: Protocol::Delta, layout, envoy: EnvoyVersion::Oldest };
        let (_backend, edge) = edge(variant, "", &api_keys("keys", json!({"ann": "the-key-of-ann-1"})));
        for (spec, outcome) in [
            ("compression: [gzip], errorPages: [{status: [404], body: x}], timeouts: {request: 1m}", "a"),
            ("respond: {status: 204}", "204"),
            ("ipFilter: {allow: [10.0.0.0/8]}", "500"),
            ("apiKey: {secretRef: {name: keys}}", "500"),
            ("rateLimits: [{requests: 1, per: 1s, by: ClientIP}]", "500"),
            (&jwt(&provider, ""), "500"),
            (&format!("forwardAuth: {{url: '{}'}}", provider.url), "500"),
        ] {
            edge.write_policies(&route_policy("p", EACH_KIND, spec));
            edge.assert_each(&[], outcome);
            assert_eq!(edge.gate.status()["refusals"].to_string().contains("EnvoyTooOld"), outcome == "500");
        }
    }
}

/// Envoy skips the filters that follow one which has waited, unless each such filter has a composite filter of its own.
fn each_of_many_guards_is_enforced_up_to_the_limit(variant: Variant) {
    let provider = IdentityProvider::start();
    let (_backend, edge) = edge(variant, "", &api_keys("keys", json!({"ann": "the-key-of-ann-1"})));
    let policies = |count: usize| {
        let by_key = |n| {
            route_policy(&format!("p{n}"), EACH_KIND, &format!("apiKey: {{secretRef: {{name: keys}}, header: x-{n}}}"))
        };
        let last = format!(
            "forwardAuth: {{url: '{}'}}, fault: {{abort: 418}}, {}",
            provider.url,
            jwt(&provider, "requireClaims: {sub: [ann]}")
        );
        (0..count).map(by_key).collect::<String>() + &route_policy("last", EACH_KIND, &last)
    };
    let [of_ann, of_bob] = ["ann", "bob"].map(|sub| provider.bearer(json!({"sub": sub})));
    let keys = ["x-0", "x-1", "x-2", "x-3", "x-4"].map(|name| (name, "the-key-of-ann-1"));
    let all = [&keys[..], &[("authorization", &of_ann)]].concat();
    edge.write_policies(&policies(5));
    edge.assert_each(&[&keys[..], &[("authorization", &of_bob)]].concat(), "403");
    edge.assert_each(&all, "418");
    (0..all.len()).for_each(|missing| edge.assert_each(&[&all[..missing], &all[missing + 1..]].concat(), "401"));
    edge.write_policies(&policies(6));
    edge.assert_each(&all, "500");
    assert_contains(&edge.gate.await_refusal("api", "Unsupported").to_string(), &["more than 12 guards"]);
}

#[test]
fn the_last_good_form_of_a_route_is_closed_when_its_guard_has_followed_a_renamed_section() {
    let (backend, guard) = (Backend::start("a"), "ipFilter: {allow: [10.0.0.0/8]}");
    let manifests = |second: &str, more: &str| {
        let paths = format!("paths: {{/a: {{get: {0}}}, {second}: {{get: {0}}}}}", backend.operation());
        route("r", &format!("{paths}, {more}"))
            + &route_policy("p", &format!("StaticRoute/r//a StaticRoute/r/{second}"), guard)
    };
    let (gate, envoy) = Gate::with_envoy(Protocol::Delta, &manifests("/b", ""));
    for mistake in ["hosts: ['a b']", "fleet: {name: egde, namespace: default}"] {
        gate.apply("routes.yaml", manifests("/c", mistake));
        gate.await_synced(1);
        assert_ne!(envoy.get("h/b").outcome(), "a", "{mistake}");
    }
}
