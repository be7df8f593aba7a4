//! Caches the Kubernetes metadata and statuses that the engine does not keep, and queues the leader's pending work.

use std::collections::{BTreeSet, HashMap, VecDeque};

use xxhash_rust::xxh3::xxh3_128;

use super::{
    decode::PartialObject,
    workload::{DedicatedFleet, WorkloadStatus},
};
use crate::{
    api::{Key, Kind},
    common::FleetId,
    control::Applied,
    engine::Engine,
    snapshot::{ResourceType, Version},
};

/// Each fleet's history holds this many versions. An Envoy on an older version is assumed to be at its last known
/// revision.
const REMEMBERED_VERSIONS: usize = 1024;

pub struct CachedObject {
    pub uid: String,
    pub generation: i64,
    /// This field is the latest resource version that the watch has delivered.
    pub seen_version: u128,
    /// `status` comes from this resource version, which is newer than `seen_version` just after a status write.
    pub version: u128,
    pub is_deleting: bool,
    pub finalizers: Vec<String>,
    /// The status is kept as JSON text.
    pub status: Box<str>,
    /// This field is the first revision of the object's fleet that includes the object's current spec.
    pub first_revision: u64,
    /// This hashes the findings that Events have reported, for a kind whose status cannot hold them.
    pub reported: u64,
}

impl From<PartialObject<'_>> for CachedObject {
    fn from(PartialObject { metadata, status }: PartialObject) -> Self {
        Self {
            seen_version: metadata.version(),
            version: metadata.version(),
            generation: metadata.generation,
            is_deleting: metadata.deletion_timestamp.is_some(),
            uid: metadata.uid,
            finalizers: metadata.finalizers,
            status: status.map_or("{}", |status| status.get()).into(),
            first_revision: 0,
            reported: 0,
        }
    }
}

/// A fleet's recent routing versions. A version means the same on every replica, and the local revisions put the
/// versions in order.
#[derive(Default)]
pub struct History {
    versions: VecDeque<(Version, u64)>,
    /// During a rollout, the Envoys of a fleet have several versions, which share one revision.
    current: Vec<Version>,
    /// This field holds the version of the fleet's listeners, and the first revision that had that version.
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

/// The cached objects and the leader's work queues. Updates never wait for the leader: on a follower, `stale_statuses`
/// and `stale_workloads` are not drained, but their size is bounded.
#[derive(Default)]
pub struct Store {
    pub objects: HashMap<Key, CachedObject>,
    pub fleets_and_domains: BTreeSet<Key>,
    classes: BTreeSet<Key>,
    /// This number grows with each change of any fleet's versions.
    revision: u64,
    gateway_spec_hashes: HashMap<FleetId, u128>,
    pub histories: HashMap<FleetId, History>,
    pub workloads: HashMap<FleetId, WorkloadStatus>,
    /// This map holds the dedicated fleets that CustomDomains ask for.
    pub dedicated_fleets: HashMap<FleetId, DedicatedFleet>,
    /// This map holds the reason why a dedicated fleet cannot be created or updated.
    pub dedicated_fleet_errors: HashMap<FleetId, String>,
    /// This map holds each fleet's number of connected Envoys, and the revision that all of them have reached.
    pub envoy_progress: HashMap<FleetId, (u32, Option<u64>)>,
    /// The Services of these fleets are not updated until their Envoys listen on a new port.
    pub awaiting_envoys: BTreeSet<FleetId>,
    pub stale_statuses: BTreeSet<Key>,
    pub stale_workloads: BTreeSet<FleetId>,
}

impl Store {
    /// Tells whether an object that may own a fleet has been created again, or is being deleted. Its content need not show that.
    pub fn put(&mut self, key: &Key, mut cached: CachedObject) -> bool {
        let is_same =
            self.objects.get(key).is_some_and(|old| (&old.uid, old.is_deleting) == (&cached.uid, cached.is_deleting));
        if let Some(old) = self.objects.remove(key).filter(|old| old.uid == cached.uid) {
            (cached.first_revision, cached.reported) = (old.first_revision, old.reported);
            // The cached status is newer than this event, because the watch has not delivered the latest status write
            // yet.
            if old.version > cached.version {
                (cached.version, cached.status) = (old.version, old.status);
            }
            if old.generation != cached.generation {
                self.mark_workload(key);
            }
        } else {
            self.mark_workload(key);
        }
        self.objects.insert(key.clone(), cached);
        self.classes.extend((key.kind == Kind::GatewayClass).then(|| key.clone()));
        self.fleets_and_domains.extend(key.kind.affects_assignment().then(|| key.clone()));
        if key.kind.has_status() {
            self.stale_statuses.insert(key.clone());
        }
        key.kind.affects_assignment() && !is_same
    }

    /// Returns the key of the object that defines a fleet. An EnvoyFleet takes precedence over a Gateway of the same
    /// name.
    pub fn fleet_key(&self, id: &FleetId) -> Key {
        let key = Key { kind: Kind::EnvoyFleet, name: id.0.clone() };
        if self.objects.contains_key(&key) { key } else { Key { kind: Kind::Gateway, ..key } }
    }

