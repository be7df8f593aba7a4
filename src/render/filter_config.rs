//! Wraps the configuration of an HTTP filter for a listener or for a route.

use envoy_types::pb::{
    envoy::extensions::filters::network::http_connection_manager::v3::{HttpFilter, http_filter::ConfigType},
    google::protobuf::Any,
};
use prost::Message;

use super::wire::{field, map_entry};

pub fn http_filter(name: &str, config: Any) -> HttpFilter {
    HttpFilter { name: name.to_owned(), config_type: Some(ConfigType::TypedConfig(config)), ..Default::default() }
}

/// Encodes an entry of a route's `typed_per_filter_config`, which configures and enables one filter.
pub fn on_route(filter: &str, config: &Any) -> Vec<u8> {
    const TYPED_PER_FILTER_CONFIG: u32 = 13;
    map_entry(TYPED_PER_FILTER_CONFIG, filter, &config.encode_to_vec())
}

/// Encodes a route's `metadata` with string values for one filter to read.
pub fn route_metadata<'a>(filter: &str, data: impl IntoIterator<Item = (impl AsRef<str>, &'a str)>) -> Vec<u8> {
    const METADATA: u32 = 4;
    const STRING_VALUE: u32 = 3;
    let entries = data.into_iter().map(|(key, text)| map_entry(1, key.as_ref(), &field(STRING_VALUE, text.as_bytes())));
    field(METADATA, &map_entry(1, filter, &entries.collect::<Vec<_>>().concat()))
}
