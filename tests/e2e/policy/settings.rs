//! These tests cover the settings of a RoutePolicy.

use std::{io::Read, time::Instant};

use super::*;

under_each_setup!(
    timeouts_retries_and_faults_apply,
    a_body_above_the_limit_gets_413_even_if_it_is_chunked,
    responses_are_compressed_in_the_preferred_encoding,
    headers_and_cors_also_apply_to_a_guards_refusal_and_its_page,
    pages_stay_text_and_follow_their_config_map,
);

fn timeouts_retries_and_faults_apply(variant: Variant) {
    let (backend, edge) = edge(variant, "", "");
    edge.set_policy("timeouts: {request: 200ms}");
    edge.on_each_kind(|envoy, target| assert_eq!(envoy.send("GET", target, &[("x-hang", "")]).status, 504));
    edge.set_policy("timeouts: {request: 0s, idle: 200ms}");
    edge.on_each_kind(|envoy, target| assert_eq!(envoy.send("GET", target, &[("x-hang", "")]).status, 504));

    edge.set_policy("retry: {attempts: 2, when: [ConnectFailure, Reset, '503'], perTry: 300ms, backoff: 1ms}");
    for (envoy, target) in edge.targets() {
        let tries = |method, header: &str, failures: usize| {
            let before = backend.requests();
            let status = envoy.send(method, target, &[(header, &(before + failures).to_string())]).status;
            (status, backend.requests() - before)
        };
        let seen = [tries("GET", "x-fail-first", 2), tries("GET", "x-fail-first", 3), tries("POST", "x-fail-first", 1)];
        assert_eq!((seen, tries("GET", "x-hang", 0)), ([(200, 3), (503, 3), (503, 1)], (504, 3)), "{target}");
    }

    edge.set_policy("fault: {delay: 100ms, abort: 418}");
    let start = Instant::now();
    edge.assert_each(&[], "418");
    assert!(start.elapsed().as_millis() >= 390, "Envoy did not delay the four requests");
    edge.set_policy("fault: {abort: 418, percent: 50}");
    let aborted = (0..200).filter(|_| edge.fleet.get("api.test/x").status == 418).count();
    assert!((60..=140).contains(&aborted), "{aborted}");
    edge.assert_no_listener_drained();
}

fn a_body_above_the_limit_gets_413_even_if_it_is_chunked(variant: Variant) {
    let (backend, edge) = edge(variant, "", "");
    edge.set_policy("maxRequestBody: 1Ki");
    for (envoy, target) in edge.targets() {
        let sized = |bytes: usize| envoy.post(target, "text/plain", vec![b'x'; bytes]).status;
        let chunked = |bytes| {
            envoy.post(target, "text/plain", ureq::SendBody::from_reader(&mut std::io::repeat(b'x').take(bytes))).status
        };
        assert_eq!([sized(1024), chunked(1024), chunked(1025)], [200, 200, 413], "{target}");
        assert_eq!(sized(1025), 413);
    }
    // Envoy buffers at most a megabyte, so this body shows that it streams.
    edge.set_policy("maxRequestBody: 100Mi");
    let before = backend.requests();
    let mut body = std::io::repeat(b'x').take(8 << 20);
    let reply = edge.fleet.post("api.test/x", "text/plain", ureq::SendBody::from_reader(&mut body));
    assert_eq!((reply.json()["bodyBytes"].take(), backend.requests() - before), (json!(8 << 20), 1));
}

fn responses_are_compressed_in_the_preferred_encoding(variant: Variant) {
    let (_backend, edge) = edge(variant, "", "");
    let browser = "gzip, deflate, br, zstd";
    for (listed, accepted, chosen) in [
        ("zstd, br, gzip", browser, Some("zstd")),
        ("zstd, br, gzip", "gzip, deflate, br", Some("br")),
        ("zstd, br, gzip", "gzip, zstd;q=0.5", Some("gzip")),
        ("br, zstd, gzip", browser, Some("br")),
        ("gzip, br", browser, Some("gzip")),
        ("gzip", "br", None),
        ("", browser, None),
    ] {
        edge.set_policy(&format!("compression: [{listed}]"));
        edge.on_each_kind(|envoy, target| {
            let (host, path) = target.split_once('/').unwrap();
            let head = format!("GET /{path} HTTP/1.1\r\nhost: {host}\r\naccept-encoding: {accepted}\r\n\r\n");
            let reply = http::send_raw(envoy.port, &head);
            assert_eq!((reply.status, reply.header("content-encoding")), (200, chosen), "{listed} for {accepted}");
        });
    }
}

