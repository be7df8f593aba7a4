//! Tracks which fleets one directory of manifests has had, which of them are missing, and which identities are valid.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, mem,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tracing::error;

use super::state;
use crate::{common::FleetId, ir::Incarnations};

/// Two writes within one tick of a filesystem's clock leave the same modification time.
const CLOCK_TICK: Duration = Duration::from_secs(2);

/// The absences as they are stored, so that a restart does not restart their grace periods.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct StoredAbsences {
    is_directory_empty: bool,
    /// This maps each fleet id to the Unix time in milliseconds from which its absence counts.
    since: BTreeMap<String, i64>,
}

#[derive(Clone, Copy)]
pub struct Absence {
    pub since: Timestamp,
    /// Either `fleetgate revoke` or another replica has already revoked the fleet's identities.
    pub is_revoked: bool,
}

struct Files {
    state: PathBuf,
    served: PathBuf,
    missing: PathBuf,
}

#[derive(Default)]
pub struct IdentityStore {
    /// The paths in the state directory. If there is no such directory, this is `None` and nothing outlasts the
    /// process.
    files: Option<Files>,
    /// The incarnation of each fleet that is defined or missing.
    known: BTreeMap<FleetId, u64>,
    missing: BTreeMap<FleetId, Absence>,
    is_directory_empty: bool,
    /// The revocations that this process has made. They hold even if they could not be written.
    revoked: BTreeMap<FleetId, u64>,
    stored: (BTreeMap<FleetId, u64>, StoredAbsences),
    revocations_modified: Option<SystemTime>,
}

impl IdentityStore {
    pub fn open(state: PathBuf, manifests: &Path) -> Self {
        let (served, missing) = state::records_of_directory(&state, manifests);
        let known = state::read_served(&served);
        let absences: StoredAbsences =
            serde_json::from_slice(&fs::read(&missing).unwrap_or_default()).unwrap_or_default();
        let absence = |id: &FleetId| {
            let since = Timestamp::from_millisecond(*absences.since.get(&id.to_string())?).ok()?;
            Some((id.clone(), Absence { since: since.min(Timestamp::now()), is_revoked: false }))
        };
        Self {
            files: Some(Files { state, served, missing }),
            missing: known.keys().filter_map(absence).collect(),
            is_directory_empty: absences.is_directory_empty,
            stored: (known.clone(), absences),
            known,
            ..Self::default()
        }
    }

    pub fn missing(&self) -> &BTreeMap<FleetId, Absence> {
        &self.missing
    }

    /// Starts the grace period of each known fleet that is no longer defined, and cancels it for the defined ones.
    pub fn record_defined(&mut self, defined: &BTreeSet<&FleetId>, is_directory_empty: bool, now: Timestamp) {
        // The first file to reappear in an empty directory need not be the fleet's, so the grace periods restart then.
        let is_refilled = mem::replace(&mut self.is_directory_empty, is_directory_empty) && !is_directory_empty;
        self.missing.retain(|id, _| !defined.contains(id));
        for id in self.known.keys().filter(|id| !defined.contains(id)) {
            let absence = self.missing.entry(id.clone()).or_insert(Absence { since: now, is_revoked: false });
            if is_refilled {
                absence.since = now;
            }
        }
    }

    /// Forgets a missing fleet, and revokes its identities.
    pub fn delete(&mut self, id: &FleetId) {
        let is_revoked = self.missing.remove(id).is_some_and(|absence| absence.is_revoked);
        let Some(incarnation) = self.known.remove(id).filter(|_| !is_revoked) else { return };
        // Every replica sees the deletion, and they all compute the same incarnation.
        let next = incarnation.saturating_add(1).max(self.current_incarnation(id).unwrap_or(0));
        self.revoked.insert(id.clone(), next);
        if let Some(Err(error)) = self.files.as_ref().map(|files| state::set_incarnation(&files.state, id, next)) {
            error!(
                "cannot record the revocation, so after a restart the identities of fleet {id} may be valid again: \
                 {error:#}"
            );
        }
    }

    fn current_incarnation(&self, id: &FleetId) -> anyhow::Result<u64> {
        let stored = self.files.as_ref().map_or(Ok(0), |files| state::deletions(&files.state, id))?;
        Ok(stored.max(self.revoked.get(id).copied().unwrap_or(0)))
    }

    /// Loads the revocations that other processes have made, and returns their fleets. This is cheap if there are none.
    pub fn read_revocations(&mut self) -> Vec<FleetId> {
        let Some(modified) = self.files.as_ref().and_then(|files| state::last_revocation(&files.state)) else {
            return Vec::new();
        };
        let is_recent = modified.elapsed().is_ok_and(|age| age < CLOCK_TICK);
        if self.revocations_modified.replace(modified) == Some(modified) && !is_recent {
            return Vec::new();
        }
        let newer = |(id, known): (&FleetId, &u64)| {
            Some((id.clone(), self.current_incarnation(id).ok().filter(|current| current > known)?))
        };
        let revoked: Vec<_> = self.known.iter().filter_map(newer).collect();
        for (id, incarnation) in &revoked {
            self.known.insert(id.clone(), *incarnation);
            self.missing.entry(id.clone()).and_modify(|absence| absence.is_revoked = true);
        }
        revoked.into_iter().map(|(id, _)| id).collect()
    }

    /// Registers these fleets, and returns their incarnations and those of the missing fleets. A fleet whose record
    /// cannot be read is left out, so that no identity is valid for it.
    pub fn incarnations<'a>(&mut self, fleets: impl Iterator<Item = &'a FleetId>) -> Incarnations {
        let mut incarnations = Incarnations::new();
        for id in fleets.cloned().chain(self.known.keys().cloned()).collect::<BTreeSet<_>>() {
            let incarnation = match self.current_incarnation(&id) {
                Ok(incarnation) => incarnation,
                Err(error) => {
                    error!(
                        "cannot read the revocation record of fleet {id}, so all of its identities are refused: \
                         {error:#}"
                    );
                    continue;
                }
            };
            let is_newer = self.known.insert(id.clone(), incarnation).is_some_and(|known| known < incarnation);
            self.missing.entry(id.clone()).and_modify(|absence| absence.is_revoked |= is_newer);
            incarnations.insert(id, incarnation.to_string().into());
        }
        incarnations
    }

    /// Writes whatever has changed to the state directory.
    pub fn store(&mut self) {
        let Some(files) = &self.files else { return };
        let absences = StoredAbsences {
            is_directory_empty: self.is_directory_empty && !self.missing.is_empty(),
            since: self.missing.iter().map(|(id, absence)| (id.to_string(), absence.since.as_millisecond())).collect(),
        };
        if (&self.stored.0, &self.stored.1) == (&self.known, &absences) {
            return;
        }
        let (known_before, absences_before) = mem::replace(&mut self.stored, (self.known.clone(), absences.clone()));
        let outcomes = [
            (self.known != known_before).then(|| state::write_served(&files.served, &self.known)),
            (absences != absences_before)
                .then(|| state::write(&files.missing, &serde_json::json!(absences).to_string())),
        ];
        for error in outcomes.into_iter().flatten().filter_map(Result::err) {
            error!(
                "cannot record which fleets exist, so after a restart a deleted fleet's identity may be valid again: \
                 {error:#}"
            );
        }
    }
}
