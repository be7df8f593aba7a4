//! These tests check that a change costs what it touches. They count bytes, memory and Envoy's updates, and never time.

use crate::harness::{manifest::*, scale::*, *};

tests_with!(custom_domains, HttpsKind::CustomDomain, a_certificate_costs_little_and_drains_nothing);
tests_with!(listener_sets, HttpsKind::ListenerSet, a_certificate_costs_little_and_drains_nothing);
tests_with!(ingresses, HttpsKind::Ingress, a_certificate_costs_little_and_drains_nothing);
under_each_protocol!(no_request_fails_while_a_route_gains_and_loses_its_hostname);

/// Returns the number of bytes that `change` makes fleetgate send.
fn bytes_sent(gate: &Gate, envoy: &Envoy, change: impl FnOnce()) -> u64 {
    gate.await_current(1);
    let before = envoy.xds_bytes();
    change();
    gate.await_current(1);
    envoy.xds_bytes() - before
}

fn a_certificate_costs_little_and_drains_nothing(kind: HttpsKind) {
    const HOSTS: u64 = 150;
    let (ca, backend, port) = (Authority::new("ca"), Backend::start("web"), free_port());
    let fleet = kind.fleet(port, &backend).replace("managed: false", "managed: false, routeTables: PerHost");
    let mut gate = Gate::start(&[("fleet.yaml", &(fleet + &kind.host(0, port, &ca)))]);
    let (envoy, client) =
        (Envoy::connect(&gate.xds, "edge.default", port, Protocol::Delta, 4), TlsClient::trusting(&ca));
    client.expect(&envoy, "h0.test/", "web");
    let (mut held, memory) = (client.connect(port, "h0.test").unwrap(), envoy.allocated_bytes());

    gate.apply("hosts.yaml", (1..=HOSTS as usize).map(|n| kind.host(n, port, &ca)).collect::<String>());
    client.expect(&envoy, &format!("h{HOSTS}.test/"), "web");
    // About half of this is for the host's routes. A connection manager for each host would take over 2 MB on four workers.
    let is_small = |bytes: &u64| *bytes < 180_000;
    eventually("the memory for a host", || envoy.allocated_bytes().saturating_sub(memory) / HOSTS, is_small);
    let sent = bytes_sent(&gate, &envoy, || {
        gate.apply("one-more.yaml", kind.host(1000, port, &ca));
        client.expect(&envoy, "h1000.test/", "web");
    });
    assert!(sent < 30_000 + 600 * HOSTS, "{sent} bytes were sent");
    held.assert_alive("h0.test/");

    gate.process.kill();
    client.assert(&envoy, &[("h77.test/", "web"), ("H78.test/", "web"), ("other.test/", "0")]);
}

#[test]
fn a_route_without_hostnames_is_sent_once_and_serves_every_host() {
    let (backend, port) = (Backend::start("web"), free_port());
    let gate = Gate::start(&[("all.yaml", &gateway_with_hostless_routes(port, 200, 10, &backend))]);
    let envoy = gate.envoy("gw.default", port, Protocol::Delta);
    let sent = bytes_sent(&gate, &envoy, || {
        gate.apply("one-more.yaml", hostless_route(10));
        envoy.expect("h7.test/any10", "web");
    });
    assert!(sent < 20_000, "{sent} bytes were sent");
    envoy.assert(&[("h7.test/own", "web"), ("H7.test:80/any3", "web"), ("h7.test/none", "404"), ("other/own", "404")]);
    assert_contains(&gate.ask(&["explain", "GET", &format!("http://h7.test:{port}/any3")]).stdout, &["any3"]);

    // The filters of such a request are chosen before its route is known.
    gate.apply("policy.yaml", route_policy("closed", "HTTPRoute/any3", "ipFilter: {allow: [192.0.2.0/24]}"));
    envoy.expect("h7.test/any3", "403");
    envoy.assert(&[("h7.test/any4", "web"), ("other/any3", "403")]);
}

fn no_request_fails_while_a_route_gains_and_loses_its_hostname(protocol: Protocol) {
    let (backends, port) = (["web", "even", "odd"].map(Backend::start), free_port());
    let services = backed_service("even", &backends[1]) + &backed_service("odd", &backends[2]);
    let moving = |n: usize| {
        http_route(
            "moving",
            ["h0.test", ""][n % 2],
            &format!("{{matches: [{{path: {{value: /moving}}}}], ${}}}", ["even", "odd"][n % 2]),
        )
    };
    // The wildcard table is large, so that Envoy takes a while to apply it.
    let all = gateway_with_hostless_routes(port, 3, 100, &backends[0]) + &services;
    let mut gate = Gate::start(&[("all.yaml", &all), ("moving.yaml", &moving(0))]);
    let envoy = Envoy::connect(&gate.xds, "gw.default", port, protocol, 2);
    envoy.expect("h0.test/moving", "even");
    let load = Load::start(&envoy, "h0.test/moving");
    for n in 1..=12 {
        let is_during_an_outage = n > 8;
        if is_during_an_outage {
            gate.process.kill();
        }
        gate.write("moving.yaml", moving(n));
        if is_during_an_outage {
            gate.restart();
        }
        envoy.expect("h0.test/moving", ["even", "odd"][n % 2]);
        gate.await_current(1);
    }
    load.assert_only(&["even", "odd"]);
}