fn headers_and_cors_also_apply_to_a_guards_refusal_and_its_page(variant: Variant) {
    let (_backend, edge) = edge(variant, "", &secret("staff", "auth", &htpasswd("ann", "first")));
    edge.set_policy(
        "basicAuth: {secretRef: {name: staff}}, errorPages: [{status: [401], body: Log in}],
         cors: {allowOrigins: ['https://*.example.com'], allowCredentials: true, allowMethods: [PUT]},
         requestHeaders: {set: {x-env: '100% %REQ(host)%'}, remove: [x-debug]},
         responseHeaders: {set: {strict-transport-security: max-age=1}, add: {x-note: one}, remove: [server]}",
    );
    edge.on_each_kind(|envoy, target| {
        let origin = ("origin", "https://shop.example.com");
        let sent = [origin, ("authorization", &*basic("ann", "first")), ("x-env", "test"), ("x-debug", "1")];
        let (passed, refused) = (envoy.send("GET", target, &sent), envoy.send("GET", target, &[origin]));
        assert_eq!(
            json!([forwarded(&passed)["x-env"], forwarded(&passed)["x-debug"]]),
            json!(["100% %REQ(host)%", null])
        );
        assert_eq!((refused.status, refused.body.as_str()), (401, "Log in"));
        assert!(refused.header("www-authenticate").is_some(), "{refused:?}");
        for reply in [passed, refused] {
            let names = ["strict-transport-security", "access-control-allow-origin", "server", "retry-after"];
            assert_eq!(names.map(|it| reply.header(it)), [Some("max-age=1"), Some(origin.1), None, None], "{reply:?}");
            assert_eq!(reply.headers.get_all("x-note").iter().count(), 1, "{reply:?}");
        }
        let preflight = envoy.send("OPTIONS", target, &[origin, ("access-control-request-method", "PUT")]);
        let answer = ["access-control-allow-credentials", "x-backend"].map(|it| preflight.header(it));
        assert_eq!((preflight.status, answer), (200, [Some("true"), None]), "{preflight:?}");
    });
}

fn pages_stay_text_and_follow_their_config_map(variant: Variant) {
    const PAGE: &str = "<h1>100% back soon ]]\" %REQ(host)% é</h1>\n";
    let (backend, edge) = edge(variant, "", "");
    let write_page = |page: &str| {
        edge.gate
            .apply("page.yaml", document("ConfigMap", "pages", "", &format!("data: {}", json!({"down.html": page}))));
        edge.gate.await_synced(2);
    };
    let assert_page = |headers: &[(&str, &str)], status, page: &str| {
        edge.on_each_kind(|envoy, target| {
            let reply = envoy.send("GET", target, headers);
            assert_eq!((reply.status, reply.header("content-type"), &*reply.body), (status, Some("text/html"), page));
            assert_eq!(reply.header("x-kusk-mocked"), None);
        });
    };
    let page = "contentType: text/html, configMapRef: {name: pages}";
    write_page(PAGE);
    edge.set_policy(&format!("timeouts: {{request: 300ms}}, errorPages: [{{status: [503, 504], {page}}}]"));
    edge.assert_each(&[], "a");
    assert_page(&[("x-fail-first", "1000")], 503, PAGE);
    assert_page(&[("x-hang", "")], 504, PAGE);
    let large = "x".repeat(64 << 10);
    write_page(&large);
    assert_page(&[("x-fail-first", "1000")], 503, &large);

    edge.set_policy(&format!("respond: {{status: 503, {page}}}"));
    let before = backend.requests();
    assert_page(&[], 503, &large);
    write_page(PAGE);
    assert_page(&[], 503, PAGE);
    edge.set_policy(&format!("respond: {{status: 503, {page}}}, ipFilter: {{allow: [10.0.0.0/8]}}"));
    edge.assert_each(&[], "403");
    assert_eq!(backend.requests(), before);
    edge.assert_no_listener_drained();
}
