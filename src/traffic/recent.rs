//! Counts the requests of each route in the last minutes.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    sync::Arc,
};

use litemap::LiteMap;

use super::{Cause, Entry};

pub const PERIOD_SECONDS: i64 = 15;
pub const WINDOW_SECONDS: i64 = 300;

// An Envoy chooses the names in its reports, so these limits bound the memory that a faulty one can take.
const MAX_FLEETS: usize = 10_000;
const MAX_NAMES_OF_A_FLEET: usize = 100_000;
const MAX_OUTCOMES: usize = 64;

/// The requests of one period that fared alike.
#[derive(Clone)]
pub struct Outcome {
    /// The cluster is empty if the requests got to none.
    pub cluster: Arc<str>,
    /// This is the cause and the status, if the requests failed.
    pub failure: Option<(Cause, u16)>,
    pub requests: u32,
    pub last_seen: i64,
}

#[derive(Clone)]
pub struct Period {
    /// Times are seconds since 1970, and every replica begins its periods at the same ones.
    pub start: i64,
    pub requests: u32,
    pub errors: u32,
    pub outcomes: Vec<Outcome>,
    /// Bucket N ends at 2^(N/4) microseconds.
    pub latencies: LiteMap<u8, u32>,
}

type RoutePeriods = (Arc<str>, Vec<Arc<Period>>);

#[derive(Default)]
struct Fleet {
    first_report: i64,
    routes: HashMap<Arc<str>, VecDeque<Arc<Period>>>,
    clusters: HashSet<Arc<str>>,
}

#[derive(Default)]
pub struct Recent {
    fleets: HashMap<String, Fleet>,
    swept_in: i64,
}

impl Recent {
    pub fn add(&mut self, fleet: &str, entries: &[Entry], now: i64) {
        self.forget_old(now);
        if self.fleets.len() < MAX_FLEETS || self.fleets.contains_key(fleet) {
            let fleet =
                self.fleets.entry(fleet.to_owned()).or_insert_with(|| Fleet { first_report: now, ..Fleet::default() });
            entries.iter().for_each(|entry| fleet.add(entry, now));
        }
    }

    /// Returns the periods of each wanted route that has had requests, and the seconds that they cover. The periods are
    /// shared, so that the caller can add them up without holding back the Envoys' reports.
    pub fn routes(&mut self, fleet: &str, now: i64, is_wanted: impl Fn(&str) -> bool) -> (Vec<RoutePeriods>, i64) {
        self.forget_old(now);
        let Some(fleet) = self.fleets.get(fleet) else { return (Vec::new(), PERIOD_SECONDS) };
        let wanted = fleet.routes.iter().filter(|(route, _)| is_wanted(route));
        // Right after the first report, a few requests would look like a high rate.
        let seconds = (now - fleet.first_report.max(oldest_start(now))).max(PERIOD_SECONDS);
        (wanted.map(|(route, periods)| (route.clone(), periods.iter().cloned().collect())).collect(), seconds)
    }

    fn forget_old(&mut self, now: i64) {
        if std::mem::replace(&mut self.swept_in, start_of(now)) == start_of(now) {
            return;
        }
        self.fleets.retain(|_, fleet| {
            fleet.routes.retain(|_, periods| {
                periods.retain(|it| (oldest_start(now)..=now).contains(&it.start));
                !periods.is_empty()
            });
            fleet.clusters.retain(|name| Arc::strong_count(name) > 1);
            !fleet.routes.is_empty()
        });
    }
}

fn start_of(now: i64) -> i64 {
    now - now.rem_euclid(PERIOD_SECONDS)
}

fn oldest_start(now: i64) -> i64 {
    start_of(now) + PERIOD_SECONDS - WINDOW_SECONDS
}

impl Fleet {
    fn add(&mut self, entry: &Entry, now: i64) {
        let has_room = self.routes.len() + self.clusters.len() < MAX_NAMES_OF_A_FLEET;
        if has_room && !self.routes.contains_key(entry.route) {
            self.routes.insert(entry.route.into(), VecDeque::with_capacity(1));
        }
        let Some(periods) = self.routes.get_mut(entry.route) else { return };
        if periods.back().is_none_or(|it| it.start != start_of(now)) {
            periods.reserve_exact(1);
            let (outcomes, latencies) = (Vec::with_capacity(1), LiteMap::new());
            periods.push_back(Period { start: start_of(now), requests: 0, errors: 0, outcomes, latencies }.into());
        }
        let Some(period) = periods.back_mut().map(Arc::make_mut) else { return };
        period.requests = period.requests.saturating_add(1);
        period.errors = period.errors.saturating_add((entry.status >= 500).into());
        let bucket = (4.0 * (entry.latency().as_secs_f64() * 1e6).max(1.0).log2()).ceil() as u8;
        let in_bucket = period.latencies.entry(bucket).or_insert(0);
        *in_bucket = in_bucket.saturating_add(1);

        let (cluster, failure) = (entry.cluster(), entry.cause.filter(|it| it.is_failure).map(|it| (it, entry.status)));
        let has_room = has_room && period.outcomes.len() < MAX_OUTCOMES;
        match period.outcomes.iter_mut().find(|it| it.failure == failure && *it.cluster == *cluster) {
            Some(known) => (known.requests, known.last_seen) = (known.requests.saturating_add(1), now),
            None if has_room => {
                let cluster = self.clusters.get(cluster).cloned().unwrap_or_else(|| cluster.into());
                self.clusters.insert(cluster.clone());
                period.outcomes.push(Outcome { cluster, failure, requests: 1, last_seen: now });
            }
            None => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use envoy_types::pb::envoy::data::accesslog::v3::{AccessLogCommon, HttpAccessLogEntry};

    use super::*;
    use crate::ir::ROUTE_TAG;

    fn add(recent: &mut Recent, route: &str, cluster: &str, now: i64) {
        let custom_tags = [(ROUTE_TAG.to_owned(), route.to_owned())].into();
        let common = AccessLogCommon { custom_tags, upstream_cluster: cluster.to_owned(), ..Default::default() };
        let logged = HttpAccessLogEntry { common_properties: Some(common), ..Default::default() };
        let mut entry = Entry::new(&logged).unwrap();
        entry.cause = None;
        recent.add("edge", &[entry], now);
    }

    #[test]
    fn the_figures_cover_five_minutes_and_then_take_no_memory() {
        let mut recent = Recent::default();
        (0..1000).for_each(|now| add(&mut recent, "shop", "a", now));
        let (routes, seconds) = recent.routes("edge", 1000, |_| true);
        assert_eq!((routes[0].1.iter().map(|it| it.requests).sum::<u32>(), seconds), (295, 295));
        assert!(recent.routes("edge", 1300, |_| true).0.is_empty());
        assert!(recent.fleets.is_empty());
    }

    #[test]
    fn an_envoy_that_invents_names_takes_bounded_memory() {
        let mut recent = Recent::default();
        (0..1000).for_each(|n| add(&mut recent, "shop", &n.to_string(), 0));
        (0..MAX_NAMES_OF_A_FLEET + 1000).for_each(|n| add(&mut recent, &n.to_string(), "0", 0));
        let fleet = &recent.fleets["edge"];
        assert_eq!((fleet.routes["shop"][0].requests, fleet.clusters.len()), (1000, MAX_OUTCOMES));
        assert_eq!(fleet.routes.len() + fleet.clusters.len(), MAX_NAMES_OF_A_FLEET);
    }
}
