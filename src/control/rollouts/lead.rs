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
    Report,
    watch::{scope_of, step_id},
};
use crate::{
    control::{Control, Recorder, Segments},
    revision::{Outcome, Progress},
    rollout::{Comparison, Decision, Fleet, Step},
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
    let mut chosen = BTreeMap::new();
    for (key, hold) in &rolling {
        let Some((_, settings)) = engine.rollouts().find(|(id, _)| **id == hold.fleet) else { continue };
        let (id, fleet, scope) =
            (step_id(key, hold), hold.fleet.to_string(), scope_of(key, rolling.iter().map(|it| it.0), &engine));
        let envoys: Vec<_> = reports.iter().filter_map(|it| it.envoys.get(&fleet)).flatten().cloned().collect();
        let mut with_envoys = reports.iter().filter(|it| it.envoys.get(&fleet).is_some_and(|it| !it.is_empty()));
        let traffic = with_envoys.try_fold(Comparison::default(), |mut sum, report| {
            sum.add(report.steps.get(&id)?, &scope);
            Some(sum)
        });
        let canaries = chosen.entry(fleet).or_insert_with(|| staging.holds.canaries(&hold.fleet).to_vec());
        let step = steps.entry(id.clone()).or_insert(older.remove(&id).unwrap_or_default());
        let decision = step.decide(
            &hold.progress,
            &Fleet { settings, envoys: &envoys, canaries, now, report_delay },
            traffic.as_ref(),
            &scope,
        );

        let mut store = control.recorder.store();
        // The history may hold a decision that the hold has yet to follow.
        let is_open = store.history.of(key).last().is_some_and(|it| {
            (&it.revision, it.outcome) == (&hold.revision, Outcome::RollingOut)
                && it
                    .progress
                    .as_deref()
                    .is_some_and(|it| (it.step, &it.canaries) == (hold.progress.step, &hold.progress.canaries))
        });
        let (outcome, message, progress) = match decision {
            Decision::Continue(next) if is_open => {
                canaries.clone_from(&next.canaries);
                info!(resource = %key, revision = %hold.revision, canaries = ?next.canaries[next.step], "the rollout begins step {}", next.step + 1);
                (
                    Outcome::RollingOut,
                    String::new(),
                    Some(Progress { guards: hold.stored_progress().guards, ..next }.into()),
                )
            }
            Decision::Promote(figures) if is_open => {
                info!(resource = %key, revision = %hold.revision, "the revision is promoted to all Envoys: {figures}");
                (Outcome::Accepted, format!("promoted: {figures}"), None)
            }
            Decision::RollBack(cause) if is_open => {
                error!(resource = %key, revision = %hold.revision, "the revision is rolled back, since {cause}");
                (Outcome::RolledBack, cause, Some(hold.stored_progress()))
            }
            _ => continue,
        };
        store.history.edit_latest(key, |entry| {
            entry.set_outcome(outcome, message, Timestamp::now());
            entry.progress = progress;
        });
        control.recorder.wake();
        control.request_batch();
    }
}
