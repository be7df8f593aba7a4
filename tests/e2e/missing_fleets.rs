//! These tests cover a fleet whose manifest vanishes briefly or for good, and the revocation of identities.

use std::{fs, path::PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;
use xxhash_rust::xxh3::xxh3_128;

use crate::harness::{manifest::*, *};

const EDGE: &str = "edge.default";

/// This fixture runs fleet `edge` with one route and an Envoy that authenticates. Fleet `other` takes the routes that
/// `edge` does not.
struct Setup {
    gate: Gate,
    envoy: Envoy,
    identity: Caller,
    backend: Backend,
    state: TempDir,
}

impl Setup {
    fn start(flags: &[&str]) -> Self {
        let (state, port, backend) = (TempDir::new().unwrap(), free_port(), Backend::start("site"));
        let state_flag = format!("--state-dir={}", state.path().display());
        let files = [
            ("edge.yaml", &*fleet("edge", port, "domains: [a.test]")),
            ("other.yaml", &fleet("other", free_port(), "")),
            ("site.yaml", &site("site", "a.test", &backend)),
        ];
        let gate = Gate::start_with(&files, &[flags, &["--xds-security=tls", &state_flag]].concat());
        let envoy = gate.identified_envoy(EDGE, &gate.xds, port, 1);
        envoy.expect("a.test/", "site");
        Self { identity: new_identity(&gate, EDGE), gate, envoy, backend, state }
    }

    fn aside(&self, name: &str) -> PathBuf {
        self.gate.path("").with_file_name(name)
    }

    fn take_away(&self, names: &[&str]) {
        names.iter().for_each(|name| fs::rename(self.gate.path(name), self.aside(name)).unwrap());
    }

    fn put_back(&self, names: &[&str]) {
        names.iter().for_each(|name| fs::rename(self.aside(name), self.gate.path(name)).unwrap());
    }

    /// Waits until the server has processed every change so far, including deletions, and reports exactly `ids` as
    /// missing.
    #[track_caller]
    fn await_missing(&self, ids: &[&str]) -> Value {
        let status = || self.gate.call("GetStatus", json!({"catchUp": true})).json();
        eventually("the missing fleets", status, |status| {
            status["missingFleets"].as_array().is_some_and(|all| all.iter().map(|it| &it["id"]).eq(ids))
        })
    }

    #[track_caller]
    fn assert_envoy_gets_changes(&self) {
        self.gate.apply("news.yaml", site("news", "news.a.test", &self.backend));
        self.envoy.expect("news.a.test/", "site");
        self.identity.assert_all(EDGE, "served");
        self.gate.ask(&["status"]).expect(0);
    }

    fn revoke(&self, fleet: &str) -> Finished {
        run(fleetgate(&["revoke", "--fleet", fleet, "--state-dir"]).arg(self.state.path()))
    }
}

fn new_identity(gate: &Gate, fleet: &str) -> Caller {
    Caller::with_files(&gate.xds, &gate.bootstrap(fleet, &gate.xds).0)
}

#[test]
fn a_briefly_missing_fleet_keeps_its_routes_and_identities() {
    let setup = Setup::start(&[]);
    let load = Load::start(&setup.envoy, "a.test/");
    setup.take_away(&["edge.yaml"]);
    let status = setup.await_missing(&[EDGE]);
    assert_eq!(json!([status["fleets"][0]["routes"], status["fleets"][1]["routes"]]), json!([1, 0]));
    assert_contains(&setup.gate.ask(&["status"]).expect(1).stdout, &["MISSING fleet edge.default", "fleetgate revoke"]);
    assert_eq!(setup.gate.metric("fleetgate_missing_fleets"), 1);
    setup.identity.assert_all(EDGE, "served");

    setup.put_back(&["edge.yaml"]);
    setup.assert_envoy_gets_changes();
    load.assert_only(&["site"]);
}

#[test]
fn a_directory_that_is_emptied_and_refilled_file_by_file_fails_no_request() {
    let setup = Setup::start(&[]);
    let load = Load::start(&setup.envoy, "a.test/");
    setup.take_away(&["site.yaml", "edge.yaml", "other.yaml"]);
    assert_eq!(setup.await_missing(&[EDGE, "other.default"])["missingFleets"][0]["isDirectoryEmpty"], true);
    setup.put_back(&["other.yaml"]);
    setup.await_missing(&[EDGE]);
    setup.put_back(&["edge.yaml"]);
    setup.gate.await_status("the fleet", |status| status["missingFleets"] == json!([]));
    setup.put_back(&["site.yaml"]);
    setup.assert_envoy_gets_changes();
    load.assert_only(&["site"]);
}

#[test]
fn a_restored_fleet_keeps_its_routes_until_their_files_return() {
    let setup = Setup::start(&[]);
    setup.gate.apply("b.yaml", site("b", "b.test", &setup.backend));
    let load = Load::start(&setup.envoy, "a.test/");
    setup.take_away(&["site.yaml", "b.yaml", "edge.yaml"]);
    eventually("the absence", || setup.gate.metric("fleetgate_missing_fleets"), |missing| *missing == 1);
    setup.put_back(&["edge.yaml"]);
    setup.gate.await_status("the other fleet's route to go", |status| status["fleets"][1]["routes"] == 0);
    setup.put_back(&["site.yaml"]);
    setup.assert_envoy_gets_changes();
    load.assert_only(&["site"]);
}

#[test]
fn envoys_keep_their_configuration_when_the_server_starts_on_an_empty_directory() {
    let mut setup = Setup::start(&[]);
    let load = Load::start(&setup.envoy, "a.test/");
    setup.gate.process.kill();
    setup.take_away(&["site.yaml", "edge.yaml", "other.yaml"]);
    setup.gate.restart();
    setup.await_missing(&[EDGE, "other.default"]);
    setup.gate.await_status("the Envoy", |status| status["envoys"][0]["state"] == "UnknownFleet");

    setup.put_back(&["edge.yaml", "other.yaml"]);
    // This round trip takes long enough for the fleet's file to be read before the route's is there.
    assert_contains(&setup.gate.ask(&["status"]).expect(1).stdout, &["MISSING"]);
    setup.put_back(&["site.yaml"]);
    setup.assert_envoy_gets_changes();
    load.assert_only(&["site"]);
}

#[test]
fn a_missing_fleet_is_revoked_after_the_grace_period_even_across_restarts() {
    let mut setup = Setup::start(&["--grace-seconds=600"]);
    setup.take_away(&["edge.yaml"]);
    let deadline = setup.await_missing(&[EDGE])["missingFleets"][0]["deletedAt"].clone();
    setup.gate.restart();
    assert_eq!(setup.await_missing(&[EDGE])["missingFleets"][0]["deletedAt"], deadline);

    setup.gate.restart_with("--grace-seconds=2");
    setup.await_missing(&[]);
    setup.put_back(&["edge.yaml"]);
    setup.gate.restart();
    setup.identity.assert_all(EDGE, "revoked");
    new_identity(&setup.gate, EDGE).assert_all(EDGE, "served");
}

#[test]
fn revoke_takes_effect_at_once_and_status_fails_while_an_envoy_uses_a_revoked_identity() {
    let mut setup = Setup::start(&[]);
    let (replica, of_other) = (setup.gate.replica(), new_identity(&setup.gate, "other.default"));
    assert_contains(&setup.revoke("egde.default").expect(1).stderr, &["`edge.default`", "correct --fleet"]);

    setup.revoke(EDGE).expect(0);
    setup.envoy.expect("a.test/", "0");
    let shown = eventually("the refusal", || setup.gate.ask(&["status"]), |it| it.stdout.contains("TURNED AWAY"));
    assert_contains(&shown.expect(1).stdout, &["an Envoy of edge.default at 127.0.0.1", "bootstrap --out"]);
    setup.gate.ask(&["status", "--fleet", "other.default"]).expect(0);
    Caller { xds: replica.xds.clone(), ..setup.identity.clone() }.assert_all(EDGE, "revoked");
    of_other.assert_all("other.default", "served");

    setup.gate.restart();
    setup.identity.assert_all(EDGE, "revoked");
    let port = setup.envoy.port;
    drop(setup.envoy);
    let envoy = setup.gate.identified_envoy(EDGE, &setup.gate.xds, port, 1);
    envoy.expect("a.test/", "site");
    setup.gate.ask(&["status", "--wait"]).expect(0);
}

#[test]
fn a_grace_period_delays_no_other_fleets_deletions_and_ends_on_revoke() {
    let setup = Setup::start(&["--grace-seconds=600"]);
    setup.gate.apply("b.yaml", site("b", "b.test", &setup.backend));
    setup.take_away(&["edge.yaml", "site.yaml", "b.yaml"]);
    let status = setup.await_missing(&[EDGE]);
    assert_eq!(json!([status["fleets"][0]["routes"], status["fleets"][1]["routes"]]), json!([1, 0]));

    setup.revoke(EDGE).expect(0);
    let fleets = setup.await_missing(&[])["fleets"].take();
    assert_eq!(json!([fleets[0]["id"], fleets[0]["routes"], fleets[1]]), json!(["other.default", 0, null]));
    setup.envoy.expect("a.test/", "0");
}

#[test]
fn the_state_of_a_release_without_grace_periods_keeps_its_identities_and_its_revocations() {
    let mut setup = Setup::start(&[]);
    setup.gate.process.kill();
    let (state, revoked) = (setup.state.path().to_owned(), new_identity(&setup.gate, "other.default"));
    let served = fs::read_dir(state.join("served-fleets")).unwrap().next().unwrap().unwrap().path();
    fs::write(served, "edge.default 0\nother.default 1\n").unwrap();
    fs::create_dir(state.join("deleted-fleets")).unwrap();
    let record = format!("deleted-fleets/other.default-{:032x}", xxh3_128(b"other.default"));
    fs::write(state.join(record), "1\n").unwrap();
    assert!(!state.join("missing-fleets").exists());

    setup.gate.restart();
    setup.assert_envoy_gets_changes();
    revoked.assert_all("other.default", "revoked");
    new_identity(&setup.gate, "other.default").assert_all("other.default", "served");
}

#[test]
fn a_renamed_fleet_at_once_takes_over_the_routes_that_name_no_fleet() {
    for spec in ["", "default: true"] {
        let backend = Backend::start("site");
        let (gate, _old) = Gate::with_fleet(Protocol::Delta, spec, &site("site", "*", &backend));
        let port = free_port();
        gate.apply("fleet.yaml", fleet("renamed", port, spec));
        gate.envoy("renamed.default", port, Protocol::Delta).expect("h/", "site");
        let status = gate.status();
        assert_eq!(json!([status["refusals"], status["missingFleets"][0]["id"]]), json!([[], EDGE]));
    }
}

#[test]
fn status_fails_while_a_plaintext_envoy_is_refused() {
    let gate = Gate::start_with(&[("edge.yaml", &fleet("edge", free_port(), ""))], &["--xds-security=tls"]);
    let mut envoy = Envoy::connect(&gate.xds, EDGE, 0, Protocol::Delta, 1);
    envoy.may_reject = true;
    gate.await_status("the refusal", |status| status["turnedAway"][0]["reason"] == "Plaintext");
    let waited = gate.ask(&["status", "--wait", "--timeout-seconds=1"]).expect(1);
    assert_contains(&waited.stderr, &["an Envoy at 127.0.0.1 is being turned away"]);
    gate.ask(&["status", "--fleet", EDGE]).expect(1);
    drop(envoy);
    gate.ask(&["status", "--wait"]).expect(0);
}
