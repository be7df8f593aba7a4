//! These tests cover what `status` and `explain` say about requests, their failures and the health of backends.

use std::io::Write;

use super::*;
use crate::harness::edge::*;

fn answering(response: &'static str) -> std::net::SocketAddr {
    raw_backend(move |_, connection| connection.write_all(response.as_bytes()).is_ok())
}

const PART: &str = "HTTP/1.1 200 -\r\ncontent-length: 100\r\n\r\nabc";
const UNAVAILABLE: &str = "HTTP/1.1 503 -\r\ncontent-length: 0\r\n\r\n";

#[test]
fn each_kind_of_failure_is_put_into_words() {
    let (well, closed, authority) = (Backend::start("well"), free_port(), Authority::new("ca"));
    let secure = Backend::with_tls("secure", &authority, "other.test");
    let to = |name: &str, upstream: &str| route(name, &format!("hosts: [{name}], upstream: {upstream}"));
    let guarded =
        |name: &str, spec: &str| site(name, name, &well) + &route_policy(name, &format!("StaticRoute/{name}"), spec);
    let with_tls = |name, port: u16| {
        let tls = "tls: {server_name: a.test, ca_secret: {name: ca, namespace: default}}";
        to(name, &format!("{{host: {{hostname: 127.0.0.1, port: {port}}}, {tls}}}"))
    };
    let silent = raw_backend(|_, _| true).port();
    let routes = [
        site("well", "well", &well),
        service("empty")
            + &slice("empty", "empty", well.address, "ready: false")
            + &site_of_service("empty", "empty", "empty"),
        to("refused", &at(closed)),
        to("sick", &at(answering(UNAVAILABLE).port())),
        to("garbled", &at(answering("no HTTP\r\n\r\n").port())),
        to("cut", &at(raw_backend(|_, _| false).port())),
        to("slow", &at(silent)) + &route_policy("slow", "StaticRoute/slow", "timeouts: {request: 100ms}"),
        to("idle", &at(silent)),
        authority.secret("ca") + &with_tls("untrusted", secure.port()) + &with_tls("plain", well.port()),
        route("auth", &format!("hosts: [auth], upstream: {}, auth: {{custom: {}}}", well.upstream(), at(closed))),
        guarded("limited", "rateLimits: [{requests: 1, per: 1h}]"),
        guarded("keys", &format!("jwt: {{providers: [{{jwksURL: 'http://127.0.0.1:{closed}/keys'}}]}}")),
        to("short", &at(raw_backend(|_, connection| connection.write_all(PART.as_bytes()).is_err()).port())),
        to("stalled", &at(answering(PART).port()))
            + &route_policy("stalled", "StaticRoute/stalled", "timeouts: {idle: 300ms}"),
        guarded("closed", "respond: {status: 503}"),
        guarded("faulty", "fault: {abort: 502}"),
        route("broken", "hosts: [broken], upstream: {service: {name: empty, namespace: default, port: 81}}"),
    ];
    let (gate, envoy) =
        Gate::with_fleet(Protocol::Delta, "connections: {upstream: {responseTimeout: 1s}}", &routes.concat());
    let token = IdentityProvider::start().bearer(json!({}));
    envoy.assert(&[("well/", "well"), ("limited/", "well")]);
    let failures = [
        ("empty", 503, "no endpoint that is ready"),
        ("refused", 503, "refused the connection"),
        ("sick", 503, "the backend itself sent"),
        ("garbled", 502, "response is not valid"),
        ("cut", 503, "closed the connection before"),
        ("slow", 504, "did not answer within the timeout"),
        ("idle", 504, "did not answer within the timeout"),
        ("untrusted", 503, "the backend's certificate"),
        ("plain", 503, "TLS handshake"),
        ("auth", 503, "the auth service is down"),
        ("limited", 429, "a rate limit was hit"),
        ("keys", 401, "could not be fetched"),
        ("closed", 503, "`respond`"),
        ("faulty", 502, "injected this fault"),
        ("broken", 500, "is refused"),
    ];
    let seen = failures.map(|(name, _, words)| {
        let status = envoy.send("GET", &format!("{name}/"), &[("authorization", &token)]).status;
        let route = eventually(name, || traffic_of(&gate, name), |it| it["isFailing"] == true);
        let text = route["causes"][0]["text"].as_str().unwrap().to_owned();
        assert_eq!(route["causes"][0]["status"], status);
        (name, status, if text.contains(words) { words.to_owned() } else { text })
    });
    assert_eq!(seen, failures.map(|(name, status, words)| (name, status, words.to_owned())));

    for (name, words) in [("short", "during its response"), ("stalled", "idle for longer")] {
        let mut connection = std::net::TcpStream::connect(("127.0.0.1", envoy.port)).unwrap();
        write!(connection, "GET / HTTP/1.1\r\nhost: {name}\r\n\r\n").unwrap();
        let route = eventually(name, || traffic_of(&gate, name), |it| it["isFailing"] == true);
        assert_contains(&route["causes"].to_string(), &[words]);
    }

    let status = gate.ask(&["status", "--only", "default/refused"]).expect(0).stdout;
    let cause = format!("ago: the backend refused the connection (127.0.0.1:{closed})");
    assert_contains(
        &status,
        &["FAILING StaticRoute default/refused on edge.default (1 of 1 requests", "1 got 503", &cause],
    );
    gate.ask(&["status", "--only", "default/refused", "--fail-on-traffic"]).expect(1);
    assert!(!gate.ask(&["status", "--only", "default/well", "--fail-on-traffic"]).expect(0).stdout.contains("FAILING"));
    let explained = gate.ask(&["explain", "GET", "auth/"]).expect(0).stdout;
    assert_contains(
        &explained,
        &["Problem   StaticRoute default/auth is failing", "the auth service is down", "100.0% 5xx"],
    );
}

