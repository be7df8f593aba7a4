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

#[test]
fn an_assumed_certificate_has_the_names_of_the_one_that_the_server_presents() {
    let backend = Backend::start("site");
    let manifests = fleet("edge", free_port(), &tls(&["site"], ""))
        + &site("a", "a.test", &backend)
        + &site("b", "b.test", &backend);
    let secret = Authority::new("servers").issue(&["a.test"]).secret("site");
    let (gate, file) = (Gate::start(&[("all.yaml", &manifests), ("secret.yaml", &secret)]), TempDir::new().unwrap());
    let path = file.path().join("all.yaml");
    fs::write(&path, manifests).unwrap();
    let diff = |flags: &[&str]| gate.ask(&[&["diff", "live", path.to_str().unwrap()], flags].concat());
    assert_contains(&diff(&[]).expect(1).stdout, &["Secret default/site is not in the input"]);
    assert_contains(&diff(&["--assume-secrets"]).expect(0).stdout, &["Secret default/site is assumed", "No request"]);
}

#[test]
fn diff_says_that_it_does_not_compare_a_service_with_the_servers() {
    let side = |app: &str| {
        fleet("edge", 8080, "")
            + &route("shop", "upstream: {service: {name: shop, namespace: default, port: 80}}")
            + &of_kind("Service", "shop", &format!("selector: {{app: {app}}}, ports: [{{port: 80}}]"))
    };
    let (gate, file) = (Gate::start(&[("all.yaml", &side("a"))]), tempfile::NamedTempFile::new().unwrap());
    fs::write(&file, side("b")).unwrap();
    let text = gate.ask(&["diff", "live", file.path().to_str().unwrap()]).expect(0).stdout;
    assert_contains(&text, &["unchecked", "Services, EndpointSlices and Secrets were not compared."]);
}
