//! Describes a fleet whose manifest has vanished from the directory.

use jiff::Timestamp;

use crate::common::FleetId;

/// A fleet that no file defines, and whose grace period has not ended.
#[derive(Clone, Debug, PartialEq)]
pub struct MissingFleet {
    pub id: FleetId,
    pub deleted_at: Timestamp,
    pub is_directory_empty: bool,
}
