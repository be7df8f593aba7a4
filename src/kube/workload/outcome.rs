//! Describes the result of reconciling a fleet's workload.

use std::sync::Arc;

use serde_json::Value;

use crate::api::{Key, status::Address};

/// The result of reconciling one generation of a fleet.
#[derive(Clone, Debug, PartialEq)]
pub struct WorkloadStatus {
    pub uid: String,
    pub generation: i64,
    /// The outcome is `None` if fleetgate does not manage the fleet's workload.
    pub outcome: Option<Result<(), Failure>>,
    pub addresses: Vec<Address>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub reason: &'static str,
    pub message: String,
    pub(super) is_retryable: bool,
}

impl Failure {
    pub const AWAITING_ENVOYS: &str = "AwaitingEnvoys";

    pub const AWAITING_UPGRADE: &str = "AwaitingUpgrade";

    /// A Gateway has no `Deployed` condition, and gives every fault this reason of Gateway API's `Programmed`.
    pub const OF_A_GATEWAY: &str = "NoResources";

    /// Returns false if the workload is only waiting for its Envoys or for its turn.
    pub fn is_fault(&self) -> bool {
        Self::is_reason_of_fault(self.reason)
    }

    pub fn is_reason_of_fault(reason: &str) -> bool {
        ![Self::AWAITING_ENVOYS, Self::AWAITING_UPGRADE].contains(&reason)
    }
}

#[derive(Clone, PartialEq)]
pub struct DedicatedFleet {
    pub domain: Key,
    pub uid: String,
    pub manifest: Arc<Value>,
}
