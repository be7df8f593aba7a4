//! These tests check which requests Envoy retries by default, and which it never retries.

use std::{
    collections::BTreeMap,
    io::Write,
    sync::{
        Arc, Barrier, Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use super::*;

under_two_setups!(a_dead_endpoint_fails_no_request, only_an_idempotent_request_is_retried_after_a_reset);

const CLIENTS: usize = 20;
const OK: &[u8] = b"HTTP/1.1 200 OK\r\nx-backend: a\r\ncontent-length: 0\r\n\r\n";

fn dead_endpoint() -> SocketAddr {
    ([127, 0, 0, 1], free_port()).into()
}

/// Calls `send` from many clients in parallel, each with its own number, and counts the outcomes.
fn at_once(send: impl Fn(usize) -> Vec<Reply> + Sync) -> BTreeMap<String, usize> {
    let mut outcomes = BTreeMap::new();
    thread::scope(|scope| {
        let send = &send;
        let clients: Vec<_> = (0..CLIENTS).map(|number| scope.spawn(move || send(number))).collect();
        for reply in clients.into_iter().flat_map(|client| client.join().unwrap()) {
            *outcomes.entry(reply.outcome()).or_default() += 1;
        }
    });
    outcomes
}

fn a_dead_endpoint_fails_no_request(variant: Variant) {
    let backends = ["a", "a"].map(Backend::start);
    let endpoints = [backends[0].address, dead_endpoint(), backends[1].address];
    let edge = Edge::start(variant, "", &endpoints, &operation("asked", "qos: {retries: 1}"));
    for (envoy, target) in edge.targets().into_iter().chain([(&edge.fleet, "asked.test/x")]) {
        let send = |_| (0..3).flat_map(|_| [envoy.get(target), envoy.post(target, "text/plain", "body")]).collect();
        assert_eq!(at_once(send), [("a".to_owned(), 6 * CLIENTS)].into(), "{target}");
    }
    assert_eq!(backends.iter().map(Backend::requests).sum::<usize>(), 5 * 6 * CLIENTS);
    assert!(edge.fleet.stat("^cluster.a.*upstream_rq_retry$") > 0);

    edge.configure("connections: {upstream: {retries: 0}}");
    for (envoy, target) in edge.targets() {
        assert!((0..3).any(|_| envoy.get(target).status == 503), "{target}");
    }
}

fn only_an_idempotent_request_is_retried_after_a_reset(variant: Variant) {
    let tries = Arc::<Mutex<BTreeMap<String, usize>>>::default();
    let counted = tries.clone();
    let resets_once = raw_backend(move |head, connection| {
        let id = head.lines().find_map(|line| line.strip_prefix("x-id: ")).unwrap();
        let count = *counted.lock().unwrap().entry(id.to_owned()).and_modify(|count| *count += 1).or_insert(1);
        count > 1 && connection.write_all(OK).is_ok()
    });
    let more =
        operation("asked", "qos: {retries: 1}") + &http_route("asked", "asked.test", "{retry: {attempts: 1}, $a}");
    let edge = Edge::start(variant, "", &[resets_once], &more);
    let send = |envoy: &Envoy, method: &str, target: &str| {
        let id = format!("{method} {target} {}", envoy.port);
        let reply = http::send_raw(envoy.port, &head(method, target, &format!("content-type: a/b\r\nx-id: {id}\r\n")));
        (reply.status, tries.lock().unwrap()[&id])
    };
    for (envoy, target) in edge.targets() {
        let outcomes = ["GET", "HEAD", "PUT", "POST"].map(|method| send(envoy, method, target));
        assert_eq!(outcomes, [(200, 2), (200, 2), (200, 2), (503, 1)], "{target}");
    }
    assert_eq!(["PATCH", "PURGE"].map(|method| send(&edge.fleet, method, "short.test/")), [(503, 1); 2]);
    assert_eq!(send(&edge.fleet, "QUERY", "short.test/"), (200, 2));
    assert_eq!([&edge.fleet, &edge.gateway].map(|envoy| send(envoy, "POST", "asked.test/")), [(200, 2); 2]);
}

#[test]
fn concurrent_retries_are_limited_only_by_the_retry_budget() {
    let (first_tries, retries) = (Arc::new(Barrier::new(CLIENTS)), Arc::new(Barrier::new(CLIENTS)));
    let seen = Arc::<Mutex<Vec<String>>>::default();
    // The backend holds every retry open until all retries have arrived.
    let fails_once = raw_backend(move |head, connection| {
        let line = head.lines().next().unwrap().to_owned();
        if seen.lock().unwrap().contains(&line) {
            retries.wait();
            return connection.write_all(OK).is_ok();
        }
        seen.lock().unwrap().push(line);
        first_tries.wait();
        connection.write_all(b"HTTP/1.1 503 Busy\r\ncontent-length: 0\r\n\r\n").is_ok()
    });
    let edge = Edge::start(Protocol::Delta, "", &[fails_once], &operation("asked", "qos: {retries: 2}"));
    let round = |name: &str| at_once(|number| vec![edge.fleet.get(&format!("asked.test/{name}{number}"))]);
    assert_eq!(round("first"), [("a".to_owned(), CLIENTS)].into());

    edge.configure("connections: {upstream: {retryBudgetPercent: 0, minRetryConcurrency: 0}}");
    assert_eq!(round("second"), [("503".to_owned(), CLIENTS)].into());
    assert_eq!(edge.fleet.stat("upstream_rq_retry_overflow"), CLIENTS as u64);
    let metrics = edge.fleet.admin("/stats/prometheus?filter=retry_overflow").body;
    let of_backend = metrics.lines().find(|line| line.ends_with(&format!(" {CLIENTS}"))).unwrap();
    assert_contains(of_backend, &["envoy_cluster_upstream_rq_retry_overflow{", "backend=\"a.default"]);
}

/// Sleeps for longer than the 250 ms that Envoy would by default allow each attempt of a filter's call.
fn answer_slowly() {
    thread::sleep(Duration::from_millis(400));
}

#[test]
fn an_ext_authz_call_is_retried_after_a_reset() {
    let (backend, checks) = (Backend::start("a"), Arc::new(AtomicUsize::new(0)));
    let resets_every_other = raw_backend(move |head, connection| {
        let mut answer = || {
            answer_slowly();
            connection.write_all(OK).is_ok()
        };
        head == "0" || (checks.fetch_add(1, SeqCst) % 2 == 1 && answer())
    });
    let auth = format!("auth: {{custom: {{host: {{hostname: 127.0.0.1, port: {}}}}}}}", resets_every_other.port());
    let (_gate, envoy) =
        Gate::with_envoy(Protocol::Delta, &route("a", &backend.fill(&format!("upstream: $a, {auth}"))));
    envoy.assert(&[("a.test/", "a"), ("POST a.test/", "a")]);
}

#[test]
fn a_jwks_fetch_is_retried_after_a_reset_but_an_oauth2_code_is_sent_only_once() {
    let (backend, mut provider, calls) =
        (Backend::start("a"), IdentityProvider::start(), Arc::new(AtomicUsize::new(0)));
    let (keys, counted) = (request("GET", &format!("{}/keys", provider.url), &[]).body, calls.clone());
    let answers_only_the_second = raw_backend(move |head, connection| {
        // Envoy repeats a GET with an empty chunked body.
        if head == "0" {
            return true;
        }
        answer_slowly();
        counted.fetch_add(1, SeqCst) == 1
            && write!(connection, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{keys}", keys.len()).is_ok()
    });
    let guarded =
        |name: &str, auth| route(name, &backend.fill(&format!("hosts: [{name}], upstream: $a, auth: {auth}")));
    provider.url = format!("http://{answers_only_the_second}");
    let mut routes = guarded("jwt", provider.jwt()) + &guarded("reset", provider.oauth2("client_secret: s", ""));
    let dead = dead_endpoint();
    provider.url = format!("http://{dead}");
    routes += &guarded("dead", provider.oauth2("client_secret: s", ""));
    let (gate, envoy) = Gate::with_envoy(Protocol::Delta, &routes);
    gate.await_synced(1);

    let token = provider.bearer(serde_json::json!({}));
    assert_eq!(envoy.send("GET", "jwt/", &[("authorization", &token)]).outcome(), "a");
    let log_in_until = |target: &str, has_called: &dyn Fn() -> bool| {
        eventually(target, || log_in(&envoy, target).is_none() && has_called(), |it| *it);
    };
    log_in_until("reset/", &|| calls.load(SeqCst) > 2);
    assert_eq!(calls.load(SeqCst), 3);
    let retries = || envoy.stat(&format!("{}.*upstream_rq_retry$", dead.port()));
    log_in_until("dead/", &|| retries() > 0);
    assert_eq!(retries(), 2);
}

#[test]
fn a_grpc_route_retries_past_a_dead_endpoint_and_has_no_timeout() {
    let backends = ["a", "a"].map(Backend::start);
    let endpoints = [backends[0].address, dead_endpoint(), backends[1].address];
    let more = attached("GRPCRoute", "rpc", "{name: gw}", "rpc.test", "{$a}");
    let edge = Edge::start(Protocol::Delta, "connections: {upstream: {responseTimeout: 1s}}", &endpoints, &more);
    let call = |header| edge.gateway.send("POST", "rpc.test/a.B/C", &[("content-type", "application/grpc"), header]);
    // Envoy answers 200 to a gRPC call that fails, so only the backend's name shows success.
    let headers = [("x-delay", "15"), ("x-drip", "15")];
    assert_eq!(at_once(|_| headers.map(call).into()), [("a".to_owned(), 2 * CLIENTS)].into());
}

#[test]
fn a_tls_route_retries_past_a_dead_endpoint() {
    let (ca, port) = (Authority::new("ca"), free_port());
    let secure = Backend::with_tls("secure", &ca, "secure.test");
    let listener = format!("{{name: tls, port: {port}, protocol: TLS, tls: {{mode: Passthrough}}}}");
    let manifests = [
        gateway_class() + &gateway("gw", &listener, ""),
        backed_service("secure", &secure) + &slice("dead", "secure", dead_endpoint(), ""),
        attached("TLSRoute", "secure", "{name: gw}", "secure.test", "{$secure}"),
    ];
    let gate = Gate::start(&[("all.yaml", &manifests.concat())]);
    TlsClient::trusting(&ca).assert(&gate.envoy("gw.default", port, Protocol::Delta), &[("secure.test/", "secure"); 6]);
}
