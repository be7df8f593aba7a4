//! Takes the decisions on the rollouts, and records them in the history, from which every replica follows them.

use std::{
    collections::BTreeMap,
    mem,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use tokio::task::block_in_place;
use tracing::{error, info};

use super::{
    Hold, Report,
    watch::{scope_of, step_id},
};
use crate::{
    api::Key,
    control::{Control, Recorder, Segments},
    revision::{Outcome, Progress},
    rollout::{self, Candidate, Comparison, Decision, Envoy, Fleet, Step},
};

const PERIOD: Duration = Duration::from_millis(250);

struct Recording<'a>(&'a Recorder);

impl Drop for Recording<'_> {
    fn drop(&mut self) {
        self.0.set_recording(false);
    }
}

impl Control {
    /// Writes the history and decides about the rollouts, until its future is dropped. `others` returns the reports of the
    /// other replicas, which take up to `report_delay` to mention a new rollout.
    pub async fn lead<F: Future<Output = Vec<Report>>>(
        &self,
        segments: &impl Segments,
        report_delay: Duration,
        others: impl Fn() -> F,
    ) {
        let _recording = Recording(&self.recorder);
        self.start_recording();
        self.loaded().await;
        tokio::join!(self.recorder.write_to(segments), keep_deciding(self, report_delay, others));
    }
}

async fn keep_deciding<F: Future<Output = Vec<Report>>>(
    control: &Control,
    report_delay: Duration,
    others: impl Fn() -> F,
) {
    let (start, mut steps) = (Instant::now(), BTreeMap::new());
    loop {
        tokio::time::sleep(PERIOD).await;
        let Some(own) = block_in_place(|| control.rollout_report()) else {
            steps.clear();
            continue;
        };
        let reports = [vec![own], others().await].concat();
        block_in_place(|| decide(control, &reports, &mut steps, start.elapsed(), report_delay));
    }
}

fn decide(
    control: &Control,
    reports: &[Report],
    steps: &mut BTreeMap<String, Step>,
    now: Duration,
    report_delay: Duration,
) {
    control.recorder.record();
    let (engine, staging, mut older) = (control.engine(), control.staging(), mem::take(steps));
    let rolling: Vec<_> = staging.holds.iter().filter(|(_, hold)| hold.rolled_back.is_none()).collect();
    let ids: Vec<_> = rolling.iter().map(|(key, hold)| step_id(key, hold)).collect();
    for (id, settings) in engine.rollouts() {
        let fleet = id.to_string();
        let reports: Vec<_> =
            reports.iter().filter(|it| it.envoys.get(&fleet).is_some_and(|it| !it.is_empty())).collect();
        let envoys = reports.iter().flat_map(|report| {
            // A replica that is behind may report the rejection of a revision that has been taken back since.
            let is_behind = report.steps.keys().any(|it| !ids.contains(it));
            let envoys = report.envoys[&fleet].iter().cloned();
            envoys.map(move |it| Envoy { rejection: it.rejection.filter(|_| !is_behind), ..it })
        });
        let envoys: Vec<_> = envoys.collect();
        let own = || rolling.iter().zip(&ids).filter(|((_, hold), _)| hold.fleet == *id);
        let candidates = own().map(|((key, hold), step_id)| {
            let scope = scope_of(key, rolling.iter().map(|it| it.0), &engine);
            let traffic = reports.iter().try_fold(Comparison::default(), |mut sum, report| {
                sum.add(report.steps.get(step_id)?, &scope);
                Some(sum)
            });
            Candidate { progress: &hold.progress, step: older.remove(step_id).unwrap_or_default(), traffic, scope }
        });
        let mut candidates: Vec<_> = candidates.collect();
        let decisions = rollout::decide(&Fleet { settings, envoys: &envoys, now, report_delay }, &mut candidates);
        for ((((key, hold), step_id), candidate), decision) in own().zip(candidates).zip(decisions) {
            steps.insert(step_id.clone(), candidate.step);
            record(control, key, hold, decision);
        }
    }
}

fn record(control: &Control, key: &Key, hold: &Hold, decision: Decision) {
    let mut store = control.recorder.store();
    let position = |it: &Progress| (it.step, it.canaries.clone(), it.is_withdrawn);
    // The history may hold a decision that the hold has yet to follow.
    let is_open = store.history.of(key).last().is_some_and(|it| {
        (&it.revision, it.outcome) == (&hold.revision, Outcome::RollingOut)
            && it.progress.as_deref().map(position) == Some(position(&hold.progress))
    });
    let (outcome, message, progress) = match decision {
        Decision::Continue(next) if is_open => {
            if next.is_withdrawn {
                info!(resource = %key, revision = %hold.revision, "a canary rejected several revisions, so each is tried alone");
            } else {
                info!(resource = %key, revision = %hold.revision, canaries = ?next.canaries[next.step], "the rollout begins step {}", next.step + 1);
            }
            let progress = Progress { guards: hold.stored_progress().guards, ..next };
            (Outcome::RollingOut, String::new(), Some(progress.into()))
        }
        Decision::Promote(figures) if is_open => {
            info!(resource = %key, revision = %hold.revision, "the revision is promoted to all Envoys: {figures}");
            (Outcome::Accepted, format!("promoted: {figures}"), None)
        }
        Decision::RollBack(cause) if is_open => {
            error!(resource = %key, revision = %hold.revision, "the revision is rolled back, since {cause}");
            (Outcome::RolledBack, cause, Some(hold.stored_progress()))
        }
        _ => return,
    };
    store.history.edit_latest(key, |entry| {
        entry.set_outcome(outcome, message, Timestamp::now());
        entry.progress = progress;
    });
    control.recorder.wake();
    control.request_batch();
}
