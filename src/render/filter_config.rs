//! Wraps the configuration of an HTTP filter for a listener or for a route.

use std::time::Duration;

use envoy_types::pb::{
    envoy::{
        config::{
            core::v3::{ConfigSource, ExtensionConfigSource, TypedExtensionConfig},
            listener::v3::{Filter, filter},
            route::v3::FilterConfig,
        },
        extensions::filters::network::http_connection_manager::v3::{HttpFilter, http_filter::ConfigType},
    },
    google::protobuf::Any,
};
use prost::Message;

use super::{
    config_core::ads,
    wire::{any, any_of_bytes, duration, field, map_entry},
};

pub fn http_filter(name: &str, config: Any) -> HttpFilter {
    HttpFilter { name: name.to_owned(), config_type: Some(ConfigType::TypedConfig(config)), ..Default::default() }
}

/// One of the filters that a composite filter runs for a route.
pub type ChainedFilter = TypedExtensionConfig;

/// `kind` is the message's name below `envoy.extensions.filters.http`, such as `rbac.v3.RBAC`.
pub fn chained(kind: &str, config: &impl Message) -> ChainedFilter {
    chained_bytes(kind, config.encode_to_vec())
}

pub fn chained_bytes(kind: &str, config: Vec<u8>) -> ChainedFilter {
    let name = kind.split('.').next().unwrap_or_default();
    extension(name, any_of_bytes(&format!("envoy.extensions.filters.http.{kind}"), config))
}

pub fn extension(name: &str, config: Any) -> TypedExtensionConfig {
    TypedExtensionConfig { name: name.to_owned(), typed_config: Some(config) }
}

/// Encodes an entry of a virtual host's `typed_per_filter_config`, which applies to each route without its own.
pub fn on_virtual_host(filter: &str, config: &Any) -> Vec<u8> {
    const TYPED_PER_FILTER_CONFIG: u32 = 15;
    map_entry(TYPED_PER_FILTER_CONFIG, filter, &config.encode_to_vec())
}

pub fn enabled() -> Any {
    any("envoy.config.route.v3.FilterConfig", &FilterConfig { config: Some(Any::default()), ..Default::default() })
}

pub fn disabled() -> Any {
    any("envoy.config.route.v3.FilterConfig", &FilterConfig { disabled: true, ..Default::default() })
}

/// Encodes an entry of a route's `typed_per_filter_config`, which configures and enables one filter.
pub fn on_route(filter: &str, config: &Any) -> Vec<u8> {
    const TYPED_PER_FILTER_CONFIG: u32 = 13;
    map_entry(TYPED_PER_FILTER_CONFIG, filter, &config.encode_to_vec())
}

/// Encodes a route's `metadata` with string values for one filter to read.
pub fn route_metadata<'a>(filter: &str, data: impl IntoIterator<Item = (impl AsRef<str>, &'a str)>) -> Vec<u8> {
    const METADATA: u32 = 4;
    field(METADATA, &metadata(filter, data))
}

pub fn virtual_host_metadata<'a>(filter: &str, data: impl IntoIterator<Item = (impl AsRef<str>, &'a str)>) -> Vec<u8> {
    const METADATA: u32 = 24;
    field(METADATA, &metadata(filter, data))
}

fn metadata<'a>(filter: &str, data: impl IntoIterator<Item = (impl AsRef<str>, &'a str)>) -> Vec<u8> {
    const STRING_VALUE: u32 = 3;
    let entries = data.into_iter().map(|(key, text)| map_entry(1, key.as_ref(), &field(STRING_VALUE, text.as_bytes())));
    map_entry(1, filter, &entries.collect::<Vec<_>>().concat())
}

pub fn network_filter(name: &str, message: &str, config: &impl Message) -> Filter {
    let config = any(&format!("envoy.extensions.filters.network.{name}.v3.{message}"), config);
    Filter { name: format!("envoy.filters.network.{name}"), config_type: Some(filter::ConfigType::TypedConfig(config)) }
}

/// Returns a network filter whose configuration is the ECDS resource of this name.
pub fn by_ecds(name: &str, type_name: &str) -> Filter {
    let source = ExtensionConfigSource {
        // With a timeout, a listener whose configuration is late would go live and close connections.
        config_source: Some(ConfigSource { initial_fetch_timeout: Some(duration(Duration::ZERO)), ..ads() }),
        type_urls: vec![any(type_name, &()).type_url],
        ..Default::default()
    };
    Filter { name: name.to_owned(), config_type: Some(filter::ConfigType::ConfigDiscovery(source)) }
}
