//! Measures the axes of many routes.

use super::cost::Pair;
use crate::{
    harness::{
        Backend, free_port,
        manifest::site,
        scale::{default_fleet, gateway_with_hostless_routes, hostless_route},
    },
    measure::megabytes,
    servers::{Route, Shape, routes},
};

const CHANGES: usize = 9;

pub fn hostless(hosts: usize) {
    let (backend, port, hostless) = (Backend::start("web"), free_port(), hosts / 10);
    let pair = Pair::start(
        &[("all.yaml", &gateway_with_hostless_routes(port, hosts, hostless, &backend))],
        "gw.default",
        port,
        1,
    );
    let memory = megabytes(pair.envoy.process.id(), "VmRSS");
    let texts = (0..CHANGES).map(|n| hostless_route(hostless + n)).collect();
    let cost = pair.cost("new#.yaml", texts, |n| pair.envoy.get(&format!("h0.test/any{}", hostless + n)).status == 200);
    println!("{hosts} hosts and {hostless} routes without hostnames: Envoy takes {memory:.0} MB; one more {cost}");
}

pub fn edit_in_one_file(count: usize) {
    let (backend, port) = (Backend::start("web"), free_port());
    let text: String = (0..count).map(|n| site(&format!("h{n}"), &format!("h{n}.test"), &backend)).collect();
    let pair =
        Pair::start(&[("fleet.yaml", &default_fleet("edge", port)), ("all.yaml", &text)], "edge.default", port, 1);
    for (what, more_lines) in [("keeps", 0), ("moves", 1)] {
        let host = |n: usize| format!("{what}{n}.test");
        let edited = |n| "\n".repeat(more_lines * (n + 1)) + &text.replace("'h1.test'", &host(n));
        let cost = pair
            .cost("all.yaml", (0..CHANGES).map(edited).collect(), |n| pair.envoy.get(&(host(n) + "/")).status == 200);
        println!("{count} routes: an edit that {what} the later lines {cost}");
    }
}

pub fn on_default_fleet(count: usize) {
    let (backend, port) = (Backend::start("web"), free_port());
    let mut existing = routes(count + CHANGES, Shape::HostEach, backend.address);
    let (added, text) = (existing.split_off(count), |route: &Route| route.documents("edge").concat());
    let all = default_fleet("edge", port) + &existing.iter().map(text).collect::<String>();
    let pair = Pair::start(&[("all.yaml", &all)], "edge.default", port, 1);
    let cost = pair.cost("new#.yaml", added.iter().map(text).collect(), |n| {
        pair.envoy.get(&format!("{}/", added[n].host)).status == 200
    });
    println!("{count} routes: one more {cost}");
}
