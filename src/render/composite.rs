//! The composite filters, which run the filters that a route or its virtual host lists. The whole configuration of those
//! filters stands in the route table. So a policy applies to exactly the requests of its routes, however they came to
//! match them, and no edit of it changes a listener.
//!
//! When a listed filter has made a request wait, Envoy goes on with the listener's next filter, and skips the rest of
//! the list. So each list ends with the first filter that may wait.

use envoy_types::pb::{
    envoy::{
        extensions::{
            common::matching::v3::{ExtensionWithMatcher, ExtensionWithMatcherPerRoute},
            filters::http::{
                composite::v3::{Composite, ExecuteFilterAction, FilterChainConfiguration},
                set_metadata::v3::{Config as SetMetadata, Metadata},
            },
        },
        r#type::matcher::v3::value_matcher::MatchPattern,
    },
    google::protobuf::{Any, Struct, Value, value::Kind},
    xds::r#type::matcher::v3::{Matcher, matcher::matcher_list::Predicate},
};

use super::{
    filter_config::{ChainedFilter, chained, extension},
    ip_filter, matcher,
    string_match::metadata_matcher,
    wire::any,
};
use crate::ir::Guard;

/// The first filter runs the error pages. No later filter sees a page, so this one stands before the CORS filter, which
/// a response then has passed. The others run the guards and the rest.
///
/// The second and the last name must stay: during an upgrade of fleetgate, routes and listeners change at different
/// moments, and Envoy ignores the configuration of a filter that its listener lacks.
pub const FILTERS: [&str; Guard::MAX_WAITS + 2] = [
    "fleetgate.page",
    "fleetgate.gate",
    "fleetgate.2",
    "fleetgate.3",
    "fleetgate.4",
    "fleetgate.5",
    "fleetgate.6",
    "fleetgate.7",
    "fleetgate.8",
    "fleetgate.9",
    "fleetgate.10",
    "fleetgate.11",
    "fleetgate.12",
    "fleetgate.jwt",
];

/// These filters never make a request wait.
const IMMEDIATE: [&str; 10] = [
    "body_size_limit",
    "compressor",
    "credential_injector",
    "header_mutation",
    "header_to_metadata",
    "local_ratelimit",
    "lua",
    "rbac",
    "response_rate",
    "stateful_session",
];

/// A list of filters for each of [`FILTERS`].
pub type Chains = [Vec<ChainedFilter>; FILTERS.len()];

/// Divides filters among the composite filters. A filter whose flag is false is left out but keeps its place, so that
/// the others have the same composite filter in every case of an exemption.
pub fn divide(pages: Vec<ChainedFilter>, filters: Vec<(ChainedFilter, bool)>) -> Chains {
    let lists = filters.split_inclusive(|(filter, _)| !IMMEDIATE.contains(&filter.name.as_str()));
    let mut lists: Vec<Vec<_>> =
        lists.map(|list| list.iter().filter(|it| it.1).map(|it| it.0.clone()).collect()).collect();
    // A connection may still have the filters of a release that had only two composite filters. There the
    // last one refuses the request, since the guards in between have not run.
    if let [_, second, .., last] = &mut lists[..] {
        let (mark, requiring_mark) = mark();
        second.insert(0, mark);
        last.insert(0, requiring_mark);
    }
    let mut chains = Chains::default();
    if lists.len() > 1 {
        chains[FILTERS.len() - 1] = lists.pop().unwrap_or_default();
    }
    chains.iter_mut().zip([pages].into_iter().chain(lists)).for_each(|(chain, list)| *chain = list);
    chains
}

/// Returns a filter that marks a request, and one that answers 403 to a request without that mark.
fn mark() -> (ChainedFilter, ChainedFilter) {
    const NAMESPACE: &str = "fleetgate.guards";
    const KEY: &str = "ran";
    let value = Struct { fields: [(KEY.to_owned(), Value { kind: Some(Kind::BoolValue(true)) })].into() };
    let metadata = Metadata { metadata_namespace: NAMESPACE.to_owned(), value: Some(value), ..Default::default() };
    let is_marked = ip_filter::having(metadata_matcher(NAMESPACE, [KEY], MatchPattern::BoolMatch(true)));
    (
        chained("set_metadata.v3.Config", &SetMetadata { metadata: vec![metadata], ..Default::default() }),
        ip_filter::requiring(vec![is_marked]),
    )
}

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
