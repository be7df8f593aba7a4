//! Measures what one change costs.

use std::{
    fmt,
    time::{Duration, Instant},
};

use crate::{
    harness::{Envoy, Gate, Protocol},
    measure::{Samples, await_idle, cpu_time, wait},
};

const QUIET: Duration = Duration::from_millis(60);

/// A server and one of its Envoys.
pub struct Pair {
    pub envoy: Envoy,
    pub gate: Gate,
}

#[derive(Default)]
pub struct Cost {
    latency: Samples,
    of_fleetgate: Samples,
    of_envoy: Samples,
    bytes: u64,
}

impl Pair {
    pub fn start(files: &[(&str, &str)], fleet: &str, port: u16, workers: u8) -> Self {
        let gate = Gate::start(files);
        let envoy = Envoy::connect(&gate.xds, fleet, port, Protocol::Delta, workers);
        wait("Envoy", || envoy.admin("/ready").status == 200);
        let pair = Self { envoy, gate };
        pair.await_idle(10 * QUIET);
        pair
    }

    pub fn await_idle(&self, moment: Duration) {
        [&self.envoy.process, &self.gate.process].iter().for_each(|it| await_idle(it.id(), moment));
    }

    /// Writes each text to the file, and waits until `is_served` holds for the text's index.
    pub fn cost(&self, file: &str, texts: Vec<String>, is_served: impl Fn(usize) -> bool) -> Cost {
        let (mut cost, bytes, count) = (Cost::default(), self.envoy.xds_bytes(), texts.len() as u64);
        let cpu = || [&self.gate.process, &self.envoy.process].map(|it| cpu_time(it.id()));
        for (index, text) in texts.into_iter().enumerate() {
            self.await_idle(QUIET);
            let before = cpu();
            self.gate.write(&file.replace('#', &index.to_string()), text);
            let start = Instant::now();
            wait("the change", || is_served(index));
            cost.latency.add(start.elapsed());
            self.await_idle(QUIET);
            let after = cpu();
            cost.of_fleetgate.add(after[0].saturating_sub(before[0]));
            cost.of_envoy.add(after[1].saturating_sub(before[1]));
        }
        Cost { bytes: (self.envoy.xds_bytes() - bytes) / count, ..cost }
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [latency, ours, envoys] = [&self.latency, &self.of_fleetgate, &self.of_envoy].map(Samples::median);
        write!(
            f,
            "serves after {latency:.1} ms; CPU {ours:.1} ms of fleetgate, {envoys:.1} ms of Envoy; {} kB sent",
            self.bytes / 1000
        )
    }
}
