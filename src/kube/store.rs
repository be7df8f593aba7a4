//! What the engine does not keep of our objects, and what the leader has still to do about them.

use std::collections::{BTreeSet, HashMap, VecDeque};

use xxhash_rust::xxh3::xxh3_128;

use super::{
    decode::Head,
    workload::{DedicatedFleet, WorkloadStatus},
};
use crate::{
    api::{Key, Kind},
    common::FleetId,
    control::Applied,
    engine::Engine,
    snapshot::{ResourceType, Version},
};

/// An Envoy further behind than this is known only to be no further than it last was.
const REMEMBERED_VERSIONS: usize = 1024;

pub struct Live {
    pub uid: String,
    pub generation: i64,
    /// The resource version that the watch has brought.
    pub seen_version: u128,
    /// The one that `status` is from, which is newer just after we have written it.
    pub version: u128,
    pub is_deleting: bool,
    pub finalizers: Vec<String>,
    /// As JSON.
    pub status: Box<str>,
    /// The first revision of its fleet that has its current form.
    pub live_from: u64,
}

impl From<Head<'_>> for Live {
    fn from(Head { metadata, status }: Head) -> Self {
        Self {
            seen_version: metadata.version(),
            version: metadata.version(),
            generation: metadata.generation,
            is_deleting: metadata.deletion_timestamp.is_some(),
            uid: metadata.uid,
            finalizers: metadata.finalizers,
            status: status.map_or("{}", |status| status.get()).into(),
            live_from: 0,
        }
    }
}

/// A fleet's recent routing versions. Versions mean the same on every replica, and revisions order them.
#[derive(Default)]
pub struct History {
    versions: VecDeque<(Version, u64)>,
    /// The version of its listeners, and the first revision that had it.
    listeners: Option<(Version, u64)>,
}

impl History {
    pub fn revision_of(&self, version: Version) -> Option<u64> {
        self.versions.iter().rev().find(|(known, _)| *known == version).map(|(_, revision)| *revision)
    }

    pub fn latest(&self) -> Option<u64> {
        self.versions.back().map(|(_, revision)| *revision)
    }

    pub fn listeners_from(&self) -> Option<u64> {
        self.listeners.map(|(_, revision)| revision)
    }
}

/// Nothing here waits for the leader: a follower only lets the two sets fill, and they are bounded.
#[derive(Default)]
pub struct Store {
    pub objects: HashMap<Key, Live>,
    pub fleets_and_domains: BTreeSet<Key>,
    classes: BTreeSet<Key>,
    gateway_shapes: HashMap<FleetId, u128>,
    pub histories: HashMap<FleetId, History>,
    pub built: HashMap<FleetId, WorkloadStatus>,
    /// The fleets that CustomDomains should have for themselves.
    pub dedications: HashMap<FleetId, DedicatedFleet>,
    /// Why such a fleet cannot be made or changed.
    pub dedication_faults: HashMap<FleetId, String>,
    /// For each fleet, how many Envoys it has, and the revision that all of them have reached.
    pub reach: HashMap<FleetId, (u32, Option<u64>)>,
    /// The fleets whose Service waits for their Envoys to open a port.
    pub awaiting_envoys: BTreeSet<FleetId>,
    pub stale_statuses: BTreeSet<Key>,
    pub stale_workloads: BTreeSet<FleetId>,
}

impl Store {
    pub fn put(&mut self, key: &Key, mut live: Live) {
        if let Some(old) = self.objects.remove(key).filter(|old| old.uid == live.uid) {
            live.live_from = old.live_from;
            // We have since written a status, whose own event is still to come.
            if old.version > live.version {
                (live.version, live.status) = (old.version, old.status);
            }
            if old.generation != live.generation {
                self.mark_workload(key);
            }
        } else {
            self.mark_workload(key);
        }
        self.objects.insert(key.clone(), live);
        self.classes.extend((key.kind == Kind::GatewayClass).then(|| key.clone()));
        self.fleets_and_domains.extend(key.kind.shapes_fleets().then(|| key.clone()));
        if key.kind.has_status() {
            self.stale_statuses.insert(key.clone());
        }
    }

    /// An EnvoyFleet wins over a Gateway of the same name.
    pub fn fleet_key(&self, id: &FleetId) -> Key {
        let key = Key { kind: Kind::EnvoyFleet, name: id.0.clone() };
        if self.objects.contains_key(&key) { key } else { Key { kind: Kind::Gateway, ..key } }
    }

