//! Clusters and their endpoints.

use std::{net::SocketAddr, time::Duration};

use envoy_types::pb::envoy::config::{
    cluster::v3::{
        Cluster,
        cluster::{ClusterDiscoveryType, DiscoveryType, DnsLookupFamily, EdsClusterConfig},
    },
    core::v3::SocketAddress,
    endpoint::v3::{ClusterLoadAssignment, Endpoint, LbEndpoint, LocalityLbEndpoints, lb_endpoint::HostIdentifier},
};
use prost::Message;

use super::{address, ads, duration, socket_address};
use crate::model::{Backend, Discovery, DnsName, IpFamily};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub fn cluster(name: &str, discovery: &Discovery, family: IpFamily) -> Vec<u8> {
    let of_type = |kind: DiscoveryType| Cluster {
        name: name.to_owned(),
        cluster_discovery_type: Some(ClusterDiscoveryType::Type(kind.into())),
        connect_timeout: Some(duration(CONNECT_TIMEOUT)),
        ..Default::default()
    };
    let cluster = match discovery {
        Discovery::Fixed(at) => Cluster {
            load_assignment: Some(assignment(name, [socket_address(at.ip(), at.port())])),
            ..of_type(DiscoveryType::Static)
        },
        Discovery::Dns(host, port) => {
            let lookup = match family {
                IpFamily::V4 => DnsLookupFamily::V4Only,
                IpFamily::V6 => DnsLookupFamily::V6Only,
                IpFamily::Dual => DnsLookupFamily::V4Preferred,
            };
            Cluster {
                load_assignment: Some(assignment(name, [socket_address(host, port.get())])),
                dns_lookup_family: lookup.into(),
                ..of_type(DiscoveryType::StrictDns)
            }
        }
        Discovery::Endpoints(_) => Cluster {
            eds_cluster_config: Some(EdsClusterConfig { eds_config: Some(ads()), ..Default::default() }),
            ..of_type(DiscoveryType::Eds)
        },
    };
    cluster.encode_to_vec()
}

/// The cluster that we served under this name.
pub fn cluster_from_name(name: &str, uses_eds: bool, family: IpFamily) -> Option<Vec<u8>> {
    let (host, port) = Backend::target_of_cluster(name)?;
    let discovery = match host.parse() {
        _ if uses_eds => Discovery::Endpoints(Vec::new()),
        Ok(address) => Discovery::Fixed(SocketAddr::new(address, port.get())),
        Err(_) => Discovery::Dns(host.parse::<DnsName>().ok()?.to_string(), port),
    };
    Some(cluster(name, &discovery, family))
}

pub fn endpoints(cluster: &str, addresses: &[SocketAddr]) -> Vec<u8> {
    assignment(cluster, addresses.iter().map(|at| socket_address(at.ip(), at.port()))).encode_to_vec()
}

fn assignment(cluster: &str, sockets: impl IntoIterator<Item = SocketAddress>) -> ClusterLoadAssignment {
    let endpoint = |socket| {
        let endpoint = Endpoint { address: address(socket), ..Default::default() };
        LbEndpoint { host_identifier: Some(HostIdentifier::Endpoint(endpoint)), ..Default::default() }
    };
    let locality =
        LocalityLbEndpoints { lb_endpoints: sockets.into_iter().map(endpoint).collect(), ..Default::default() };
    ClusterLoadAssignment {
        cluster_name: cluster.to_owned(),
        endpoints: if locality.lb_endpoints.is_empty() { Vec::new() } else { vec![locality] },
        ..Default::default()
    }
}
