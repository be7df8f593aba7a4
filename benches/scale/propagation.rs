//! From a write to the first 200, and what the change costs the control plane.

use std::time::Duration;

use crate::{
    floor::Floor,
    harness::{Backend, Envoy},
    measure::{Prober, Samples, await_idle, cpu_time, millis},
    servers::{Baseline, Fleetgate, Route, Server, Shape, routes},
};

/// Between changes, so that each is measured alone.
const PAUSE: Duration = Duration::from_millis(10);
const CHANGES_FOR_CPU: usize = 20;

pub struct Outcome {
    latency: Samples,
    /// In milliseconds for each change.
    route_cpu: f64,
    endpoint_cpu: f64,
}

struct Scenario {
    backends: [Backend; 2],
    existing: Vec<Route>,
    additions: Vec<Route>,
}

impl Scenario {
    fn new(existing: usize, shape: Shape, changes: usize) -> Self {
        let backends = ["first", "second"].map(Backend::start);
        let mut all = routes(existing + changes, shape, backends[0].address);
        Self { additions: all.split_off(existing), existing: all, backends }
    }

    fn fleetgate(&self, layout: &'static str, fleets: usize) -> Outcome {
        self.run(&format!("fleetgate, {layout}"), &mut Fleetgate::start(layout, &self.existing, fleets))
    }

    fn baseline(&self) -> Outcome {
        self.run("baseline", &mut Baseline::start(&self.existing))
    }

    fn floor(&self, layout: &'static str) -> Samples {
        let mut floor =
            Floor::record(Fleetgate::start(layout, &self.existing, 1), layout == "PerHost", &self.additions);
        let envoy = floor.envoy();
        let (latency, _) = change(&mut floor, &envoy, &self.additions, None);
        println!("{:>6} routes, floor, {layout}: {latency}", self.existing.len());
        latency
    }

    fn run(&self, name: &str, server: &mut dyn Server) -> Outcome {
        let envoy = server.envoy();
        let (latency, _) = change(server, &envoy, &self.additions, None);
        let mut cpu_of = |edit: &dyn Fn(&Route) -> Route, backend| {
            let edits: Vec<_> = self.additions.iter().take(CHANGES_FOR_CPU).map(edit).collect();
            change(server, &envoy, &edits, backend).1
        };
        let moved = |route: &Route| Route { backend: self.backends[1].address, ..route.clone() };
        let endpoint_cpu = cpu_of(&moved, Some("second"));
        let route_cpu = cpu_of(&|route| route.moved_to(self.backends[1].address), None);
        println!(
            "{:>6} routes, {name}: {latency}; CPU {route_cpu:.2} ms a route change, {endpoint_cpu:.2} ms an endpoint change",
            self.existing.len()
        );
        Outcome { latency, route_cpu, endpoint_cpu }
    }
}

/// Gives the latencies, and the server's mean CPU time in milliseconds.
fn change(server: &mut dyn Server, envoy: &Envoy, routes: &[Route], backend: Option<&str>) -> (Samples, f64) {
    let (mut prober, mut latency) = (Prober::new(&format!("127.0.0.1:{}", envoy.port)), Samples::default());
    await_idle(envoy.process.id(), 20 * PAUSE);
    let before = cpu_time(server.process());
    for route in routes {
        let written = server.set(route);
        prober.await_200(&route.host, &route.path, backend);
        latency.add(written.elapsed());
        await_idle(envoy.process.id(), PAUSE);
        await_idle(server.process(), PAUSE);
    }
    if prober.failures > 0 {
        println!("       ({} answers were neither 404 nor 200)", prober.failures);
    }
    (latency, millis(cpu_time(server.process()).saturating_sub(before)) / routes.len() as f64)
}

fn compare(ours: &Outcome, baseline: &Outcome) {
    let ratios = [
        baseline.latency.median() / ours.latency.median(),
        baseline.route_cpu / ours.route_cpu,
        baseline.endpoint_cpu / ours.endpoint_cpu,
    ];
    println!(
        "=> baseline / fleetgate: p50 {:.1}x, route CPU {:.1}x, endpoint CPU {:.1}x",
        ratios[0], ratios[1], ratios[2]
    );
}

pub fn per_host() {
    let [small, middle, large] = [100, 5_000, 20_000].map(|hosts| Scenario::new(hosts, Shape::HostEach, 100));
    let [at_small, at_middle, at_large] = [&small, &middle, &large].map(|scenario| scenario.fleetgate("PerHost", 1));
    println!("=> p50 at 20,000 / at 100: {:.2}x", at_large.latency.median() / at_small.latency.median());
    println!("=> fleetgate / floor: {:.2}x", at_middle.latency.median() / middle.floor("PerHost").median());
    compare(&at_middle, &Scenario::new(5_000, Shape::HostEach, 30).baseline());
}

pub fn shared() {
    for shape in [Shape::HostEach, Shape::OneHost] {
        println!("{shape:?}:");
        let scenario = Scenario::new(5_000, shape, 30);
        let ours = scenario.fleetgate("Shared", 1);
        println!("=> fleetgate / floor: {:.2}x", ours.latency.median() / scenario.floor("Shared").median());
        compare(&ours, &scenario.baseline());
    }
}

/// The same fleet alone, and beside 199 others of its size.
pub fn beside_other_fleets() {
    let [alone, beside] =
        [1, 200].map(|fleets| Scenario::new(100 * fleets, Shape::HostEach, 30).fleetgate("Shared", fleets));
    println!("=> route CPU with 200 fleets / with 1: {:.2}x", beside.route_cpu / alone.route_cpu);
}
