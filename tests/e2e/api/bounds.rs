//! These tests check that no request takes much time or memory.

use std::{
    fs,
    io::{self, Write},
    net::TcpStream,
    process::Command,
};

use hyper_util::rt::{TokioExecutor, TokioIo};

use super::{
    validation::{VALIDATED, assert_refused},
    *,
};

under_two_setups!(a_validated_body_is_limited_to_1_mib_under_every_framing);

fn with_body(schema: &str) -> String {
    format!("{{post: {{requestBody: {{content: {{application/json: {{schema: {schema}}}}}}}}}}}")
}

fn a_validated_body_is_limited_to_1_mib_under_every_framing(variant: Variant) {
    let mocked = with_body("{type: string}").replacen('{', "{x-kusk: {mocking: {enabled: true}}, ", 1);
    let paths = format!("/forwarded: {}, /mocked: {mocked}", with_body("{type: string}"));
    // The oldest Envoy does not apply a route's buffer limit before the router.
    let variant = if variant.protocol == Protocol::Delta { variant.with_envoy(EnvoyVersion::Oldest) } else { variant };
    let (_backends, gate, envoy) = serving(variant, &[api_of("p", VALIDATED, &paths)]);
    let file = gate.path("body.txt");
    for (len, status) in [(1 << 20, 200), ((1 << 20) + 1, 413), (9 << 20, 413)] {
        let body = format!("\"{}\"", "x".repeat(len - 2));
        fs::write(&file, &body).unwrap();
        let mut curl = Command::new("curl");
        curl.args(["-s", "-m20", "--noproxy", "*", "-o/dev/null", "-w%{http_code}", "-HExpect:", "-XPOST"]);
        curl.args(["-Hcontent-type:application/json", "-Htransfer-encoding:chunked", "-T"]).arg(&file);
        assert_eq!(run(curl.arg(format!("127.0.0.1:{}/forwarded", envoy.port))).stdout, status.to_string(), "{len}");
        assert_eq!(post_over_http2(envoy.port, "/mocked", body), status, "{len}");
    }
    for len in [(1 << 20) + 1, 1_050_000, 10_000_000] {
        let mut client = TcpStream::connect(("127.0.0.1", envoy.port)).unwrap();
        let head = "POST /forwarded HTTP/1.1\r\nhost: h\r\nconnection: close\r\ncontent-type: application/json";
        write!(client, "{head}\r\ncontent-length: {len}\r\n\r\n").unwrap();
        assert_contains(
            &io::read_to_string(client).unwrap(),
            &["413", r#"{"error":"the body is larger than the limit"#],
        );
    }
}

#[test]
fn under_a_media_range_only_validated_bodies_have_a_size_limit() {
    let paths = format!("/any: {}", with_body("{}").replace("application/json", "'*/*'"));
    let (_backends, _gate, envoy) = serving(Protocol::Delta, &[api_of("p", VALIDATED, &paths)]);
    for (media_type, status) in [("application/jsonl", 200), ("application/json-seq", 200), ("a/b+json; c=d", 413)] {
        let mut client = TcpStream::connect(("127.0.0.1", envoy.port)).unwrap();
        let head = format!("POST /any HTTP/1.1\r\nhost: h\r\ntransfer-encoding: chunked\r\ncontent-type: {media_type}");
        let body = "1".repeat((1 << 20) + 1);
        client.write_all(format!("{head}\r\n\r\n{:x}\r\n{body}\r\n0\r\n\r\n", body.len()).as_bytes()).unwrap();
        assert_eq!(http::read_reply(&mut io::BufReader::new(client)).unwrap().status, status, "{media_type}");
    }
}

/// Sends a body without `Content-Length`. curl 7 cannot do this job, because it drops a response that arrives before
/// the upload ends.
#[tokio::main(flavor = "current_thread")]
async fn post_over_http2(port: u16, path: &str, body: String) -> u16 {
    let socket = TokioIo::new(tokio::net::TcpStream::connect(("127.0.0.1", port)).await.unwrap());
    let (mut sender, connection) = hyper::client::conn::http2::handshake(TokioExecutor::new(), socket).await.unwrap();
    tokio::spawn(connection);
    let body = axum::body::Body::from_stream(futures_util::stream::iter([io::Result::Ok(body)]));
    let request = hyper::Request::post(format!("http://h{path}")).header("content-type", "application/json");
    sender.send_request(request.body(body).unwrap()).await.unwrap().status().as_u16()
}

#[test]
fn a_costly_request_is_refused_in_bounded_memory() {
    let node = "{$ref: '#/paths/~1tree/post/requestBody/content/application~1json/schema'}";
    let branch = |name| format!("{{type: object, required: [{name}], properties: {{c: {node}}}}}");
    let paths = [
        ("tree", format!("{{anyOf: [{}, {}]}}", branch("x"), branch("z"))),
        ("wide", format!("{{items: {{allOf: [{}]}}}}", "{minimum: 0},".repeat(500))),
        ("pattern", "{pattern: '^(?=a)(a+)+$'}".to_owned()),
        ("faults", "{items: {type: string}}".to_owned()),
    ];
    let paths = paths.map(|(path, schema)| format!("/{path}: {},", with_body(&schema))).concat();
    let (_backends, gate, envoy) = serving(Protocol::Delta, &[api_of("p", VALIDATED, &paths)]);
    let numbers = format!("[{}1]", "1,".repeat(10_000));
    for (path, body, part) in [
        (
            "tree",
            format!("{}\"{}\"{}", r#"{"x":1,"z":1,"c":"#.repeat(60), "a".repeat(900_000), "}".repeat(60)),
            "anyOf",
        ),
        ("wide", numbers.clone(), "too complex"),
        ("pattern", format!("\"{}!\"", "a".repeat(60)), "too complex"),
        ("faults", numbers, "`99`: value is not of type \"string\"; and more"),
    ] {
        assert_refused(&envoy.post(&format!("h/{path}"), "application/json", body), &[part]);
    }
    let status = fs::read_to_string(format!("/proc/{}/status", gate.process.id())).unwrap();
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse::<u64>().ok());
    assert!(peak.unwrap() < 200_000, "{peak:?} kB");
}
