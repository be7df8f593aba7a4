//! These tests run the examples, the demo and the Compose project exactly as they are committed.

use std::process::Command;

use serde_json::Value;

use crate::harness::*;

fn static_site(name: &str, port: u16) -> Process {
    let directory = in_repository(&format!("examples/backends/{name}"));
    Process::start(
        Command::new("python3").args(["-m", "http.server", "--directory"]).arg(directory).arg(port.to_string()),
    )
}

#[track_caller]
fn expect_body(envoy: &Envoy, target: &str, body: &str) {
    eventually(target, || envoy.get(target), |reply| reply.body.contains(body));
}

#[test]
fn the_two_fleet_example_serves_with_its_bootstraps() {
    in_private_network(&[], || {
        let _backends = [static_site("shop", 9001), static_site("billing", 9002)];
        let _server = Process::start(fleetgate(&["serve", "--dir"]).arg(in_repository("examples/two-fleets")));
        let public = Envoy::from_file(&in_repository("examples/bootstraps/public.yaml"), 8080, 19000, 1);
        let internal = Envoy::from_file(&in_repository("examples/bootstraps/internal-minimal.yaml"), 8081, 19001, 1);
        expect_body(&public, "h/shop/", "Hello from the shop");
        expect_body(&internal, "h/billing/", "Hello from billing");
        public.assert(&[("h/store", "302"), ("h/billing/", "404")]);
        internal.assert(&[("h/shop/", "404")]);
    });
}

#[test]
fn the_demo_shows_both_fleets_and_the_refusal() {
    in_private_network(&[], || {
        let demo = run(Command::new(in_repository("scripts/demo"))
            .arg("--once")
            .env("FLEETGATE", env!("CARGO_BIN_EXE_fleetgate")));
        let shown = demo.expect(0).stdout;
        assert_contains(
            &shown,
            &["Hello from the shop.", "Hello from billing.", "404", "default/reports (AmbiguousFleet)"],
        );
        assert_eq!(shown.matches("Synced").count(), 2, "{shown}");
    });
}

#[test]
fn the_compose_project_is_valid_and_its_commands_work_natively() {
    in_private_network(&["fleetgate", "shop", "billing"], || {
        let project =
            run(Command::new("docker-compose").args(["config", "--format", "json"]).current_dir(in_repository("")))
                .expect(0)
                .json();
        // This closure returns a service's command, with the volume's source in place of its mount point.
        let words = |name: &str| -> Vec<String> {
            let service = &project["services"][name];
            let [source, target] = ["source", "target"].map(|end| service["volumes"][0][end].as_str().unwrap());
            let native = |word: &Value| word.as_str().unwrap().replacen(target, source, 1);
            service["command"].as_array().unwrap().iter().map(native).collect()
        };
        let _backends =
            ["shop", "billing"].map(words).map(|words| Process::start(Command::new(&words[0]).args(&words[1..])));
        let _server = Process::start(fleetgate(&[]).args(words("fleetgate")));
        let [public, internal] = [("envoy-public", 19000), ("envoy-internal", 19001)].map(|(name, admin)| {
            let port = project["services"][name]["ports"][0]["target"].as_u64().unwrap().try_into().unwrap();
            Envoy::from_command(envoy_binary().args(words(name)), port, admin)
        });
        expect_body(&public, "localhost/", "Hello from the shop");
        expect_body(&internal, "billing.internal.test/", "Hello from billing");
        expect_body(&public, "billing.internal.test/", "Hello from the shop");
        internal.assert(&[("localhost/", "404")]);
    });
}
