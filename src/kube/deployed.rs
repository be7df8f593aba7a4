//! Reads from a fleet's status whether its workload is as written. Every replica sees the status, while only the leader
//! sees the workload.

use serde::Deserialize;

use super::{
    store::CachedObject,
    workload::{Failure, REFUSED_DEDICATED_FLEET},
};
use crate::{api::Kind, control::Undeployed};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
    message: String,
    observed_generation: i64,
}

/// Returns `None` if the workload is as written. The result means nothing for a fleet that is not managed.
pub fn undeployed(kind: Kind, object: &CachedObject) -> Option<Undeployed> {
    let status: Status = serde_json::from_str(&object.status).unwrap_or_default();
    let wanted = if kind == Kind::EnvoyFleet { "Deployed" } else { "Programmed" };
    let current =
        status.conditions.into_iter().find(|it| it.r#type == wanted && it.observed_generation >= object.generation);
    let Some(Condition { status, reason, message, .. }) = current else { return Some(Undeployed::Pending) };
    let is_fault = match kind {
        Kind::Gateway => reason == Failure::OF_A_GATEWAY,
        // The other faults of a dedicated fleet are in the status of its EnvoyFleet.
        Kind::CustomDomain => message.starts_with(REFUSED_DEDICATED_FLEET),
        _ if reason == Failure::AWAITING_ENVOYS => return Some(Undeployed::Pending),
        _ => Failure::is_reason_of_fault(&reason),
    };
    (status == "False" && is_fault).then_some(Undeployed::Failed(message))
}
