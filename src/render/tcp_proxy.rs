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
use crate::ir::{self, Connections};

/// A TCP proxy cannot avoid the endpoint that has just failed, so it gets more attempts than a request does.
const ATTEMPTS_PER_RETRY: u32 = 5;

/// Without clusters, the proxy closes every connection.
pub fn tcp_proxy(stat_prefix: &str, clusters: &[ir::WeightedCluster], connections: &Connections) -> TcpProxy {
    let none = [ir::WeightedCluster { upstream: None, weight: 1, rewrite: None, headers: None }];
    let clusters = if clusters.is_empty() { &none } else { clusters }.iter().map(|it| ClusterWeight {
        name: cluster_name(it.upstream.as_ref()),
        weight: it.weight,
        metadata_match: None,
    });
    TcpProxy {
        stat_prefix: stat_prefix.to_owned(),
        cluster_specifier: Some(ClusterSpecifier::WeightedClusters(WeightedCluster { clusters: clusters.collect() })),
        // Only a cluster with a consistent hash uses this. It is always set, so that giving a backend one drains nothing.
        hash_policy: vec![HashPolicy { policy_specifier: Some(PolicySpecifier::SourceIp(SourceIp {})) }],
        max_connect_attempts: number(1 + ATTEMPTS_PER_RETRY * connections.upstream.retries),
        ..Default::default()
    }
}
