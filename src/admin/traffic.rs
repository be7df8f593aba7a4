//! Builds the admin API's message about the requests of the last minutes.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use jiff::Timestamp;
use parking_lot::Mutex;

use super::backends::{self, Backends};
use crate::{
    common::text::{counted, printable},
    control::Control,
    inspect::{
        proto::{self, GetTrafficRequest, RouteTraffic},
        traffic::{RECENT_SECONDS, percentile},
    },
    ir,
    traffic::{PERIOD_SECONDS, Period, WINDOW_SECONDS},
    xds::Connection,
};

/// The backends of each fleet's routes, and the revision that they are of. Endpoints change far more often than these.
#[derive(Default)]
pub struct BackendCache(Mutex<(u64, HashMap<String, Arc<Backends>>)>);

impl BackendCache {
    fn get(&self, revision: u64, id: &str, fleet: &ir::Fleet) -> Arc<Backends> {
        let mut cache = self.0.lock();
        if cache.0 != revision {
            *cache = (revision, HashMap::new());
        }
        cache.1.entry(id.to_owned()).or_insert_with(|| backends::backends(fleet)).clone()
    }
}

/// Returns the revision, and the IR of the fleet with this id, or of every fleet if the id is empty.
pub fn fleets(control: &Control, id: &str) -> (u64, BTreeMap<String, Arc<ir::Fleet>>) {
    let engine = control.engine();
    let all = engine.fleets().map(|it| (it.id.to_string(), it.ir.clone()));
    (control.revision(), all.filter(|(other, _)| id.is_empty() || other == id).collect())
}

/// Reads the name that a route has in the access log.
pub fn resource(route: &str) -> Option<proto::Resource> {
    let mut parts = route.splitn(3, '/').map(|it| printable(it, usize::MAX));
    Some(proto::Resource { kind: parts.next()?, namespace: parts.next()?, name: parts.next()? })
}

/// Says whose requests are not reported, if anyone's.
pub fn gap(id: &str, fleet: &ir::Fleet, connections: &[Connection]) -> Option<String> {
    if !fleet.settings.reports_requests() {
        return Some(format!("fleet `{id}` reports no requests, since it sets `telemetry.reports: false`"));
    }
    let silent = connections.iter().filter(|it| it.fleet == id && !it.can_report).count();
    (silent > 0).then(|| {
        format!(
            "the requests of {} of fleet `{id}` are missing, since an earlier or hand-written bootstrap cannot report \
             them; use a new `fleetgate bootstrap`",
            counted(silent, "Envoy")
        )
    })
}

pub fn traffic(control: &Control, cache: &BackendCache, asked: &GetTrafficRequest) -> proto::Traffic {
    let (now, connections) = (Timestamp::now().as_second(), control.registry.connections());
    let listed: Vec<_> = asked.resources.iter().map(|it| format!("{}/{}/{}", it.kind, it.namespace, it.name)).collect();
    let listed: std::collections::HashSet<_> = listed.iter().map(String::as_str).collect();
    let is_wanted = |route: &str| {
        let mut parts = route.split('/').skip(1);
        [&asked.namespace, &asked.name].iter().all(|wanted| parts.next() == Some(wanted) || wanted.is_empty())
            && (listed.is_empty() || listed.contains(route))
    };
    let (window_seconds, period_seconds) = (WINDOW_SECONDS as u32, PERIOD_SECONDS as u32);
    let mut traffic = proto::Traffic { window_seconds, period_seconds, now, ..Default::default() };
    let (revision, fleets) = fleets(control, &asked.fleet);
    for (id, fleet) in fleets {
        let known = cache.get(revision, &id, &fleet);
        let mut routes: BTreeMap<_, _> =
            known.keys().filter(|it| is_wanted(it)).map(|it| (it.clone(), Counted::default())).collect();
        let (reported, seconds) = control.registry.recent.lock().routes(&id, now, is_wanted);
        for (route, periods) in reported {
            routes.insert(route.to_string(), count(&periods, seconds, now, &fleet, asked.with_periods));
        }
        let is_narrowed = !listed.is_empty() || !asked.namespace.is_empty() || !asked.name.is_empty();
        traffic.gaps.extend(gap(&id, &fleet, &connections).filter(|_| !is_narrowed || !routes.is_empty()));
        let (envoys, mut lacks_health) = (Vec::from_iter(connections.iter().filter(|it| it.fleet == id)), false);
        for (name, Counted { mut route, mut by_cluster }) in routes {
            for backend in known.get(&name).into_iter().flatten() {
                let (mut health, is_incomplete) = backends::health(backend, &fleet, &envoys);
                (health.requests, health.errors) = by_cluster.remove(backend.cluster.as_str()).unwrap_or_default();
                lacks_health |= is_incomplete;
                match route.backends.last_mut().filter(|it| it.address == health.address) {
                    Some(same) => same.add(&health),
                    None => route.backends.push(health),
                }
            }
            traffic.routes.push(RouteTraffic { fleet: id.clone(), resource: resource(&name), ..route });
        }
        traffic.gaps.extend(lacks_health.then(|| {
            format!(
                "an Envoy of fleet `{id}` does not report which endpoints are unhealthy or ejected; restart it from a \
                 new `fleetgate bootstrap`, without `telemetry.reports: false`"
            )
        }));
    }
    traffic.conclude();
    traffic.routes.retain(|it| it.is_troubled() || (!asked.only_troubled && (it.requests > 0 || !listed.is_empty())));
    traffic
}

#[derive(Default)]
struct Counted {
    route: RouteTraffic,
    /// This has the requests and the errors of each cluster.
    by_cluster: HashMap<Arc<str>, (u64, u64)>,
}

fn count(periods: &[Arc<Period>], seconds: i64, now: i64, fleet: &ir::Fleet, with_periods: bool) -> Counted {
    let Counted { mut route, mut by_cluster } = Counted::default();
    for period in periods {
        let (requests, errors) = (u64::from(period.requests), u64::from(period.errors));
        let is_recent = period.start + PERIOD_SECONDS > now - RECENT_SECONDS;
        (route.requests, route.errors) = (route.requests + requests, route.errors + errors);
        route.recent_requests += if is_recent { requests } else { 0 };
        let latencies =
            period.latencies.as_slice().iter().map(|(bucket, count)| (u32::from(*bucket), u64::from(*count)));
        latencies.clone().for_each(|(bucket, count)| *route.latencies.entry(bucket).or_default() += count);
        let shown = || proto::Period { start: period.start, requests, errors, p99_millis: percentile(latencies, 0.99) };
        route.periods.extend(with_periods.then(shown));
        for outcome in &period.outcomes {
            let (requests, of_cluster) =
                (u64::from(outcome.requests), by_cluster.entry(outcome.cluster.clone()).or_default());
            of_cluster.0 += requests;
            let Some((cause, status)) = outcome.failure else { continue };
            of_cluster.1 += if status >= 500 { requests } else { 0 };
            route.recent_failures += if is_recent { requests } else { 0 };
            route.add_cause(proto::Cause {
                text: cause.text.to_owned(),
                backend: printable(&backends::address_of(Some(fleet), &outcome.cluster), usize::MAX),
                status: status.into(),
                requests,
                last_seen: outcome.last_seen,
            });
        }
    }
    route.requests_per_second = route.requests as f64 / seconds as f64;
    Counted { route, by_cluster }
}
