//! What became of the workload of a fleet.

use std::sync::Arc;

use serde_json::Value;

use crate::api::{Key, status::Address};

/// What came of one generation of a fleet.
#[derive(Clone, Debug, PartialEq)]
pub struct WorkloadStatus {
    pub uid: String,
    pub generation: i64,
    /// `None` if its workload is not ours to make.
    pub outcome: Option<Result<(), Failure>>,
    pub addresses: Vec<Address>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub reason: &'static str,
    pub message: String,
    pub(super) is_worth_retrying: bool,
}

impl Failure {
    pub(super) const AWAITING_ENVOYS: &str = "AwaitingEnvoys";

    /// False if it only waits.
    pub fn is_fault(&self) -> bool {
        self.reason != Self::AWAITING_ENVOYS
    }
}

#[derive(Clone, PartialEq)]
pub struct DedicatedFleet {
    pub domain: Key,
    pub uid: String,
    pub manifest: Arc<Value>,
}
