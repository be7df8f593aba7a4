//! Gathers what this replica's Envoys say about the rollouts that are under way.

use std::{
    collections::BTreeMap,
    mem,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};

use super::Hold;
use crate::{
    api::Key,
    control::staging::Staging,
    engine::Engine,
    revision::Progress,
    rollout::{Comparison, Envoy, Scope, Traffic, first_step_of},
    xds::{Connection, Registry},
};

/// A fleet's recent past reaches back between one and two such periods.
const PAST_PERIOD: Duration = Duration::from_secs(60);
/// A report must fit in an annotation, so a comparison names at most this many routes.
const MAX_REPORTED_ROUTES: usize = 300;

/// Replicas of different releases exchange this report as JSON, so its format must stay compatible.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Report {
    pub envoys: BTreeMap<String, Vec<Envoy>>,
    /// Each step that this replica has begun has the traffic since then.
    pub steps: BTreeMap<String, Comparison>,
}

#[derive(Default)]
pub struct Watch {
    report: Report,
    past: BTreeMap<String, [Traffic; 2]>,
    past_ends: Option<Instant>,
}

pub(super) fn step_id(key: &Key, hold: &Hold) -> String {
    let Progress { step, canaries, is_withdrawn, .. } = &hold.progress;
    format!(
        "{} {} {step} {}{}",
        route_id(key),
        hold.revision,
        canaries.len(),
        if *is_withdrawn { " withdrawn" } else { "" }
    )
}

fn route_id(key: &Key) -> String {
    format!("{}/{}", key.kind.as_str(), key.name)
}

/// `rolling` lists all resources that are being rolled out.
pub(super) fn scope_of<'a>(key: &Key, rolling: impl Iterator<Item = &'a Key>, engine: &Engine) -> Scope {
    let others: std::collections::BTreeSet<_> = rolling.filter(|it| *it != key).map(route_id).collect();
    match engine.routes_shaped_by(key) {
        Some(routes) => Scope::Only(routes.iter().map(route_id).collect()),
        None => Scope::AllExcept(others),
    }
}

/// Tells why an Envoy cannot be a canary. `all` holds the connections that it must be told apart from.
pub fn why_no_canary(envoy: &Connection, all: &[Connection]) -> Option<&'static str> {
    if !envoy.can_report {
        return Some("its bootstrap does not let it report its requests; restart it from a new `fleetgate bootstrap`");
    }
    let is_shared = || all.iter().filter(|it| (&it.fleet, &it.node) == (&envoy.fleet, &envoy.node)).count() > 1;
    (envoy.node == envoy.fleet || envoy.node.is_empty() || is_shared())
        .then_some("it has no node id of its own; start it with `--service-node NAME`")
}

impl Watch {
    /// Counts the requests that have been logged since the last call, and returns the report if it has any step.
    pub fn update(&mut self, engine: &Engine, staging: &Staging, registry: &Registry) -> Option<&Report> {
        let (logged, everything) = (registry.take_traffic(), Scope::AllExcept([].into()));

        let rolling: Vec<_> = staging.holds.iter().filter(|(_, hold)| hold.rolled_back.is_none()).collect();
        let connections = if rolling.is_empty() { Vec::new() } else { registry.connections() };
        let mut older = mem::take(&mut self.report);
        for (key, hold) in &rolling {
            let fleet = hold.fleet.to_string();
            let envoys = self.report.envoys.entry(fleet.clone()).or_insert_with(|| {
                let described = |it: &Connection| Envoy {
                    node: it.node.clone(),
                    can_be_canary: why_no_canary(it, &connections).is_none(),
                    is_current: it.report.applied == staging.version_for(&hold.fleet, &it.node),
                    rejection: it
                        .rejection()
                        .filter(|_| it.report.answered == staging.version_for(&hold.fleet, &it.node))
                        .map(|(_, error)| error.chars().take(500).collect()),
                };
                connections.iter().filter(|it| it.fleet == fleet).map(described).collect()
            });
            let (id, scope) = (step_id(key, hold), scope_of(key, rolling.iter().map(|it| it.0), engine));
            let mut comparison = older.steps.remove(&id).unwrap_or_else(|| {
                let mut first = Comparison::default();
                self.past.get(&fleet).into_iter().flatten().for_each(|it| first.past.add(it, &scope));
                first
            });
            for ((_, node), traffic) in logged.iter().filter(|((of, _), _)| *of == fleet) {
                match first_step_of(node, &hold.progress.canaries).filter(|first| *first <= hold.progress.step) {
                    Some(_) if envoys.iter().any(|it| it.node == *node && !it.is_current) => {}
                    Some(_) => comparison.canaries.add(traffic, &scope),
                    None => comparison.rest.add(traffic, &scope),
                }
            }
            self.report.steps.insert(id, comparison);
        }

        if self.past_ends.is_none_or(|at| at <= Instant::now()) {
            self.past_ends = Some(Instant::now() + PAST_PERIOD);
            self.past.values_mut().for_each(|[older, newer]| *older = mem::take(newer));
            self.past.retain(|_, [older, _]| older.requests > 0);
        }
        logged
            .iter()
            .for_each(|((fleet, _), traffic)| self.past.entry(fleet.clone()).or_default()[1].add(traffic, &everything));
        (!rolling.is_empty()).then_some(&self.report)
    }
}

impl Report {
    /// Keeps the routes that have the most errors on the canaries, and then the most requests.
    pub fn shortened(mut self) -> Self {
        for Comparison { canaries, rest, past } in self.steps.values_mut() {
            let mut routes: Vec<_> =
                canaries.routes.keys().chain(rest.routes.keys()).chain(past.routes.keys()).cloned().collect();
            let weight = |route: &String| {
                (
                    canaries.routes.get(route).map(|it| it.errors),
                    rest.routes.get(route).map(|it| it.requests),
                    route.clone(),
                )
            };
            routes.sort_by_cached_key(|route| std::cmp::Reverse(weight(route)));
            routes.dedup();
            routes.truncate(MAX_REPORTED_ROUTES);
            [canaries, rest, past].into_iter().for_each(|it| it.routes.retain(|route, _| routes.contains(route)));
        }
        self
    }
}