#[test]
fn a_client_that_gives_up_and_a_failed_grpc_call_count_as_failures() {
    let backend = Backend::start("a");
    let grpc = route("grpc", &format!("hosts: [grpc], upstream: {}", at(free_port())));
    let (gate, envoy) = Gate::with_envoy(
        Protocol::Delta,
        &[site("hung", "hung", &backend), site("sick", "sick", &backend), grpc].concat(),
    );
    let mut connection = std::net::TcpStream::connect(("127.0.0.1", envoy.port)).unwrap();
    connection.write_all(b"GET / HTTP/1.1\r\nhost: hung\r\nx-hang: 1\r\n\r\n").unwrap();
    eventually("the request", || backend.requests(), |count| *count == 1);
    connection.set_read_timeout(Some(std::time::Duration::from_millis(1200))).unwrap();
    assert!(connection.peek(&mut [0]).is_err());
    drop(connection);
    for target in ["grpc/a.B/C", "sick/a.B/C"] {
        let headers = [("content-type", "application/grpc"), ("x-answer-with", "grpc-status=14")];
        assert_eq!(http::send_http2(envoy.port, "POST", target, &headers).status, 200);
    }
    for (name, errors, words) in
        [("hung", 0, "gave up waiting"), ("grpc", 1, "refused the connection"), ("sick", 1, "itself sent")]
    {
        let route = eventually(name, || traffic_of(&gate, name), |it| it["isFailing"] == true);
        assert!(route["errors"] == errors && route["causes"].to_string().contains(words), "{route}");
    }
}

