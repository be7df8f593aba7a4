//! The changes that `diff` reports.

use serde::Serialize;

use crate::inspect::proto::Resource;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    Added,
    Removed,
    Changed,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    Moved,
    Ambiguous,
    Refused,
    Accepted,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ResourceChange {
    pub resource: Resource,
    pub change: ChangeKind,
    pub fleets_before: Vec<String>,
    pub fleets_after: Vec<String>,
    /// The reason why the resource is refused after the change. It is empty if the resource is accepted.
    pub reason: String,
    pub message: String,
}

impl Change {
    pub(super) fn between(was_there: bool, is_there: bool) -> Self {
        match (was_there, is_there) {
            (false, true) => Self::Added,
            (true, false) => Self::Removed,
            _ => Self::Changed,
        }
    }
}
