//! The facts that an Envoy reports about itself when it connects. Its version and its bootstrap decide which resources
//! it can accept.

use envoy_types::pb::{envoy::config::core::v3::Node, google::protobuf::value::Kind};

use crate::common::TunnelRole;

/// A bootstrap sets this key of its node metadata to ask for TCP keepalive on the listeners.
pub const KEEPALIVE_KEY: &str = "fleetgate.dev/keepalive";
/// A bootstrap sets this key if its stats filter drops each cluster's counts of response statuses.
pub const FEW_STATS_KEY: &str = "fleetgate.dev/few-stats";
/// A bootstrap sets this key if it allows internal listeners, and has a cluster for the validator even without a sidecar.
pub const GUARDS_KEY: &str = "fleetgate.dev/guards";
/// A bootstrap sets this key if its validator can take the schemas of an API apart from the rules of an operation.
pub const SCHEMAS_KEY: &str = "fleetgate.dev/shared-schemas";
pub const TUNNEL_ROLE_KEY: &str = "fleetgate.dev/tunnel";
pub const IDENTITY_DIRECTORY_KEY: &str = "fleetgate.dev/identity";

const MAX_DIRECTORY_LEN: usize = 4096;
const RECENT_ENVOY_MINOR: u32 = 40;

#[derive(Clone, Debug)]
pub struct NodeMetadata {
    pub id: String,
    pub capabilities: Capabilities,
    /// An Envoy that connects in plaintext gets no keys.
    pub may_have_keys: bool,
    pub tunnel: Option<TunnelNode>,
    /// The zone is empty if the Envoy names none.
    pub zone: String,
    pub scopes: ScopeSupport,
}

/// Decides which layout an Envoy gets from a fleet that has no `routeTables`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScopeSupport {
    /// An Envoy before 1.40 cannot switch to scoped routes while it runs, and the state-of-the-world protocol sends every
    /// scope at each change.
    Unsuited,
    Suited,
    /// The Envoy keeps its scoped routes however few hosts are left, because each change of layout drains its connections.
    InUse,
}

/// The properties of an Envoy that its listeners and routes depend on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Capabilities {
    /// The Envoy is 1.40 or later.
    pub is_recent: bool,
    /// Envoy replaces a socket whose options change, and so resets the connections in its backlog. An Envoy that has
    /// not asked for keepalive may have sockets from a release that set none, and so gets none.
    pub wants_keepalive: bool,
    pub drops_status_stats: bool,
    /// The bootstrap has [`GUARDS_KEY`].
    pub has_guard_bootstrap: bool,
    /// The bootstrap has [`SCHEMAS_KEY`], and the Envoy is recent.
    pub shares_schemas: bool,
}

impl Capabilities {
    /// These are the capabilities of a recent Envoy with the bootstrap that this release writes.
    pub const ALL: Self = Self {
        is_recent: true,
        wants_keepalive: true,
        drops_status_stats: true,
        has_guard_bootstrap: true,
        shares_schemas: true,
    };
    /// These are the capabilities of the oldest supported Envoy with a hand-written bootstrap.
    pub const NONE: Self = Self {
        is_recent: false,
        wants_keepalive: false,
        drops_status_stats: false,
        has_guard_bootstrap: false,
        shares_schemas: false,
    };
}

/// The tunnel settings in an Envoy's bootstrap.
#[derive(Clone, Debug)]
pub struct TunnelNode {
    pub role: TunnelRole,
    /// The files of the Envoy's identity are in this directory.
    pub directory: String,
    /// This number must differ between any two Envoys, or a hub would use only one of them.
    pub instance: u64,
}

impl Capabilities {
    pub fn of(node: &Node, envoy_version: &str) -> Self {
        let has = |key| value(node, key) == Some(&Kind::BoolValue(true));
        Self {
            is_recent: !is_older_envoy(envoy_version),
            wants_keepalive: has(KEEPALIVE_KEY),
            drops_status_stats: has(FEW_STATS_KEY),
            has_guard_bootstrap: has(GUARDS_KEY),
            shares_schemas: has(SCHEMAS_KEY) && !is_older_envoy(envoy_version),
        }
    }
}

impl TunnelNode {
    pub fn of(node: &Node, instance: u64) -> Option<Self> {
        let text = |key| match value(node, key)? {
            Kind::StringValue(text) if text.len() <= MAX_DIRECTORY_LEN => Some(text.as_str()),
            _ => None,
        };
        let role =
            [TunnelRole::Hub, TunnelRole::Site].into_iter().find(|it| text(TUNNEL_ROLE_KEY) == Some(it.as_str()))?;
        Some(Self { role, directory: text(IDENTITY_DIRECTORY_KEY)?.to_owned(), instance })
    }
}

/// A client that states no version counts as recent.
pub fn is_older_envoy(version: &str) -> bool {
    let minor = version.strip_prefix("1.").and_then(|rest| rest.split('.').next()?.parse::<u32>().ok());
    minor.is_some_and(|minor| minor < RECENT_ENVOY_MINOR)
}

fn value<'a>(node: &'a Node, key: &str) -> Option<&'a Kind> {
    node.metadata.as_ref()?.fields.get(key)?.kind.as_ref()
}

/// The stats by which an Envoy tells of a cluster's endpoints. Only a cluster with a health check or with outlier
/// detection has them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ClusterStat {
    /// Envoy omits a gauge that has always been 0, so this counter tells that it checks the cluster at all.
    Checks,
    Healthy,
    Ejected,
}

impl ClusterStat {
    pub const ALL: [Self; 3] = [Self::Checks, Self::Healthy, Self::Ejected];

    pub fn name(self) -> &'static str {
        match self {
            Self::Checks => "health_check.attempt",
            Self::Healthy => "health_check.healthy",
            Self::Ejected => "outlier_detection.ejections_active",
        }
    }
}
