//! These tests cover `status --wait`, `status --watch`, and the admin API as other clients use it.

use std::{net::TcpListener, process::Command};

use super::*;

#[test]
fn wait_returns_only_when_envoy_has_acked_the_current_files() {
    let [a, b] = ["a", "b"].map(Backend::start);
    let (gate, envoy) = Gate::with_envoy(Protocol::Delta, &site("site", "a.test", &a));
    let has_host = |host: &str| envoy.admin("/config_dump?resource=dynamic_route_configs").body.contains(host);
    // The server reads a file that is written in place only after the writes stop, and delays a deletion by a second.
    fs::write(gate.path("more.yaml"), site("more", "b.test", &b)).unwrap();
    gate.ask(&["status", "--wait"]).expect(0);
    assert!(has_host("b.test"));
    gate.remove("more.yaml");
    gate.ask(&["status", "--wait"]).expect(0);
    assert!(!has_host("b.test"));
    assert_eq!(gate.metric("fleetgate_change_to_ack_seconds_count"), 2);

    envoy.process.signal("STOP");
    gate.write("more.yaml", site("more", "b.test", &b));
    let waited = gate.ask(&["status", "--wait", "--timeout-seconds", "1"]);
    envoy.process.signal("CONT");
    assert_contains(
        &waited.expect(1).stderr,
        &["not live after 1 s", "`edge.default` is waiting for 1 of its 1 Envoy"],
    );
    gate.ask(&["status", "--wait"]).expect(0);
    assert_contains(
        &gate.ask(&["status", "--wait", "--min-envoys", "2", "--timeout-seconds", "1"]).expect(1).stderr,
        &["needs 2"],
    );

    gate.write("bad.yaml", route("other/bad", "hosts: ['a b'], paths: {}"));
    assert_contains(&gate.ask(&["status", "--wait"]).expect(1).stdout, &["REFUSED StaticRoute other/bad"]);
    gate.ask(&["status", "--wait", "--only", "default"]).expect(0);
    assert_contains(
        &gate.ask(&["status", "--wait", "--only", "default/stie"]).expect(1).stderr,
        &["no fleet or route matches"],
    );
}

#[test]
fn wait_fails_with_envoys_message_after_a_nack() {
    let port = free_port();
    let gate = Gate::start_with(&[("fleet.yaml", &fleet("edge", port, ""))], &[NO_GRACE_PERIOD]);
    let mut envoy = gate.envoy("edge.default", port, Protocol::Delta);
    envoy.may_reject = true;
    let taken = TcpListener::bind("0.0.0.0:0").unwrap();
    gate.write("fleet.yaml", fleet("edge", taken.local_addr().unwrap().port(), ""));
    assert_contains(&gate.ask(&["status", "--wait"]).expect(1).stdout, &["REJECTED LDS", "Address already in use"]);

    // The earlier rejection must not count against the change that fixes it, and Envoy must ACK a deletion too.
    for (next, lack) in
        [(fleet("edge", envoy.port, ""), "is waiting for 1"), (fleet("new", 1, ""), "the removal of fleet")]
    {
        envoy.process.signal("STOP");
        gate.write("fleet.yaml", next);
        let waited = gate.ask(&["status", "--wait", "--timeout-seconds", "3"]);
        envoy.process.signal("CONT");
        assert_contains(&waited.expect(1).stderr, &[lack]);
        gate.ask(&["status", "--wait"]).expect(0);
    }
}

#[test]
fn watch_follows_changes_and_a_restart() {
    let soon = Authority::new("a").issue_until(&["a.test"], time::OffsetDateTime::now_utc() + time::Duration::days(3));
    let mut gate = Gate::start(&[("fleet.yaml", &fleet("edge", 8080, ""))]);
    let watching = Process::start(&mut fleetgate(&["status", "--watch", "--admin-addr", &gate.admin]));
    watching.await_line("Nothing is refused");
    gate.write("bad.yaml", route("bad", ""));
    watching.await_line("REFUSED StaticRoute default/bad");
    gate.process.kill();
    watching.await_line("no answer from fleetgate");
    gate.write("fleet.yaml", fleet("edge", 8080, &tls(&["a"], "")) + &soon.secret("a"));
    gate.restart();
    watching.await_line("EXPIRING edge.default: default/a expires");
    let past = Authority::new("a").issue_until(&["a.test"], time::OffsetDateTime::now_utc() - time::Duration::days(1));
    gate.write("fleet.yaml", fleet("edge", 8080, &tls(&["a"], "")) + &past.secret("a"));
    watching.await_line("EXPIRED edge.default: default/a expired");
}

#[test]
fn a_client_without_the_proto_files_can_use_the_api_and_finds_no_secret() {
    let (leaf, provider) = (Authority::new("a").issue(&["a.test"]), IdentityProvider::start());
    let login =
        route("login", &format!("auth: {}, upstream: {}", provider.oauth2("client_secret: hunter2", ""), at(1)));
    let gate = Gate::start(&[("all.yaml", &[fleet("edge", 8080, &tls(&["a"], "")), leaf.secret("a"), login].concat())]);
    let grpcurl = |data: &str, verb: &str| {
        run(Command::new("grpcurl").args(["-plaintext", "-d", data, &gate.admin, verb])).expect(0).stdout
    };
    assert_contains(&grpcurl("", "list"), &["fleetgate.admin.v1.Admin", "grpc.health.v1.Health"]);
    eventually("health", || grpcurl("{}", "grpc.health.v1.Health/Check"), |answer| answer.contains(r#""SERVING""#));
    let requests = [
        ("GetStatus", "{}"),
        ("GetRouting", "{}"),
        ("SearchRoutes", "{}"),
        ("Explain", r#"{"method": "GET", "url": "a.test"}"#),
    ];
    let all = requests.map(|(method, data)| grpcurl(data, &format!("fleetgate.admin.v1.Admin/{method}"))).concat();
    assert_contains(&all, &["edge.default", "a login at https://id.test/login"]);
    assert!(!all.contains("hunter2") && !all.contains(leaf.key.lines().nth(1).unwrap()));

    assert_eq!(gate.call("Explain", json!({"uri": "a"})).json()["code"], "invalid_argument");
    assert_eq!(gate.call("SearchRoutes", json!({"query": "LOGIN 127.0.0.1:1"})).json()["total"], 1);
    let as_named = |host| request("GET", &format!("http://{}/", gate.admin), &[("host", host)]).status;
    assert_eq!(["localhost:1", "[::1]", "rebound.test"].map(as_named), [200, 200, 421]);
}

#[test]
fn the_metrics_address_serves_neither_the_api_nor_the_console() {
    let address = format!("127.0.0.1:{}", free_port());
    let _gate = Gate::start_with(&[], &["--metrics-addr", &address]);
    let status =
        |path| http::post(&format!("http://{address}{path}"), &[("content-type", "application/json")], "{}").status;
    eventually(
        "the probe",
        || request("GET", &format!("http://{address}/readyz"), &[]).status,
        |status| *status == 200,
    );
    assert_eq!(["/", "/fleetgate.admin.v1.Admin/GetStatus"].map(status), [404, 404]);
}
