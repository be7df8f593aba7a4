//! Admits clients by their address, which is the one that the fleet's `front` gives.

use envoy_types::pb::{
    envoy::{
        config::rbac::v3::{
            Permission, Policy, Principal, Rbac, SourcedMetadata, permission,
            principal::{Identifier, Set},
        },
        extensions::{filters::http::rbac::v3 as filter, matching::input_matchers::ip::v3::Ip},
        r#type::matcher::v3::MetadataMatcher,
    },
    xds::r#type::matcher::v3::matcher::matcher_list::{Predicate, predicate::single_predicate},
};

use super::{
    config_core::cidr_range,
    filter_config::{ChainedFilter, chained},
    matcher,
    wire::{any, any_of_bytes},
};
use crate::ir::{Cidr, Guard, IpFilter};

fn principal(identifier: Identifier) -> Principal {
    Principal { identifier: Some(identifier) }
}

/// Returns a principal that stands for the requests with this dynamic metadata.
pub fn having(metadata: MetadataMatcher) -> Principal {
    principal(Identifier::SourcedMetadata(SourcedMetadata { metadata_matcher: Some(metadata), ..Default::default() }))
}

/// Returns a filter that answers 403 unless the request is from each of the principals.
pub fn requiring(ids: Vec<Principal>) -> ChainedFilter {
    let policy = Policy {
        permissions: vec![Permission { rule: Some(permission::Rule::Any(true)) }],
        principals: vec![principal(Identifier::AndIds(Set { ids }))],
        ..Default::default()
    };
    let rules = Rbac { policies: [("allowed".to_owned(), policy)].into(), ..Default::default() };
    chained("rbac.v3.RBAC", &filter::Rbac { rules: Some(rules), ..Default::default() })
}

pub fn http_filter(IpFilter { allow, deny }: &IpFilter) -> ChainedFilter {
    let within = |ranges: &[Cidr]| {
        let ids = ranges.iter().map(|it| principal(Identifier::RemoteIp(cidr_range(*it)))).collect();
        (!ranges.is_empty()).then(|| principal(Identifier::OrIds(Set { ids })))
    };
    requiring(within(allow).into_iter().chain(within(deny).map(|it| principal(Identifier::NotId(it.into())))).collect())
}

/// Returns a predicate that holds for the clients in these ranges, or `None` if there is no range.
pub fn is_from(ranges: &[Cidr]) -> Option<Predicate> {
    let input = any_of_bytes("envoy.extensions.matching.common_inputs.network.v3.SourceIPInput", Vec::new());
    let config =
        Ip { cidr_ranges: ranges.iter().copied().map(cidr_range).collect(), stat_prefix: "ip_filter".to_owned() };
    let config = matcher::extension("ip", any("envoy.extensions.matching.input_matchers.ip.v3.Ip", &config));
    (!ranges.is_empty())
        .then(|| matcher::single(matcher::extension("source", input), single_predicate::Matcher::CustomMatch(config)))
}

/// Returns a predicate that holds for the connections which the guards' IP filters refuse, or `None` if they have none.
pub fn refuses_connection(guards: &[Guard]) -> Option<Predicate> {
    let refuses = |IpFilter { allow, deny }: &IpFilter| {
        matcher::any_of(is_from(allow).map(matcher::not).into_iter().chain(is_from(deny)))
    };
    let each: Vec<_> = guards.iter().filter_map(Guard::ip_filter).map(refuses).collect();
    (!each.is_empty()).then(|| matcher::any_of(each))
}
