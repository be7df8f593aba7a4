//! These tests cover how a BackendPolicy chooses endpoints, checks them and connects to them.

use std::{
    collections::BTreeSet,
    io::Write,
    net::TcpStream,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
};

use super::*;
use crate::harness::manual::blocks_of;

under_two_setups!(
    a_health_check_avoids_a_failing_endpoint,
    limits_and_connection_settings_reach_the_backend,
    an_envoy_prefers_the_endpoints_of_its_own_zone,
);
tests_with!(hanging, Sickness::Hang, one_sick_pod_of_three_fails_under_a_thousandth_of_the_gets);
tests_with!(crashing, Sickness::Crash, one_sick_pod_of_three_fails_under_a_thousandth_of_the_gets);
tests_with!(answering_503, Sickness::Answer503, one_sick_pod_of_three_fails_under_a_thousandth_of_the_gets);

#[derive(Clone, Copy)]
enum Sickness {
    Hang,
    Crash,
    Answer503,
}

/// Starts a backend named `sick`, which is well until the returned flag is set.
fn sickly(sickness: Sickness) -> (std::net::SocketAddr, Arc<AtomicBool>) {
    let is_sick = Arc::<AtomicBool>::default();
    let flag = is_sick.clone();
    let address = raw_backend(move |_, connection| {
        let status = match (flag.load(SeqCst), sickness) {
            (false, _) => 200,
            (true, Sickness::Answer503) => 503,
            (true, Sickness::Crash) => return false,
            (true, Sickness::Hang) => return true,
        };
        connection
            .write_all(format!("HTTP/1.1 {status} -\r\nx-backend: sick\r\ncontent-length: 0\r\n\r\n").as_bytes())
            .is_ok()
    });
    (address, is_sick)
}

fn one_sick_pod_of_three_fails_under_a_thousandth_of_the_gets(sickness: Sickness) {
    let (well, (sick, is_sick)) = ([Backend::start("well"), Backend::start("well")], sickly(sickness));
    let blocks = blocks_of("docs/guides/sick-pods.md").into_iter().map(|(_, text)| text);
    let documented: String = blocks.filter(|it| it.contains("kind: BackendPolicy")).take(1).collect();
    let slices = [well[0].address, well[1].address, sick]
        .into_iter()
        .enumerate()
        .map(|(n, at)| slice(&format!("s{n}"), "shop", at, ""));
    let routes = service("shop") + &slices.collect::<String>() + &site_of_service("shop", "*", "shop");
    let (gate, envoy) = Gate::with_envoy(Protocol::Delta, &format!("{routes}---\n{documented}"));
    assert_eq!(gate.status()["refusals"], json!([]));
    let load = Load::of_clients(30, &envoy, "h/", &[]);
    load.await_requests(500);
    is_sick.store(true, SeqCst);
    // Each wait has its own deadline, so that a slow machine only takes longer.
    (0..10).for_each(|_| load.await_requests(1000));
    let outcomes = load.finish();
    let failed: usize =
        outcomes.iter().filter(|(it, _)| !["well", "sick"].contains(&it.as_str())).map(|(_, count)| count).sum();
    println!("{outcomes:?}");
    assert!(outcomes["sick"] > 0 && failed < 10, "{outcomes:?}");
    assert_contains(&envoy.admin("/clusters").body, &["/failed_"]);
}

fn a_health_check_avoids_a_failing_endpoint(variant: Variant) {
    let (well, (sick, is_sick)) = (Backend::start("a"), sickly(Sickness::Answer503));
    let edge = Edge::start(variant, "", &[well.address, sick], "");
    edge.write_policies(&backend_policy("p", "Service/a/http", "healthCheck: {path: /healthz, interval: 100ms}"));
    for (is_now_sick, expected) in [(true, &["a"][..]), (false, &["a", "sick"])] {
        is_sick.store(is_now_sick, SeqCst);
        edge.on_each_kind(|envoy, target| {
            let outcomes = || (0..20).map(|_| envoy.get(target).outcome()).collect::<BTreeSet<_>>();
            eventually("the health check", outcomes, |seen| seen.iter().eq(expected));
        });
    }
    for probe in ["tcp: {}", "grpc: {}"] {
        edge.write_policies(&backend_policy(
            "p",
            "Service/a",
            &format!("healthCheck: {{{probe}}}, loadBalancer: {{type: Random}}"),
        ));
        edge.fleet.expect("api.test/x", "sick");
    }
}

