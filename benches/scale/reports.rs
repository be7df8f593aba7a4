//! Measures what the reports of requests cost Envoy and fleetgate.

use crate::{
    harness::{Backend, Gate, Process, Protocol, fleetgate, manifest::site},
    measure::cpu_time,
    request_cost::{REQUESTS_IN_A_ROUND, compare},
};

const ROUNDS: usize = 41;

pub fn run() {
    let backend = Backend::start("a");
    let start = |telemetry| {
        Gate::with_fleet(Protocol::Delta, &format!("telemetry: {{{telemetry}}}"), &site("a", "*", &backend))
    };
    let [(_a, silent), (gate, reporting), (_b, counting)] = ["reports: false", "", "routeStats: true"].map(start);
    let (micros, more) = compare(&[&silent, &reporting, &counting], &[], ROUNDS);
    println!(
        "Envoy without reports: {micros:.0} µs a request; with them {:+.0}%; with route stats too {:+.0}%",
        more[0], more[1]
    );

    let cost = || {
        let before = cpu_time(gate.process.id());
        compare(&[&reporting], &[], ROUNDS);
        (cpu_time(gate.process.id()) - before).as_secs_f64() * 1e6 / (ROUNDS * REQUESTS_IN_A_ROUND) as f64
    };
    let unwatched = cost();
    let tail = Process::start(&mut fleetgate(&["tail", "--admin-addr", &gate.admin]));
    tail.await_line("following the requests");
    println!("fleetgate: {unwatched:.1} µs a request; {:.1} µs while a tail shows them", cost());
}
