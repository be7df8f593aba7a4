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

fn compose_project(directory: &str) -> Value {
    run(Command::new("docker-compose").args(["config", "--format", "json"]).current_dir(in_repository(directory)))
        .expect(0)
        .json()
}

/// Returns a service's command, with the source of its volume in place of the mount point.
fn words_of(service: &Value) -> Vec<String> {
    let [source, target] = ["source", "target"].map(|end| service["volumes"][0][end].as_str().unwrap_or_default());
    service["command"]
        .as_array()
        .unwrap()
        .iter()
        .map(|word| word.as_str().unwrap().replacen(target, source, 1))
        .collect()
}

#[test]
fn the_rate_limit_example_works_natively() {
    in_private_network(&["fleetgate", "rate-limit", "valkey", "shop"], || {
        let services = compose_project("examples/rate-limit")["services"].take();
        let start = |name: &str| {
            let (words, variables) = (words_of(&services[name]), services[name]["environment"].as_object());
            let variables = variables.into_iter().flatten().map(|(name, value)| (name, value.as_str().unwrap()));
            Process::start(Command::new(words[0].trim_start_matches("/bin/")).args(&words[1..]).envs(variables))
        };
        let store = start("valkey");
        store.await_line("Ready to accept connections");
        let _others =
            [start("rate-limit"), start("shop"), Process::start(fleetgate(&[]).args(words_of(&services["fleetgate"])))];
        let envoy = Envoy::from_command(envoy_binary().args(words_of(&services["envoy-2"])), 8080, 19000);
        let mut tenants = 0..;
        let statuses = || {
            let tenant = tenants.next().unwrap().to_string();
            [(); 6].map(|()| envoy.send("GET", "localhost/", &[("x-tenant", &tenant)]).status)
        };
        eventually("the limit", statuses, |seen| *seen == [200, 200, 200, 200, 200, 429]);
    });
}

#[test]
fn the_compose_project_is_valid_and_its_commands_work_natively() {
    in_private_network(&["fleetgate", "shop", "billing"], || {
        let project = compose_project("");
        let words = |name: &str| words_of(&project["services"][name]);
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
