//! Measures the time and the memory that loading routes takes.

use std::time::{Duration, Instant};

use crate::{
    harness::Layout,
    measure::{Samples, await_idle, megabytes, wait},
    propagation,
    servers::{Fleetgate, Route, Server, Shape, routes},
};

const STARTS: usize = 3;

fn some(count: usize) -> Vec<Route> {
    routes(count, Shape::HostEach, ([127, 0, 0, 1], 1).into())
}

pub fn memory() {
    for layout in Layout::ALL {
        let server = Fleetgate::start(layout, &some(10_000), 1);
        let _envoy = server.envoy();
        await_idle(server.process(), Duration::from_secs(3));
        let [now, peak] = ["VmRSS", "VmHWM"].map(|field| megabytes(server.process(), field));
        println!("10,000 routes and one Envoy, {layout}: {now:.0} MB, peak {peak:.0} MB");
    }
}

/// Returns the median time from a start until the server is ready, in milliseconds.
pub fn until_ready(count: usize, fleets: usize) -> f64 {
    let (mut server, mut times) = (Fleetgate::start(Layout::PerHost, &some(count), fleets), Samples::default());
    for _ in 0..STARTS {
        await_idle(server.process(), Duration::from_millis(200));
        server.gate.process.kill();
        let start = Instant::now();
        server.gate.start_again();
        wait("fleetgate", || server.gate.get("/readyz").status == 200);
        times.add(start.elapsed());
    }
    times.median()
}

pub fn cold_start() {
    for fleets in [1, 200] {
        let [small, large] = [2_000, 20_000].map(|count| until_ready(count, fleets));
        println!(
            "{fleets} fleets, until ready: {small:.0} ms for 2,000 routes, {large:.0} ms for 20,000 => {:.1}x",
            large / small
        );
    }
    propagation::beside_other_fleets();
}
