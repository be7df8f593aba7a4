//! Measures what the store of revisions adds to a cluster with many routes.

use std::time::{Duration, Instant};

use crate::{
    cluster::{Creations, NUMBER, open_api},
    harness::{API_PORT, Cluster, Gate, Layout, Variant, free_port, http::agent, manifest::route},
    measure::{await_idle, wait},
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
