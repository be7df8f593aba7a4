//! The TCP proxy that serves a layer 4 route.

use envoy_types::pb::envoy::{
    extensions::filters::network::tcp_proxy::v3::{
        TcpProxy,
        tcp_proxy::{ClusterSpecifier, WeightedCluster, weighted_cluster::ClusterWeight},
    },
    r#type::v3::{
        HashPolicy,
        hash_policy::{PolicySpecifier, SourceIp},
    },
};

use super::{names::cluster_name, wire::number};
use crate::ir::{Connections, TcpRoute};

/// A TCP proxy cannot avoid the endpoint that has just failed, so it gets more attempts than a request does.
const ATTEMPTS_PER_RETRY: u32 = 5;

pub fn tcp_proxy(route: &TcpRoute, connections: &Connections) -> TcpProxy {
    let clusters = route.clusters.iter().map(|it| ClusterWeight {
        name: cluster_name(it.upstream.as_ref()),
        weight: it.weight,
        metadata_match: None,
    });
    TcpProxy {
        stat_prefix: "tls".to_owned(),
        cluster_specifier: Some(ClusterSpecifier::WeightedClusters(WeightedCluster { clusters: clusters.collect() })),
        // Only a cluster with a consistent hash uses this. It is always set, so that giving a backend one drains nothing.
        hash_policy: vec![HashPolicy { policy_specifier: Some(PolicySpecifier::SourceIp(SourceIp {})) }],
        max_connect_attempts: number(1 + ATTEMPTS_PER_RETRY * connections.upstream.retries),
        ..Default::default()
    }
}
