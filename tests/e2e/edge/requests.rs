//! These tests send requests that are unusual but valid.

use std::{io::Write, process::Command};

use serde_json::json;

use super::*;

under_two_setups!(
    http_1_0_extension_methods_and_large_headers_pass,
    head_uses_the_get_route_unless_another_rule_matches_head,
    percent_encoded_paths_and_queries_match_in_every_spelling,
);

/// Asserts that Envoy has each outcome, and that `explain` agrees on whether there is a backend.
#[track_caller]
fn assert_with_explain(edge: &Edge, envoy: &Envoy, expectations: &[(&str, &str)]) {
    envoy.assert(expectations);
    let fleet = if envoy.port == edge.fleet.port { "edge.default" } else { "gw.default" };
    for (request, outcome) in expectations {
        let (method, target) = request.split_once(' ').unwrap_or(("GET", request));
        let told = edge.gate.call("Explain", json!({"fleet": fleet, "method": method, "url": target})).json();
        assert_eq!(told["status"], outcome.parse().unwrap_or(0), "{request}: {told}");
    }
}

fn http_1_0_extension_methods_and_large_headers_pass(variant: Variant) {
    let large = format!("{}x-large: {}\r\n", "set-cookie: a=b\r\n".repeat(499), "~".repeat(88_000));
    let answer = format!("HTTP/1.1 200 OK\r\n{large}");
    let mirrors_size = raw_backend(move |head, connection| {
        let start = if head.len() > 90_000 { &answer } else { "HTTP/1.1 200 OK\r\n" };
        write!(connection, "{start}x-seen: {}\r\ncontent-length: 0\r\n\r\n", head.lines().next().unwrap()).is_ok()
    });
    let edge = Edge::start(variant, "", &[mirrors_size], &route("any", &format!("{ON_FLEET}, {UPSTREAM}")));
    for (envoy, target) in edge.targets() {
        let old = http::send_raw(envoy.port, &head("GET", target, "").replace("HTTP/1.1", "HTTP/1.0"));
        assert_eq!(old.status, 200, "{target}");
        let reply = http::send_raw(envoy.port, &head("GET", target, &large.replace("set-cookie", "x-many-times")));
        assert_eq!((reply.status, reply.headers.get_all("set-cookie").iter().count()), (200, 499), "{target}");
        for method in ["QUERY", "PROPFIND", "BAN"].into_iter().filter(|_| !target.starts_with("api")) {
            let reply = http::send_raw(envoy.port, &head(method, target, "content-type: text/plain\r\n"));
            assert_eq!(reply.header("x-seen"), Some(&*format!("{method} /x HTTP/1.1")), "{target}");
        }
    }
    assert_eq!(http::send_raw(edge.fleet.port, "GET / HTTP/1.0\r\n\r\n").status, 200);
    let too_large = format!("x-large: {}\r\n", "a".repeat(132_000));
    assert_eq!(http::send_raw(edge.fleet.port, &head("GET", "short.test/", &too_large)).status, 431);
    assert_with_explain(&edge, &edge.fleet, &[("QUERY short.test/", "400")]);
}

#[test]
fn one_large_header_passes_over_http2_too() {
    let backend = Backend::start("a");
    let (_gate, envoy) = Gate::with_envoy(Protocol::Delta, &site("a", "*", &backend));
    // Huffman coding does not shorten `~`, so the header keeps its full size on the wire.
    let length = 96_000_u32;
    let mut block = b"\x82\x86\x84\x01\x01a\x00\x07x-large\x7f".to_vec();
    prost::encoding::encode_varint(u64::from(length - 127), &mut block);
    block.extend(std::iter::repeat_n(b'~', length as usize));
    let mut sent = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0".to_vec();
    let pieces: Vec<_> = block.chunks(16_384).collect();
    for (index, piece) in pieces.iter().enumerate() {
        let (kind, flags) = if index == 0 { (1, 1) } else { (9, 4 * u8::from(index + 1 == pieces.len())) };
        sent.extend(&(piece.len() as u32).to_be_bytes()[1..]);
        sent.extend([kind, flags, 0, 0, 0, 1].iter().chain(*piece));
    }
    let mut connection = connect(&envoy);
    connection.write_all(&sent).unwrap();
    eventually("the request to reach the backend", || backend.requests(), |count| *count == 1);
    let url = format!("http://127.0.0.1:{}/", envoy.port);
    let curl = run(Command::new("curl").args(["-s", "--noproxy", "*", "--http2-prior-knowledge", "-X", "BAN", &url]));
    assert_eq!(curl.json()["method"], "BAN");
}