#[test]
fn every_kind_of_route_is_counted_and_the_backends_of_a_canary_are_told_apart() {
    let (well, sick) = (Backend::start("a"), answering(UNAVAILABLE));
    let rules = "{backendRefs: [{name: a, port: 80, weight: 1}, {name: b, port: 80, weight: 1}]}";
    let canary = [service("b"), slice("b", "b", sick, ""), http_route("canary", "canary.test", rules)].concat();
    let edge = Edge::start(Variant::default().with_layout(Layout::PerHost), "", &[well.address], &canary);
    edge.on_each_kind(|envoy, target| (0..25).for_each(|_| assert_eq!(envoy.get(target).status, 200)));
    for name in ["short", "paths", "api", "rule"] {
        let route = eventually(name, || traffic_of(&edge.gate, name), |it| it["requests"] == 25);
        let in_periods: u64 =
            route["periods"].as_array().unwrap().iter().map(|it| it["requests"].as_u64().unwrap()).sum();
        assert_eq!((&route["errors"], &route["isFailing"], in_periods), (&json!(0), &json!(false), 25));
        assert!(route["p50Millis"].as_f64() > Some(0.0) && route["requestsPerSecond"].as_f64() > Some(0.0), "{route}");
    }
    let failed = (0..60).filter(|_| edge.gateway.get("canary.test/").status == 503).count();
    let route = eventually("the canary", || traffic_of(&edge.gate, "canary"), |it| it["requests"] == 60);
    let figures = |it: &Value| json!([it["address"], it["ready"], it["requests"], it["errors"]]);
    assert_eq!(
        Vec::from_iter(route["backends"].as_array().unwrap().iter().map(figures)),
        [json!(["default/a:80", 1, 60 - failed, 0]), json!(["default/b:80", 1, failed, failed])]
    );
}

#[test]
fn a_backend_without_endpoints_and_a_fleet_without_envoys_are_told_before_any_request() {
    let (backend, port) = (Backend::start("a"), free_port());
    let routes = site_of_service("shop", "*", "shop")
        + &service("shop")
        + &slice("old", "shop", backend.address, "ready: false");
    let gate = Gate::start(&[("fleet.yaml", &fleet("edge", port, "")), ("routes.yaml", &routes)]);
    let explained = || gate.ask(&["explain", "GET", "shop.test/"]).expect(0).stdout;
    assert_contains(
        &explained(),
        &["Envoy answers 503, since default/shop:80 has no ready endpoint", "no Envoy of fleet"],
    );
    assert_contains(
        &gate.ask(&["status"]).stdout,
        &["NO ENDPOINT for StaticRoute default/shop", "has no ready endpoint"],
    );

    gate.apply("slice.yaml", slice("shop", "shop", backend.address, ""));
    let envoy = gate.envoy("edge.default", port, Protocol::Delta);
    envoy.assert(&[("shop.test/", "a")]);
    assert!(!explained().contains("Problem") && explained().contains("default/shop:80: 1 ready"), "{}", explained());
}

#[test]
fn unhealthy_and_ejected_endpoints_are_counted() {
    let (well, sick) = (Backend::start("a"), answering(UNAVAILABLE));
    let backend = |name: &str, spec: &str, at: &[_]| {
        let slices = at.iter().enumerate().map(|(n, at)| slice(&format!("{name}{n}"), name, *at, ""));
        let policy = backend_policy(name, &format!("Service/{name}"), spec);
        [service(name), slices.collect(), site_of_service(name, name, name), policy].concat()
    };
    let check = "healthCheck: {path: /healthz, interval: 100ms}";
    let routes = [
        backend("checked", check, &[well.address, sick]),
        backend("dead", check, &[sick]),
        backend("ejecting", "outlierDetection: {}", &[well.address, sick]),
    ];
    let (gate, envoy) = Gate::with_envoy(Protocol::Delta, &routes.concat());
    (0..40).for_each(|_| _ = [envoy.get("checked/"), envoy.get("ejecting/")]);
    let endpoints = |name| {
        let backend = &traffic_of(&gate, name)["backends"][0];
        json!([backend["ready"], backend["unhealthy"], backend["ejected"]])
    };
    let expected = [json!([2, 1, null]), json!([1, 1, null]), json!([2, null, 1])];
    eventually("the Envoy's stats", || ["checked", "dead", "ejecting"].map(endpoints), |seen| *seen == expected);
    assert_contains(
        &gate.ask(&["status"]).stdout,
        &["every endpoint of backend default/dead:80 fails its health check"],
    );
}

