//! All that one fleet's Envoys should hold. Immutable, encoded once and shared by every stream.

use std::{
    fmt,
    ops::Index,
    sync::{Arc, OnceLock},
    time::Duration,
};

use bytes::Bytes;
use imbl::{OrdMap, ordmap::DiffItem};
use ring::digest::{SHA256, digest};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128, xxh3_128_with_seed};

use crate::model::{Connections, IpFamily, TunnelEnd};

pub type ResourceName = Arc<str>;

/// With scopes, the table that serves the hosts which have no scope of their own. A Gateway has one for each port,
/// whose name starts with this.
pub const WILDCARD_TABLE: &str = "wildcard_hosts";

/// In the order in which a change is sent: what is referred to comes before what refers to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ResourceType {
    Cluster,
    Endpoints,
    Secret,
    Listener,
    Routes,
    Scopes,
}

impl ResourceType {
    pub const ALL: [Self; 6] =
        [Self::Cluster, Self::Endpoints, Self::Secret, Self::Listener, Self::Routes, Self::Scopes];

    pub fn url(self) -> &'static str {
        match self {
            Self::Cluster => "type.googleapis.com/envoy.config.cluster.v3.Cluster",
            Self::Endpoints => "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment",
            Self::Secret => "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.Secret",
            Self::Listener => "type.googleapis.com/envoy.config.listener.v3.Listener",
            Self::Routes => "type.googleapis.com/envoy.config.route.v3.RouteConfiguration",
            Self::Scopes => "type.googleapis.com/envoy.config.route.v3.ScopedRouteConfiguration",
        }
    }

    /// Whether clients ask for all of this type, rather than for names that they found elsewhere.
    pub fn is_listed_whole(self) -> bool {
        !matches!(self, Self::Endpoints | Self::Secret | Self::Routes)
    }

    pub fn from_url(url: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.url() == url)
    }

    pub fn service(self) -> &'static str {
        match self {
            Self::Cluster => "CDS",
            Self::Endpoints => "EDS",
            Self::Secret => "SDS",
            Self::Listener => "LDS",
            Self::Routes => "RDS",
            Self::Scopes => "SRDS",
        }
    }
}

/// A hash of content, so equal on every replica and after every restart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(u128);

impl Version {
    pub fn parse(text: &str) -> Option<Self> {
        u128::from_str_radix(text, 16).ok().map(Self)
    }

    /// The version of a set. A sum ignores order, and a member is taken out as cheaply as put in.
    pub fn with(self, member: Self) -> Self {
        Self(self.0.wrapping_add(member.0))
    }

    fn without(self, member: Self) -> Self {
        Self(self.0.wrapping_sub(member.0))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

/// One encoded Envoy resource: `head`, and then `bytes`.
#[derive(Clone)]
pub struct Resource {
    pub version: Version,
    /// A part that thousands of resources have in common.
    pub head: &'static [u8],
    pub bytes: Bytes,
}

impl Resource {
    pub fn with_head(head: &'static [u8], bytes: Vec<u8>) -> Self {
        let version = Version(xxh3_128_with_seed(&bytes, xxh3_64(head)));
        Self { version, head, bytes: bytes.into_boxed_slice().into() }
    }

    /// Versions are shown, and a fast hash can be worked backwards.
    pub fn of_secret(bytes: Vec<u8>) -> Self {
        let hash = digest(&SHA256, &bytes);
        let version = Version(hash.as_ref().first_chunk().copied().map_or(0, u128::from_be_bytes));
        Self { version, ..bytes.into() }
    }

    pub fn whole(&self) -> Vec<u8> {
        [self.head, &self.bytes].concat()
    }
}

impl From<Vec<u8>> for Resource {
    fn from(bytes: Vec<u8>) -> Self {
        Self { version: Version(xxh3_128(&bytes)), head: &[], bytes: bytes.into_boxed_slice().into() }
    }
}

/// Without the content, which may be a secret.
impl fmt::Debug for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.version)
    }
}

impl PartialEq for Resource {
    fn eq(&self, other: &Self) -> bool {
        self.version == other.version
    }
}

/// The resources of one type. A copy shares all that it does not change.
#[derive(Clone, Debug, Default)]
pub struct ResourceSet {
    members: OrdMap<ResourceName, Resource>,
    version: Version,
}

