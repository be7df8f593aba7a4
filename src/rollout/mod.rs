//! Decides how a staged rollout goes on: which Envoys are canaries, and when a revision is promoted or rolled back.
//! Nothing here does I/O or reads a clock.

mod traffic;

#[cfg(test)]
mod model;

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

pub use self::traffic::{Comparison, Scope, Traffic};
use crate::{
    ir::{Canaries, Rollout},
    revision::Progress,
};

/// After a restart or a change of leader, the Envoys and the other replicas have this long to report.
pub const SETTLING_TIME: Duration = Duration::from_secs(8);
/// A canary may be away this long, since it may only be moving to another replica.
const RECONNECT_TIME: Duration = Duration::from_secs(5);
/// A rollout waits this long for the other replicas to report an Envoy that can be a canary.
const REPORT_TIME: Duration = Duration::from_secs(3);
/// A canary that neither accepts nor rejects a revision within this time fails it.
const ACK_TIME: Duration = Duration::from_secs(120);

/// The log entries of one moment reach a replica within this time of each other.
const LOG_DELAY: Duration = Duration::from_millis(750);

/// A connected Envoy, as a replica reports it to the leader.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Envoy {
    pub node: String,
    /// The Envoy has a node id of its own, and sends its access log.
    pub can_be_canary: bool,
    /// The Envoy has acknowledged all that its replica has for it.
    pub is_current: bool,
    pub rejection: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    Wait,
    /// The rollout has new canaries, has reached its next step, or is withdrawn or resumed.
    Continue(Progress),
    Promote(String),
    RollBack(String),
}

/// What the leader knows of a fleet at one moment.
pub struct Fleet<'a> {
    pub settings: &'a Rollout,
    pub envoys: &'a [Envoy],

    /// Times are measured from the moment at which this process began to lead.
    pub now: Duration,
    /// The other replicas may take this long to report their Envoys, and no canary is chosen before.
    pub report_delay: Duration,
}

/// The leader's memory of one step. A new leader starts with none, and so bakes the step again in full.
#[derive(Default)]
pub struct Step {
    began: Option<Duration>,
    baking_since: Option<Duration>,
    missing_since: BTreeMap<String, Duration>,
    /// The canaries seemed harmed at this time, when they had had this traffic.
    suspected: Option<(Duration, Traffic)>,
}

/// One resource's rollout.
pub struct Candidate<'a> {
    pub progress: &'a Progress,
    pub step: Step,
    /// The traffic is `None` until every replica that has a canary has begun this step.
    pub traffic: Option<Comparison>,
    pub scope: Scope,
}

/// What the rollouts of one fleet have in common.
struct Shared {
    /// The list is empty until the first rollout has chosen its canaries.
    canaries: Vec<Vec<String>>,
    /// The canaries have been sent this many revisions that they have not acknowledged.
    unacknowledged: usize,
}

/// Returns a decision for each of a fleet's rollouts.
pub fn decide(fleet: &Fleet, candidates: &mut [Candidate]) -> Vec<Decision> {
    let is_unacknowledged = |it: &&Candidate| {
        !it.progress.is_withdrawn && !it.progress.canaries.is_empty() && it.step.baking_since.is_none()
    };
    let mut shared = Shared {
        canaries: candidates.iter().map(|it| &it.progress.canaries).max().cloned().unwrap_or_default(),
        unacknowledged: candidates.iter().filter(is_unacknowledged).count(),
    };
    let decide_one = |Candidate { progress, step, traffic, scope }: &mut Candidate| {
        let decision = step.decide(progress, fleet, &shared, traffic.as_ref(), scope);
        if let Decision::Continue(next @ Progress { is_withdrawn: false, .. }) = &decision {
            shared = Shared { canaries: next.canaries.clone(), unacknowledged: shared.unacknowledged + 1 };
        }
        decision
    };
    candidates.iter_mut().map(decide_one).collect()
}

