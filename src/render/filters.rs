//! The HTTP filters that enforce policies. A listener has them all from the start, and each does nothing until a route
//! configures it. So giving a route a policy drains no connection.

use envoy_types::pb::{
    envoy::extensions::filters::network::http_connection_manager::v3::HttpFilter, google::protobuf::Any,
};

use super::{answer, composite, cors, filter_config::http_filter, rate_limit, validation};
use crate::{
    ir::{FleetSettings, TableLayout, ValidatorLocation},
    snapshot::Capabilities,
};

/// A request passes the filters in this order.
fn named_filters(validator: ValidatorLocation, envoy: Capabilities) -> impl Iterator<Item = (&'static str, Any)> {
    let [of_pages, of_guards @ ..] = composite::FILTERS.map(|name| (name, composite::filter()));
    let first = [of_pages, (cors::FILTER, cors::filter()), (rate_limit::FILTER, rate_limit::filter())];
    let cluster = validation::cluster(validator, envoy.has_guard_bootstrap);
    let last = [
        Some((validation::BUFFER_FILTER, validation::buffer_filter())),
        Some((validation::FILTER, validation::filter(cluster, envoy.shares_schemas))),
        envoy.shares_schemas.then(|| (validation::SCHEMAS_FILTER, validation::schemas_filter(cluster))),
        Some((answer::FILTER, answer::filter(envoy))),
    ];
    first.into_iter().chain(of_guards).chain(last.into_iter().flatten())
}

pub fn names() -> impl Iterator<Item = &'static str> {
    named_filters(ValidatorLocation::default(), Capabilities::ALL).map(|(name, _)| name)
}

pub fn policy_filters(settings: &FleetSettings, envoy: Capabilities) -> impl Iterator<Item = HttpFilter> {
    let filters = named_filters(settings.validator, envoy);
    // Even an idle filter costs each request time, so it is disabled unless the route enables it. With `PerHost`,
    // however, a request that is routed twice gets its filters before its route. The filters are then enabled, and each
    // exact host's table disables them.
    let disabled = settings.layout == TableLayout::Shared;
    filters.map(move |(name, config)| HttpFilter { disabled, ..http_filter(name, config) })
}
