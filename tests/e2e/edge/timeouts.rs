//! These tests check which requests a timeout ends, and which it must leave alone.

use std::{io::Write, time::Duration};

use super::*;

under_two_setups!(
    the_default_timeout_limits_only_the_wait_for_response_headers,
    a_routes_own_timeouts_override_the_default
);

#[test]
fn the_oldest_envoy_has_the_same_timeouts() {
    let oldest = Variant::default().with_envoy(EnvoyVersion::Oldest);
    the_default_timeout_limits_only_the_wait_for_response_headers(oldest);
    a_routes_own_timeouts_override_the_default(oldest);
}

fn the_default_timeout_limits_only_the_wait_for_response_headers(variant: Variant) {
    let backend = Backend::start("a");
    let more = operation("asked", "qos: {retries: 2}");
    let edge = Edge::start(variant, "connections: {upstream: {responseTimeout: 1s}}", &[backend.address], &more);
    edge.on_each_kind(|envoy, target| {
        let download = envoy.send("GET", target, &[("x-drip", "15")]);
        assert_eq!((download.status, download.body.len()), (200, 15), "{target}: {download:?}");

        let mut upload = connect(envoy);
        upload.write_all(head("PUT", target, "content-length: 15\r\n").as_bytes()).unwrap();
        for _ in 0..15 {
            // The pause makes this client a slow uploader, which must not time out.
            thread::sleep(Duration::from_millis(100));
            upload.write_all(b".").unwrap();
        }
        assert_eq!(http::read_reply(&mut BufReader::new(upload)).unwrap().json()["bodyBytes"], 15, "{target}");
    });

    let before = backend.requests();
    let hang = |envoy: &Envoy, method: &str, target: &str| {
        let reply = envoy.send(method, target, &[("x-hang", "1")]);
        assert_eq!((reply.status, reply.body.as_str()), (504, "upstream request timeout"), "{method} {target}");
    };
    edge.on_each_kind(|envoy, target| ["GET", "POST"].into_iter().for_each(|method| hang(envoy, method, target)));
    hang(&edge.fleet, "GET", "asked.test/");
    assert_eq!(backend.requests() - before, 9, "a request that timed out was sent again");
    assert_eq!(edge.fleet.stat("upstream_rq_per_try_timeout"), 7);
}

fn a_routes_own_timeouts_override_the_default(variant: Variant) {
    let backend = Backend::start("a");
    let rule = |name: &str, fields: &str| http_route(name, &format!("{name}.test"), &format!("{{{fields}, $a}}"));
    let more = [
        operation("total", "qos: {request_timeout: 1}"),
        operation("long", "qos: {request_timeout: 20}"),
        operation("idle", "qos: {request_timeout: 20, idle_timeout: 1}"),
        rule("total", "timeouts: {request: 1s}"),
        rule("long", "timeouts: {request: 20s}"),
        rule("none", "timeouts: {request: 0s}"),
        rule("backend", "timeouts: {backendRequest: 1s}"),
        rule("retried", "timeouts: {backendRequest: 1s}, retry: {attempts: 1}"),
    ];
    let settings = "connections: {streamIdleTimeout: 1500ms, upstream: {responseTimeout: 1s}}";
    let edge = Edge::start(variant, settings, &[backend.address], &more.concat());
    let (fleet, gateway) = (&edge.fleet, &edge.gateway);
    // A truncated response has status 0. The last row has an uppercase host, which Envoy routes twice.
    let (streams, waits) = (("x-drip", "25"), ("x-delay", "25"));
    let expectations = [
        (fleet, "total", streams, 0),
        (fleet, "total", waits, 504),
        (fleet, "long", waits, 200),
        (fleet, "idle", streams, 200),
        (fleet, "idle", waits, 504),
        (gateway, "total", streams, 0),
        (gateway, "long", waits, 200),
        (gateway, "none", waits, 200),
        (gateway, "backend", streams, 0),
        (gateway, "backend", waits, 504),
        (gateway, "retried", streams, 0),
        (gateway, "retried", waits, 504),
        (gateway, "LONG", waits, 200),
    ];
    let mut socket = gateway.websocket("retried.test/").unwrap();
    thread::scope(|scope| {
        let send = |(envoy, host, header, status): (&'_ Envoy, &str, _, _)| {
            assert_eq!(envoy.send("GET", &format!("{host}.test/"), &[header]).status, status, "{host} {header:?}");
        };
        let requests = expectations.map(|expectation| scope.spawn(move || send(expectation)));
        while !requests.iter().all(|request| request.is_finished()) {
            socket.send("a WebSocket outlasts `backendRequest`".into()).unwrap();
            assert!(socket.read().unwrap().is_text());
        }
    });
    assert_eq!(
        backend.requests(),
        expectations.len() + 2,
        "only the WebSocket and the retry that was asked for come on top"
    );
}

#[test]
fn a_request_mirror_that_hangs_times_out() {
    let (backend, (closed, is_closed)) = (Backend::start("a"), std::sync::mpsc::channel());
    let hanging = raw_backend(move |_, connection| {
        _ = std::io::Read::read(connection, &mut [0]);
        closed.send(()).is_err()
    });
    let mirror = "{filters: [{type: RequestMirror, requestMirror: {backendRef: {name: copy, port: 80}}}], $a}";
    let more = service("copy") + &slice("copy", "copy", hanging, "") + &http_route("mirrored", "mirrored.test", mirror);
    let edge =
        Edge::start(Protocol::Delta, "connections: {upstream: {responseTimeout: 1s}}", &[backend.address], &more);
    edge.gateway.assert(&[("mirrored.test/", "a")]);
    is_closed.recv_timeout(DEADLINE).unwrap();
}
