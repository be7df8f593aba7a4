//! Tracks which Envoys are connected, and what each has accepted or rejected.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use dashmap::DashMap;
use envoy_types::pb::envoy::config::core::v3::{Node, node::UserAgentVersionType};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::{Protocol, session::Report};
use crate::{
    common::{TunnelRole, metrics::Timings, text::printable},
    identity::Principal,
    rollout::Traffic,
    snapshot::{Capabilities, ClusterStat, ResourceType, is_older_envoy},
    traffic::{Recent, Tails},
};

/// The status reason for a route that a connected Envoy is too old to serve.
pub const ENVOY_TOO_OLD: &str = "EnvoyTooOld";

pub(super) const MAX_NODE_CHARS: usize = 320;
/// How long a report of gauges stays valid. Envoy sends one every 5 s.
const GAUGES_TTL: Duration = Duration::from_secs(16);

type Gauges = BTreeMap<String, u32>;

/// A connected Envoy. The strings are the client's own claims, made safe to print.
#[derive(Clone, Debug)]
pub struct Connection {
    pub node: String,
    pub fleet: String,
    pub envoy_version: String,
    pub address: SocketAddr,
    pub authentication: &'static str,
    pub protocol: Protocol,
    /// The Envoy's bootstrap lets it send its access log to fleetgate.
    pub can_report: bool,
    /// The end of a tunnel that the Envoy's bootstrap was generated for.
    pub tunnel_role: Option<TunnelRole>,
    /// The time of the Envoy's last report, and the stats that were above zero in it.
    gauges: Option<(Instant, Arc<Gauges>)>,
    pub since: Timestamp,
    pub report: Report,
}

impl Connection {
    /// Returns a resource type that the Envoy currently rejects, with its error message.
    pub fn rejection(&self) -> Option<(ResourceType, &str)> {
        let mut progress = ResourceType::ALL.into_iter().zip(&self.report.progress);
        progress.find_map(|(kind, progress)| Some((kind, &*progress.as_ref()?.rejected.as_ref()?.1)))
    }

    /// Tells whether this Envoy is so old that routes with `jwt` or `oauth2` answer 500 on it.
    pub fn is_older_envoy(&self) -> bool {
        is_older_envoy(&self.envoy_version)
    }

    /// Returns the status message for a route that this Envoy is too old to serve.
    pub fn why_too_old(&self) -> String {
        format!(
            "`jwt`, `oauth2`, `via` and the guards of a RoutePolicy need Envoy 1.40, so their requests fail on Envoy {}, \
             which runs {}; upgrade the fleet's Envoys",
            self.node, self.envoy_version
        )
    }

    /// Tells whether the gauge is above zero. Returns `None` if the Envoy has not reported recently.
    pub fn is_above_zero(&self, gauge: &str) -> Option<bool> {
        Some(self.recent_gauges()?.contains_key(gauge))
    }

    /// Returns `None` if the Envoy has not reported recently.
    pub fn cluster_stat(&self, cluster: &str, stat: ClusterStat) -> Option<u32> {
        // Envoy replaces the colons in a stat's name.
        let name = format!("cluster.{}.{}", cluster.replace(':', "_"), stat.name());
        Some(self.recent_gauges()?.get(&name).copied().unwrap_or(0))
    }

    /// Tells whether the Envoy has been connected for long enough to have reported its stats, and has not.
    pub fn withholds_stats(&self) -> bool {
        self.recent_gauges().is_none() && self.since.duration_until(Timestamp::now()).unsigned_abs() > GAUGES_TTL
    }

    fn recent_gauges(&self) -> Option<&Gauges> {
        self.gauges.as_ref().filter(|(at, _)| at.elapsed() < GAUGES_TTL).map(|(_, gauges)| &**gauges)
    }

    pub(super) fn new(node: &Node, principal: &Principal, protocol: Protocol, tunnel_role: Option<TunnelRole>) -> Self {
        let envoy_version = match &node.user_agent_version_type {
            Some(UserAgentVersionType::UserAgentVersion(version)) => printable(version, MAX_NODE_CHARS),
            Some(UserAgentVersionType::UserAgentBuildVersion(build)) => build
                .version
                .map(|it| format!("{}.{}.{}", it.major_number, it.minor_number, it.patch))
                .unwrap_or_default(),
            None => String::new(),
        };
        Self {
            node: printable(&node.id, MAX_NODE_CHARS),
            fleet: printable(&node.cluster, MAX_NODE_CHARS),
            envoy_version,
            address: principal.peer(),
            can_report: Capabilities::of(node, "").has_guard_bootstrap,
            authentication: principal.method(),
            protocol,
            tunnel_role,
            gauges: None,
            since: Timestamp::now(),
            report: Report::default(),
        }
    }
}

