//! Measures how long one change takes to reach many xDS streams.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use tokio::task::JoinSet;

use crate::{
    harness::{Layout, RUNTIME},
    measure::{Samples, await_idle, megabytes, wait},
    servers::{Baseline, Fleetgate, Route, Server, Shape, routes},
    stream::Stream,
};

const STREAMS: usize = 1_000;
const ROUTES: usize = 5_000;
const CHANGES: usize = 3;
const OPENED_AT_ONCE: usize = 4;

fn existing_and_edited() -> (Vec<Route>, Route) {
    let mut existing = routes(ROUTES, Shape::HostEach, ([127, 0, 0, 1], 1).into());
    let edited = existing.pop().unwrap();
    (existing, edited)
}

pub fn memory(streams: usize) {
    let (existing, edited) = existing_and_edited();
    measure(
        &format!("{streams} streams at {ROUTES} routes"),
        &mut Fleetgate::start(Layout::PerHost, &existing, 1),
        &edited,
        true,
        streams,
    );
}

pub fn run() {
    let (existing, edited) = existing_and_edited();
    let baseline = measure("baseline", &mut Baseline::start(&existing), &edited, false, STREAMS);
    for layout in Layout::ALL {
        let ours = measure(
            &format!("fleetgate, {layout}"),
            &mut Fleetgate::start(layout, &existing, 1),
            &edited,
            layout == Layout::PerHost,
            STREAMS,
        );
        println!("=> baseline / fleetgate: time {:.1}x, memory {:.1}x", baseline.0 / ours.0, baseline.1 / ours.1);
    }
}

/// Returns the median time until the last stream has the change, and the server's peak memory.
fn measure(name: &str, server: &mut dyn Server, edited: &Route, is_per_host: bool, count: usize) -> (f64, f64) {
    let settle = |process| await_idle(process, Duration::from_millis(300));
    server.set(edited);
    settle(server.process());
    let (_runtime, mut streams) = (RUNTIME.enter(), JoinSet::new());
    let received = Arc::new(AtomicUsize::new(0));
    for opened in 0..count {
        wait("a stream to open", || opened < received.load(SeqCst) + OPENED_AT_ONCE);
        let (xds, received) = (server.xds().to_owned(), received.clone());
        streams.spawn(async move {
            let (mut stream, _) = Stream::open(&xds, is_per_host).await;
            loop {
                received.fetch_add(1, SeqCst);
                stream.until_routes().await;
            }
        });
    }
    wait("every stream to open", || received.load(SeqCst) == count);
    let mut times = Samples::default();
    for change in 1..=CHANGES {
        settle(server.process());
        let written = server.set(&Route { path: format!("/v{change}/"), ..edited.clone() });
        wait("every stream to get the change", || received.load(SeqCst) == count * (change + 1));
        times.add(written.elapsed());
    }
    let peak = megabytes(server.process(), "VmHWM");
    println!("{name}: {times}; peak {peak:.0} MB");
    RUNTIME.block_on(streams.shutdown());
    (times.median(), peak)
}
