//! Measures the axes of hosts that each have a certificate.

use std::{
    thread,
    time::{Duration, Instant},
};

use super::cost::Pair;
use crate::{
    cluster::{Creations, NUMBER, open_api},
    harness::{
        API_PORT, Authority, Backend, Cluster, Gate, TlsClient, free_port,
        http::agent,
        manifest::{custom_domain, document, secret, site},
        scale::{HttpsKind, default_fleet},
    },
    measure::{await_idle, cpu_time, megabytes, millis, wait},
};

const CHANGES: usize = 5;

fn hosts(kind: HttpsKind, count: usize, port: u16, ca: &Authority) -> String {
    (0..count).map(|n| kind.host(n, port, ca)).collect()
}

/// The hosts share one route, so that only their certificates count.
pub fn memory(workers: usize) {
    const DOMAINS: usize = 1_000;
    let (ca, backend) = (Authority::new("ca"), Backend::start("web"));
    let [few, many] = [1, DOMAINS + 1].map(|count| {
        let domain = |n| {
            let (name, host) = (format!("h{n}"), format!("h{n}.test"));
            ca.issue(&[&host]).secret(&name) + &custom_domain(&name, &host, "fleet: {name: edge, namespace: default}")
        };
        let port = free_port();
        let all = default_fleet("edge", port)
            + &site("all", "*.test", &backend)
            + &(0..count).map(domain).collect::<String>();
        let pair = Pair::start(&[("all.yaml", &all)], "edge.default", port, workers.try_into().unwrap());
        TlsClient::trusting(&ca).expect(&pair.envoy, "h0.test/", "web");
        [pair.envoy.allocated_bytes() as f64 / 1e6, megabytes(pair.envoy.process.id(), "VmRSS")]
    });
    let [allocated, resident] = [0, 1].map(|index| (many[index] - few[index]) * 1000.0 / DOMAINS as f64);
    println!("{workers} workers: {allocated:.0} kB allocated and {resident:.0} kB resident for each certificate");
}

pub fn one_more(kind: HttpsKind, count: usize) {
    let (ca, backend, port) = (Authority::new("ca"), Backend::start("web"), free_port());
    let (all, start) = (kind.fleet(port, &backend) + &hosts(kind, count, port, &ca), Instant::now());
    let (pair, client) = (Pair::start(&[("all.yaml", &all)], "edge.default", port, 1), TlsClient::trusting(&ca));
    let (started, memory) = (start.elapsed(), megabytes(pair.envoy.process.id(), "VmRSS"));
    let texts = (0..CHANGES).map(|n| kind.host(count + n, port, &ca)).collect();
    let cost = pair.cost("new#.yaml", texts, |n| {
        // Each attempt costs Envoy a handshake.
        thread::sleep(Duration::from_millis(2));
        client.get(&pair.envoy, &format!("h{}.test/", count + n)).status == 200
    });
    println!("{count} x {kind:?}: one more {cost}. Both started in {started:.1?}, and Envoy took {memory:.0} MB");
}

pub fn unrelated_events(count: usize) {
    const EVENTS: u32 = 50;
    let (ca, backend, kind) = (Authority::new("ca"), Backend::start("web"), HttpsKind::CustomDomain);
    let fleets: String = (0..count / 10).map(|n| default_fleet(&format!("f{n}"), 1)).collect();
    let gate = Gate::start(&[("all.yaml", &(kind.fleet(1, &backend) + &fleets + &hosts(kind, count, 1, &ca)))]);
    let cpu_for_each = |text: &dyn Fn(u32) -> String| {
        await_idle(gate.process.id(), Duration::from_millis(500));
        let before = cpu_time(gate.process.id());
        for n in 0..EVENTS {
            gate.write("unrelated.yaml", text(n));
            thread::sleep(Duration::from_millis(10));
        }
        millis(cpu_time(gate.process.id()).saturating_sub(before) / EVENTS)
    };
    let secrets = cpu_for_each(&|n| secret("unrelated", "a", &n.to_string()));
    let namespaces = cpu_for_each(&|n| document("Namespace", "unrelated", &format!("labels: {{a: v{n}}}"), ""));
    println!(
        "{count} domains and routes, {} fleets: CPU {secrets:.2} ms for a Secret, {namespaces:.2} ms for a Namespace",
        count / 10
    );
}

pub fn connections(count: usize) {
    let cluster = Cluster::start();
    cluster.install_crds();
    cluster.apply(&default_fleet("edge", 1));
    let ((api, _proxy), name) = (open_api(&cluster), format!("h{NUMBER}"));
    let domain = custom_domain(&name, &format!("{name}.test"), "fleet: {name: edge, namespace: default}");
    let (client, creations) =
        (agent(1), Creations::new(&api, &(Authority::new("ca").issue(&["*.test"]).secret(&name) + &domain)));
    (0..count).for_each(|number| _ = creations.create(&client, number));
    let (start, gate) =
        (Instant::now(), Gate::on_cluster(&cluster.kubeconfig("controller", "controller", API_PORT), &[]));
    wait("fleetgate", || gate.get("/readyz").status == 200);
    let ready = start.elapsed();
    await_idle(gate.process.id(), Duration::from_secs(1));
    println!("{count} Secrets: ready after {ready:.1?}, with {} connections", gate.process.connections_to(API_PORT));
}