pub enum Change<'a> {
    Added(&'a ResourceName, &'a Resource),
    Updated(&'a ResourceName),
    Removed(&'a ResourceName, &'a Resource),
}

impl ResourceSet {
    pub fn version(&self) -> Version {
        self.version
    }

    pub fn len(&self) -> usize {
        self.members.len()
    }

    pub fn get(&self, name: &str) -> Option<(&ResourceName, &Resource)> {
        self.members.get_key_value(name)
    }

    pub fn contains(&self, name: &str) -> bool {
        self.members.contains_key(name)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&ResourceName, &Resource)> {
        self.members.iter()
    }

    pub fn wildcard_tables(&self) -> impl Iterator<Item = (&ResourceName, &Resource)> {
        self.members
            .range(ResourceName::from(WILDCARD_TABLE)..)
            .take_while(|(name, _)| name.starts_with(WILDCARD_TABLE))
    }

    pub fn put(&mut self, name: &str, resource: Resource) {
        let (name, old_version) = match self.get(name) {
            Some((_, old)) if *old == resource => return,
            Some((name, old)) => (name.clone(), old.version),
            None => (name.into(), Version::default()),
        };
        self.version = self.version.without(old_version).with(resource.version);
        self.members.insert(name, resource);
    }

    pub fn set(&mut self, name: &str, resource: Option<Resource>) {
        match resource {
            Some(resource) => self.put(name, resource),
            None => self.remove(name),
        }
    }

    /// Swaps a member's content and keeps its version.
    pub fn substitute(&mut self, name: &str, bytes: Vec<u8>) {
        if let Some(member) = self.members.get_mut(name) {
            (member.head, member.bytes) = (&[], bytes.into());
        }
    }

    fn remove(&mut self, name: &str) {
        if let Some((_, old)) = self.get(name) {
            self.version = self.version.without(old.version);
            self.members.remove(name);
        }
    }

    /// Costs what changed, not the size of the set, if `newer` descends from this one.
    pub fn changes_to<'a>(&'a self, newer: &'a Self) -> impl Iterator<Item = Change<'a>> {
        self.members.diff(&newer.members).map(|item| match item {
            DiffItem::Add(name, resource) => Change::Added(name, resource),
            DiffItem::Update { new: (name, _), .. } => Change::Updated(name),
            DiffItem::Remove(name, resource) => Change::Removed(name, resource),
        })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    sets: [ResourceSet; ResourceType::ALL.len()],
    /// How long a request routed by this snapshot may still need its clusters.
    pub retry_window: Duration,
    /// Whether some route needs a filter that older Envoys reject in a route.
    pub needs_recent_envoy: bool,
    /// What such Envoys get instead, made when the first of them asks.
    pub for_older_envoys: OnceLock<Arc<Snapshot>>,
    /// The listeners for each `Compatibility`, made when the first such Envoy asks. Later snapshots share them.
    pub adapted_listeners: Arc<[OnceLock<ResourceSet>; 7]>,
    /// What its clusters were rendered with.
    pub ip_family: IpFamily,
    /// Its clusters were rendered with these settings too.
    pub connections: Connections,
    /// What the resources of its tunnels were rendered from. Each stream renders them again for its own Envoy.
    pub tunnel: Option<Arc<TunnelEnd>>,
    /// Grows with each change. It has a meaning only within this process.
    pub revision: u64,
}

impl Snapshot {
    pub fn set_mut(&mut self, kind: ResourceType) -> &mut ResourceSet {
        if kind == ResourceType::Listener {
            self.adapted_listeners = Arc::default();
        }
        &mut self.sets[kind as usize]
    }

    /// The version of all but the endpoints, which change too often for anyone to wait on.
    pub fn routing_version(&self) -> Version {
        self.version().without(self[ResourceType::Endpoints].version)
    }

    pub fn version(&self) -> Version {
        self.sets.iter().fold(Version::default(), |sum, set| sum.with(set.version))
    }
}

impl Index<ResourceType> for Snapshot {
    type Output = ResourceSet;

    fn index(&self, kind: ResourceType) -> &ResourceSet {
        &self.sets[kind as usize]
    }
}
