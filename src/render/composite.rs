//! The two composite filters, which run the filters that a route or its virtual host lists. The whole configuration of
//! those filters stands in the route table. So a policy applies to exactly the requests of its routes, however they
//! came to match them, and no edit of it changes a listener.

use envoy_types::pb::{
    envoy::extensions::{
        common::matching::v3::{ExtensionWithMatcher, ExtensionWithMatcherPerRoute},
        filters::http::composite::v3::{Composite, ExecuteFilterAction, FilterChainConfiguration},
    },
    google::protobuf::Any,
    xds::r#type::matcher::v3::{Matcher, matcher::matcher_list::Predicate},
};

use super::{
    filter_config::{ChainedFilter, extension},
    matcher,
    wire::any,
};

/// The first filter runs the guards up to the JWT checks, and the second runs those and all that follows them. The names
/// must stay: during an upgrade of fleetgate, routes and listeners change at different moments, and Envoy ignores the
/// configuration of a filter that its listener lacks.
pub const FILTERS: [&str; 2] = ["fleetgate.gate", "fleetgate.jwt"];

pub fn filter() -> Any {
    let composite = any("envoy.extensions.filters.http.composite.v3.Composite", &Composite::default());
    let config =
        ExtensionWithMatcher { extension_config: Some(extension("composite", composite)), ..Default::default() };
    any("envoy.extensions.common.matching.v3.ExtensionWithMatcher", &config)
}

/// Returns the configuration that runs the filters of the first case that holds, and otherwise the `usual` ones.
pub fn running(cases: Vec<(Predicate, Vec<ChainedFilter>)>, usual: Vec<ChainedFilter>) -> Any {
    let matcher_type = (!cases.is_empty())
        .then(|| matcher::first_of(cases.into_iter().map(|(predicate, chain)| (predicate, action(chain)))))
        .and_then(|it| it.matcher_type);
    let config =
        ExtensionWithMatcherPerRoute { xds_matcher: Some(Matcher { matcher_type, ..matcher::always(action(usual)) }) };
    any("envoy.extensions.common.matching.v3.ExtensionWithMatcherPerRoute", &config)
}

fn action(mut chain: Vec<ChainedFilter>) -> Any {
    let action = match chain.len() {
        0 => return matcher::skip_filter(),
        // An Envoy before 1.40 knows only this form.
        1 => ExecuteFilterAction { typed_config: chain.pop(), ..Default::default() },
        _ => ExecuteFilterAction {
            filter_chain: Some(FilterChainConfiguration { typed_config: chain }),
            ..Default::default()
        },
    };
    any("envoy.extensions.filters.http.composite.v3.ExecuteFilterAction", &action)
}
