//! Measures the axes of an API with many validated operations.

use std::{
    thread,
    time::{Duration, Instant},
};

use super::cost::Pair;
use crate::{
    harness::{
        Backend, Protocol, free_port,
        http::agent,
        manifest::{backed_service, of_kind},
        scale::{default_fleet, validated_api},
    },
    measure::{Prober, Samples, cpu_time, millis},
};

const EDITS: usize = 5;
const REQUESTS: usize = 2_000;

pub fn validated(operations: usize) {
    let (backends, [port, other_port]) = (["even", "odd"].map(Backend::start), [(); 2].map(|()| free_port()));
    let api = |version: usize| validated_api("edge", operations, &format!("/v{version}"), &backends[0]);
    let route =
        "fleet: {name: other, namespace: default}, upstream: {service: {name: web, namespace: default, port: 80}}";
    let fleets =
        default_fleet("edge", port) + &default_fleet("other", other_port) + &of_kind("StaticRoute", "web", route);
    let files =
        [("fleets.yaml", &*fleets), ("api.yaml", &api(1000)), ("web.yaml", &backed_service("web", &backends[1]))];
    let pair = Pair::start(&files, "edge.default", port, 1);
    let cost =
        pair.cost("api.yaml", (0..EDITS).map(api).collect(), |n| pair.envoy.get(&format!("h/v{n}")).status == 200);
    println!("{operations} operations: an edit {cost}");

    let _other = pair.gate.envoy("other.default", other_port, Protocol::Delta);
    let (mut prober, mut waits) = (Prober::new(&format!("127.0.0.1:{other_port}")), Samples::default());
    // The endpoint changes at each stage of the edit in turn.
    for n in 0..20 {
        pair.gate.write("api.yaml", api(EDITS + n));
        thread::sleep(Duration::from_millis(4) * n as u32);
        pair.gate.write("web.yaml", backed_service("web", &backends[n % 2]));
        let start = Instant::now();
        prober.await_200("h", "/", Some(["even", "odd"][n % 2]));
        waits.add(start.elapsed());
        pair.await_idle(Duration::from_millis(60));
    }
    println!("{operations} operations: meanwhile, another fleet's endpoint serves after {waits}");

    let client = agent(1);
    let post = |n: usize| {
        let url = format!("http://127.0.0.1:{port}/p{}", n % operations);
        let mut answer = client.post(&url).content_type("application/json").send(r#"{"shared": {"f1": "a"}}"#).unwrap();
        assert!(answer.body_mut().read_to_vec().is_ok() && answer.status() == 200);
    };
    (0..operations).for_each(post);
    let (before, mut times) = (cpu_time(pair.gate.process.id()), Samples::default());
    for n in 0..REQUESTS {
        let start = Instant::now();
        post(n);
        times.add(start.elapsed());
    }
    let each = millis(cpu_time(pair.gate.process.id()).saturating_sub(before)) / REQUESTS as f64;
    println!("{operations} operations: a request takes {times}, and {each:.2} ms of fleetgate's CPU");
}
