//! These tests check that slow and greedy clients are limited, and that ordinary traffic is not.

use std::{
    io::{Read, Write},
    process::Command,
};

use super::*;

#[test]
fn a_backend_takes_more_websockets_than_envoys_default_limits() {
    // Each WebSocket takes two file descriptors in Envoy and two in this process.
    let mut limit = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    limit.current = limit.maximum;
    rustix::process::setrlimit(rustix::process::Resource::Nofile, limit).unwrap();
    let backend = Backend::start("a");
    let (_gate, envoy) = Gate::with_envoy(Protocol::Delta, &site("a", "a.test", &backend));
    let open = |_| {
        let mut connection = connect(&envoy);
        let upgrade =
            "connection: upgrade\r\nupgrade: websocket\r\nsec-websocket-version: 13\r\nsec-websocket-key: a2V5\r\n";
        connection.write_all(head("GET", "a.test/", upgrade).as_bytes()).unwrap();
        assert_eq!(http::read_reply(&mut BufReader::new(&connection)).unwrap().status, 101);
        connection
    };
    let sockets: Vec<_> = (0..1500).map(open).collect();
    envoy.assert(&[("a.test/", "a")]);
    assert_eq!(envoy.stat("http.http.downstream_cx_upgrades_active"), sockets.len() as u64);
}

fn await_close(mut connection: TcpStream) -> String {
    let mut received = Vec::new();
    connection.read_to_end(&mut received).unwrap();
    String::from_utf8_lossy(&received).into_owned()
}

#[test]
fn slow_clients_are_closed_and_counted() {
    let (ca, backend) = (Authority::new("ca"), Backend::start("a"));
    let timeouts = "requestHeadersTimeout: 500ms, tlsHandshakeTimeout: 500ms, idleTimeout: 1s, streamIdleTimeout: 1s";
    let spec = format!("{}, connections: {{{timeouts}}}", tls(&["a"], ""));
    let routes = site("a", "a.test", &backend) + &ca.issue(&["a.test"]).secret("a");
    let (_gate, envoy) = Gate::with_fleet(Protocol::Delta, &spec, &routes);
    let mut hello = Vec::new();
    let mut client =
        rustls::ClientConnection::new(TlsClient::trusting(&ca).config(), "a.test".try_into().unwrap()).unwrap();
    client.write_tls(&mut hello).unwrap();
    let clients = [
        (Vec::new(), "", "^listener.[0-9].*downstream_pre_cx_timeout"),
        (hello, "", "^listener.[0-9].*downstream_cx_transport_socket_connect_timeout"),
        (b"GET / HTTP/1.1\r\nhost:".to_vec(), "HTTP/1.1 408", "http.http.downstream_rq_header_timeout"),
        (head("GET", "a.test/", "").into_bytes(), "HTTP/1.1 200", "http.http.downstream_cx_idle_timeout"),
        (
            head("PUT", "a.test/", "content-length: 9\r\n").into_bytes(),
            "HTTP/1.1 408",
            "http.http.downstream_rq_idle_timeout",
        ),
    ];
    let connections = clients.each_ref().map(|(sent, ..)| {
        let mut connection = connect(&envoy);
        connection.write_all(sent).unwrap();
        connection
    });
    for (connection, (_, answer, stat)) in connections.into_iter().zip(clients) {
        assert!(await_close(connection).starts_with(answer), "{stat}");
        let pattern = stat.replace('[', "%5B").replace(']', "%5D");
        eventually(stat, || envoy.stat(&pattern), |count| *count == 1);
    }
}

#[test]
fn both_sides_have_tcp_keepalive_and_http2_clients_are_bounded() {
    let backend = Backend::start("a");
    let edge = Edge::start(Protocol::Delta, "", &[backend.address], "");
    let has_keepalive = |filter: String| {
        run(Command::new("ss").args(["-Htno", "state", "established", &filter])).stdout.contains("keepalive")
    };
    let settings_of = |envoy: &Envoy| {
        let mut connection = connect(envoy);
        connection.write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0").unwrap();
        let mut frame = [0; 9];
        connection.read_exact(&mut frame).unwrap();
        let mut settings = vec![0; frame[2].into()];
        connection.read_exact(&mut settings).unwrap();
        let value =
            |id| settings.chunks(6).find(|it| it[1] == id).map(|it| u32::from_be_bytes(it[2..].try_into().unwrap()));
        eventually("a keepalive timer", || has_keepalive(format!("sport = :{}", envoy.port)), |has| *has);
        let (max_streams, window) = (3, 4);
        (value(max_streams), value(window))
    };
    assert_eq!([&edge.fleet, &edge.gateway].map(settings_of), [(Some(100), Some(65_536)); 2]);
    let _socket = edge.fleet.websocket("short.test/").unwrap();
    eventually("a keepalive timer", || has_keepalive(format!("dport = :{}", backend.port())), |has| *has);

    edge.configure(
        "connections: {http2MaxConcurrentStreams: 7, http2StreamWindowKiB: 1024, tcpKeepalive: {probes: 9}}",
    );
    eventually("the new settings", || settings_of(&edge.fleet), |it| *it == (Some(7), Some(1 << 20)));
}

