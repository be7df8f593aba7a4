//! Compiles a fleet's `rollout`.

use std::time::Duration;

use serde_json::Value;

use crate::{
    api::{FieldPath, Findings, rollout as written},
    compile::fields::{all, at_most, duration_within, number_within},
    ir::{Canaries, Rollout},
};

pub fn compile(written: &written::Rollout, findings: &mut Findings) -> Option<Rollout> {
    let (at, usual) = (FieldPath::from("spec.rollout"), Rollout::default());
    let steps = written.canary.as_ref().map_or(Some(usual.steps), |it| steps(&it.0, at.key("canary"), findings));
    let bounds = (Duration::from_secs(1)..=Duration::from_hours(24), "`1s` to `24h`");
    let bake = duration_within(written.bake.as_deref(), bounds, at.key("bake"), findings);
    let min_requests = written
        .min_requests
        .map_or(Some(usual.min_requests), |it| number_within(it, 1..=1_000_000, at.key("minRequests"), findings));
    let max_error_increase_ppm = match written.max_error_increase {
        None => usual.max_error_increase_ppm,
        Some(points @ 0.0..=100.0) => (points * 10_000.0).round() as u32,
        Some(_) => {
            return findings
                .invalid(at.key("maxErrorIncrease"), "this is out of range; use 0 to 100 percentage points");
        }
    };
    Some(Rollout {
        steps: steps?,
        bake: bake?.unwrap_or(usual.bake),
        max_error_increase_ppm,
        min_requests: min_requests?,
    })
}

fn steps(written: &Value, at: FieldPath, findings: &mut Findings) -> Option<Vec<Canaries>> {
    let Some(list) = written.as_array().filter(|it| !it.is_empty()) else {
        return Some(vec![step(written, at, findings)?]);
    };
    at_most(list.len(), Rollout::MAX_STEPS, &at, findings)?;
    all(list.iter().enumerate().map(|(index, it)| step(it, at.index(index), findings)))
}

fn step(written: &Value, at: FieldPath, findings: &mut Findings) -> Option<Canaries> {
    let count = written.as_u64().and_then(|it| it.try_into().ok()).or_else(|| written.as_str()?.trim().parse().ok());
    let percent = written.as_str().and_then(|it| it.trim().strip_suffix('%')?.trim().parse().ok());
    let step = count
        .filter(|it| *it > 0)
        .map(Canaries::Count)
        .or(percent.filter(|it| (1..=100).contains(it)).map(Canaries::Percent));
    step.or_else(|| {
        findings.invalid(at, "this is not a number of Envoys; write 1 or more, or a share from `1%` to `100%`")
    })
}
