//! Admits clients by their address, which is the one that the fleet's `front` gives, or by their certificate's subject.

use envoy_types::pb::{
    envoy::{
        config::rbac::v3::{
            Permission, Policy, Principal, Rbac, SourcedMetadata, permission,
            principal::{Identifier, Set},
        },
        extensions::{filters::http::rbac::v3 as filter, matching::input_matchers::ip::v3::Ip},
        r#type::matcher::v3::{MetadataMatcher, value_matcher::MatchPattern},
    },
    xds::r#type::matcher::v3::matcher::matcher_list::{Predicate, predicate::single_predicate},
};

use super::{
    config_core::cidr_range,
    filter_config::{ChainedFilter, chained},
    headers, matcher,
    string_match::{exactly, header_matcher, metadata_matcher},
    wire::{any, any_of_bytes},
};
use crate::ir::{Cidr, Guard, HeaderMatch, IpFilter, Regex, StringMatch};

pub const SUBJECT_HEADER: &str = "x-fleetgate-subject";

fn principal(identifier: Identifier) -> Principal {
    Principal { identifier: Some(identifier) }
}

/// Returns a principal that stands for the requests with this dynamic metadata.
pub fn having(metadata: MetadataMatcher) -> Principal {
    principal(Identifier::SourcedMetadata(SourcedMetadata { metadata_matcher: Some(metadata), ..Default::default() }))
}

fn allowing(ids: Vec<Principal>) -> Rbac {
    let policy = Policy {
        permissions: vec![Permission { rule: Some(permission::Rule::Any(true)) }],
        principals: vec![principal(Identifier::AndIds(Set { ids }))],
        ..Default::default()
    };
    Rbac { policies: [("allowed".to_owned(), policy)].into(), ..Default::default() }
}

/// Returns a filter that answers 403 unless the request is from each of the principals.
pub fn requiring(ids: Vec<Principal>) -> ChainedFilter {
    chained("rbac.v3.RBAC", &filter::Rbac { rules: Some(allowing(ids)), ..Default::default() })
}

fn admitted(IpFilter { allow, deny }: &IpFilter) -> Vec<Principal> {
    let within = |ranges: &[Cidr]| {
        let ids = ranges.iter().map(|it| principal(Identifier::RemoteIp(cidr_range(*it)))).collect();
        (!ranges.is_empty()).then(|| principal(Identifier::OrIds(Set { ids })))
    };
    within(allow).into_iter().chain(within(deny).map(|it| principal(Identifier::NotId(it.into())))).collect()
}

pub fn http_filter(filter: &IpFilter) -> ChainedFilter {
    requiring(admitted(filter))
}

/// Returns a filter that notes whether a client is exempt from the guard at `index`, and a matcher that holds unless it
/// has noted that. A composite filter cannot choose by the client's address, and would run nothing if it were asked to.
pub fn noting_exemption(exempt: &IpFilter, index: usize) -> (ChainedFilter, MetadataMatcher) {
    let prefix = format!("exempt_{index}_");
    let is_allowed = MatchPattern::StringMatch(exactly("allowed"));
    let is_exempt =
        metadata_matcher("envoy.filters.http.rbac", [&*format!("{prefix}shadow_engine_result")], is_allowed);
    let config = filter::Rbac {
        shadow_rules: Some(allowing(admitted(exempt))),
        shadow_rules_stat_prefix: prefix,
        ..Default::default()
    };
    (chained("rbac.v3.RBAC", &config), MetadataMatcher { invert: true, ..is_exempt })
}

/// RBAC itself would try the subject alternative names first, so the subject is passed to it in a header.
pub fn subject_filters(pattern: &Regex) -> [ChainedFilter; 2] {
    let has_subject = header_matcher(&HeaderMatch::new(SUBJECT_HEADER, Some(StringMatch::Regex(pattern.clone()))));
    [
        headers::mutating_filter([headers::setting(SUBJECT_HEADER, "%DOWNSTREAM_PEER_SUBJECT%")]),
        requiring(vec![principal(Identifier::Header(has_subject))]),
    ]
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
    let each: Vec<_> = guards.iter().filter_map(Guard::ip_filter).map(refuses).collect();
    (!each.is_empty()).then(|| matcher::any_of(each))
}

fn refuses(IpFilter { allow, deny }: &IpFilter) -> Predicate {
    matcher::any_of(is_from(allow).map(matcher::not).into_iter().chain(is_from(deny)))
}
