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
    /// The rollout has new canaries, or has reached its next step.
    Continue(Progress),
    Promote(String),
    RollBack(String),
}

/// What the leader knows of a fleet at one moment.
pub struct Fleet<'a> {
    pub settings: &'a Rollout,
    pub envoys: &'a [Envoy],
    /// All rollouts of a fleet share their canaries. These are the ones of a rollout that is under way, if any.
    pub canaries: &'a [Vec<String>],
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
}

impl Step {
    /// `traffic` is `None` until every replica that has a canary has begun this step.
    pub fn decide(
        &mut self,
        progress: &Progress,
        fleet: &Fleet,
        traffic: Option<&Comparison>,
        scope: &Scope,
    ) -> Decision {
        let began = *self.began.get_or_insert(fleet.now);
        let is_settled = |since: Duration, wait: Duration| fleet.now >= (since + wait).max(SETTLING_TIME);
        let Some(canaries) = progress.canaries.get(progress.step) else {
            return match choose_canaries(fleet) {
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
                return Decision::RollBack(format!("the canary {node} rejected it: {error}"));
            }
            are_all_current &= envoy.is_current;
        }
        if let Some(harm) = traffic.and_then(|it| it.harm(scope, fleet.settings)) {
            return Decision::RollBack(harm);
        }
        self.baking_since = self.baking_since.or(are_all_current.then_some(fleet.now));
        match self.baking_since {
            None if fleet.now >= began + ACK_TIME => {
                Decision::RollBack("its canaries have not acknowledged it".to_owned())
            }
            Some(since) if self.missing_since.is_empty() && fleet.now >= since + fleet.settings.bake => {
                if progress.step + 1 < progress.canaries.len() {
                    return Decision::Continue(Progress { step: progress.step + 1, ..progress.clone() });
                }
                Decision::Promote(traffic.map(|it| it.summary(scope, fleet.settings)).unwrap_or_default())
            }
            _ => Decision::Wait,
        }
    }
}

/// Returns the canaries of each step, or `None` if no Envoy can be one.
fn choose_canaries(fleet: &Fleet) -> Option<Vec<Vec<String>>> {
    if !fleet.canaries.is_empty() {
        return Some(fleet.canaries.to_vec());
    }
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
