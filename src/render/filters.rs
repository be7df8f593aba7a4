//! The HTTP filters that enforce policies. A listener has them all from the start, and each does nothing until a route
//! configures it. So giving a route a policy drains no connection.

use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::HttpFilter;

use super::{answer, composite, cors, filter_config::http_filter, rate_limit, validation};
use crate::{
    ir::{FleetSettings, TableLayout},
    snapshot::Capabilities,
};

/// A request passes the filters in this order.
pub const NAMES: [&str; 7] = [
    cors::FILTER,
    rate_limit::FILTER,
    composite::FILTERS[0],
    composite::FILTERS[1],
    validation::BUFFER_FILTER,
    validation::FILTER,
    answer::FILTER,
];

pub fn policy_filters(settings: &FleetSettings, envoy: Capabilities) -> impl Iterator<Item = HttpFilter> {
    let configs = [
        cors::filter(),
        rate_limit::filter(),
        composite::filter(),
        composite::filter(),
        validation::buffer_filter(),
        validation::filter(validation::cluster(settings.validator, envoy.has_guard_bootstrap)),
        answer::filter(),
    ];
    // Even an idle filter costs each request time, so it is disabled unless the route enables it. With `PerHost`,
    // however, a request that is routed twice gets its filters before its route. The filters are then enabled, and each
    // exact host's table disables them.
    let disabled = settings.layout == TableLayout::Shared;
    NAMES.into_iter().zip(configs).map(move |(name, config)| HttpFilter { disabled, ..http_filter(name, config) })
}