    /// Queues each Gateway whose effective spec changed, because its workload also depends on its GatewayClass, its
    /// settings and its ListenerSets.
    fn update_gateways(&mut self, engine: &Engine) {
        let gateways = engine.fleets().filter(|view| view.fleet.scope.is_gateway);
        let hashes = gateways.map(|view| (view.id.clone(), xxh3_128(format!("{:?}", view.fleet.spec).as_bytes())));
        let older = std::mem::replace(&mut self.gateway_spec_hashes, hashes.collect());
        let changed = older
            .keys()
            .chain(self.gateway_spec_hashes.keys())
            .filter(|id| older.get(id) != self.gateway_spec_hashes.get(id));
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
            self.workloads.remove(&id);
        }
    }

    /// Queues the statuses of all fleets and domains, because they show each other's addresses and certificates.
    pub fn mark_fleets_and_domains(&mut self) {
        self.stale_statuses.extend(self.fleets_and_domains.iter().cloned());
    }

    fn update_dedicated_fleets(&mut self, engine: &Engine) {
        let wanted = engine.domains().iter().filter_map(|domain| {
            let ((id, dedicated), key) = (domain.dedicated()?, &domain.form.rank.key);
            let cached = self.objects.get(key).filter(|cached| !cached.is_deleting)?;
            Some((
                id.clone(),
                DedicatedFleet { domain: key.clone(), uid: cached.uid.clone(), manifest: dedicated.manifest.clone() },
            ))
        });
        let older = std::mem::replace(&mut self.dedicated_fleets, wanted.collect());
        for (id, dedicated_fleet) in &self.dedicated_fleets {
            let exists = self.objects.contains_key(&Key { kind: Kind::EnvoyFleet, name: id.0.clone() });
            self.stale_workloads.extend((!exists || older.get(id) != Some(dedicated_fleet)).then(|| id.clone()));
        }
        let unwanted =
            engine.fleets().filter(|it| it.fleet.scope.is_dedicated && !self.dedicated_fleets.contains_key(it.id));
        self.stale_workloads.extend(unwanted.map(|view| view.id.clone()));
        self.dedicated_fleet_errors.retain(|id, _| self.dedicated_fleets.contains_key(id));
    }

    pub fn mark_workloads(&mut self) {
        let fleets = self.fleets_and_domains.iter().filter(|key| key.kind.is_fleet());
        self.stale_workloads
            .extend(fleets.map(|key| FleetId(key.name.clone())).chain(self.dedicated_fleets.keys().cloned()));
    }

    pub fn mark_all(&mut self) {
        self.mark_workloads();
        self.stale_statuses.extend(self.objects.keys().filter(|key| key.kind.has_status()).cloned());
    }

    /// Queues the work that an applied batch causes, and returns whether a status may have changed.
    pub fn record_applied(
        &mut self,
        Applied { changes, snapshots, staged_versions }: &Applied,
        engine: &Engine,
    ) -> bool {
        if changes.touches_fleets {
            self.update_dedicated_fleets(engine);
            self.update_gateways(engine);
            self.mark_fleets_and_domains();
        }
        if changes.touches_fleets || !changes.parents.is_empty() {
            self.stale_statuses
                .extend(engine.policy_names().map(|name| Key { kind: Kind::BackendTlsPolicy, name: name.clone() }));
        }
        self.stale_statuses.extend(changes.parents.iter().cloned());
        let mut has_changed = false;
        for (id, snapshot) in snapshots {
            let Some(snapshot) = snapshot.as_ref().map(|it| it.snapshot()) else {
                self.histories.remove(id);
                self.envoy_progress.remove(id);
                continue;
            };
            let History { versions, listeners, current } = self.histories.entry(id.clone()).or_default();
            let now: Vec<_> =
                staged_versions.get(id).into_iter().flatten().copied().chain([snapshot.routing_version()]).collect();
            if std::mem::replace(current, now.clone()) != now {
                self.revision += 1;
                versions.extend(now.into_iter().map(|version| (version, self.revision)));
                versions.drain(..versions.len().saturating_sub(REMEMBERED_VERSIONS));
                has_changed = true;
            }
            let listeners_version = snapshot[ResourceType::Listener].version();
            *listeners =
                listeners.filter(|(known, _)| *known == listeners_version).or(Some((listeners_version, self.revision)));
        }
        for key in changes.verdicts.iter().filter(|key| key.kind.has_status()) {
            has_changed = true;
            let (Some(cached), Some(verdict)) = (self.objects.get_mut(key), engine.verdict(key)) else { continue };
            cached.first_revision =
                verdict.fleet.as_ref().and_then(|id| self.histories.get(id)?.latest()).unwrap_or(u64::MAX);
            self.stale_statuses.insert(key.clone());
        }
        has_changed || !self.stale_statuses.is_empty()
    }
}
