//! These tests cover route attachment, match precedence and backendRefs.

use super::*;

under_each_setup!(
    matches_follow_the_precedence_of_gateway_api,
    a_host_falls_through_to_wildcards_of_its_own_listener_only,
    edits_of_rules_and_hosts_fail_no_request,
    an_api_and_a_static_route_share_a_gateway_that_allows_them,
);

fn matches_follow_the_precedence_of_gateway_api(variant: Variant) {
    let (_backends, services) = backends(["a", "b", "c", "d"]);
    let rules = "{matches: [{path: {value: /p}}], $a}, {matches: [{path: {value: /p}, queryParams: [{name: q, value: '1'}]}], $b},
        {matches: [{path: {value: /p}, headers: [{name: H, value: 'x+', type: RegularExpression}, {name: h, value: ignored}]}], $c},
        {matches: [{path: {value: /p}, method: PUT}, {path: {value: /p/long/}}], $d},
        {matches: [{path: {type: Exact, value: /p/long/exact}}, {path: {type: RegularExpression, value: '/r[0-9]+'}}], $b}";
    let grpc = "{matches: [{method: {method: Get}}], $a}, {matches: [{method: {service: s.S}}], $b}, {matches: [{method: {service: s.S, method: Put}}, {method: {type: RegularExpression, service: ^r+$}}], $c}";
    let routes = [
        services,
        http_route("one", "h", rules),
        http_route("two", "h", &format!("{{{}, $d}}", prefix("/p"))),
        attached("GRPCRoute", "g", "{name: gw}", "g", grpc),
    ];
    let (gate, envoy) = serve(variant, HTTP, "", &routes.concat());
    envoy.assert(&[
        ("h/p", "a"),
        ("h/p/", "a"),
        ("h/px", "404"),
        ("h/p?q=1", "b"),
        ("PUT h/p?q=1", "d"),
        ("h/p/long", "d"),
        ("h/p/longer", "a"),
        ("h/p/long/exact", "b"),
        ("h/r12", "b"),
        ("h/r12x", "404"),
        ("g/s.S/Get", "b"),
        ("g/s.S/Put", "c"),
        ("g/t.T/Get", "a"),
        ("g/rr/Get", "c"),
    ]);
    assert_eq!(envoy.send("GET", "h/p?q=1", &[("h", "xx")]).outcome(), "c");
    assert_eq!(envoy.get("g/s.S/Get").json()["version"], "HTTP/2.0");
    assert_eq!(gate.status()["refusals"], serde_json::json!([]));
}

fn a_host_falls_through_to_wildcards_of_its_own_listener_only(variant: Variant) {
    let ((_backends, services), other_port) = (backends(["any", "wild", "exact"]), free_port());
    let listeners = format!(
        "{HTTP}, {{name: own, port: PORT, protocol: HTTP, hostname: '*.own.test'}}, {{name: other, port: {other_port}, protocol: HTTP}}"
    );
    let on = |name, section: &str, hosts, rules: &str| {
        attached("HTTPRoute", name, &format!("{{name: gw, sectionName: {section}}}"), hosts, rules)
    };
    let routes = [
        services,
        on("any", "http", "", "{$any}"),
        on("wild", "http", "'*.a.test'", &format!("{{{}, $wild}}", prefix("/w"))),
        on("exact", "http", "x.a.test, x.own.test", &format!("{{{}, $exact}}", prefix("/e"))),
        on("own", "own", "'*.test'", &format!("{{{}, $wild}}", prefix("/w"))),
        on("lost", "own", "a.test", "{$any}"),
    ];
    let (gate, envoy) = serve(variant, &listeners, "", &routes.concat());
    envoy.assert(&[
        ("x.a.test/e", "exact"),
        ("X.A.test:80/e", "exact"),
        ("x.a.test/w", "wild"),
        ("x.a.test/y", "any"),
        ("y.z.a.test/w", "wild"),
        ("b.test/w", "any"),
        ("x.own.test/w", "wild"),
        ("x.own.test/e", "404"),
        ("x.own.test/", "404"),
    ]);
    assert_eq!(request("GET", &format!("http://127.0.0.1:{other_port}/e"), &[("host", "x.a.test")]).status, 404);
    assert_contains(
        gate.await_refusal("lost", "NotAllowedByFleet")["message"].as_str().unwrap(),
        &["spec.parentRefs[0]", "`hostname`"],
    );
}

fn edits_of_rules_and_hosts_fail_no_request(variant: Variant) {
    let (_backends, services) = backends(["a", "b", "c"]);
    let (gate, envoy) = serve(variant, HTTP, "", &services);
    gate.apply("r.yaml", http_route("r", "", "{$a}"));
    envoy.expect("h/", "a");
    let (load, mut socket) = (Load::start(&envoy, "h/"), envoy.websocket("h/").unwrap());
    let above = format!("{{{}, $b}}, {{{}, $c}}, {{$a}}", prefix("/b"), prefix("/c"));
    for (hosts, rules, probe) in
        [("", above.as_str(), ("h/b", "b")), ("h", "{$c}", ("other/", "404")), ("", "{$b}", ("h/", "b"))]
    {
        gate.apply("r.yaml", http_route("r", hosts, rules));
        envoy.expect(probe.0, probe.1);
        gate.await_synced(1);
    }
    gate.apply(
        "gateway.yaml",
        gateway(
            "gw",
            &format!("{HTTP}, {{name: more, port: PORT, protocol: HTTP, hostname: more}}")
                .replace("PORT", &envoy.port.to_string()),
            "",
        ),
    );
    gate.await_synced(1);
    load.assert_only(&["a", "b", "c"]);
    socket.send("still here".into()).unwrap();
    assert_eq!((socket.read().unwrap(), envoy.stat("listener_modified")), ("still here".into(), 0));
}

