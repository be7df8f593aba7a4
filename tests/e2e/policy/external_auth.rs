//! These tests cover `forwardAuth` and Gateway API's ExternalAuth filter, with services that show what they get.

use std::io::Write;

use envoy_types::pb::{
    envoy::service::auth::v3::{
        CheckRequest, CheckResponse,
        authorization_server::{Authorization, AuthorizationServer},
    },
    google::rpc,
};
use tonic::{
    Code,
    transport::{Server, server::TcpIncoming},
};

use super::*;

under_each_setup!(
    forward_auth_describes_the_request_and_obeys_the_answer,
    the_external_auth_filter_asks_over_http_or_grpc,
);

/// Starts a service that answers with the status in the cookie `status`. Its header `x-seen` holds the request's head.
fn echoing_service() -> u16 {
    let answer = |head: &str, connection: &mut std::net::TcpStream| {
        let status = head.split_once("status=").map_or("401", |(_, rest)| &rest[..3]);
        let seen = head.replace('\n', "|");
        let headers = format!("x-seen: {seen}\r\nx-private: 1\r\nset-cookie: fresh=1\r\ncontent-length: 0");
        connection.write_all(format!("HTTP/1.1 {status} -\r\n{headers}\r\n\r\n").as_bytes()).is_ok()
    };
    raw_backend(answer).port()
}

fn forward_auth_describes_the_request_and_obeys_the_answer(variant: Variant) {
    let ((_backend, edge), port) = (edge(variant, "", ""), echoing_service());
    let auth = format!("url: 'http://127.0.0.1:{port}/verify?group=a%20b', responseHeaders: [x-seen, x-user]");
    edge.set_policy(&format!("forwardAuth: {{{auth}, signInURL: 'https://sso.test/start?x=%20'}}"));
    edge.on_each_kind(|envoy, target| {
        let forged =
            [("x-user", "root"), ("x-forwarded-uri", "/open"), ("x-forwarded-for", "10.0.0.1"), ("x-other", "1")];
        let reply = envoy.send("PUT", &format!("{target}?q=1"), &[&forged[..], &[("cookie", "status=202")]].concat());
        let (seen, host) = (forwarded(&reply), target.trim_end_matches("/x"));
        assert_eq!(
            json!([seen["x-user"], seen["x-private"], reply.header("set-cookie")]),
            json!([null, null, "fresh=1"])
        );
        let head = format!("{}|", seen["x-seen"].as_str().unwrap());
        assert_contains(
            &head,
            &[
                "GET /verify?group=a%20b HTTP/1.1|",
                &format!("|host: 127.0.0.1:{port}|"),
                "|x-forwarded-method: PUT|",
                "|x-forwarded-proto: http|",
                &format!("|x-forwarded-host: {host}|"),
                "|x-forwarded-uri: /x?q=1|",
                "|x-forwarded-for: 127.0.0.1|",
            ],
        );
        assert!(!head.contains("x-other") && !head.contains("x-fleetgate"), "{head}");

        let sent_away = envoy.get(&format!("{target}?a=1&b=2"));
        let location = format!("https://sso.test/start?x=%20&rd=http%3A%2F%2F{host}%2Fx%3Fa%3D1%26b%3D2");
        assert_eq!((sent_away.status, sent_away.header("location")), (302, Some(&*location)));
    });
    for (status, outcome) in [("200", "a"), ("204", "a"), ("403", "403"), ("302", "302"), ("500", "503")] {
        edge.assert_each(&[("cookie", &format!("status={status}"))], outcome);
    }
    edge.set_policy(&format!("forwardAuth: {{{auth}}}"));
    edge.assert_each(&[], "401");
    edge.set_policy(&format!("forwardAuth: {{url: 'http://127.0.0.1:{}'}}", free_port()));
    edge.assert_each(&[("cookie", "status=200")], "503");
}

/// This service admits a request whose body is the value of its `Content-Type`.
struct ComparingBody;

#[tonic::async_trait]
impl Authorization for ComparingBody {
    async fn check(&self, call: tonic::Request<CheckRequest>) -> Result<tonic::Response<CheckResponse>, tonic::Status> {
        let request = call.into_inner().attributes.unwrap().request.unwrap().http.unwrap();
        let is_equal = request.headers.get("content-type").is_some_and(|it| it.as_bytes() == request.raw_body);
        let code = if is_equal { Code::Ok } else { Code::PermissionDenied };
        Ok(CheckResponse {
            status: Some(rpc::Status { code: code.into(), ..Default::default() }),
            ..Default::default()
        }
        .into())
    }
}

fn the_external_auth_filter_asks_over_http_or_grpc(variant: Variant) {
    let incoming = RUNTIME.block_on(async { TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap() });
    let by_grpc = incoming.local_addr().unwrap();
    RUNTIME.spawn(Server::builder().add_service(AuthorizationServer::new(ComparingBody)).serve_with_incoming(incoming));
    let guarded = |name: &str, fields: &str| {
        let filter =
            format!("{{type: ExternalAuth, externalAuth: {{backendRef: {{name: {name}, port: 80}}, {fields}}}}}");
        http_route(name, &format!("{name}.test"), &format!("{{filters: [{filter}], $a}}"))
    };
    let more = [
        service("http") + &slice("http", "http", ([127, 0, 0, 1], echoing_service()).into(), ""),
        service("grpc") + &slice("grpc", "grpc", by_grpc, ""),
        guarded(
            "http",
            "protocol: HTTP, http: {path: /check, allowedHeaders: [cookie], allowedResponseHeaders: [x-seen]}",
        ),
        guarded("grpc", "protocol: GRPC, grpc: {}, forwardBody: {maxSize: 8}"),
        service("all") + &slice("all", "all", ([127, 0, 0, 1], echoing_service()).into(), ""),
        guarded("all", "protocol: HTTP, http: {allowedHeaders: [cookie]}"),
        guarded("missing", "protocol: HTTP, http: {}"),
    ];
    let (_backend, edge) = edge(variant, "", &more.concat());
    let envoy = &edge.gateway;
    let seen = forwarded(&envoy.send("GET", "http.test/x", &[("cookie", "status=200"), ("x-seen", "forged")]));
    assert!(seen["x-seen"].as_str().unwrap().starts_with("GET /check/x ") && seen["x-private"].is_null(), "{seen}");
    envoy.assert(&[("http.test/x", "401"), ("missing.test/", "503")]);
    let to_all = [("host", "all.test"), ("cookie", "status=200")];
    let seen = http::post(&format!("http://127.0.0.1:{}/", envoy.port), &to_all, "four").json();
    assert_eq!(json!([seen["headers"]["x-private"], seen["bodyBytes"]]), json!(["1", 4]));
    let post = |body| envoy.post("grpc.test/", "a/b", body).outcome();
    assert_eq!([post("a/b"), post("a/c"), post("123456789")], ["a", "403", "413"]);
}