fn head_uses_the_get_route_unless_another_rule_matches_head(variant: Variant) {
    let [a, b] = ["a", "b"].map(Backend::start);
    let paths = |on: &str, name: &str, paths: &str| {
        let paths = paths.replace("A", &a.operation()).replace("B", &b.operation());
        route(name, &format!("fleet: {{name: {on}, namespace: default}}, hosts: [h.test], paths: {{{paths}}}"))
    };
    let guard = format!(
        "{{route: {{{UPSTREAM}}}, auth: {{custom: {{host: {{hostname: 127.0.0.1, port: {}}}}}}}}}",
        free_port()
    );
    let own = format!(
        "/get: {{get: A}}, /any: {{get: A, any: B}}, /other: {{get: A}}, /post: {{post: A}}, /dir/: {{head: B}}, /dir/guarded: {{get: {guard}}}"
    );
    let mut more = ["edge", "gw"]
        .map(|on| paths(on, &format!("{on}-1"), &own) + &paths(on, &format!("{on}-2"), "/other: {head: B}"))
        .concat();
    more += &http_route("exact", "exact.test", "{matches: [{method: GET}], $a}");
    more += &api_of(
        "limited",
        &format!("hosts: [limited.test], {UPSTREAM}, rate_limit: {{requests_per_unit: 1, unit: hour}}"),
        "/x: {get: {}}",
    );
    let edge = Edge::start(variant, "", &[a.address], &more);
    for envoy in [&edge.fleet, &edge.gateway] {
        let expectations = [
            ("HEAD h.test/get", "a"),
            ("HEAD h.test/any", "b"),
            ("HEAD h.test/other", "b"),
            ("HEAD h.test/post", "404"),
        ];
        assert_with_explain(&edge, envoy, &expectations);
        envoy.assert(&[("HEAD h.test/dir/open", "b"), ("HEAD h.test/dir/guarded", "503")]);
    }
    // Gateway API asks for an exact match of the method.
    assert_with_explain(&edge, &edge.gateway, &[("exact.test/", "a"), ("HEAD exact.test/", "404")]);
    edge.fleet.assert(&[("HEAD api.test/x", "a"), ("limited.test/x", "a"), ("HEAD limited.test/x", "429")]);
}

fn percent_encoded_paths_and_queries_match_in_every_spelling(variant: Variant) {
    let backend = Backend::start("a");
    // With this many paths, the virtual host gets a prefix tree.
    let many: String = (0..200)
        .map(|number| format!("/caf%C3%A9s/{number}: {{get: {{}}}}, /cafe/{number}: {{get: {{}}}}, "))
        .collect();
    let queries = |path: &str, name: &str, value: &str| {
        format!("{{matches: [{{path: {{value: {path}}}, queryParams: [{{name: '{name}', value: '{value}'}}]}}], $a}}")
    };
    let rewrite =
        "filters: [{type: URLRewrite, urlRewrite: {path: {type: ReplacePrefixMatch, replacePrefixMatch: /new}}}]";
    let rules = [
        format!("{{matches: [{{path: {{value: /caf%C3%A9}}}}], {rewrite}, $a}}"),
        queries("/mail", "u", "a@b.c"),
        queries("/words", "u", "a b+é"),
        queries("/odata", "+top", "1"),
    ];
    let more = [
        api_of(
            "escapes",
            &format!("hosts: [e.test], {UPSTREAM}"),
            &format!("{many}/café: {{get: {{}}}}, '/thé/{{id}}': {{get: {{}}}}"),
        ),
        route(
            "escapes",
            &format!("{ON_FLEET}, hosts: [s.test], paths: {{/caf%c3%a9/: {{get: {}}}}}", backend.operation()),
        ),
        http_route("escapes", "e.test", &rules.join(", ")),
    ];
    let edge = Edge::start(variant, "", &[backend.address], &more.concat());
    let found =
        ["e.test/caf%c3%a9", "e.test/caf%C3%a9?q", "e.test/caf%c3%a9s/7", "e.test/th%c3%a9/1", "s.test/caf%C3%A9/x"];
    assert_with_explain(&edge, &edge.fleet, &found.map(|target| (target, "a")));
    assert_with_explain(
        &edge,
        &edge.fleet,
        &["e.test/CAF%c3%a9", "e.test/caf%c3%a9/x", "e.test/caf%c3%a8"].map(|it| (it, "404")),
    );

    assert_eq!(edge.gateway.get("e.test/caf%c3%a9/x").json()["path"], "/new/x");
    let found = ["mail?u=a@b.c", "mail?u=a%40b.c", "words?u=a+b%2B%C3%A9", "words?u=a%20b%2b%c3%a9", "odata?%2Btop=1"];
    let missed = ["caf%c3%a9s", "mail?u=a@bXc", "mail?u=a%40b.cd", "odata?top=1"];
    for (paths, outcome) in [(&found[..], "a"), (&missed, "404")] {
        paths
            .iter()
            .for_each(|path| assert_with_explain(&edge, &edge.gateway, &[(&format!("e.test/{path}"), outcome)]));
    }
}

#[test]
fn a_route_without_paths_allows_websockets_and_yields_to_routes_for_one_method() {
    let [a, b] = ["a", "b"].map(Backend::start);
    let purges = route("purge", &format!("hosts: [a.test], paths: {{/: {{purge: {}}}}}", b.operation()));
    let (gate, envoy) = Gate::with_envoy(Protocol::Delta, &(site("a", "a.test", &a) + &purges));
    let mut socket = envoy.websocket("a.test/").unwrap();
    socket.send("hello".into()).unwrap();
    assert_eq!(socket.read().unwrap(), "hello".into());
    envoy.assert(&[("PURGE a.test/", "b"), ("BAN a.test/", "a"), ("a.test/", "a")]);
    assert_eq!(gate.status()["refusals"], json!([]));
}