#[test]
fn a_fleet_that_does_not_report_is_named_and_never_looks_idle() {
    let backend = Backend::start("a");
    let (gate, envoy) = Gate::with_fleet(Protocol::Delta, "telemetry: {reports: false}", &site("shop", "*", &backend));
    envoy.assert(&[("a.test/", "a")]);
    assert!(!envoy.config_dump().to_string().contains("log_name"));
    for command in [&["status"][..], &["explain", "GET", "a.test/"]] {
        assert_contains(&gate.ask(command).expect(0).stdout, &["fleet `edge.default` reports no requests"]);
    }
    gate.ask(&["status", "--fail-on-traffic"]).expect(1);
    gate.apply("fleet.yaml", fleet("edge", envoy.port, ""));
    let mut with_own_bootstrap = Client::connect(&gate.xds, "edge.default", Protocol::Delta);
    with_own_bootstrap.fetch(CDS, &[]);
    assert_contains(&gate.ask(&["status"]).stdout, &["the requests of 1 Envoy of fleet `edge.default` are missing"]);
    eventually("the requests", || (envoy.get("a.test/").status, traffic_of(&gate, "shop")), |(_, it)| !it.is_null());
}

#[test]
fn a_new_file_that_takes_a_serving_routes_requests_is_flagged_until_the_tie_ends() {
    let [a, b] = ["a", "b"].map(Backend::start);
    let edge = Edge::start(Protocol::Delta, "", &[a.address], &backed_service("b", &b));
    let (gate, takeovers) = (&edge.gate, || edge.gate.status()["takeovers"].clone());
    let rivals = |name: &str| {
        route(name, &format!("{ON_FLEET}, hosts: [short.test], upstream: {}", b.upstream()))
            + &http_route(name, "rule.test", "{backendRefs: [{name: b, port: 80}]}")
    };
    gate.apply("new.yaml", rivals("zebra"));
    assert_eq!(takeovers(), json!([]));

    gate.apply("new.yaml", rivals("ant"));
    edge.fleet.expect("short.test/", "b");
    edge.gateway.expect("rule.test/", "b");
    let tie_break = "neither has a `creationTimestamp`, and StaticRoute default/ant comes first by namespace and name";
    for text in [gate.ask(&["status"]).stdout, gate.process.output()] {
        let of_gateway = "HTTPRoute default/ant has taken `/` on host `rule.test` from HTTPRoute default/rule";
        assert_contains(&text, &["from StaticRoute default/short, which was serving it", tie_break, of_gateway]);
    }
    assert_contains(&gate.ask(&["explain", "GET", "short.test/"]).stdout, &[tie_break]);
    gate.remove("new.yaml");
    eventually("the tie to end", takeovers, |it| *it == json!([]));
}

#[test]
fn a_file_that_never_parsed_is_not_said_to_serve_and_a_fleet_that_serves_is_not_called_refused() {
    let (gate, _envoy) =
        Gate::with_fleet(Protocol::Delta, &tls(&["absent"], ""), &site("shop", "*", &Backend::start("a")));
    gate.apply("new.yaml", "a: [");
    gate.apply("routes.yaml", "a: [");
    let text = gate.ask(&["status"]).expect(1).stdout;
    let said_of = |file| text.lines().find(|it| it.starts_with("UNREADABLE") && it.contains(file)).unwrap();
    assert!(
        said_of("new.yaml").contains("nothing from it") && said_of("routes.yaml").contains("goes on serving"),
        "{text}"
    );
    assert_contains(&text, &["PARTIAL EnvoyFleet default/edge"]);
}
