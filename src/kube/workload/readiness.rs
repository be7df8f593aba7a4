//! Reads from the status of a Deployment or a DaemonSet whether its pods have come up.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::{Failure, adopt::items, resource::DAEMON_SET};

/// Pods that make no progress for this long count as failed.
pub const PROGRESS_DEADLINE_SECONDS: i32 = 300;

/// A DaemonSet's status has no times, so this holds its generation and its updated pods, and when they last changed.
pub type Progress = Option<((i64, i64), Timestamp)>;

fn count(workload: &Value, field: &str) -> i64 {
    workload["status"][field].as_i64().unwrap_or(0)
}

fn is_observed(workload: &Value) -> bool {
    Some(count(workload, "observedGeneration")) >= workload["metadata"]["generation"].as_i64()
}

pub fn ready_pods(workload: &Value) -> i64 {
    count(workload, "readyReplicas") + count(workload, "numberReady")
}

/// Tells what `kubectl rollout status` would, except that a DaemonSet may lack a tenth of its pods. A large cluster always
/// has a node that is down.
pub fn is_rolled_out(workload: &Value) -> bool {
    let is_complete = if workload["kind"] == DAEMON_SET.kind {
        let wanted = count(workload, "desiredNumberScheduled");
        ["updatedNumberScheduled", "numberAvailable"].iter().all(|it| count(workload, it) >= wanted - wanted / 10)
    } else {
        let wanted = workload["spec"]["replicas"].as_i64().unwrap_or(1);
        ["replicas", "updatedReplicas", "availableReplicas"].iter().all(|it| count(workload, it) == wanted)
    };
    is_observed(workload) && is_complete
}

/// Fails if the pods cannot be created or do not become ready. Otherwise returns when to look again, if it is too early
/// to tell.
pub fn check(workload: &Value, progress: &mut Progress, now: Timestamp) -> Result<Option<Timestamp>, Failure> {
    let kind = workload["kind"].as_str().unwrap_or_default();
    let [namespace, name] = ["namespace", "name"].map(|it| workload["metadata"][it].as_str().unwrap_or_default());
    let failure = |reason, cause: &str| {
        let message = format!("{cause}; see `kubectl describe {kind} {name} --namespace {namespace}`, and its pods");
        Err(Failure { reason, message, is_retryable: false })
    };
    let condition = |name: &str, status: &str| {
        items(&workload["status"]["conditions"]).find(|it| it["type"] == name && it["status"] == status)
    };
    let late = format!("the pods have not become ready within {} minutes", PROGRESS_DEADLINE_SECONDS / 60);
    let stuck_since = if !is_observed(workload) {
        None
    } else if kind == DAEMON_SET.kind {
        let (wanted, updated) = (count(workload, "desiredNumberScheduled"), count(workload, "updatedNumberScheduled"));
        if wanted == 0 {
            return failure("PodsNotCreated", "no node fits the fleet's `nodeSelector`, `affinity` and `tolerations`");
        }
        let (state, is_pending) = ((count(workload, "observedGeneration"), updated), !is_rolled_out(workload));
        *progress = progress.filter(|(known, _)| *known == state).or(Some((state, now))).filter(|_| is_pending);
        progress.map(|(_, since)| since)
    } else if let Some(refusal) = condition("ReplicaFailure", "True") {
        let cause = crate::common::text::printable(refusal["message"].as_str().unwrap_or_default(), 1000);
        return failure("PodsNotCreated", &format!("the pods cannot be created: {cause}"));
    } else if condition("Progressing", "False").is_some() {
        return failure("PodsNotReady", &late);
    } else {
        // Kubernetes applies its deadline only to a rollout, and not to pods that fail later.
        let unavailable = condition("Available", "False").filter(|_| ready_pods(workload) == 0);
        unavailable.and_then(|it| it["lastTransitionTime"].as_str()?.parse().ok())
    };
    match stuck_since.and_then(|it| it.checked_add(SignedDuration::from_secs(PROGRESS_DEADLINE_SECONDS.into())).ok()) {
        Some(deadline) if deadline > now => Ok(Some(deadline)),
        Some(_) if kind == DAEMON_SET.kind && count(workload, "currentNumberScheduled") == 0 => {
            failure("PodsNotCreated", "the DaemonSet has created no pod")
        }
        Some(_) => failure("PodsNotReady", &late),
        None => Ok(None),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_daemon_set_fails_only_after_five_minutes_without_progress() {
        let mut progress = None;
        let mut after = |seconds, updated: i64| {
            let status = json!({"observedGeneration": 1, "desiredNumberScheduled": 3, "currentNumberScheduled": 3, "updatedNumberScheduled": updated, "numberAvailable": 3});
            let workload = json!({"kind": "DaemonSet", "metadata": {"generation": 1}, "status": status});
            let outcome = check(&workload, &mut progress, Timestamp::from_second(seconds).unwrap());
            outcome.map(|due| due.map(Timestamp::as_second)).map_err(|it| it.reason)
        };
        assert_eq!([after(0, 1), after(200, 1), after(299, 2)], [Ok(Some(300)), Ok(Some(300)), Ok(Some(599))]);
        assert_eq!([after(599, 2), after(600, 3)], [Err("PodsNotReady"), Ok(None)]);
    }
}
