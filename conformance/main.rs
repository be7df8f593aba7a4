//! Starts the cluster and the controller for Gateway API's conformance suite. `scripts/conformance` runs this program.

#[path = "../tests/e2e/harness/mod.rs"]
#[allow(dead_code, unused_imports, unused_macros, reason = "the tests use the rest")]
mod harness;

use std::{env, process::ExitCode};

use harness::{Cluster, Node, manifest};

fn main() -> ExitCode {
    let Ok(suite) = env::var("SUITE") else {
        eprintln!("The conformance suite is run by scripts/conformance.");
        return ExitCode::SUCCESS;
    };
    let cluster = Cluster::start();
    cluster.install_crds();
    cluster.install_gateway_crds();
    let node = Node::start(&cluster);
    let (gate, _link) = node.controller(&cluster);
    cluster.apply(&manifest::gateway_class());
    cluster.await_condition("gatewayclass fleetgate", "Accepted", "Accepted");

    // The suite takes the features to test from the class's status.
    let flags = format!(
        "-test.v -test.timeout=60m --gateway-class=fleetgate --conformance-profiles=GATEWAY-HTTP,GATEWAY-GRPC,GATEWAY-TLS,GATEWAY-TCP,GATEWAY-UDP \
         --usable-address=192.0.2.77 --unusable-address=203.0.113.1 --cleanup-base-resources=true \
         --organization=fleetgate --project=fleetgate --version=v{} --url=https://fleetgate.invalid --contact=none",
        env!("CARGO_PKG_VERSION")
    );
    let passed = cluster
        .command(&suite, "admin")
        .args(flags.split_whitespace())
        .args(env::args().skip(1))
        .status()
        .unwrap()
        .success();

    let log = gate.process.output();
    let rejections: Vec<_> = log.lines().filter(|line| line.contains("Envoy rejected")).collect();
    println!("Updates that an Envoy rejected: {}\n{}", gate.metric("fleetgate_xds_nacks_total"), rejections.join("\n"));
    if passed && rejections.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