impl Step {
    fn decide(
        &mut self,
        progress: &Progress,
        fleet: &Fleet,
        shared: &Shared,
        traffic: Option<&Comparison>,
        scope: &Scope,
    ) -> Decision {
        let began = *self.began.get_or_insert(fleet.now);
        let is_settled = |since: Duration, wait: Duration| fleet.now >= (since + wait).max(SETTLING_TIME);
        if progress.is_withdrawn {
            // Every replica must have withdrawn the revision, or an old rejection could be taken for a new one.
            let is_its_turn = shared.unacknowledged == 0 && (traffic.is_some() || fleet.now >= began + ACK_TIME);
            let resumed = Progress { is_withdrawn: false, ..progress.clone() };
            return if is_its_turn { Decision::Continue(resumed) } else { Decision::Wait };
        }
        let Some(canaries) = progress.canaries.get(progress.step) else {
            return match Some(shared.canaries.clone()).filter(|it| !it.is_empty()).or_else(|| choose_canaries(fleet)) {
                _ if fleet.now < began + fleet.report_delay => Decision::Wait,
                Some(canaries) => Decision::Continue(Progress { canaries, step: 0, ..progress.clone() }),
                None if is_settled(began, REPORT_TIME) => {
                    Decision::Promote("no connected Envoy could be a canary".to_owned())
                }
                None => Decision::Wait,
            };
        };
        let mut are_all_current = traffic.is_some();
        for node in canaries {
            let Some(envoy) = fleet.envoys.iter().find(|it| it.node == *node) else {
                if is_settled(*self.missing_since.entry(node.clone()).or_insert(fleet.now), RECONNECT_TIME) {
                    return Decision::RollBack(format!("the canary {node} has disconnected"));
                }
                are_all_current = false;
                continue;
            };
            self.missing_since.remove(node);
            // Once the canaries have accepted this revision, a rejection is of another resource's.
            if let Some(error) = envoy.rejection.as_ref().filter(|_| self.baking_since.is_none() && traffic.is_some()) {
                // Envoy does not say which resource it objects to, so several revisions are tried again one at a time.
                return if shared.unacknowledged > 1 {
                    Decision::Continue(Progress { is_withdrawn: true, ..progress.clone() })
                } else {
                    Decision::RollBack(format!("the canary {node} rejected it: {error}"))
                };
            }
            are_all_current &= envoy.is_current;
        }
        if let Some(harm) = traffic.and_then(|it| self.confirmed_harm(it, fleet, scope)) {
            return Decision::RollBack(harm);
        }
        self.baking_since = self.baking_since.or(are_all_current.then_some(fleet.now));
        match self.baking_since {
            None if fleet.now >= began + ACK_TIME => {
                Decision::RollBack("its canaries have not acknowledged it".to_owned())
            }
            Some(since)
                if self.missing_since.is_empty()
                    && self.suspected.is_none()
                    && fleet.now >= since + fleet.settings.bake =>
            {
                if progress.step + 1 < progress.canaries.len() {
                    return Decision::Continue(Progress { step: progress.step + 1, ..progress.clone() });
                }
                Decision::Promote(traffic.map(|it| it.summary(scope, fleet.settings)).unwrap_or_default())
            }
            _ => Decision::Wait,
        }
    }

    /// The canaries' report of an outage may arrive before that of the other Envoys. So harm counts only if it still shows
    /// once the others have had time to report the same moment.
    fn confirmed_harm(&mut self, traffic: &Comparison, fleet: &Fleet, scope: &Scope) -> Option<String> {
        if let Some((_, canaries)) =
            self.suspected.take_if(|(since, _)| fleet.now >= *since + LOG_DELAY + fleet.report_delay)
        {
            return Comparison { canaries, ..traffic.clone() }.harm(scope, fleet.settings);
        }
        if self.suspected.is_none() && traffic.harm(scope, fleet.settings).is_some() {
            self.suspected = Some((fleet.now, traffic.canaries.clone()));
        }
        None
    }
}

/// Returns the canaries of each step, or `None` if no Envoy can be one.
fn choose_canaries(fleet: &Fleet) -> Option<Vec<Vec<String>>> {
    let is_alone = |envoy: &Envoy| fleet.envoys.iter().filter(|it| it.node == envoy.node).count() == 1;
    let able = fleet.envoys.iter().filter(|it| it.can_be_canary && it.rejection.is_none() && is_alone(it));
    let mut able: Vec<_> = able.map(|it| it.node.clone()).collect();
    able.sort();
    // One Envoy is left to compare with, unless it is the only one.
    let (total, mut least) = (fleet.envoys.len(), 1);
    let most = able.len().min(total.saturating_sub(1).max(1));
    let of_step = |step: &Canaries| {
        least = least.max(match *step {
            Canaries::Count(count) => count as usize,
            Canaries::Percent(percent) => (total * percent as usize).div_ceil(100),
        });
        able[..least.min(most)].to_vec()
    };
    (most > 0).then(|| fleet.settings.steps.iter().map(of_step).collect())
}

/// Returns the first step in which an Envoy is a canary.
pub fn first_step_of(node: &str, canaries: &[Vec<String>]) -> Option<usize> {
    canaries.iter().position(|step| step.iter().any(|it| it == node))
}

#[cfg(test)]
mod tests {
    use super::{traffic::Counts, *};

    #[test]
    fn an_outage_that_the_other_envoys_report_a_second_later_is_no_harm() {
        let traffic = |errors| Traffic {
            requests: 1000 + errors,
            unmatched: 0,
            routes: [("r".to_owned(), Counts { requests: 1000 + errors, errors })].into(),
        };
        let (settings, envoys) =
            (Rollout::default(), [Envoy { node: "a".to_owned(), is_current: true, ..Envoy::default() }]);
        let progress = Progress { canaries: vec![vec!["a".to_owned()]], ..Progress::default() };
        let is_rolled_back = |errors_of_rest: fn(u64) -> u64| {
            let mut candidates = [Candidate {
                progress: &progress,
                step: Step::default(),
                traffic: None,
                scope: Scope::AllExcept([].into()),
            }];
            (1..10).any(|second| {
                let fleet = Fleet {
                    settings: &settings,
                    envoys: &envoys,

                    now: Duration::from_secs(second),
                    report_delay: Duration::from_secs(1),
                };
                candidates[0].traffic = Some(Comparison {
                    canaries: traffic(200 * second),
                    rest: traffic(errors_of_rest(second)),
                    ..Comparison::default()
                });
                matches!(decide(&fleet, &mut candidates)[0], Decision::RollBack(_))
            })
        };
        assert!(is_rolled_back(|_| 0) && !is_rolled_back(|second| 200 * (second - 1)));
    }
}