fn an_api_and_a_static_route_share_a_gateway_that_allows_them(variant: Variant) {
    let ([web, _any], services) = backends(["web", "any"]);
    let guest =
        |name: &str, spec: &str| web.fill(&route(name, &format!("fleet: {{name: gw, namespace: default}}, {spec}")));
    let mocked =
        api_of("api", "hosts: [api], mocking: {enabled: true}", "/m: {get: {responses: {'204': {description: d}}}}");
    let routes = [
        services,
        http_route("any", "", "{$any}"),
        http_route("own", "own", &format!("{{{}, $any}}", prefix("/x"))),
        mocked.replace("spec: {spec:", "spec: {fleet: {name: gw, namespace: default}, spec:"),
        guest("admin", "paths: {/admin: {get: {route: {upstream: $web}}}}"),
        guest("twin", "paths: {/admin: {get: {route: {upstream: $web}}}}"),
        guest("shop/stranger", "hosts: [shop], upstream: $web"),
        site("unnamed", "unnamed", &web),
    ];
    let (gate, envoy) = serve(variant, "{name: http, port: PORT, protocol: HTTP}", "", &routes.concat());
    envoy.assert(&[
        ("api/m", "204"),
        ("api/other", "any"),
        ("h/admin", "web"),
        ("own/admin", "404"),
        ("shop/", "any"),
        ("unnamed/", "any"),
    ]);
    for (name, reason) in [("stranger", "NotAllowedByFleet"), ("unnamed", "NoFleet"), ("twin", "RouteConflict")] {
        gate.await_refusal(name, reason);
    }

    gate.apply(
        "gateway.yaml",
        gateway(
            "gw",
            &format!(
                "{{name: http, port: {}, protocol: HTTP, allowedRoutes: {{kinds: [{{kind: HTTPRoute}}]}}}}",
                envoy.port
            ),
            "",
        ),
    );
    envoy.expect("api/m", "any");
    gate.apply("clash.yaml", variant.fleet("gw", envoy.port, ""));
    assert_contains(gate.await_refusal("gw", "Invalid")["message"].as_str().unwrap(), &["an EnvoyFleet has the id"]);
    envoy.expect("unnamed/", "web");
    envoy.expect("h/", "404");
}

#[test]
fn a_cross_namespace_backend_ref_needs_a_reference_grant_and_fails_only_its_weighted_share() {
    let ([_near, far], services) = backends(["near", "shop/far"]);
    let far_ref = "{name: far, namespace: shop, port: 80}";
    let rules = format!(
        "{{{}, backendRefs: [{far_ref}]}}, {{{}, $near, filters: [{{type: RequestMirror, requestMirror: {{backendRef: {far_ref}}}}}]}},
         {{{}, backendRefs: [{{name: near, port: 80}}, {far_ref}, {{name: near, port: 81, weight: 0}}]}}, {{{}, backendRefs: [{{kind: Bucket, name: near, port: 80}}]}}, {{{}}}",
        prefix("/far"), prefix("/mirror"), prefix("/split"), prefix("/kind"), prefix("/none"),
    );
    let (gate, envoy) = serve(Protocol::Delta, HTTP, "", &(services + &http_route("r", "", &rules)));
    let split = || (0..64).map(|_| envoy.get("h/split").outcome()).collect::<std::collections::BTreeSet<_>>();
    envoy.assert(&[("h/far", "500"), ("h/mirror", "near"), ("h/kind", "500"), ("h/none", "500")]);
    assert_eq!((Vec::from_iter(split()), far.requests()), (vec!["500".to_owned(), "near".to_owned()], 0));
    assert_contains(
        gate.await_refusal("r", "InvalidKind")["message"].as_str().unwrap(),
        &["`Bucket`", "add a ReferenceGrant"],
    );

    let grant = "from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: default}], to: [{group: '', kind: Service}]";
    gate.apply("grant.yaml", of_kind("ReferenceGrant", "shop/g", grant));
    envoy.expect("h/far", "shop/far");
    envoy.assert(&[("h/mirror", "near")]);
    eventually("the copy", || far.requests(), |count| *count == 2);
    assert_eq!(Vec::from_iter(split()), ["near", "shop/far"]);
    gate.remove("grant.yaml");
    envoy.expect("h/far", "500");
}