/// Changing a listener's socket options would reset the connections in its backlog.
#[test]
fn an_envoy_with_another_bootstrap_gets_no_socket_options_and_keeps_its_stats() {
    let backend = Backend::start("a");
    for (protocol, has_options) in [(Protocol::Delta, true), (Protocol::StateOfTheWorld, false)] {
        let (gate, envoy) = Gate::with_envoy(protocol, &site("a", "a.test", &backend));
        gate.await_synced(1);
        assert_eq!(envoy.config_dump().to_string().contains("socket_options"), has_options);
        envoy.assert(&[("a.test/", "a")]);
        assert_eq!(envoy.stat(&format!("{}.upstream_rq_200", backend.port())), u64::from(!has_options));
    }
}

fn envoy_with_bootstrap_for(spec: &str, backend: &Backend) -> (Gate, Envoy, u16) {
    let (port, metrics) = (free_port(), free_port());
    let fleet = fleet("edge", port, &format!("telemetry: {{metricsPort: {metrics}}}, {spec}"));
    let gate = Gate::start(&[("all.yaml", &(fleet + &site("a", "a.test", backend)))]);
    let envoy = gate.identified_envoy("edge.default", &gate.xds, port, 1);
    envoy.await_ready();
    (gate, envoy, metrics)
}

#[test]
fn an_overloaded_envoy_sheds_requests_and_still_serves_metrics() {
    let backend = Backend::start("a");
    let (_gate, envoy, metrics) = envoy_with_bootstrap_for("connections: {memoryLimit: 96Mi}", &backend);
    envoy.assert(&[("a.test/", "a")]);
    // Envoy holds the headers of each request that waits.
    let greedy = head("GET", "a.test/", &format!("x-hang: 1\r\nx-large: {}\r\n", "a".repeat(120_000)));
    let mut waiting = Vec::new();
    while envoy.get("a.test/").status == 200 {
        assert!(waiting.len() < 900, "Envoy took all of {} requests", waiting.len());
        waiting.push(connect(&envoy));
        _ = waiting.last().unwrap().write_all(greedy.as_bytes());
    }
    let scraped = request("GET", &format!("http://127.0.0.1:{metrics}/metrics"), &[]);
    assert_contains(&scraped.body, &["envoy_overload_envoy_overload_actions_stop_accepting_requests_active"]);
    assert!(envoy.stat("http.http.downstream_rq_overload_close") > 0);
    drop(waiting);
    envoy.expect("a.test/", "a");
}

#[test]
fn connections_past_the_limit_are_refused_but_metrics_are_served() {
    let backend = Backend::start("a");
    let (_gate, envoy, metrics) = envoy_with_bootstrap_for("connections: {maxConnections: 4}", &backend);
    let held: Vec<_> = (0..4).map(|_| connect(&envoy)).collect();
    envoy.expect("a.test/", "0");
    assert_eq!(request("GET", &format!("http://127.0.0.1:{metrics}/metrics"), &[]).status, 200);
    assert!(envoy.stat("downstream_global_cx_overflow") > 0);
    drop(held);
    envoy.expect("a.test/", "a");
}

#[test]
fn envoy_accepts_the_least_and_the_greatest_of_every_setting() {
    let least = "requestHeadersTimeout: 0s, tlsHandshakeTimeout: 0s, idleTimeout: 0s, streamIdleTimeout: 0s, \
        maxHeadersKiB: 8, maxHeaders: 32, bufferLimitKiB: 16, http2MaxConcurrentStreams: 1, tcpKeepalive: {idleSeconds: 0}, \
        upstream: {idleTimeout: 0s, responseTimeout: 0s, retries: 0, retryBudgetPercent: 0, minRetryConcurrency: 0}";
    let greatest = "requestHeadersTimeout: 99999h, tlsHandshakeTimeout: 99999h, idleTimeout: 99999h, \
        streamIdleTimeout: 99999h, maxHeadersKiB: 240, maxHeaders: 5000, bufferLimitKiB: 65536, \
        http2MaxConcurrentStreams: 100000, http2StreamWindowKiB: 65536, \
        tcpKeepalive: {idleSeconds: 32767, intervalSeconds: 32767, probes: 127}, upstream: {connectTimeout: 99999h, \
        idleTimeout: 99999h, responseTimeout: 99999h, retries: 10, retryBudgetPercent: 100, minRetryConcurrency: 1000000}";
    let backend = Backend::start("a");
    let http2 = route("h2", &format!("{ON_FLEET}, hosts: [h2.test], upstream: {{host: {{@a}}, protocol: http2}}"));
    for version in EnvoyVersion::ALL {
        let variant = Variant::from(Protocol::StateOfTheWorld).with_envoy(version);
        let edge = Edge::start(variant, "", &[backend.address], &backend.fill(&http2));
        for settings in [least, greatest] {
            edge.configure(&format!("connections: {{{settings}}}"));
            for (envoy, target) in edge.targets().into_iter().chain([(&edge.fleet, "h2.test/")]) {
                envoy.expect(target, "a");
            }
        }
    }
}
