//! The filters that carry policy. A listener has them all from the start, and each does nothing until a route
//! configures it. So giving a route a policy drains no connection.

use envoy_types::pb::{
    envoy::extensions::filters::network::http_connection_manager::v3::{HttpFilter, http_filter::ConfigType},
    google::protobuf::Any,
};
use prost::Message;

use super::{answer, auth, cors, field, map_entry, rate_limit, validation};
use crate::model::{FleetSettings, TableLayout};

/// In the order that a request passes them.
pub const NAMES: [&str; 7] = [
    cors::FILTER,
    rate_limit::FILTER,
    auth::GATE_FILTER,
    auth::JWT_FILTER,
    validation::BUFFER_FILTER,
    validation::FILTER,
    answer::FILTER,
];

pub fn policy_filters(settings: &FleetSettings) -> impl Iterator<Item = HttpFilter> {
    let configs = [
        cors::filter(),
        rate_limit::filter(),
        auth::filter(),
        auth::filter(),
        validation::buffer_filter(),
        validation::filter(settings.validator),
        answer::filter(),
    ];
    // Even an idle filter costs each request, so it is left out unless the route asks for it. But a request
    // that is routed twice has its filters before it has its route. There, each host's table turns them off.
    let disabled = settings.layout == TableLayout::Shared;
    NAMES.into_iter().zip(configs).map(move |(name, config)| HttpFilter { disabled, ..http_filter(name, config) })
}

pub fn http_filter(name: &str, config: Any) -> HttpFilter {
    HttpFilter { name: name.to_owned(), config_type: Some(ConfigType::TypedConfig(config)), ..Default::default() }
}

/// A part of a route, which configures and enables one filter.
pub fn on_route(filter: &str, config: &Any) -> Vec<u8> {
    const TYPED_PER_FILTER_CONFIG: u32 = 13;
    map_entry(TYPED_PER_FILTER_CONFIG, filter, &config.encode_to_vec())
}

/// A part of a route, with texts for one filter to read.
pub fn notes_on_route<'a>(filter: &str, notes: impl IntoIterator<Item = (impl AsRef<str>, &'a str)>) -> Vec<u8> {
    const METADATA: u32 = 4;
    const STRING_VALUE: u32 = 3;
    let entries =
        notes.into_iter().map(|(key, text)| map_entry(1, key.as_ref(), &field(STRING_VALUE, text.as_bytes())));
    field(METADATA, &map_entry(1, filter, &entries.collect::<Vec<_>>().concat()))
}
