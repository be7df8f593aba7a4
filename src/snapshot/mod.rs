//! A snapshot has all that one fleet's Envoys should hold. It is immutable, encoded once, and shared by every stream.
//! `render` makes snapshots and `xds` sends them, and this folder is all that the two have in common.

mod node;
mod resource;
mod set;

use std::{fmt, ops::Index, sync::Arc, time::Duration};

pub use self::{node::*, resource::*, set::*};

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    sets: [ResourceSet; ResourceType::ALL.len()],
    /// A request that was routed by this snapshot may need its clusters for this long.
    pub retry_window: Duration,
    pub reviver: Option<Arc<dyn ResourceReviver>>,
    pub inliner: Option<Arc<dyn TableInliner>>,
    /// A snapshot that is adapted to one Envoy has the routing version of its original here, so that every Envoy counts
    /// as being in sync.
    pub original_version: Option<Version>,
    /// A site's Envoy reports the number of connections of its current tunnel in the gauge of this name.
    pub tunnel_gauge: Option<Arc<str>>,
}

impl Snapshot {
    pub fn set_mut(&mut self, kind: ResourceType) -> &mut ResourceSet {
        &mut self.sets[kind as usize]
    }

    /// Returns the version of everything except the endpoints, which change too often for anyone to wait on.
    pub fn routing_version(&self) -> Version {
        self.original_version.unwrap_or_else(|| self.version().without(self[ResourceType::Endpoints].version()))
    }

    pub fn version(&self) -> Version {
        self.sets.iter().fold(Version::default(), |sum, set| sum.with(set.version()))
    }
}

impl Index<ResourceType> for Snapshot {
    type Output = ResourceSet;

    fn index(&self, kind: ResourceType) -> &ResourceSet {
        &self.sets[kind as usize]
    }
}

/// One version of a fleet's configuration, which can be rendered for any of its Envoys.
pub trait FleetSnapshots: Send + Sync {
    /// Returns the snapshot for one Envoy. All snapshots of one version have the same routing version.
    fn for_node(&self, node: &NodeMetadata) -> Arc<Snapshot>;
}

/// Rebuilds the resources that a reconnecting Envoy still holds, and that no snapshot has any more.
pub trait ResourceReviver: fmt::Debug + Send + Sync {
    /// If `has_limits` is false, the cluster comes from a release that set no limits on connections.
    fn cluster(&self, name: &str, uses_eds: bool, has_limits: bool) -> Option<Resource>;

    /// Returns the scope that leads to the route table of this name.
    fn scope(&self, table: &str) -> Option<Resource>;
}

/// Renders a host's route table with a copy of the routes that it otherwise leaves to the wildcard table. A route can
/// then move between the two tables without a moment in which neither has it.
pub trait TableInliner: fmt::Debug + Send + Sync {
    /// Returns `None` for a table that leaves nothing to the wildcard table.
    fn inlined(&self, table: &str) -> Option<Resource>;
}
