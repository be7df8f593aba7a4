//! These tests compare what `fleetgate diff` predicts with what Envoy does.

use super::*;

#[test]
fn diff_predicts_when_envoy_drains_a_listener() {
    let backend = Backend::start("site");
    let (gate, envoy) = Gate::with_envoy(Protocol::Delta, &site("site", "a.test", &backend));
    let next = TempDir::new().unwrap();
    let path = next.path().join("all.yaml");
    let steps =
        ["", "connections: {upstream: {retries: 1}}", "telemetry: {routeStats: true}", "accesslog: {format: text}"];
    let mut outcomes = Vec::new();
    for settings in steps {
        let (fleet, routes) = (fleet("edge", envoy.port, settings), site("site", "b.test", &backend));
        fs::write(&path, fleet.clone() + &routes).unwrap();
        let would_drain = gate.ask(&["diff", "live", path.to_str().unwrap()]).stdout.contains("Connections drain");
        let updates = || envoy.stat("listener_manager.listener_modified");
        let before = updates();
        gate.write("fleet.yaml", fleet);
        gate.write("routes.yaml", routes);
        gate.ask(&["status", "--wait"]).expect(0);
        outcomes.push((would_drain, updates() > before));
        gate.ask(&["diff", path.to_str().unwrap(), "live"]).expect(0);
    }
    assert_eq!(outcomes, [(false, false), (false, false), (true, true), (true, true)]);
}
