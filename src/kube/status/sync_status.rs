//! Tracks which configuration a fleet's Envoys have acknowledged.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    common::text::printable,
    kube::store::History,
    snapshot::Version,
    xds::{Registry, SyncState},
};

const MAX_REJECTION_CHARS: usize = 1000;

/// The state of one fleet's Envoys on one replica. Replicas of different releases exchange this summary as JSON, so its
/// format must stay compatible.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Summary {
    /// This map counts the Envoys that have acknowledged each routing version. The empty version counts those that have
    /// acknowledged none yet.
    applied: BTreeMap<String, u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rejection: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    too_old: Option<String>,
}

/// Maps each fleet ID to its summary.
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

/// The state of one fleet's Envoys across all replicas.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SyncStatus {
    pub connected: u32,
    pub synced: u32,
    /// Every Envoy has reached this revision. It is 0 if an Envoy has acknowledged nothing, and `None` if there is no
    /// Envoy.
    pub min_revision: Option<u64>,
    pub rejection: Option<String>,
    /// If an Envoy is too old for the routes that need a recent Envoy, those routes get this message.
    pub too_old: Option<String>,
}

impl SyncStatus {
    /// Adds one replica's summary. Replicas batch events differently, so another replica may serve a version that this
    /// one never had. Its Envoys are then at least at `last_min_revision`, which is their last known revision.
    pub fn add(&mut self, summary: &Summary, history: &History, last_min_revision: &mut u64) {
        let mut min_revision = None;
        for (version, count) in &summary.applied {
            let revision =
                Version::parse(version).map_or(0, |it| history.revision_of(it).unwrap_or(*last_min_revision));
            self.connected = self.connected.saturating_add(*count);
            if Some(revision) == history.latest() {
                self.synced = self.synced.saturating_add(*count);
            }
            min_revision = min_revision.into_iter().chain([revision]).min();
        }
        *last_min_revision = min_revision.unwrap_or(0);
        self.min_revision = self.min_revision.into_iter().chain(min_revision).min();
        self.rejection = self.rejection.take().into_iter().chain(summary.rejection.clone()).min();
        self.too_old = self.too_old.take().into_iter().chain(summary.too_old.clone()).min();
    }
}