fn limits_and_connection_settings_reach_the_backend(variant: Variant) {
    let answering = |body: fn(&str, &TcpStream) -> String| {
        raw_backend(move |head, connection| {
            let body = body(head, connection);
            connection
                .write_all(format!("HTTP/1.1 200 -\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes())
                .is_ok()
        })
    };
    let first_lines = answering(|head, _| head.lines().next().unwrap().to_owned());
    let ports = answering(|_, connection| connection.peer_addr().unwrap().to_string());
    let sites = [("host", first_lines), ("plain", first_lines), ("ports", ports)].map(|(name, address)| {
        route(name, &format!("{ON_FLEET}, hosts: [{name}.test], upstream: {}", at(address.port())))
    });
    let (backend, edge) = edge(variant, "", &sites.concat());
    let connection =
        "connection: {proxyProtocol: V1, connectTimeout: 1s, idleTimeout: 4s}, loadBalancer: {slowStart: 1s}";
    let policies = backend_policy("host", "StaticRoute/host", connection)
        + &backend_policy("a", "Service/a", "limits: {requests: 1}");
    edge.write_policies(&policies);
    assert!(edge.fleet.get("host.test/").body.starts_with("PROXY TCP4 127.0.0.1 127.0.0.1"));
    assert_eq!(edge.fleet.get("plain.test/").body, "GET / HTTP/1.1");

    thread::scope(|scope| {
        let before = backend.requests();
        scope.spawn(|| edge.fleet.send("GET", "api.test/x", &[("x-delay", "20")]));
        eventually("the slow request", || backend.requests(), |count| *count > before);
        edge.fleet.assert(&[("short.test/x", "503")]);
    });
    for (limit, connections) in [(1000, 1), (2, 3)] {
        edge.write_policies(&backend_policy(
            "host",
            "StaticRoute/ports",
            &format!("connection: {{maxRequests: {limit}}}"),
        ));
        assert_eq!((0..6).map(|_| edge.fleet.get("ports.test/").body).collect::<BTreeSet<_>>().len(), connections);
    }
}

fn an_envoy_prefers_the_endpoints_of_its_own_zone(variant: Variant) {
    let ([east, west], port) = ([Backend::start("east"), Backend::start_at("west", "127.0.0.2:0")], free_port());
    let in_zone = |zone: &str, backend: &Backend, conditions| {
        slice(zone, "a", backend.address, conditions).replace("conditions:", &format!("zone: {zone}, conditions:"))
    };
    let routes = variant.fleet("edge", port, "") + &site_of_service("site", "*", "a") + &in_zone("west", &west, "");
    let gate = Gate::start(&[
        ("all.yaml", &routes),
        ("east.yaml", &in_zone("east", &east, "")),
        ("service.yaml", &service("a")),
    ]);
    let admin = free_port();
    let printed = run(&mut fleetgate(&[
        "bootstrap",
        "--fleet=edge.default",
        "--xds",
        &gate.xds,
        &format!("--admin-port={admin}"),
    ]));
    let mut command = envoy_binary();
    command.args([
        "--disable-hot-restart",
        "--concurrency",
        "1",
        "--service-zone",
        "east",
        "--config-yaml",
        &printed.expect(0).stdout,
    ]);
    let envoy = Envoy::from_command(&mut command, port, admin);
    envoy.await_ready();
    let expect = |expected: &[&str]| {
        let outcomes = || (0..20).map(|_| envoy.get("h/").outcome()).collect::<BTreeSet<_>>();
        eventually(&format!("{expected:?}"), outcomes, |seen| seen.iter().eq(expected));
    };
    expect(&["east", "west"]);
    let load = Load::start(&envoy, "h/");
    gate.apply("policy.yaml", backend_policy("p", "Service/a", "zones: PreferLocal"));
    expect(&["east"]);
    gate.apply("east.yaml", in_zone("east", &east, "ready: false"));
    expect(&["west"]);
    gate.apply("east.yaml", in_zone("east", &east, ""));
    gate.apply("policy.yaml", "");
    expect(&["east", "west"]);
    gate.apply("service.yaml", service("a").replace("spec: {", "spec: {trafficDistribution: PreferClose, "));
    expect(&["east"]);
    load.assert_only(&["east", "west"]);
}
