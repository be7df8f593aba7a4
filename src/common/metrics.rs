//! One scrape's Prometheus metrics, filled in from the live state.

use std::{fmt, sync::atomic::AtomicU64, time::Duration};

use prometheus_client::{
    encoding::text,
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::{Metric, Registry},
};

pub type Labels = Vec<(&'static str, String)>;

/// A histogram of seconds, which lasts from scrape to scrape.
pub struct Timings(Histogram);

impl Default for Timings {
    fn default() -> Self {
        Self(Histogram::new([0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0]))
    }
}

impl Timings {
    pub fn observe(&self, time: Duration) {
        self.0.observe(time.as_secs_f64());
    }
}

pub struct Scrape(Registry);

impl Scrape {
    pub fn new() -> Self {
        Self(Registry::with_prefix("fleetgate"))
    }

    fn add<M: Metric + Clone + Default>(&mut self, name: &str, help: &str) -> M {
        let metric = M::default();
        self.0.register(name, help, metric.clone());
        metric
    }

    pub fn gauge(&mut self, name: &str, help: &str, value: impl TryInto<i64>) {
        self.add::<Gauge>(name, help).set(value.try_into().unwrap_or(i64::MAX));
    }

    pub fn counter(&mut self, name: &str, help: &str, value: u64) {
        self.add::<Counter>(name, help).inc_by(value);
    }

    /// Adds a gauge that counts how often each set of labels occurs.
    pub fn tally(&mut self, name: &str, help: &str, occurrences: impl Iterator<Item = Labels>) {
        let family: Family<Labels, Gauge> = self.add(name, help);
        occurrences.for_each(|labels| _ = family.get_or_create(&labels).inc());
    }

    pub fn levels(&mut self, name: &str, help: &str, values: impl IntoIterator<Item = (Labels, i64)>) {
        let family: Family<Labels, Gauge> = self.add(name, help);
        values.into_iter().for_each(|(labels, value)| _ = family.get_or_create(&labels).set(value));
    }

    pub fn gauges<'a>(
        &mut self,
        name: &str,
        help: &str,
        label: &'static str,
        values: impl IntoIterator<Item = (&'a str, f64)>,
    ) {
        let family: Family<Labels, Gauge<f64, AtomicU64>> = self.add(name, help);
        values.into_iter().for_each(|(key, value)| _ = family.get_or_create(&vec![(label, key.to_owned())]).set(value));
    }

    pub fn counters<'a>(
        &mut self,
        name: &str,
        help: &str,
        label: &'static str,
        values: impl IntoIterator<Item = (&'a str, u64)>,
    ) {
        let family: Family<Labels, Counter> = self.add(name, help);
        values
            .into_iter()
            .for_each(|(key, value)| _ = family.get_or_create(&vec![(label, key.to_owned())]).inc_by(value));
    }

    pub fn timings(&mut self, name: &str, help: &str, timings: &Timings) {
        self.0.register(name, help, timings.0.clone());
    }

    pub fn encode(&self) -> Result<String, fmt::Error> {
        let mut encoded = String::new();
        text::encode(&mut encoded, &self.0).map(|()| encoded)
    }
}
