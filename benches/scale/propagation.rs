//! Measures the time from a write to the first 200, and the CPU time that the change costs the control plane.

use std::time::Duration;

use futures_util::FutureExt;

use crate::{
    floor::Floor,
    harness::{Backend, Envoy, Layout, RUNTIME},
    measure::{Prober, Samples, await_idle, cpu_time, millis},
    servers::{Baseline, Fleetgate, Route, Server, Shape, routes},
    stream::Stream,
};

/// This pause separates the changes, so that each is measured alone.
const PAUSE: Duration = Duration::from_millis(10);
const CHANGES_FOR_CPU: usize = 20;

pub struct Outcome {
    latency: Samples,
    /// Both CPU times are in milliseconds per change.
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

    fn fleetgate(&self, layout: Layout) -> Outcome {
        self.run(&format!("fleetgate, {layout}"), &mut Fleetgate::start(layout, &self.existing, 1))
    }

    fn baseline(&self) -> Outcome {
        self.run("baseline", &mut Baseline::start(&self.existing))
    }

    /// fleetgate and the replaying server take turns, since a machine's speed drifts by more than they differ.
    fn beside_the_floor(&self, layout: Layout) {
        let start = || Fleetgate::start(layout, &self.existing, 1);
        let servers: [&mut dyn Server; 2] =
            [&mut Floor::record(start(), layout == Layout::PerHost, &self.additions), &mut start()];
        let mut sides = servers.map(|server| (Watched::new(server.envoy()), server));
        for route in &self.additions {
            sides.iter_mut().for_each(|(watched, server)| watched.change(*server, route, None));
        }
        let [floor, ours] = sides.map(|(mut watched, _)| watched.take_latency());
        println!("{:>6} routes, {layout}, in turns: floor {floor}; fleetgate {ours}", self.existing.len());
        println!("=> fleetgate / floor: {:.2}x", ours.median() / floor.median());
    }

    fn run(&self, name: &str, server: &mut dyn Server) -> Outcome {
        let mut watched = Watched::new(server.envoy());
        self.additions.iter().for_each(|route| watched.change(server, route, None));
        let latency = watched.take_latency();
        let mut cpu_of = |edit: &dyn Fn(&Route) -> Route, backend| {
            let before = cpu_time(server.process());
            self.additions[..CHANGES_FOR_CPU].iter().for_each(|route| watched.change(server, &edit(route), backend));
            millis(cpu_time(server.process()).saturating_sub(before)) / CHANGES_FOR_CPU as f64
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

/// This struct pairs an Envoy with the time that each change took to show in its responses.
struct Watched {
    envoy: Envoy,
    prober: Prober,
    latency: Samples,
}

impl Watched {
    fn new(envoy: Envoy) -> Self {
        await_idle(envoy.process.id(), 20 * PAUSE);
        Self { prober: Prober::new(&format!("127.0.0.1:{}", envoy.port)), envoy, latency: Samples::default() }
    }

    fn change(&mut self, server: &mut dyn Server, route: &Route, backend: Option<&str>) {
        let written = server.set(route);
        self.prober.await_200(&route.host, &route.path, backend);
        self.latency.add(written.elapsed());
        await_idle(self.envoy.process.id(), PAUSE);
        await_idle(server.process(), PAUSE);
    }

    fn take_latency(&mut self) -> Samples {
        if self.prober.failures > 0 {
            println!("       ({} answers were neither 404 nor 200)", self.prober.failures);
        }
        std::mem::take(&mut self.latency)
    }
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
    let [at_small, at_middle, at_large] = [&small, &middle, &large].map(|scenario| scenario.fleetgate(Layout::PerHost));
    println!("=> p50 at 20,000 / at 100: {:.2}x", at_large.latency.median() / at_small.latency.median());
    middle.beside_the_floor(Layout::PerHost);
    compare(&at_middle, &Scenario::new(5_000, Shape::HostEach, 30).baseline());
}

pub fn shared() {
    for shape in [Shape::HostEach, Shape::OneHost] {
        println!("{shape:?}:");
        Scenario::new(5_000, shape, 100).beside_the_floor(Layout::Shared);
        let scenario = Scenario::new(5_000, shape, 30);
        compare(&scenario.fleetgate(Layout::Shared), &scenario.baseline());
    }
}

/// Measures one fleet alone, and then beside 199 fleets of the same size that each have an xDS stream.
pub fn beside_other_fleets() {
    let [alone, beside] = [1, 200].map(|fleets| {
        let scenario = Scenario::new(100 * fleets, Shape::HostEach, 30);
        let mut server = Fleetgate::start(Layout::Shared, &scenario.existing, fleets);
        let open = |n| RUNTIME.block_on(Stream::open_for(&format!("f{n}.default"), server.xds(), false)).0;
        let mut others: Vec<_> = (1..fleets).map(open).collect();
        let outcome = scenario.run(&format!("fleetgate, {fleets} fleets"), &mut server);
        let disturbed = others.iter_mut().filter_map(|stream| stream.next().now_or_never()).count();
        println!("       ({disturbed} of the {} other fleets' streams were sent something)", others.len());
        outcome
    });
    println!("=> route CPU with 200 fleets / with 1: {:.2}x", beside.route_cpu / alone.route_cpu);
}
