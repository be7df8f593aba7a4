//! Measures whether the server releases memory after churn.

use std::time::Duration;

use crate::{
    harness::{Layout, RUNTIME},
    measure::{await_idle, megabytes, wait},
    servers::{Fleetgate, Route, Server, Shape, routes},
    stream::Stream,
};

const STEADY_ROUTES: usize = 2_000;
const CYCLES: usize = 100_000;
const BATCH: usize = 500;
const RECONNECTS: usize = 10_000;

pub fn run() {
    routes_come_and_go(CYCLES);
    reconnects();
}

pub fn routes_come_and_go(cycles: usize) {
    let backend = ([127, 0, 0, 1], 1).into();
    let server = Fleetgate::start(Layout::PerHost, &routes(STEADY_ROUTES, Shape::HostEach, backend), 1);
    let (mut stream, _) = RUNTIME.block_on(Stream::open(server.xds(), true));
    let following = RUNTIME.spawn(async move {
        loop {
            stream.next().await;
        }
    });
    let before = at_rest(&server);
    for batch in 0..cycles / BATCH {
        let indexes = (0..BATCH).map(|n| STEADY_ROUTES + batch * BATCH + n);
        server.gate.apply(
            "churn.yaml",
            indexes.flat_map(|index| Route::new(index, Shape::HostEach, backend).documents("edge")).collect::<String>(),
        );
    }
    server.gate.remove("churn.yaml");
    wait("the routes to go", || {
        server.gate.metric(r#"fleetgate_resources{kind="StaticRoute"}"#) == STEADY_ROUTES as u64
    });
    report(&format!("{cycles} create-and-delete cycles"), before, at_rest(&server));
    assert!(!following.is_finished(), "the stream has ended");
    following.abort();
}

fn reconnects() {
    let server = Fleetgate::start(Layout::Shared, &routes(100, Shape::HostEach, ([127, 0, 0, 1], 1).into()), 1);
    let reconnect = || drop(RUNTIME.block_on(Stream::open(server.xds(), false)));
    reconnect();
    let before = at_rest(&server);
    (0..RECONNECTS).for_each(|_| reconnect());
    report(&format!("{RECONNECTS} reconnects"), before, at_rest(&server));
}

/// Returns the server's memory after a wait that is long enough for the allocator to release free pages.
fn at_rest(server: &Fleetgate) -> f64 {
    await_idle(server.process(), Duration::from_secs(4));
    megabytes(server.process(), "VmRSS")
}

fn report(what: &str, before: f64, after: f64) {
    println!("{what}: {before:.1} MB before, {after:.1} MB after => {:+.0}%", (after / before - 1.0) * 100.0);
}