#[test]
fn the_schemas_of_an_api_are_sent_once_and_reach_a_validator_that_lacks_them() {
    let (backend, port) = (Backend::start("web"), free_port());
    let api = |path| validated_api("edge", 100, path, &backend);
    let mut gate = Gate::start(&[("fleet.yaml", &fleet("edge", port, "")), ("api.yaml", &api("/first"))]);
    let envoy = gate.envoy("edge.default", port, Protocol::Delta);
    let post = |body: &str| envoy.post("h/p7", "application/json", body);
    let assert_validates = || {
        let refused = post(r#"{"shared": {"next": {"f1": 1}}}"#);
        assert_eq!(refused.status, 400, "{refused:?}");
        assert_contains(&refused.body, &["shared.next.f1"]);
        assert_eq!([post(r#"{"own7": "a"}"#).status, post(r#"{"own7": 1, "shared": {"f1": "a"}}"#).status], [400, 200]);
    };
    assert_validates();
    let sent = bytes_sent(&gate, &envoy, || {
        gate.apply("api.yaml", api("/second"));
        envoy.expect("h/second", "web");
    });
    assert!(sent < 250_000, "{sent} bytes were sent");

    gate.restart();
    let first = eventually("the new validator", || post("{}"), |it| it.status != 500);
    assert!(first.status == 200 && !first.body.contains("x-fleetgate"), "{first:?}");
    assert_validates();
}

#[test]
fn a_growing_fleet_gets_a_table_for_each_host_once_and_only_where_that_helps() {
    let (backend, port) = (Backend::start("web"), free_port());
    let sites =
        |count: usize| (0..count).map(|n| site(&format!("h{n}"), &format!("h{n}"), &backend)).collect::<String>();
    let mut gate = Gate::start(&[("fleet.yaml", &default_fleet("edge", port)), ("sites.yaml", &sites(199))]);
    let delta = Variant::from(Protocol::Delta);
    let envoys = [delta, delta.with_envoy(EnvoyVersion::Oldest), Protocol::StateOfTheWorld.into()]
        .map(|it| gate.envoy("edge.default", port, it));
    let have_scopes =
        || envoys.each_ref().map(|it| it.admin("/config_dump?resource=dynamic_listeners").body.contains("scoped_rds"));
    let changes = || envoys.each_ref().map(|it| it.stat("listener_manager.listener_modified"));
    let (load, serve) = (Load::start(&envoys[0], "h0/"), |gate: &Gate, count: usize| {
        gate.apply("sites.yaml", sites(count));
        gate.await_status("the routes", |it| it["fleets"][0]["routes"] == count);
        gate.await_current(3);
    });
    assert_eq!(have_scopes(), [false; 3]);

    let diff = |gate: &Gate, count: usize| {
        let proposed = tempfile::TempDir::new().unwrap();
        std::fs::write(proposed.path().join("all.yaml"), default_fleet("edge", port) + &sites(count)).unwrap();
        gate.ask(&["diff", "live", proposed.path().to_str().unwrap()]).stdout
    };
    assert_contains(&diff(&gate, 200), &["drains all connections: with 200 hosts"]);
    serve(&gate, 200);
    assert_eq!((have_scopes(), changes()), ([true, false, false], [1, 0, 0]));
    serve(&gate, 201);
    let tables = envoys[0].admin("/config_dump?resource=dynamic_route_configs").body;
    let is_draining = envoys[0].stat("listener_manager.total_filter_chains_draining") > 0;
    assert!(is_draining && tables.contains("local_route") && tables.matches(r#""name": "h200""#).count() == 2);

    assert_contains(&diff(&gate, 3), &["198 lost", "No connection drains"]);
    serve(&gate, 3);
    gate.restart();
    serve(&gate, 4);
    assert_eq!((have_scopes(), changes()), ([true, false, false], [1, 0, 0]));
    envoys[0].assert(&[("h3/", "web"), ("h4/", "404")].repeat(10));
    load.assert_only(&["web"]);
}
