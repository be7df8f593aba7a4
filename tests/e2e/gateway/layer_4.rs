//! TCPRoutes and UDPRoutes carry the traffic of PostgreSQL and of CoreDNS.

use std::{
    collections::BTreeSet,
    io::{BufRead, BufReader, Write},
    process::{Command, Stdio},
};

use tempfile::TempDir;

use crate::harness::{
    dns::{DnsServer, resolve},
    manifest::*,
    *,
};

/// Returns a Service whose port 53 leads to `port` of loopback.
fn on_loopback(name: &str, protocol: &str, port: u16) -> String {
    let with_protocol = |it: String| it.replace("name: http,", &format!("name: http, protocol: {protocol},"));
    with_protocol(service(name).replace("port: 80", "port: 53") + &slice(name, name, ([127, 0, 0, 1], port).into(), ""))
}

/// Each of the `backends` is the name of a Service, and its weight.
fn layer_4_route(kind: &str, backends: &[(&str, u32)]) -> String {
    let backends: Vec<_> =
        backends.iter().map(|(name, weight)| format!("{{name: {name}, port: 53, weight: {weight}}}")).collect();
    of_kind(kind, "r", &format!("parentRefs: [{{name: gw}}], rules: [{{backendRefs: [{}]}}]", backends.join(", ")))
}

fn serve(protocol: Protocol, services: &str, routes: &str) -> (Gate, Envoy) {
    let port = free_port();
    let listeners = format!("{{name: tcp, port: {port}, protocol: TCP}}, {{name: udp, port: {port}, protocol: UDP}}");
    let gate = Gate::start(&[
        ("gw.yaml", &(gateway_class() + &gateway("gw", &listeners, "") + services)),
        ("routes.yaml", routes),
    ]);
    let envoy = gate.envoy("gw.default", port, protocol);
    (gate, envoy)
}

struct Postgres {
    port: u16,
    process: Process,
    _home: TempDir,
}

impl Postgres {
    fn start(name: &str) -> Self {
        let (home, port) = (TempDir::new().unwrap(), free_port());

        // PostgreSQL refuses to run as root.
        let command = |line: &str| {
            let mut command = Command::new("unshare");
            command.args(["--user", "--map-user=65534", "sh", "-c", &format!("exec {line}")]).current_dir(&home);
            command
        };
        run(&mut command("initdb --no-sync --auth=trust --username=test data")).expect(0);
        let process = Process::start(&mut command(&format!("postgres -D data -k '' -p {port} -c cluster_name={name}")));
        process.await_line("ready to accept connections");
        Self { port, process, _home: home }
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.process.signal("QUIT");
        self.process.await_exit();
    }
}

fn psql(port: u16) -> Command {
    let mut command = Command::new("psql");
    command.args(["-At", &format!("postgresql://test@127.0.0.1:{port}/postgres?sslmode=disable&gssencmode=disable")]);
    command
}

/// Returns the name of the server that a new connection reaches, or nothing.
fn server_at(port: u16) -> String {
    run(psql(port).args(["-c", "show cluster_name"])).stdout.trim().to_owned()
}

under_each_protocol!(
    a_change_of_backend_cuts_no_connection_to_postgresql,
    dns_queries_follow_their_weights_and_none_is_lost_in_a_change,
);

fn a_change_of_backend_cuts_no_connection_to_postgresql(protocol: Protocol) {
    let servers = ["a", "b"].map(Postgres::start);
    let services = on_loopback("a", "TCP", servers[0].port) + &on_loopback("b", "TCP", servers[1].port);
    let (mut gate, envoy) = serve(protocol, &services, &layer_4_route("TCPRoute", &[("a", 1)]));
    let mut session = psql(envoy.port).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut output) =
        (session.stdin.take().unwrap(), BufReader::new(session.stdout.take().unwrap()).lines());
    let mut ask = || {
        writeln!(input, "select pg_backend_pid(), current_setting('cluster_name');")
            .map(|()| output.next().unwrap().unwrap())
            .unwrap()
    };
    let first = ask();
    assert!(first.ends_with("|a"), "{first}");

    gate.apply("routes.yaml", layer_4_route("TCPRoute", &[("b", 1)]));
    eventually("the new backend", || server_at(envoy.port), |it| it == "b");
    eventually("the old cluster to go", || envoy.stat("cluster_removed"), |it| *it == 1);
    gate.restart();
    gate.apply("routes.yaml", layer_4_route("TCPRoute", &[("a", 1), ("b", 1), ("a", 0)]));
    gate.await_synced(1);
    assert_eq!(Vec::from_iter(BTreeSet::from_iter((0..30).map(|_| server_at(envoy.port)))), ["a", "b"]);
    let explained = gate.ask(&["explain", &format!("tcp://db.test:{}", envoy.port)]).expect(0).stdout;
    assert_contains(&explained, &["TCPRoute default/r", "default/a:53", "default/b:53"]);

    let guard = route_policy("guard", "TCPRoute/r", "ipFilter: {allow: [192.0.2.0/24]}");
    gate.apply("routes.yaml", layer_4_route("TCPRoute", &[("a", 1)]) + &guard);
    eventually("the guard", || server_at(envoy.port), String::is_empty);
    assert_eq!((ask(), envoy.stat("total_filter_chains_draining|total_listeners_draining")), (first, 0));
    drop(input);
    session.wait().unwrap();
}

fn dns_queries_follow_their_weights_and_none_is_lost_in_a_change(protocol: Protocol) {
    let [a, b] = ["192.0.2.1", "192.0.2.2"].map(|address| DnsServer::start(address, "shop.test"));
    let services =
        on_loopback("a", "UDP", a.port) + &on_loopback("b", "UDP", b.port) + &on_loopback("tcp", "TCP", a.port);
    let (gate, envoy) = serve(protocol, &services, &layer_4_route("UDPRoute", &[("a", 1)]));
    let ask = || resolve(envoy.port, "shop.test");
    eventually("the first answer", ask, |it| it == "192.0.2.1");

    gate.write("routes.yaml", layer_4_route("UDPRoute", &[("a", 1), ("b", 3)]));
    eventually("the second backend", ask, |it| {
        assert_ne!(it, "none");
        it == "192.0.2.2"
    });
    let of_b = (0..400).filter(|_| ask() == "192.0.2.2").count();
    assert!((260..340).contains(&of_b), "{of_b}");
    let url = format!("udp://dns.test:{}", envoy.port);
    assert_contains(&gate.ask(&["explain", &url]).expect(0).stdout, &["UDPRoute default/r", "default/b:53"]);

    let sticky = backend_policy("sticky", "Service/a", "loadBalancer: {type: ConsistentHash}");
    gate.apply("routes.yaml", layer_4_route("UDPRoute", &[("a", 1), ("b", 1)]) + &sticky);
    eventually(
        "one backend for one client",
        || BTreeSet::from_iter((0..20).map(|_| ask())),
        |it| it.len() == 1 && !it.contains("none"),
    );

    let guarded = |range: &str| {
        layer_4_route("UDPRoute", &[("a", 1)])
            + &route_policy("guard", "UDPRoute/r", &format!("ipFilter: {{allow: [{range}]}}"))
    };
    for (range, answer) in [("192.0.2.0/24", "none"), ("127.0.0.0/8", "192.0.2.1")] {
        gate.apply("routes.yaml", guarded(range));
        eventually("the guard", ask, |it| it == answer);
    }
    gate.apply("routes.yaml", layer_4_route("UDPRoute", &[("tcp", 1)]));
    assert_contains(&gate.await_refusal("r", "BackendNotFound").to_string(), &["has no UDP port 53"]);
}
