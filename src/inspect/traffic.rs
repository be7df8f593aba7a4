//! Draws conclusions from the counts of requests and endpoints, and merges the counts of several replicas.

use std::{cmp::Reverse, collections::BTreeMap};

use super::proto::{BackendHealth, Cause, Explanation, GetTrafficRequest, LiveState, Period, RouteTraffic, Traffic};

/// A route is failing if one in so many of its recent requests fails.
const FAILING_FROM_ONE_IN: u64 = 20;
/// The recent requests of a route are those of this many seconds.
pub const RECENT_SECONDS: i64 = 60;

/// Returns the latency that this share of the requests stays within, in milliseconds.
pub fn percentile(buckets: impl Iterator<Item = (u32, u64)> + Clone, share: f64) -> f64 {
    let (wanted, mut seen) = (share * buckets.clone().map(|(_, count)| count as f64).sum::<f64>(), 0.0);
    let mut sorted = Vec::from_iter(buckets);
    sorted.sort_unstable();
    let found = sorted.into_iter().find(|(_, count)| {
        seen += *count as f64;
        seen >= wanted
    });
    // The middle of a bucket is within a tenth of both its ends.
    found.map_or(0.0, |(bucket, _)| ((f64::from(bucket) - 0.5) / 4.0).exp2().round() / 1000.0)
}

impl Traffic {
    /// Fills in what follows from the counts, and puts the routes in order.
    pub fn conclude(&mut self) {
        self.routes.iter_mut().for_each(RouteTraffic::conclude);
        self.routes.sort_by_cached_key(|it| {
            (!it.is_failing, it.problems.is_empty(), Reverse(it.requests), it.fleet.clone(), it.name())
        });
    }

    pub fn merged(answers: impl IntoIterator<Item = Self>) -> Self {
        let (mut merged, mut routes) = (Self::default(), BTreeMap::<_, RouteTraffic>::new());
        for Self { routes: more, mut gaps, window_seconds, period_seconds, now } in answers {
            for route in more {
                match routes.get_mut(&(route.fleet.clone(), route.name())) {
                    Some(known) => known.add(route),
                    None => _ = routes.insert((route.fleet.clone(), route.name()), route),
                }
            }
            gaps.retain(|it| !merged.gaps.contains(it));
            merged.gaps.extend(gaps);
            merged.window_seconds = merged.window_seconds.max(window_seconds);
            merged.period_seconds = merged.period_seconds.max(period_seconds);
            merged.now = merged.now.max(now);
        }
        merged.routes = routes.into_values().collect();
        merged.conclude();
        merged
    }
}

impl RouteTraffic {
    pub fn name(&self) -> String {
        self.resource.as_ref().map_or("(no route)".to_owned(), ToString::to_string)
    }

    pub fn is_troubled(&self) -> bool {
        self.is_failing || !self.problems.is_empty()
    }

    /// Says how many of the recent requests failed.
    pub fn failures(&self) -> String {
        format!("{} of {} requests failed in the last minute", self.recent_failures, self.recent_requests)
    }

    pub fn add_cause(&mut self, more: Cause) {
        match self
            .causes
            .iter_mut()
            .find(|it| (&it.text, &it.backend, it.status) == (&more.text, &more.backend, more.status))
        {
            Some(known) => {
                (known.requests, known.last_seen) =
                    (known.requests + more.requests, known.last_seen.max(more.last_seen))
            }
            None => self.causes.push(more),
        }
    }

    fn conclude(&mut self) {
        let buckets = self.latencies.iter().map(|(bucket, count)| (*bucket, *count));
        (self.p50_millis, self.p99_millis) = (percentile(buckets.clone(), 0.5), percentile(buckets, 0.99));
        self.is_failing =
            self.recent_failures > 0 && self.recent_failures * FAILING_FROM_ONE_IN >= self.recent_requests;
        self.causes.sort_by(|a, b| (b.requests, &a.text).cmp(&(a.requests, &b.text)));
        self.problems = self.backends.iter().filter_map(BackendHealth::problem).collect();
    }

    fn add(&mut self, other: Self) {
        self.requests += other.requests;
        self.errors += other.errors;
        self.recent_requests += other.recent_requests;
        self.recent_failures += other.recent_failures;
        self.requests_per_second += other.requests_per_second;
        other.latencies.into_iter().for_each(|(bucket, count)| *self.latencies.entry(bucket).or_default() += count);
        other.causes.into_iter().for_each(|it| self.add_cause(it));
        for more in other.backends {
            match self.backends.iter_mut().find(|it| it.address == more.address) {
                Some(known) => known.add(&more),
                None => self.backends.push(more),
            }
        }
        for more in other.periods {
            match self.periods.binary_search_by_key(&more.start, |it| it.start) {
                Ok(at) => self.periods[at].add(&more),
                Err(at) => self.periods.insert(at, more),
            }
        }
    }
}

impl Period {
    fn add(&mut self, other: &Self) {
        self.requests += other.requests;
        self.errors += other.errors;
        self.p99_millis = self.p99_millis.max(other.p99_millis);
    }
}

