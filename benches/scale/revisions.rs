//! Measures what the store of revisions adds to a cluster with many routes, and what rollouts add to a request.

use std::time::{Duration, Instant};

use crate::{
    cluster::{Creations, NUMBER, open_api},
    harness::{
        API_PORT, Backend, Cluster, Gate, Layout, Variant, free_port,
        http::agent,
        manifest::{fleet, route, site},
    },
    measure::{await_idle, cpu_time, wait},
    request_cost::{REQUESTS_IN_A_ROUND, compare},
};

const ROUTES: usize = 20_000;

pub fn run() {
    let cluster = Cluster::start();
    cluster.install_crds();
    cluster.apply(&Variant::default().with_layout(Layout::PerHost).fleet("edge", free_port(), ""));
    let (api, _proxy) = open_api(&cluster);
    let spec = format!("hosts: [h{NUMBER}.test], upstream: {{host: {{hostname: b{NUMBER}.example.com, port: 80}}}}");
    let (client, creations) = (agent(1), Creations::new(&api, &route(&format!("r{NUMBER}"), &spec)));
    (0..ROUTES).for_each(|number| _ = creations.create(&client, number));
    await_idle(cluster.api_server.id(), Duration::from_secs(1));

    let until_ready = |gate: &Gate, start: Instant| {
        wait("fleetgate", || gate.get("/readyz").status == 200);
        start.elapsed()
    };
    let (start, mut gate) =
        (Instant::now(), Gate::on_cluster(&cluster.kubeconfig("controller", "controller", API_PORT), &[]));
    let first = until_ready(&gate, start);
    let mut bytes = 0;
    wait("the store to stop growing", || {
        std::thread::sleep(Duration::from_secs(3));
        let before = std::mem::replace(&mut bytes, gate.metric("fleetgate_revision_store_bytes"));
        before > 0 && before == bytes
    });
    let objects = cluster.kubectl("get controllerrevisions -o name").lines().count();
    gate.process.kill();
    let start = Instant::now();
    gate.start_again();
    let again = until_ready(&gate, start);
    println!("{ROUTES} routes: {:.1} MB in {objects} ControllerRevisions", bytes as f64 / 1e6);
    println!("until ready: {first:.1?} without a store, {again:.1?} with it");
}

/// Measures what a fleet's `rollout` adds to each request, since its Envoys then send fleetgate an access log.
pub fn request_cost() {
    let backend = Backend::start("a");
    let setups = ["", "rollout: {}"].map(|spec| {
        let port = free_port();
        let gate = Gate::start(&[("all.yaml", &(fleet("edge", port, spec) + &site("a", "a.test", &backend)))]);
        let envoy = gate.named_envoy("envoy-0", port);
        envoy.expect("a.test/x", "a");
        (envoy, gate)
    });
    let (rounds, server) = (40, setups[1].1.process.id());
    let before = cpu_time(server);
    let (plain, more) = compare(&setups.each_ref().map(|(envoy, _)| envoy), &[], rounds);
    let of_server = (cpu_time(server) - before) / (rounds * REQUESTS_IN_A_ROUND) as u32;
    println!("a request takes Envoy {plain:.0} µs; with `rollout` {:+.0}%, and fleetgate {of_server:.1?}", more[0]);
}
