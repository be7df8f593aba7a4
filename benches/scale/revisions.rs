//! Measures what the store of revisions adds to a cluster with many routes.

use std::{
    mem, thread,
    time::{Duration, Instant},
};

use crate::{
    cluster::{Creations, NUMBER, open_api},
    harness::{API_PORT, Cluster, Gate, Layout, Variant, free_port, http::agent, manifest::route},
    measure::{Samples, await_idle, wait},
};

const ROUTES: usize = 20_000;
const STARTS: usize = 3;

pub fn run() {
    let cluster = Cluster::start();
    cluster.install_crds();
    cluster.apply(&Variant::default().with_layout(Layout::PerHost).fleet("edge", free_port(), ""));
    let (api, _proxy) = open_api(&cluster);
    let spec = format!("hosts: [h{NUMBER}.test], upstream: {{host: {{hostname: b{NUMBER}.example.com, port: 80}}}}");
    let (client, creations) = (agent(1), Creations::new(&api, &route(&format!("r{NUMBER}"), &spec)));
    (0..ROUTES).for_each(|number| _ = creations.create(&client, number));
    await_idle(cluster.api_server.id(), Duration::from_secs(1));

    let mut gate = Gate::on_cluster(&cluster.kubeconfig("controller", "controller", API_PORT), &[]);
    let bytes = await_store(&gate);
    let objects = cluster.kubectl("get controllerrevisions -o name").lines().count();
    println!("{ROUTES} routes: {:.1} MB in {objects} ControllerRevisions", bytes as f64 / 1e6);

    // Statuses make the routes larger, so every start that is timed comes after the last of them has been written.
    await_idle(cluster.api_server.id(), Duration::from_secs(3));
    let mut restart = |keeps_store: bool| {
        await_store(&gate);
        gate.process.kill();
        if !keeps_store {
            cluster.kubectl("delete controllerrevisions --all");
        }
        await_idle(cluster.api_server.id(), Duration::from_secs(1));
        let start = Instant::now();
        gate.start_again();
        wait("fleetgate", || gate.get("/readyz").status == 200);
        start.elapsed()
    };
    let (mut with, mut without) = (Samples::default(), Samples::default());
    for _ in 0..STARTS {
        with.add(restart(true));
        without.add(restart(false));
    }
    println!("until ready: {:.0} ms without a store, {:.0} ms with it", without.median(), with.median());
}

/// Waits until the store has stopped growing, and returns its size in bytes.
fn await_store(gate: &Gate) -> u64 {
    let mut bytes = 0;
    wait("the store to stop growing", || {
        thread::sleep(Duration::from_secs(3));
        let before = mem::replace(&mut bytes, gate.metric("fleetgate_revision_store_bytes"));
        before > 0 && before == bytes
    });
    bytes
}
