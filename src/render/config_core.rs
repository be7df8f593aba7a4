//! The small messages of `envoy.config.core` that many resources hold.

use envoy_types::pb::envoy::config::core::v3::{
    Address, AggregatedConfigSource, ApiVersion, CidrRange, ConfigSource, DataSource, GrpcService, HeaderValue,
    HttpUri, SocketAddress, address,
    config_source::ConfigSourceSpecifier,
    data_source,
    grpc_service::{EnvoyGrpc, TargetSpecifier},
    http_uri::HttpUpstreamType,
    socket_address::PortSpecifier,
};

use super::wire::{duration, number};
use crate::ir::Cidr;

/// Returns the config source for the ADS stream that Envoy already has open.
pub fn ads() -> ConfigSource {
    ConfigSource {
        resource_api_version: ApiVersion::V3.into(),
        config_source_specifier: Some(ConfigSourceSpecifier::Ads(AggregatedConfigSource {})),
        ..Default::default()
    }
}

pub fn socket_address(host: impl ToString, port: u16) -> SocketAddress {
    SocketAddress {
        address: host.to_string(),
        port_specifier: Some(PortSpecifier::PortValue(port.into())),
        ..Default::default()
    }
}

pub fn address(socket: SocketAddress) -> Option<Address> {
    Some(Address { address: Some(address::Address::SocketAddress(socket)) })
}

pub fn inline(text: &str) -> DataSource {
    DataSource { specifier: Some(data_source::Specifier::InlineString(text.to_owned())), ..Default::default() }
}

pub fn cidr_range(range: Cidr) -> CidrRange {
    CidrRange { address_prefix: range.address().to_string(), prefix_len: number(range.prefix_len().into()) }
}

pub fn grpc_service(cluster: String, timeout: Option<std::time::Duration>) -> GrpcService {
    // By default the cluster's name is the `:authority` of a call, and such a name is not always a valid one.
    let target = EnvoyGrpc { cluster_name: cluster, authority: "envoy".to_owned(), ..Default::default() };
    GrpcService {
        target_specifier: Some(TargetSpecifier::EnvoyGrpc(target)),
        timeout: timeout.map(duration),
        ..Default::default()
    }
}

pub fn http_uri(url: String, cluster: String, timeout: std::time::Duration) -> Option<HttpUri> {
    Some(HttpUri {
        uri: url,
        timeout: Some(duration(timeout)),
        http_upstream_type: Some(HttpUpstreamType::Cluster(cluster)),
    })
}

/// Envoy reads `%` in `format` as the start of an operator.
pub fn header_value(name: &str, format: &str) -> HeaderValue {
    HeaderValue { key: name.to_owned(), value: format.to_owned(), ..Default::default() }
}