impl BackendHealth {
    /// Adds the requests, and keeps the worse view of the endpoints.
    pub fn add(&mut self, other: &Self) {
        self.requests += other.requests;
        self.errors += other.errors;
        self.ready = self.ready.into_iter().chain(other.ready).min();
        (self.unhealthy, self.ejected) = (self.unhealthy.max(other.unhealthy), self.ejected.max(other.ejected));
    }

    fn problem(&self) -> Option<String> {
        let (address, ready) = (&self.address, self.ready?);
        match () {
            () if ready == 0 => Some(format!("backend {address} has no ready endpoint")),
            () if self.unhealthy >= Some(ready) => Some(format!(
                "every endpoint of backend {address} fails its health check, so Envoy tries them all the same"
            )),
            () if self.ejected >= Some(ready) => Some(format!(
                "every endpoint of backend {address} is ejected for its errors, so Envoy tries them all the same"
            )),
            () => None,
        }
    }
}

impl Cause {
    /// Describes the requests as of `now`, in seconds since 1970.
    pub fn describe(&self, now: i64) -> String {
        let status = if self.status == 0 { "no response".to_owned() } else { self.status.to_string() };
        let backend = if self.backend.is_empty() { String::new() } else { format!(" ({})", self.backend) };
        format!("{} got {status}, last {} s ago: {}{backend}", self.requests, (now - self.last_seen).max(0), self.text)
    }
}

impl Explanation {
    /// Returns the request for the traffic of the explanation's resource, if it has one.
    pub fn traffic_request(&self) -> Option<GetTrafficRequest> {
        let resources = vec![self.resource.clone()?];
        Some(GetTrafficRequest { fleet: self.fleet.clone(), resources, with_periods: true, ..Default::default() })
    }

    /// Adds what a running server knows. `traffic` is that of the explanation's resource.
    pub fn set_live_state(&mut self, connected_envoys: u32, traffic: Option<Traffic>) {
        let mut problems = Vec::from_iter((connected_envoys == 0).then(|| {
            format!("no Envoy of fleet `{}` is connected, so none is known to serve this request", self.fleet)
        }));
        if let Some(route) = traffic.as_ref().and_then(|it| it.routes.first()) {
            let is_used = |it: &&BackendHealth| {
                self.upstreams.iter().filter_map(|it| it.upstream.as_ref()).any(|used| used.address == it.address)
            };
            let used: Vec<_> = route.backends.iter().filter(is_used).collect();
            if !used.is_empty() && used.len() == self.upstreams.len() && used.iter().all(|it| it.ready == Some(0)) {
                let addresses = Vec::from_iter(used.iter().map(|it| it.address.as_str())).join(" or ");
                let is_http = self.rule.as_ref().is_some_and(|it| it.path.is_some());
                let (status, answer) = if is_http { (503, "answers 503") } else { (0, "drops the traffic") };
                (self.status, self.outcome) =
                    (status, format!("Envoy {answer}, since {addresses} has no ready endpoint"));
            }
            problems.extend(used.into_iter().filter_map(BackendHealth::problem));
            let cause = route.causes.iter().max_by_key(|it| (it.last_seen / RECENT_SECONDS, it.requests));
            let failing = cause.filter(|_| route.is_failing);
            problems
                .extend(failing.map(|it| format!("{} is failing: {}, as {}", route.name(), route.failures(), it.text)));
        }
        self.live = Some(LiveState { connected_envoys, traffic, problems });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_within_a_tenth_of_the_true_latency() {
        for micros in [40.0_f64, 999.0, 1024.0, 1025.0, 2.5e6] {
            let bucket = (4.0 * micros.log2()).ceil() as u32;
            let found = percentile([(bucket, 98), (200, 1), (0, 1)].into_iter(), 0.99) * 1000.0;
            assert!((found / micros - 1.0).abs() < 0.1, "{found} for {micros}");
        }
    }

    #[test]
    fn whether_a_route_is_failing_is_decided_on_the_sum_of_the_replicas() {
        let replica = |recent_requests, recent_failures, unhealthy| {
            let backends =
                vec![BackendHealth { ready: Some(2), unhealthy, requests: recent_requests, ..Default::default() }];
            Traffic {
                routes: vec![RouteTraffic { recent_requests, recent_failures, backends, ..Default::default() }],
                ..Default::default()
            }
        };
        let route = |answers: [Traffic; 2]| Traffic::merged(answers).routes.remove(0);
        let quiet = route([replica(2, 2, None), replica(98, 0, Some(1))]);
        assert_eq!(
            (quiet.is_troubled(), quiet.backends[0].requests, quiet.backends[0].unhealthy),
            (false, 100, Some(1))
        );
        assert!(route([replica(5, 5, None), replica(95, 0, None)]).is_failing);
        assert_eq!(route([replica(1, 0, Some(2)), replica(1, 0, Some(0))]).problems.len(), 1);
    }
}
