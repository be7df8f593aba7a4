//! These tests check that neither the layout of the route tables nor the prefix tree changes what a client sees.

use std::collections::BTreeSet;

use proptest::{prelude::*, sample::select, strategy::ValueTree, test_runner::TestRunner};

use crate::harness::{manifest::*, *};

under_each_protocol!(both_layouts_answer_every_request_alike);

fn sample<T: std::fmt::Debug>(strategy: impl Strategy<Value = T>, runner: &mut TestRunner, count: usize) -> Vec<T> {
    (0..count).map(|_| strategy.new_tree(runner).unwrap().current()).collect()
}

fn both_layouts_answer_every_request_alike(protocol: Protocol) {
    let backends = ["a", "b", "c"].map(Backend::start);
    let mut runner = TestRunner::deterministic();
    let mut actions: Vec<_> = backends.iter().map(Backend::operation).collect();
    actions.extend([
        format!("{{route: {{upstream: {}, cors: {{origins: ['*']}}}}}}", backends[0].upstream()),
        "{redirect: {path_redirect: /moved}}".to_owned(),
        "{}".to_owned(),
    ]);
    let hosts = ["a.test", "b.a.test", "*.a.test", "*.test", "a.*", "*", "10.0.0.1", "::1", "big.example"];
    let rule = (select(hosts.to_vec()), "/[ab/]{0,3}", select(&["get", "post", "any"]), select(actions.clone()));
    let many = (Just("big.example"), "/[ab]{1,4}/?[ab]{0,3}/?", select(&["get", "any"]), select(actions));
    let rules = [sample(rule, &mut runner, 60), sample(many, &mut runner, 400)].concat();
    let document = |(n, (host, path, method, action))| {
        route(&format!("r{n}"), &format!("hosts: ['{host}'], paths: {{{path}: {{{method}: {action}}}}}"))
    };
    let routes: String = rules.into_iter().enumerate().map(document).collect();
    let [(_shared_gate, shared), (_per_host_gate, per_host)] =
        Layout::ALL.map(|layout| Gate::with_envoy(Variant::from(protocol).with_layout(layout), &routes));
    assert_contains(&per_host.admin("/config_dump").body, &["scoped_rds", "prefix_match_map"]);

    let names = "a.test A.Test a.test. b.a.test B.A.TEST. c.a.test x.test a.other other 10.0.0.1 [::1] [::2] big.example BIG.example * *.test [__1]";
    let authority = (select(names.split(' ').collect::<Vec<_>>()), select(&["", "", ":80", ":8443", ":", ":1:2"]));
    let header = select(&[
        ("x", "y"),
        ("x-fleetgate-scope", "a.test"),
        ("x-fleetgate-scope", "*"),
        ("origin", "https://o.test"),
        ("origin", "https://p.test"),
        ("origin", "null"),
        ("upgrade", "websocket"),
        ("upgrade", "other"),
    ]);
    let requests = sample(
        (select(&["GET", "GET", "POST", "OPTIONS", "OPTIONS"]), authority, r"/[ab/]{0,6}(\?q=/a)?", header),
        &mut runner,
        2500,
    );
    let mut outcomes = BTreeSet::new();
    for (method, (name, port), path, header) in requests {
        let target = format!("{name}{port}{path}");
        let [one, other] = [&shared, &per_host].map(|envoy| {
            let connection = ("connection", if header.0 == "upgrade" { "upgrade" } else { "close" });
            let reply = envoy.send(method, &target, &[header, connection, ("access-control-request-method", "GET")]);
            assert!(!reply.body.contains("x-fleetgate-scope"), "{reply:?}");
            let headers = ["location", "access-control-allow-origin"].map(|name| reply.header(name).map(String::from));
            (reply.outcome(), headers, reply.json()["path"].take(), reply.json()["headers"]["host"].take())
        });
        assert_eq!(one, other, "{method} {target} with {header:?}");
        outcomes.insert(one.0);
    }
    assert!(
        ["a", "b", "c", "200", "301", "404", "500"].iter().all(|outcome| outcomes.contains(*outcome)),
        "{outcomes:?}"
    );
}

#[test]
fn a_prefix_tree_keeps_the_matching_order() {
    let [exact, regex, prefix, root] = ["exact", "regex", "prefix", "root"].map(Backend::start);
    let many =
        (0..200).map(|n| format!("/s{n}/: {{get: {}}}, /s{n}/12: {{get: {}}}", prefix.operation(), exact.operation()));
    let paths = format!(
        "paths: {{{}, '/s.*/[0-9]{{2}}': {{get: {}}}, /: {{any: {}}}}}",
        many.collect::<Vec<_>>().join(", "),
        regex.operation(),
        root.operation()
    );
    let (_gate, envoy) = Gate::with_envoy(Protocol::Delta, &route("big", &paths));
    assert_contains(&envoy.admin("/config_dump").body, &["prefix_match_map"]);
    envoy.assert(&[
        ("h/s77/12?q", "exact"),
        ("h/s77/34", "regex"),
        ("h/s77/x", "prefix"),
        ("h/s77", "root"),
        ("POST h/s77/12", "root"),
        ("h/s999/34", "regex"),
        ("h/t", "root"),
    ]);
}

#[test]
fn a_shared_fleet_with_many_hosts_gets_a_hint() {
    let hosts = (0..500).map(|n| format!("h{n}")).collect::<Vec<_>>().join(", ");
    let routes =
        route("many", &format!("hosts: [{hosts}], paths: {{/: {{get: {{redirect: {{path_redirect: /a}}}}}}}}"));
    let gate = Gate::start(&[("fleet.yaml", &fleet("edge", 1, "")), ("routes.yaml", &routes)]);
    assert_contains(
        &run(&mut fleetgate(&["status", "--admin-addr", &gate.admin])).expect(0).stdout,
        &["HINT edge.default", "routeTables: PerHost"],
    );
    gate.apply("fleet.yaml", Variant::default().with_layout(Layout::PerHost).fleet("edge", 1, ""));
    assert_eq!(gate.status()["fleets"][0]["hint"], "");
}

/// A slow link stands for a large fleet, whose scopes take Envoy seconds to load.
#[test]
fn a_new_envoy_is_not_ready_before_its_scopes_even_if_its_listener_keeps_changing() {
    let (backend, ca, port) = (Backend::start("a"), Authority::new("ca"), free_port());
    let fixed = fleet_with_layout(Layout::PerHost, "edge", port, "") + &site("a", "a.test", &backend);
    let gate = Gate::start(&[("fixed.yaml", &fixed)]);
    let link = Link::to(gate.xds_port());
    link.slow_down();
    let envoy = Envoy::connect(&link.address.to_string(), "edge.default", port, Protocol::Delta, 1);

    let mut domains = (0..).map(|number| format!("d{number}.test"));
    let change_the_listener = || {
        let domain = domains.next().unwrap();
        let on_fleet = custom_domain("other", &domain, "fleet: {name: edge, namespace: default}");
        gate.apply("domain.yaml", ca.issue(&[&domain]).secret("other") + &on_fleet);
        envoy.admin("/ready").status
    };
    eventually("Envoy to be ready", change_the_listener, |status| *status == 200);
    envoy.assert(&[("a.test/", "a")]);

    link.mend();
    gate.await_current(1);
}
