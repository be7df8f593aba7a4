//! Measures time, CPU and memory, and computes percentiles.

use std::{
    fmt, fs, thread,
    time::{Duration, Instant},
};

use crate::harness::http::{agent, request_with};

/// Polling without a pause would take a core from what is being measured.
const POLL_PAUSE: Duration = Duration::from_micros(100);
const PATIENCE: Duration = Duration::from_secs(1800);

/// The samples are in milliseconds.
#[derive(Default)]
pub struct Samples(Vec<f64>);

impl Samples {
    pub fn add(&mut self, sample: Duration) {
        self.0.insert(self.0.partition_point(|it| *it < millis(sample)), millis(sample));
    }

    pub fn percentile(&self, share: f64) -> f64 {
        self.0[((self.0.len() as f64 * share).ceil() as usize).saturating_sub(1)]
    }

    pub fn median(&self) -> f64 {
        self.percentile(0.5)
    }
}

impl fmt::Display for Samples {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "p50 {:.1} ms, p99 {:.1} ms (n={})", self.median(), self.percentile(0.99), self.0.len())
    }
}

pub fn millis(span: Duration) -> f64 {
    span.as_secs_f64() * 1000.0
}

pub fn wait(what: &str, mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < PATIENCE, "timed out waiting for {what}");
        thread::sleep(POLL_PAUSE.max(start.elapsed() / 200));
    }
}

/// A prober polls Envoy over one connection.
pub struct Prober {
    agent: ureq::Agent,
    origin: String,
    /// This field counts the responses whose status was neither 200 nor 404.
    pub failures: usize,
}

impl Prober {
    pub fn new(address: &str) -> Self {
        Self { agent: agent(1), origin: format!("http://{address}"), failures: 0 }
    }

    pub fn await_200(&mut self, host: &str, path: &str, backend: Option<&str>) {
        wait(host, || {
            let reply = request_with(&self.agent, "GET", &format!("{}{path}", self.origin), &[("host", host)]);
            self.failures += usize::from(![200, 404].contains(&reply.status));
            reply.status == 200 && backend.is_none_or(|name| reply.outcome() == name)
        });
    }
}

pub fn cpu_time(process: u32) -> Duration {
    let threads = fs::read_dir(format!("/proc/{process}/task")).unwrap().flatten();
    let times = threads
        .filter_map(|it| fs::read_to_string(it.path().join("schedstat")).ok()?.split(' ').next()?.parse::<u64>().ok());
    Duration::from_nanos(times.sum())
}

/// Returns once the process has used next to no CPU for a moment.
pub fn await_idle(process: u32, moment: Duration) {
    wait("a process to be idle", || {
        let before = cpu_time(process);
        thread::sleep(moment);
        cpu_time(process).saturating_sub(before) < moment / 10
    });
}

/// Returns a process's memory. `field` is `VmRSS` for the current size, or `VmHWM` for the peak.
pub fn megabytes(process: u32, field: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    status.split(field).nth(1).unwrap().split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6
}