/// Maps a fleet and a node id to the requests that the Envoy has logged.
pub type LoggedTraffic = BTreeMap<(String, String), Traffic>;

type PerType = [AtomicU64; ResourceType::ALL.len()];

#[derive(Default)]
pub struct Registry {
    connections: DashMap<u64, Connection>,
    changes: watch::Sender<()>,
    streams_opened: AtomicU64,
    traffic: Mutex<LoggedTraffic>,
    pub recent: Mutex<Recent>,
    pub tails: Tails,
    /// This set leads from the address of a report to the ids of its connection's streams.
    by_address: Mutex<BTreeSet<(SocketAddr, u64)>>,
    responses: PerType,
    nacks: PerType,
    pub ack_times: Timings,
}

impl Registry {
    pub(super) fn register(self: &Arc<Self>, connection: Connection) -> Registration {
        let id = self.streams_opened.fetch_add(1, Relaxed);
        self.by_address.lock().insert((connection.address, id));
        self.connections.insert(id, connection);
        self.changes.send_replace(());
        Registration { registry: self.clone(), id }
    }

    pub(super) fn record_gauges(&self, peer: SocketAddr, above_zero: Gauges) {
        let (above_zero, ids) =
            (Arc::new(above_zero), Vec::from_iter(self.by_address.lock().range((peer, 0)..=(peer, u64::MAX)).copied()));
        for mut connection in ids.iter().filter_map(|(_, id)| self.connections.get_mut(id)) {
            let older = connection.gauges.replace((Instant::now(), above_zero.clone()));
            let is_news =
                older.is_none_or(|(at, older)| !older.keys().eq(above_zero.keys()) || at.elapsed() >= GAUGES_TTL);
            // The status shows only the gauges of a site.
            if is_news && connection.tunnel_role == Some(TunnelRole::Site) {
                self.changes.send_replace(());
            }
        }
    }

    pub(super) fn add_traffic(&self, envoy: &(String, String), add: impl FnOnce(&mut Traffic)) {
        add(self.traffic.lock().entry(envoy.clone()).or_default());
    }

    /// Returns the requests that have been logged since the last call.
    pub fn take_traffic(&self) -> LoggedTraffic {
        std::mem::take(&mut self.traffic.lock())
    }

    /// Returns a receiver that is notified whenever an Envoy connects, disconnects or makes progress.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// Returns all connections, ordered by fleet, node and time of connecting.
    pub fn connections(&self) -> Vec<Connection> {
        let mut all: Vec<_> = self.connections.iter().map(|entry| entry.value().clone()).collect();
        all.sort_by(|a, b| (&a.fleet, &a.node, a.since).cmp(&(&b.fleet, &b.node, b.since)));
        all
    }

    pub fn responses(&self, kind: ResourceType) -> u64 {
        self.responses[kind as usize].load(Relaxed)
    }

    pub fn nacks(&self, kind: ResourceType) -> u64 {
        self.nacks[kind as usize].load(Relaxed)
    }
}

/// A stream's entry in the registry. Dropping it removes the entry.
pub(super) struct Registration {
    registry: Arc<Registry>,
    id: u64,
}

impl Registration {
    pub fn update(&self, report: Report) {
        if let Some(mut connection) = self.registry.connections.get_mut(&self.id) {
            connection.report = report;
        }
        self.registry.changes.send_replace(());
    }

    pub fn forget_gauges(&self) {
        self.registry.connections.get_mut(&self.id).into_iter().for_each(|mut connection| connection.gauges = None);
    }

    pub fn count_response(&self, kind: ResourceType) {
        self.registry.responses[kind as usize].fetch_add(1, Relaxed);
    }

    pub fn time_ack(&self, time: Duration) {
        self.registry.ack_times.observe(time);
    }

    pub fn count_nack(&self, kind: ResourceType) {
        self.registry.nacks[kind as usize].fetch_add(1, Relaxed);
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        if let Some((id, connection)) = self.registry.connections.remove(&self.id) {
            self.registry.by_address.lock().remove(&(connection.address, id));
        }
        self.registry.changes.send_replace(());
    }
}