    /// A Gateway's workload follows from its class, its settings and its ListenerSets too.
    fn note_gateways(&mut self, engine: &Engine) {
        let gateways = engine.fleets().filter(|view| view.fleet.scope.is_gateway);
        let shapes = gateways.map(|view| (view.id.clone(), xxh3_128(format!("{:?}", view.fleet.spec).as_bytes())));
        let older = std::mem::replace(&mut self.gateway_shapes, shapes.collect());
        let changed =
            older.keys().chain(self.gateway_shapes.keys()).filter(|id| older.get(id) != self.gateway_shapes.get(id));
        self.stale_workloads.extend(changed.cloned());
        self.stale_statuses.extend(self.classes.iter().cloned());
    }

    fn mark_workload(&mut self, key: &Key) {
        self.stale_workloads.extend(key.kind.is_fleet().then(|| FleetId(key.name.clone())));
    }

    pub fn remove(&mut self, key: &Key) {
        self.objects.remove(key);
        self.fleets_and_domains.remove(key);
        self.classes.remove(key);
        self.stale_statuses.remove(key);
        let id = FleetId(key.name.clone());
        if key.kind.is_fleet() && !self.objects.contains_key(&self.fleet_key(&id)) {
            self.stale_workloads.remove(&id);
            self.awaiting_envoys.remove(&id);
            self.built.remove(&id);
        }
    }

    /// Their statuses show each other's addresses and certificates.
    pub fn mark_fleets_and_domains(&mut self) {
        self.stale_statuses.extend(self.fleets_and_domains.iter().cloned());
    }

    fn note_dedications(&mut self, engine: &Engine) {
        let wanted = engine.domains().iter().filter_map(|domain| {
            let ((id, dedicated), key) = (domain.dedicated()?, &domain.form.rank.key);
            let live = self.objects.get(key).filter(|live| !live.is_deleting)?;
            Some((
                id.clone(),
                DedicatedFleet { domain: key.clone(), uid: live.uid.clone(), manifest: dedicated.manifest.clone() },
            ))
        });
        let older = std::mem::replace(&mut self.dedications, wanted.collect());
        for (id, dedication) in &self.dedications {
            let exists = self.objects.contains_key(&Key { kind: Kind::EnvoyFleet, name: id.0.clone() });
            self.stale_workloads.extend((!exists || older.get(id) != Some(dedication)).then(|| id.clone()));
        }
        let unwanted =
            engine.fleets().filter(|it| it.fleet.scope.is_dedicated && !self.dedications.contains_key(it.id));
        self.stale_workloads.extend(unwanted.map(|view| view.id.clone()));
        self.dedication_faults.retain(|id, _| self.dedications.contains_key(id));
    }

    pub fn mark_workloads(&mut self) {
        let fleets = self.fleets_and_domains.iter().filter(|key| key.kind.is_fleet());
        self.stale_workloads
            .extend(fleets.map(|key| FleetId(key.name.clone())).chain(self.dedications.keys().cloned()));
    }

    pub fn mark_all(&mut self) {
        self.mark_workloads();
        self.stale_statuses.extend(self.objects.keys().filter(|key| key.kind.has_status()).cloned());
    }

    /// True if a status may have changed.
    pub fn note(&mut self, Applied { changes, snapshots }: &Applied, engine: &Engine) -> bool {
        if changes.touches_fleets {
            self.note_dedications(engine);
            self.note_gateways(engine);
            self.mark_fleets_and_domains();
        }
        if changes.touches_fleets || !changes.parents.is_empty() {
            self.stale_statuses
                .extend(engine.policy_names().map(|name| Key { kind: Kind::BackendTlsPolicy, name: name.clone() }));
        }
        self.stale_statuses.extend(changes.parents.iter().cloned());
        let mut is_news = false;
        for (id, snapshot) in snapshots {
            let Some(snapshot) = snapshot.as_ref().map(|it| it.snapshot()) else {
                self.histories.remove(id);
                self.reach.remove(id);
                continue;
            };
            let History { versions, listeners } = self.histories.entry(id.clone()).or_default();
            let of_listeners = snapshot[ResourceType::Listener].version();
            *listeners =
                listeners.filter(|(known, _)| *known == of_listeners).or(Some((of_listeners, snapshot.revision)));
            if versions.back().is_none_or(|(last, _)| *last != snapshot.routing_version()) {
                versions.push_back((snapshot.routing_version(), snapshot.revision));
                versions.drain(..versions.len().saturating_sub(REMEMBERED_VERSIONS));
                is_news = true;
            }
        }
        for key in changes.verdicts.iter().filter(|key| key.kind.has_status()) {
            is_news = true;
            let (Some(live), Some(verdict)) = (self.objects.get_mut(key), engine.verdict(key)) else { continue };
            live.live_from = verdict.fleet.as_ref().and_then(|id| self.histories.get(id)?.latest()).unwrap_or(u64::MAX);
            self.stale_statuses.insert(key.clone());
        }
        is_news || !self.stale_statuses.is_empty()
    }
}
