//! How far a fleet's Envoys have come.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    common::text::printable,
    kube::store::History,
    snapshot::Version,
    xds::{Registry, SyncState},
};

const MAX_REJECTION_CHARS: usize = 1000;

/// One replica's Envoys of one fleet. Replicas of different releases exchange this as JSON.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Summary {
    /// How many have acknowledged each routing version. The empty version is that of none yet.
    applied: BTreeMap<String, u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rejection: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    too_old: Option<String>,
}

/// By fleet id.
pub type Summaries = BTreeMap<String, Summary>;

pub fn summarise(registry: &Registry) -> Summaries {
    let mut summaries = Summaries::new();
    for connection in registry.connections().iter().filter(|it| it.report.state != SyncState::UnknownFleet) {
        let summary = summaries.entry(connection.fleet.clone()).or_default();
        *summary.applied.entry(connection.report.applied.map(|it| it.to_string()).unwrap_or_default()).or_default() +=
            1;
        if connection.is_older_envoy() && summary.too_old.is_none() {
            summary.too_old = Some(connection.why_too_old());
        }
        if let Some((kind, error)) = connection.rejection().filter(|_| summary.rejection.is_none()) {
            let error = printable(error, MAX_REJECTION_CHARS);
            summary.rejection =
                Some(format!("Envoy {} rejected an update ({}): {error}", connection.node, kind.service()));
        }
    }
    summaries
}

/// All replicas' Envoys of one fleet.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SyncStatus {
    pub connected: u32,
    pub synced: u32,
    /// The revision that every one of them has reached; 0 is none. `None` if there is no Envoy.
    pub floor: Option<u64>,
    pub rejection: Option<String>,
    /// The message for the routes that need a recent Envoy, if one of these Envoys is too old for them.
    pub too_old: Option<String>,
}

impl SyncStatus {
    /// Replicas batch events differently, so another may pass through a version that we never had.
    /// Its Envoys are then at least at `known_floor`, which is where they last were.
    pub fn add(&mut self, summary: &Summary, history: &History, known_floor: &mut u64) {
        let mut floor = None;
        for (version, count) in &summary.applied {
            let revision = Version::parse(version).map_or(0, |it| history.revision_of(it).unwrap_or(*known_floor));
            self.connected = self.connected.saturating_add(*count);
            if Some(revision) == history.latest() {
                self.synced = self.synced.saturating_add(*count);
            }
            floor = floor.into_iter().chain([revision]).min();
        }
        *known_floor = floor.unwrap_or(0);
        self.floor = self.floor.into_iter().chain(floor).min();
        self.rejection = self.rejection.take().into_iter().chain(summary.rejection.clone()).min();
        self.too_old = self.too_old.take().into_iter().chain(summary.too_old.clone()).min();
    }
}
