//! The small messages of `envoy.config.core` that many resources hold.

use envoy_types::pb::envoy::config::core::v3::{
    Address, AggregatedConfigSource, ApiVersion, ConfigSource, DataSource, SocketAddress, address,
    config_source::ConfigSourceSpecifier, data_source, socket_address::PortSpecifier,
};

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
