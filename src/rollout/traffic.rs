//! Compares the requests of the canaries with those of the other Envoys.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::ir::Rollout;

/// A difference counts if its G statistic is above this. Chance alone gets there about once in 30,000 looks, which leaves
/// room for the many looks at one rollout.
const SIGNIFICANT: f64 = 16.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Counts {
    pub requests: u64,
    /// These requests got a 5xx, from a backend or from Envoy.
    pub errors: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Traffic {
    pub requests: u64,
    /// These requests matched no route.
    pub unmatched: u64,
    /// Each route is named `KIND/NAMESPACE/NAME`.
    pub routes: BTreeMap<String, Counts>,
}

/// The routes whose traffic tells about a change.
#[derive(Clone, Debug, PartialEq)]
pub enum Scope {
    Only(BTreeSet<String>),
    /// The change may affect any route. The routes that are listed have a rollout of their own.
    AllExcept(BTreeSet<String>),
}

impl Scope {
    fn has(&self, route: &str) -> bool {
        match self {
            Self::Only(routes) => routes.contains(route),
            Self::AllExcept(routes) => !routes.contains(route),
        }
    }
}

impl Traffic {
    pub fn add(&mut self, other: &Self, scope: &Scope) {
        self.requests = self.requests.saturating_add(other.requests);
        self.unmatched = self.unmatched.saturating_add(other.unmatched);
        for (route, more) in other.routes.iter().filter(|(route, _)| scope.has(route)) {
            let counts = self.routes.entry(route.clone()).or_default();
            *counts = Counts {
                requests: counts.requests.saturating_add(more.requests),
                errors: counts.errors.saturating_add(more.errors),
            };
        }
    }

    fn of(&self, route: &str) -> Counts {
        self.routes.get(route).copied().unwrap_or_default()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Comparison {
    pub canaries: Traffic,
    pub rest: Traffic,
    /// The fleet had this traffic just before the step. It stands in for `rest` in a fleet of one Envoy.
    pub past: Traffic,
}

/// Some of a number of requests.
#[derive(Clone, Copy)]
struct Share(u64, u64);

impl Share {
    fn rate(self) -> f64 {
        if self.1 == 0 { 0.0 } else { self.0 as f64 / self.1 as f64 }
    }

    /// Applies the likelihood-ratio test, which unlike the z-test holds for a handful of errors.
    fn is_surely_above(self, other: Self) -> bool {
        let pooled = Self(self.0.saturating_add(other.0), self.1.saturating_add(other.1)).rate();
        let term = |seen: u64, expected: f64| if seen == 0 { 0.0 } else { seen as f64 * (seen as f64 / expected).ln() };
        let terms = |Self(some, all)| {
            term(some, all as f64 * pooled) + term(all.saturating_sub(some), all as f64 * (1.0 - pooled))
        };
        self.rate() > other.rate() && 2.0 * (terms(self) + terms(other)) > SIGNIFICANT
    }
}

impl Comparison {
    pub fn add(&mut self, other: &Self, scope: &Scope) {
        self.canaries.add(&other.canaries, scope);
        self.rest.add(&other.rest, scope);
        self.past.add(&other.past, scope);
    }

    /// Describes the harm that the canaries' revision surely does to a route, if it does any.
    pub fn harm(&self, scope: &Scope, settings: &Rollout) -> Option<String> {
        let ours = &self.canaries;
        let (limit, least) = (f64::from(settings.max_error_increase_ppm) / 1e6, u64::from(settings.min_requests));
        let harm_to = |route: &String| {
            // The few clients of a small route may all be connected to a canary.
            let (theirs, elsewhere) = if self.rest.routes.contains_key(route) {
                (&self.rest, "on the other Envoys")
            } else {
                (&self.past, "before")
            };
            let (new, old) = (ours.of(route), theirs.of(route));
            let (failed, failed_before) = (Share(new.errors, new.requests), Share(old.errors, old.requests));
            if new.requests >= least
                && failed.rate() - failed_before.rate() > limit
                && failed.is_surely_above(failed_before)
            {
                return Some(format!(
                    "{} of {} requests of {route} got a 5xx on the canaries, and {} of {} {elsewhere}",
                    new.errors, new.requests, old.errors, old.requests
                ));
            }
            // A request that no longer matches has no route. So the route's share must fall as that of the 404s rises.
            let (share, share_before) = (Share(new.requests, ours.requests), Share(old.requests, theirs.requests));
            let (lost, lost_before) = (Share(ours.unmatched, ours.requests), Share(theirs.unmatched, theirs.requests));
            let moved = (share_before.rate() - share.rate()).min(lost.rate() - lost_before.rate());
            let is_enough =
                share_before.rate() * ours.requests as f64 >= least as f64 && moved > limit * share_before.rate();
            let is_sure = share_before.is_surely_above(share) && lost.is_surely_above(lost_before);
            (is_enough && is_sure).then(|| {
                format!(
                    "{route} lost requests to 404s: {} of {} requests matched no route on the canaries, and {} of {} {elsewhere}",
                    lost.0, lost.1, lost_before.0, lost_before.1
                )
            })
        };
        self.rest.routes.keys().chain(self.past.routes.keys()).filter(|route| scope.has(route)).find_map(harm_to)
    }

    pub fn summary(&self, scope: &Scope, settings: &Rollout) -> String {
        let counts = self.canaries.routes.iter().filter(|(route, _)| scope.has(route)).map(|(_, it)| it);
        let (requests, errors) =
            counts.fold((0, 0), |sum, it| (it.requests.saturating_add(sum.0), it.errors.saturating_add(sum.1)));
        let verdict = if requests < settings.min_requests.into() { ", which is too few for a verdict" } else { "" };
        format!("{errors} of {requests} requests got a 5xx on the canaries{verdict}")
    }
}

#[cfg(test)]
mod tests {
    use proptest::{
        prelude::Rng,
        test_runner::{RngAlgorithm, TestRng},
    };

    use super::*;

    fn traffic(unmatched: u64, routes: &[(&str, u64, u64)]) -> Traffic {
        let requests = unmatched + routes.iter().map(|it| it.1).sum::<u64>();
        Traffic {
            requests,
            unmatched,
            routes: routes
                .iter()
                .map(|&(name, requests, errors)| (name.to_owned(), Counts { requests, errors }))
                .collect(),
        }
    }

    #[test]
    fn only_the_route_that_fares_worse_on_the_canaries_is_blamed() {
        let blamed = |canaries, rest| {
            let comparison = Comparison { canaries, rest, ..Comparison::default() };
            ["small", "large"]
                .map(|it| comparison.harm(&Scope::Only([it.to_owned()].into()), &Rollout::default()).is_some())
        };
        let well = || traffic(90, &[("small", 270, 0), ("large", 90_000, 0)]);
        assert_eq!(blamed(traffic(10, &[("small", 30, 30), ("large", 10_000, 0)]), well()), [true, false]);
        assert_eq!(blamed(traffic(40, &[("large", 10_000, 0)]), well()), [true, false]);
        assert_eq!(blamed(traffic(10, &[("small", 19, 19), ("large", 10_000, 400)]), well()), [false; 2]);
        assert_eq!(blamed(traffic(0, &[("small", 30, 30)]), traffic(0, &[("small", 270, 270)])), [false; 2]);
    }

    /// Each edit is looked at 240 times, as in a bake of a minute, and its rate of requests is between 1 and 200 a second.
    #[test]
    fn under_a_hundredth_of_harmless_edits_is_rolled_back_at_a_hundredth_of_errors() {
        let (mut rng, scope) = (TestRng::from_seed(RngAlgorithm::XorShift, &[7; 16]), Scope::AllExcept([].into()));
        let mut is_rolled_back = |edit: u32| {
            let (mut comparison, per_look) = (Comparison::default(), [1, 2, 5, 10, 50][edit as usize % 5]);
            (0..240).any(|_| {
                for _ in 0..per_look {
                    let side = if rng.next_u32() % 10 == 0 { &mut comparison.canaries } else { &mut comparison.rest };
                    let (is_unmatched, is_error) = (rng.next_u32() % 100 == 0, rng.next_u32() % 100 == 0);
                    side.add(
                        &traffic(
                            is_unmatched.into(),
                            &[("a", (!is_unmatched).into(), (is_error && !is_unmatched).into())],
                        ),
                        &scope,
                    );
                }
                comparison.harm(&scope, &Rollout::default()).is_some()
            })
        };
        let count = (0..1000).filter(|edit| is_rolled_back(*edit)).count();
        println!("{count} of 1,000 harmless edits were rolled back");
        assert!(count < 10, "{count}");
    }
}