#[test]
fn a_listener_set_adds_only_allowed_listeners_that_do_not_conflict() {
    let (_backends, services) = backends(["a", "b"]);
    let (gate, envoy) = serve(
        Protocol::Delta,
        "{name: own, port: PORT, protocol: HTTP, hostname: own}",
        "allowedListeners: {namespaces: {from: Same}}",
        &services,
    );
    let set = |name: &str, hosts: &[&str]| {
        let listeners: Vec<_> = hosts
            .iter()
            .map(|host| format!("{{name: {host}, port: {}, protocol: HTTP, hostname: {host}}}", envoy.port))
            .collect();
        of_kind(
            "ListenerSet",
            name,
            &format!("parentRef: {{name: gw, namespace: default}}, listeners: [{}]", listeners.join(", ")),
        )
    };
    let routes = [
        set("set", &["own", "added"]),
        set("shop/foreign", &["foreign"]),
        http_route("a", "", "{$a}"),
        attached("HTTPRoute", "b", "{kind: ListenerSet, name: set}", "", "{$b}"),
    ];
    gate.apply("sets.yaml", routes.concat());
    envoy.expect("added/", "b");
    envoy.assert(&[("own/", "a"), ("foreign/", "404")]);
    gate.await_refusal("set", "DomainConflict");
    gate.await_refusal("foreign", "NotAllowedByFleet");
}

#[test]
fn check_and_render_read_gateways_and_leave_other_controllers_alone() {
    in_private_network(&[], || {
        let ((_backends, services), home) = (backends(["a"]), tempfile::TempDir::new().unwrap());
        let foreign = of_kind("GatewayClass", "other", "controllerName: other.test/c")
            + &of_kind("Gateway", "theirs", "gatewayClassName: other, listeners: []");
        let theirs = attached("HTTPRoute", "theirs", "{name: theirs}", "", "{filters: [{type: ExtensionRef}]}");
        let manifests = [
            gateway_class(),
            gateway("gw", &HTTP.replace("PORT", "80"), ""),
            services,
            http_route("r", "a.test", "{$a}"),
            foreign,
            theirs,
        ];
        std::fs::write(home.path().join("all.yaml"), manifests.concat()).unwrap();
        let offline = |args: &str| run(fleetgate(&[]).args(args.split(' ')).current_dir(&home));
        let checked = offline("check .").expect(0).stdout;
        assert!(
            checked.contains("HTTPRoute")
                && checked.contains("gw.default")
                && checked.lines().filter(|it| it.contains("theirs")).all(|it| it.starts_with("skipped")),
            "{checked}"
        );

        let admin = "admin: {address: {socket_address: {address: 127.0.0.1, port_value: 19000}}}";
        let envoy =
            Envoy::from_text(&(offline("render . --fleet gw.default").expect(0).stdout + admin), 10_080, 19000, 1);
        envoy.expect("a.test/", "a");

        std::fs::write(home.path().join("typo.yaml"), attached("HTTPRoute", "typo", "{name: wg}", "", "{$a}")).unwrap();
        assert_contains(&offline("check .").expect(1).stdout, &["typo.yaml", "Gateway default/wg does not exist"]);
        std::fs::write(home.path().join("typo.yaml"), http_route("typo", "", "{$a}").replace("HTTPRoute", "HttpRoute"))
            .unwrap();
        assert_contains(&offline("check .").expect(1).stdout, &["typo.yaml", "`kind: HTTPRoute`"]);
    });
}

#[test]
fn the_most_specific_route_hostname_wins_on_a_listener_with_an_exact_hostname() {
    let (_backends, services) = backends(["wild", "exact"]);
    let routes = [
        services,
        http_route("a", "'*.test'", &format!("{{{}, $wild}}, {{$wild}}", prefix("/p/long"))),
        http_route("b", "n.test", &format!("{{{}, $exact}}", prefix("/p"))),
    ];
    let (_gate, envoy) =
        serve(Protocol::Delta, "{name: a, port: PORT, protocol: HTTP, hostname: n.test}", "", &routes.concat());
    envoy.assert(&[("n.test/p/long", "exact"), ("n.test/q", "wild")]);
}

#[test]
fn unsupported_auth_or_client_validation_fails_closed() {
    let (_backends, services) = backends(["a"]);
    let (gate, envoy) = serve(Protocol::Delta, HTTP, "", &(services + &http_route("rest", "", "{$a}")));
    gate.apply("r.yaml", http_route("r", "h", "{$a}"));
    gate.apply("r.yaml", http_route("r", "h", "{$a, filters: [{type: ExternalAuth, externalAuth: {protocol: HTTP}}]}"));
    envoy.expect("h/", "500");

    gate.apply(
        "domain.yaml",
        custom_domain(
            "bank",
            "bank.test",
            &format!("fleet: {{name: gw, namespace: default}}, {}", client_validation("ca", "")),
        ),
    );
    envoy.expect("www.bank.test/", "500");
    envoy.assert(&[("other/", "a")]);

    gate.apply(
        "class.yaml",
        class_with_layout(Layout::Shared)
            .replace("template: true", &format!("template: true, tls: {{{}}}", client_validation("ca", ""))),
    );
    assert_contains(gate.await_refusal("gw", "FleetNotFound")["message"].as_str().unwrap(), &["tls.frontend"]);
    envoy.expect("other/", "0");
}
