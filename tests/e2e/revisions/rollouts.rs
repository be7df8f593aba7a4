//! Staged rollouts run on several real Envoys, which share one port.

use std::{
    io::Write,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use super::*;

/// Each request has a connection of its own, so the requests are spread evenly over the Envoys.
pub fn spread_load(envoy: &Envoy, target: &str) -> Load {
    Load::of_clients(1, envoy, target, &[("connection", "close")])
}

fn start_envoys(gate: &Gate, count: usize, port: u16) -> Vec<Envoy> {
    let envoys: Vec<_> = (0..count).map(|index| gate.named_envoy(&format!("envoy-{index}"), port)).collect();
    envoys.iter().for_each(Envoy::await_ready);
    gate.await_synced(count);
    envoys
}

/// Returns a route for `shop.test` to a backend that answers 500 while `is_failing` is set.
fn shop_on_new_backend(is_failing: &Arc<AtomicBool>) -> String {
    let is_failing = is_failing.clone();
    let address = raw_backend(move |_, connection| {
        let status = if is_failing.load(Relaxed) { "500 Failed" } else { "204 No Content" };
        write!(connection, "HTTP/1.1 {status}\r\ncontent-length: 0\r\n\r\n").is_ok()
    });
    route("shop", &format!("hosts: [shop.test], upstream: {{host: {{hostname: 127.0.0.1, port: {}}}}}", address.port()))
}

/// Tells which of the Envoys have a route to the backend.
pub fn leading_to(envoys: &[Envoy], backend: &Backend) -> Vec<bool> {
    let port = regex::Regex::new(&format!(r#""cluster":"[^"]*\D{}\b"#, backend.port())).unwrap();
    envoys
        .iter()
        .map(|it| port.is_match(&it.admin("/config_dump?resource=dynamic_route_configs").json().to_string()))
        .collect()
}

#[test]
fn with_ten_envoys_a_failing_backend_or_a_lost_host_harms_a_tenth_of_one_route_until_it_is_rolled_back() {
    let ([a, b], port) = (["a", "b"].map(Backend::start), free_port());
    let files = [("shop.yaml", &*site("shop", "shop.test", &a)), ("blog.yaml", &site("blog", "blog.test", &b))];
    let (mut gate, _state) = serve(port, "rollout: {bake: 1h}", &files);
    let envoys = start_envoys(&gate, 10, port);
    let other = spread_load(&envoys[0], "blog.test/");

    let edits = [
        (shop_on_new_backend(&Arc::new(true.into())), "500", "got a 5xx"),
        (site("shop", "shpo.test", &a), "404", "no route"),
    ];
    for (index, (edit, status, cause)) in edits.into_iter().enumerate() {
        let (load, began) = (spread_load(&envoys[0], "shop.test/"), std::time::Instant::now());
        gate.apply("shop.yaml", edit);
        let entry = await_outcome(&gate, "shop", index + 2, "RolledBack");
        assert_contains(entry["message"].as_str().unwrap(), &[cause]);
        gate.await_status("the rollback", |status| status["rollouts"][0]["isRolledBack"] == true);
        gate.await_synced(10);
        let took = began.elapsed();
        // A worker of Envoy takes up a route table a moment after its acknowledgement.
        load.await_requests(50);
        let outcomes = load.finish();
        println!("{outcomes:?}, rolled back after {took:?}");
        assert!(outcomes.len() == 2 && outcomes[status] * 5 < outcomes["a"], "{outcomes:?}");
    }

    let load = spread_load(&envoys[0], "shop.test/");
    await_stored(&gate);
    gate.restart();
    gate.await_synced(10);
    assert_contains(
        &gate.ask(&["rollout", "status", "--fleet", "edge.default"]).expect(1).stdout,
        &["shop", "is rolled back"],
    );
    load.await_requests(200);
    load.assert_only(&["a"]);
    other.assert_only(&["b"]);
}

#[test]
fn an_outage_that_hits_both_revisions_rolls_nothing_back() {
    let (is_failing, port) = (Arc::new(AtomicBool::new(false)), free_port());
    let (gate, _state) = serve(port, "rollout: {bake: 3s}", &[("shop.yaml", &shop_on_new_backend(&is_failing))]);
    let envoys = start_envoys(&gate, 3, port);
    let load = spread_load(&envoys[0], "shop.test/");
    gate.apply("shop.yaml", shop_on_new_backend(&is_failing));
    await_outcome(&gate, "shop", 2, "RollingOut");
    is_failing.store(true, Relaxed);
    load.await_requests(200);
    assert_contains(await_outcome(&gate, "shop", 2, "Accepted")["message"].as_str().unwrap(), &["promoted"]);
    assert!(load.finish()["500"] > 100);
}

#[test]
fn an_edit_goes_through_its_steps_and_no_request_fails() {
    let ([a, b], port) = (["a", "b"].map(Backend::start), free_port());
    let (gate, _state) =
        serve(port, "rollout: {canary: [1, 50%], bake: 2s}", &[("shop.yaml", &site("shop", "shop.test", &a))]);
    let envoys = start_envoys(&gate, 4, port);
    let load = spread_load(&envoys[0], "shop.test/");
    gate.apply("shop.yaml", site("shop", "shop.test", &b));
    for count in [1, 2] {
        eventually("the next step", || leading_to(&envoys, &b), |have| have.iter().filter(|it| **it).count() == count);
    }
    gate.ask(&["status", "--wait"]).expect(0);
    assert_eq!(leading_to(&envoys, &b), [true; 4]);
    assert_contains(&gate.ask(&["history"]).stdout, &["Accepted since 20"]);
    load.assert_only(&["a", "b"]);
}

#[test]
fn a_rollout_outlasts_a_restart_and_can_be_aborted_promoted_or_skipped() {
    let ([a, b], port) = (["a", "b"].map(Backend::start), free_port());
    let (mut gate, state) = serve(port, "rollout: {bake: 1h}", &[("shop.yaml", &site("shop", "shop.test", &a))]);
    let mut envoys = start_envoys(&gate, 2, port);
    let load = spread_load(&envoys[0], "shop.test/");
    let await_b_on = |envoys: &[Envoy], wanted: &[bool]| {
        eventually("the Envoys' routes", || leading_to(envoys, &b), |have| have == wanted)
    };
    gate.apply("shop.yaml", site("shop", "shop.test", &b));
    await_b_on(&envoys, &[true, false]);
    await_stored(&gate);
    gate.restart();
    envoys.push(gate.named_envoy("a-latecomer", port));
    gate.await_synced(3);
    assert_eq!(leading_to(&envoys, &b), [true, false, false]);
    assert_contains(&gate.ask(&["status"]).stdout, &["step 1 of 1, on envoy-0"]);

    for (action, wanted) in [("abort", [false; 3]), ("promote", [true; 3])] {
        gate.ask(&["rollout", action, "--fleet", "edge.default", &state_flag(&state)]).expect(0);
        assert!(!gate.ask(&["status"]).stdout.contains(if action == "abort" { "ROLLING OUT" } else { "ROLLED BACK" }));
        await_b_on(&envoys, &wanted);
    }
    let spec = format!("spec: {{hosts: [shop.test], upstream: {}}}", a.upstream());
    gate.apply("shop.yaml", document("StaticRoute", "shop", "annotations: {fleetgate.dev/rollout: immediate}", &spec));
    await_b_on(&envoys, &[false; 3]);
    load.assert_only(&["a", "b"]);
}

#[test]
fn a_guard_reaches_every_envoy_at_once_and_stays_on_the_revision_that_it_covered() {
    let ([a, b], port) = (["a", "b"].map(Backend::start), free_port());
    let (mut gate, _state) = serve(port, "rollout: {bake: 1h}", &[("shop.yaml", &site("shop", "shop.test", &a))]);
    let envoys = start_envoys(&gate, 2, port);
    let guard = route_policy("guard", "StaticRoute/shop", "ipFilter: {allow: [192.0.2.0/24]}");
    gate.apply("shop.yaml", site("shop", "shop.test", &a) + &guard);
    gate.ask(&["status", "--wait"]).expect(0);
    let load = spread_load(&envoys[0], "shop.test/");
    gate.apply("shop.yaml", site("shop", "shop.test", &b));
    eventually("the canary", || leading_to(&envoys, &b), |have| *have == [true, false]);
    for edit in [None, Some(site("shop", "shop.test", &b).replace("upstream", "upstraem"))] {
        edit.into_iter().for_each(|it| gate.apply("shop.yaml", it));
        load.await_requests(100);
        await_stored(&gate);
        gate.restart();
        gate.await_synced(2);
    }
    load.await_requests(100);
    load.assert_only(&["403", "b"]);
    assert_eq!(a.requests(), 0);
}

#[test]
fn a_canary_that_dies_rolls_the_edit_back_and_an_envoy_without_a_name_is_never_one() {
    let ([a, b], port) = (["a", "b"].map(Backend::start), free_port());
    let (gate, _state) = serve(port, "rollout: {bake: 1h}", &[("shop.yaml", &site("shop", "shop.test", &a))]);
    let mut envoys = start_envoys(&gate, 1, port);
    envoys.push(gate.envoy("edge.default", port, Variant::default()));
    assert_contains(&gate.ask(&["status"]).stdout, &["--service-node"]);
    gate.apply("shop.yaml", site("shop", "shop.test", &b));
    eventually("the canary", || leading_to(&envoys, &b), |have| *have == [true, false]);
    drop(envoys.remove(0));
    assert_contains(
        await_outcome(&gate, "shop", 2, "RolledBack")["message"].as_str().unwrap(),
        &["envoy-0 has disconnected"],
    );
    envoys[0].assert(&[("shop.test/", "a")]);
}

#[test]
fn an_edit_that_waited_for_its_secret_is_staged_and_fewer_steps_do_not_release_it() {
    let ([a, b], port) = (["a", "b"].map(Backend::start), free_port());
    let (gate, _state) =
        serve(port, "rollout: {canary: [1, 1], bake: 3s}", &[("shop.yaml", &site("shop", "shop.test", &a))]);
    let envoys = start_envoys(&gate, 2, port);
    let upstream = format!(
        "{{host: {{hostname: 127.0.0.1, port: {}}}, tls: {{ca_secret: {{name: ca, namespace: default}}}}}}",
        b.port()
    );
    gate.apply("shop.yaml", route("shop", &format!("hosts: [shop.test], upstream: {upstream}")));
    gate.await_refusal("shop", "SecretNotFound");
    await_stored(&gate);
    gate.apply("ca.yaml", Authority::new("ca").secret("ca"));
    gate.await_status("the second step", |status| status["rollouts"].to_string().contains("step 2 of 2"));
    gate.apply("fleet.yaml", fleet("edge", port, "rollout: {bake: 1h}"));
    gate.await_synced(2);
    assert_eq!(leading_to(&envoys, &b), [true, false]);
}

#[test]
fn a_rejected_edit_is_rolled_back_alone() {
    let ([a, b], port) = (["a", "b"].map(Backend::start), free_port());
    let files = |settings: &str, backend| {
        fleet("edge", port, &format!("rollout: {{bake: 2s}}, {settings}")) + &site("shop", "shop.test", backend)
    };
    let (gate, _state) = serve(port, "", &[("fleet.yaml", &files("", &a))]);
    let flags = ["--disable-extensions", "envoy.access_loggers/envoy.access_loggers.stdout"];
    let mut envoys = ["envoy-0", "envoy-1"].map(|node| gate.named_envoy_of("edge.default", node, port, &flags));
    envoys.iter().for_each(Envoy::await_ready);
    envoys[0].may_reject = true;
    let load = spread_load(&envoys[0], "shop.test/");
    gate.apply("fleet.yaml", files("accesslog: {format: text}", &b));
    gate.process.await_line("each is tried alone");
    await_outcome(&gate, "shop", 2, "Accepted");
    let status = gate.await_status("the rollback", |it| it["rollouts"][0]["isRolledBack"] == true);
    assert_contains(&status["rollouts"].to_string(), &["EnvoyFleet", "rejected it"]);
    load.assert_only(&["a", "b"]);
}

#[test]
fn a_gateways_hostname_and_its_settings_are_staged() {
    let (backend, port) = (Backend::start("a"), free_port());
    let parent = |hostname: &str, settings: &str| {
        let reference = "infrastructure: {parametersRef: {group: gateway.kusk.io, kind: EnvoyFleet, name: settings}}";
        gateway("gw", &format!("{{name: http, port: {port}, protocol: HTTP, hostname: {hostname}}}"), reference)
            + &of_kind("EnvoyFleet", "settings", &format!("template: true, rollout: {{bake: 1h}}, {settings}"))
    };
    let routes = gateway_class()
        + &backed_service("a", &backend)
        + &http_route("r", "", "{matches: [{path: {value: /a/b}}], $a}");
    let (gate, _state) = serve(free_port(), "", &[("gw.yaml", &parent("shop.test", "")), ("routes.yaml", &routes)]);
    let envoys = ["envoy-0", "envoy-1", "envoy-2"].map(|node| gate.named_envoy_of("gw.default", node, port, &[]));
    envoys.iter().for_each(Envoy::await_ready);
    let edits =
        [("Gateway", parent("shpo.test", "")), ("EnvoyFleet", parent("shop.test", "paths: {mergeSlashes: false}"))];
    for (kind, edit) in edits {
        let load = spread_load(&envoys[0], "shop.test/a//b");
        gate.apply("gw.yaml", edit);
        gate.await_status("the rollback", |it| {
            it["rollouts"][0]["isRolledBack"] == true && it["rollouts"][0]["kind"] == kind
        });
        let outcomes = load.finish();
        assert!(outcomes["404"] < outcomes["a"], "{outcomes:?}");
        gate.await_synced(3);
        eventually(
            "the canary to serve again",
            || spread_load(&envoys[0], "shop.test/a//b").finish(),
            |it| it.len() == 1,
        );
    }
}
