//! The report that a session gives the registry about its client.

use super::{Session, Step};
use crate::{
    snapshot::{
        ResourceType::{self, Secret},
        Version,
    },
    xds::channel::{Channel, Progress},
};

/// The state of a stream, as the registry shows it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    pub state: SyncState,
    /// The routing version of the last snapshot that the client accepted in full.
    pub applied: Option<Version>,
    /// The routing version of the latest snapshot. It is set once the client has accepted or rejected everything that
    /// it will be sent from that snapshot.
    pub answered: Option<Version>,
    pub progress: [Option<Progress>; ResourceType::ALL.len()],
}

impl Session {
    pub fn report(&self) -> Report {
        let is_current =
            self.latest.as_ref().map(|latest| latest.number) == self.released.as_ref().map(|it| it.0.number);
        let mut progress = self.channels.each_ref().map(|channel| channel.progress().cloned());
        progress[Secret as usize].iter_mut().for_each(|secrets| secrets.rejected = self.isolation.rejection());
        let state = if !self.fleet_exists {
            SyncState::UnknownFleet
        } else if progress.iter().flatten().any(|it| it.rejected.is_some()) {
            SyncState::Rejected
        } else if is_current
            && self.channels.iter().all(Channel::is_idle)
            && !self.awaits_scopes
            && self.routing().all(Channel::is_complete)
        {
            SyncState::Synced
        } else {
            SyncState::Syncing
        };
        let is_all_sent = |latest: &&Step| is_current || (self.clusters_step == latest.number && self.is_blocked());
        // A deleted fleet's Envoys serve until their listeners are removed.
        let is_ending = !self.fleet_exists && (self.removal_is_unscheduled || !self.removals.is_empty());
        let is_idle = !is_ending && self.channels.iter().all(Channel::is_idle);
        let answered = self.latest.as_ref().filter(is_all_sent).filter(|_| is_idle);
        Report {
            state,
            answered: answered.map(|latest| latest.snapshot.routing_version()),
            applied: self.applied,
            progress,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum SyncState {
    #[default]
    Syncing,
    Synced,
    Rejected,
    UnknownFleet,
}

impl SyncState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Syncing => "Syncing",
            Self::Synced => "Synced",
            Self::Rejected => "Rejected",
            Self::UnknownFleet => "UnknownFleet",
        }
    }
}
