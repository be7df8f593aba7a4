//! Passes the requests that match a filter to those who are watching.

use std::{
    mem,
    ops::RangeInclusive,
    sync::{Arc, Weak},
};

use jiff::Timestamp;
use parking_lot::Mutex;

use super::Entry;
use crate::{common::text::printable, ir::Host};

const MAX_TAILS: usize = 32;
const MAX_PER_SECOND: usize = 100;
const MAX_SHOWN_CHARS: usize = 256;

/// Each field narrows the requests unless it is empty.
#[derive(Default)]
pub struct TailFilter {
    pub fleet: String,
    /// This has the kind, the namespace and the name of a route.
    pub route: [String; 3],
    pub host: Option<Host>,
    pub statuses: Vec<RangeInclusive<u16>>,
}

/// A request whose strings are safe to print.
pub struct TailedRequest {
    pub start: Option<Timestamp>,
    pub fleet: String,
    pub envoy: String,
    pub method: &'static str,
    pub host: String,
    pub path: String,
    pub status: u16,
    pub latency: std::time::Duration,
    pub route: String,
    pub cluster: String,
    pub endpoint: String,
    pub cause: &'static str,
}

#[derive(Default)]
struct Waiting {
    requests: Vec<TailedRequest>,
    skipped: u64,
    /// This is the current second, and the number of requests that have been taken in it.
    taken: (i64, usize),
}

/// One watcher. It gets requests until it is dropped.
pub struct Tail {
    filter: TailFilter,
    waiting: Mutex<Waiting>,
}

#[derive(Default)]
pub struct Tails(Mutex<Vec<Weak<Tail>>>);

impl Tails {
    pub fn start(&self, filter: TailFilter) -> Result<Arc<Tail>, String> {
        let mut tails = self.0.lock();
        tails.retain(|it| it.strong_count() > 0);
        if tails.len() >= MAX_TAILS {
            return Err(format!("{MAX_TAILS} clients already follow the requests; end one of them"));
        }
        let tail = Arc::new(Tail { filter, waiting: Mutex::default() });
        tails.push(Arc::downgrade(&tail));
        Ok(tail)
    }

    pub fn offer(&self, (fleet, envoy): &(String, String), entries: &[Entry], now: i64) {
        let tails: Vec<_> = self.0.lock().iter().filter_map(Weak::upgrade).collect();
        for tail in tails.iter().filter(|it| it.filter.fleet.is_empty() || it.filter.fleet == *fleet) {
            let mut waiting = tail.waiting.lock();
            if waiting.taken.0 != now {
                waiting.taken = (now, 0);
            }
            for entry in entries.iter().filter(|it| tail.filter.admits(it)) {
                // The second limit holds for a watcher that has stopped reading.
                if waiting.taken.1 >= MAX_PER_SECOND || waiting.requests.len() >= 2 * MAX_PER_SECOND {
                    waiting.skipped += 1;
                } else {
                    waiting.taken.1 += 1;
                    waiting.requests.push(TailedRequest::new(fleet, envoy, entry));
                }
            }
        }
    }
}

impl Tail {
    /// Returns the requests since the last call, and the number of those that were left out.
    pub fn take(&self) -> (Vec<TailedRequest>, u64) {
        let mut waiting = self.waiting.lock();
        (mem::take(&mut waiting.requests), mem::take(&mut waiting.skipped))
    }
}

impl TailFilter {
    fn admits(&self, entry: &Entry) -> bool {
        let mut parts = entry.route.split('/');
        let covers_host = |wanted: &Host| entry.host().parse().is_ok_and(|host| wanted.covers(&host));
        self.route.iter().all(|wanted| parts.next().unwrap_or_default() == wanted || wanted.is_empty())
            && (self.statuses.is_empty() || self.statuses.iter().any(|it| it.contains(&entry.status)))
            && self.host.as_ref().is_none_or(covers_host)
    }
}

impl TailedRequest {
    fn new(fleet: &str, envoy: &str, entry: &Entry) -> Self {
        let shown = |text| printable(text, MAX_SHOWN_CHARS);
        Self {
            start: entry.start(),
            fleet: fleet.to_owned(),
            envoy: envoy.to_owned(),
            method: entry.method(),
            host: shown(entry.host()),
            path: shown(entry.path()),
            status: entry.status,
            latency: entry.latency(),
            route: printable(entry.route, usize::MAX),
            cluster: printable(entry.cluster(), usize::MAX),
            endpoint: entry.endpoint().unwrap_or_default(),
            cause: entry.cause.map_or("", |it| it.text),
        }
    }
}

#[cfg(test)]
mod tests {
    use envoy_types::pb::envoy::data::accesslog::v3::HttpAccessLogEntry;

    use super::*;

    #[test]
    fn a_tail_gets_a_bounded_number_of_requests_and_counts_the_others() {
        let (tails, logged) = (
            Tails::default(),
            HttpAccessLogEntry { common_properties: Some(Default::default()), ..Default::default() },
        );
        let mut open: Vec<_> = (0..MAX_TAILS).map(|_| tails.start(TailFilter::default()).unwrap()).collect();
        assert!(tails.start(TailFilter::default()).is_err());
        open.truncate(1);
        assert!(tails.start(TailFilter::default()).is_ok());

        let entries: Vec<_> = (0..150).filter_map(|_| Entry::new(&logged)).collect();
        let taken_after = |seconds: &[i64]| {
            seconds.iter().for_each(|now| tails.offer(&Default::default(), &entries, *now));
            let (requests, skipped) = open[0].take();
            (requests.len(), skipped)
        };
        assert_eq!(
            [taken_after(&[1, 1]), taken_after(&[1]), taken_after(&[2, 3, 4])],
            [(100, 200), (0, 150), (200, 250)]
        );
    }
}
