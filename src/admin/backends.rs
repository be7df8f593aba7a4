//! Finds the backends of each route, and the state of their endpoints.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use crate::{
    inspect::proto::{BackendHealth, count},
    ir::{self, BackendSetting, Discovery, NetworkFilter, Source, Upstream},
    snapshot::ClusterStat,
    xds::Connection,
};

/// A backend as users name it, with the name of its cluster.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Backend {
    pub address: String,
    pub cluster: String,
}

/// This maps each route of one fleet, named as in its access log, to its backends.
pub type Backends = BTreeMap<String, BTreeSet<Backend>>;

pub fn backends(fleet: &ir::Fleet) -> Arc<Backends> {
    let chains = fleet.listeners.iter().flat_map(|it| &it.filter_chains);
    let of_tls =
        chains.filter_map(|it| if let NetworkFilter::TcpProxy(route) = &it.filter { Some(route) } else { None });
    let of_layer_4 = of_tls.chain(fleet.layer_4_listeners.iter().filter_map(|it| it.route.as_ref()));

    let mut upstreams = BTreeMap::<_, BTreeSet<&Upstream>>::new();
    let id = |source: &Source| (source.kind, source.name.clone());
    fleet.rules().for_each(|rule| upstreams.entry(id(&rule.source)).or_default().extend(rule.destinations()));
    for route in of_layer_4 {
        upstreams.entry(id(&route.source)).or_default().extend(route.clusters.iter().flat_map(|it| &it.upstream));
    }
    let backend = |it: &Upstream| Backend { address: it.backend.to_string(), cluster: it.cluster_name() };
    let named = upstreams
        .into_iter()
        .map(|((kind, name), all)| (format!("{kind}/{name}"), all.into_iter().map(backend).collect()));
    Arc::new(named.collect())
}

/// Returns the backend that a cluster leads to. A tunnel's cluster, or one that is gone, is shown by its own name.
pub fn address_of(fleet: Option<&ir::Fleet>, cluster: &str) -> String {
    let known = fleet.and_then(|it| it.clusters.get(cluster)).filter(|it| it.upstream.site().is_none());
    known.map_or_else(|| cluster.to_owned(), |it| it.upstream.backend.to_string())
}

/// Returns the state of the endpoints, and whether the Envoys have left out a part of it.
pub fn health(backend: &Backend, fleet: &ir::Fleet, envoys: &[&Connection]) -> (BackendHealth, bool) {
    let mut health = BackendHealth { address: backend.address.clone(), ..Default::default() };
    let Some(cluster) = fleet.clusters.get(backend.cluster.as_str()).filter(|it| it.upstream.site().is_none()) else {
        return (health, false);
    };
    health.ready = match &cluster.discovery {
        Discovery::Endpoints(addresses) => Some(count(addresses.len())),
        Discovery::Fixed(_) => Some(1),
        Discovery::Dns(..) => None,
    };
    let stat = |envoy: &&Connection, stat| envoy.cluster_stat(&backend.cluster, stat);
    let is_checked = cluster.settings().any(|it| matches!(it, BackendSetting::HealthCheck(_)));
    let detects_outliers = cluster.settings().any(|it| matches!(it, BackendSetting::OutlierDetection(_)));
    if is_checked {
        let checking = envoys.iter().filter(|it| stat(it, ClusterStat::Checks) > Some(0));
        let healthy = checking.filter_map(|it| stat(it, ClusterStat::Healthy)).min();
        health.unhealthy = health.ready.zip(healthy).map(|(ready, healthy)| ready.saturating_sub(healthy));
        // An ejected endpoint may or may not be among the healthy ones, so the two counts must not be compared. And a
        // DNS name whose endpoints are all unhealthy still gets requests.
        health.ready = health.ready.or(healthy.filter(|count| *count > 0 && !detects_outliers));
    }
    if detects_outliers {
        health.ejected = envoys.iter().filter_map(|it| stat(it, ClusterStat::Ejected)).max();
    }
    (health, (is_checked || detects_outliers) && envoys.iter().any(|it| it.withholds_stats()))
}
