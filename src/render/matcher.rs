//! The matchers by which a request's headers choose what an HTTP filter does.

use envoy_types::pb::{
    envoy::r#type::matcher::v3::HttpRequestHeaderMatchInput,
    google::protobuf::Any,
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

use super::wire::{any, any_of_bytes};

pub fn always(action: Any) -> Matcher {
    Matcher { on_no_match: Some(on_match(action).into()), matcher_type: None }
}

/// Returns a matcher that takes the action of the first predicate that holds.
pub fn first_of(cases: impl IntoIterator<Item = (Predicate, Any)>) -> Matcher {
    let case = |(predicate, action)| FieldMatcher { predicate: Some(predicate), on_match: Some(on_match(action)) };
    let list = MatcherList { matchers: cases.into_iter().map(case).collect() };
    Matcher { matcher_type: Some(MatcherType::MatcherList(list)), on_no_match: None }
}

pub fn header(name: &str, pattern: MatchPattern) -> Predicate {
    let header = HttpRequestHeaderMatchInput { header_name: name.to_owned() };
    let input = extension("header", any("envoy.type.matcher.v3.HttpRequestHeaderMatchInput", &header));
    // Envoy rejects a regex that is to ignore case.
    let ignore_case = !matches!(pattern, MatchPattern::SafeRegex(_));
    let matcher = single_predicate::Matcher::ValueMatch(StringMatcher { ignore_case, match_pattern: Some(pattern) });
    let single = SinglePredicate { input: Some(input), matcher: Some(matcher) };
    Predicate { match_type: Some(MatchType::SinglePredicate(single)) }
}

pub fn skip_filter() -> Any {
    any_of_bytes("envoy.extensions.filters.common.matcher.action.v3.SkipFilter", Vec::new())
}

fn on_match(action: Any) -> OnMatch {
    OnMatch { on_match: Some(on_match::OnMatch::Action(extension("run", action))), ..Default::default() }
}

fn extension(name: &str, config: Any) -> TypedExtensionConfig {
    TypedExtensionConfig { name: name.to_owned(), typed_config: Some(config) }
}
