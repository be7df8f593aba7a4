//! Picks a connection's filter chain by its transport protocol and its SNI. The matcher is separate from the chains, so
//! server names can be added and removed without draining any connection.

use std::cmp::Reverse;

use envoy_types::pb::{
    google::protobuf::StringValue,
    xds::{
        core::v3::TypedExtensionConfig,
        r#type::matcher::v3::{
            Matcher, StringMatcher,
            matcher::{
                MatcherList, MatcherType, OnMatch,
                matcher_list::{
                    FieldMatcher, Predicate,
                    predicate::{MatchType, SinglePredicate, single_predicate},
                },
                on_match,
            },
            string_matcher::MatchPattern,
        },
    },
};
use prost::Message;

use super::{
    ip_filter,
    wire::{any, any_of_bytes, field, map_entry},
};
use crate::ir::{CLOSING_CHAIN, FilterChain, Guard, Host, NetworkFilter, PLAIN_CHAIN};

fn input(name: &str) -> TypedExtensionConfig {
    let config = any_of_bytes(&format!("envoy.extensions.matching.common_inputs.network.v3.{name}"), Vec::new());
    TypedExtensionConfig { name: name.to_owned(), typed_config: Some(config) }
}

pub fn to_chain(chain: String) -> OnMatch {
    let action = TypedExtensionConfig {
        name: "chain".to_owned(),
        typed_config: Some(any("google.protobuf.StringValue", &StringValue { value: chain })),
    };
    OnMatch { on_match: Some(on_match::OnMatch::Action(action)), ..Default::default() }
}

/// Sends the clients that a layer 4 route's IP filters refuse to the chain that closes connections. A filter in the
/// route's own chain would drain that chain at each edit.
pub fn to_guarded_chain(chain: &FilterChain) -> OnMatch {
    let guards = if let NetworkFilter::TcpProxy(route) = &chain.filter { &route.guards[..] } else { &[] };
    if guards.is_empty() {
        return to_chain(chain.name.clone());
    }
    let by_address = by_client_address(guards, &chain.name);
    OnMatch { on_match: Some(on_match::OnMatch::Matcher(by_address.into())), ..Default::default() }
}

pub fn by_client_address(guards: &[Guard], chain: &str) -> Matcher {
    let closing =
        |refuses| FieldMatcher { predicate: Some(refuses), on_match: Some(to_chain(CLOSING_CHAIN.to_owned())) };
    let list = ip_filter::refuses_connection(guards).map(|it| MatcherList { matchers: vec![closing(it)] });
    Matcher { matcher_type: list.map(MatcherType::MatcherList), on_no_match: Some(to_chain(chain.to_owned()).into()) }
}

/// Encodes a `Matcher` whose `matcher_tree` has an `exact_match_map`. The values of `entries` are encoded `OnMatch`
/// messages.
fn exact_map<'a>(input_name: &str, entries: impl Iterator<Item = (&'a str, Vec<u8>)>) -> Vec<u8> {
    let map: Vec<_> = entries.flat_map(|(key, on_match)| map_entry(1, key, &on_match)).collect();
    if map.is_empty() {
        map
    } else {
        field(2, &[field(1, &input(input_name).encode_to_vec()), field(2, &map)].concat())
    }
}

/// Encodes a listener's `filter_chain_matcher` from pairs of a server name and the choice of its chain. An exact name takes
/// precedence over a wildcard, and Envoy closes a TLS connection whose server name matches nothing.
pub fn chain_matcher<'a>(chains: impl Iterator<Item = (&'a Host, OnMatch)>, has_plain_chain: bool) -> Vec<u8> {
    const FILTER_CHAIN_MATCHER: u32 = 32;
    const ON_NO_MATCH: u32 = 3;
    let nested = |matcher: &[u8]| field(1, matcher);
    let (mut wildcards, exact): (Vec<_>, Vec<_>) = chains.partition(|(name, _)| name.is_wildcard());
    wildcards.sort_by_key(|(name, _)| Reverse(name.as_str().len()));
    let for_any = wildcards.pop_if(|(name, _)| **name == Host::any()).map(|(_, chain)| chain.encode_to_vec());
    let list = wildcards.into_iter().flat_map(|(name, chain)| {
        let suffix = StringMatcher {
            match_pattern: Some(MatchPattern::Suffix(name.as_str()[1..].to_owned())),
            ignore_case: true,
        };
        let single = SinglePredicate {
            input: Some(input("ServerNameInput")),
            matcher: Some(single_predicate::Matcher::ValueMatch(suffix)),
        };
        let predicate = Some(Predicate { match_type: Some(MatchType::SinglePredicate(single)) });
        field(1, &FieldMatcher { predicate, on_match: Some(chain) }.encode_to_vec())
    });
    let list: Vec<_> = list.collect();
    let exact =
        exact_map("ServerNameInput", exact.into_iter().map(|(name, chain)| (name.as_str(), chain.encode_to_vec())));

    // The exact names fall back to the wildcards, and those to `*`. A step without entries is left out.
    let steps =
        [if list.is_empty() { list } else { field(1, &list) }, exact].into_iter().filter(|step| !step.is_empty());
    let tls = steps.fold(for_any, |fallback, step| {
        Some(nested(&[step, fallback.map(|it| field(ON_NO_MATCH, &it)).unwrap_or_default()].concat()))
    });
    let plain = has_plain_chain.then(|| ("raw_buffer", to_chain(PLAIN_CHAIN.to_owned()).encode_to_vec()));
    field(
        FILTER_CHAIN_MATCHER,
        &exact_map("TransportProtocolInput", plain.into_iter().chain(tls.map(|it| ("tls", it)))),
    )
}
