//! The matchers by which a request, a response or a connection chooses what Envoy does with it.

use envoy_types::pb::{
    envoy::r#type::matcher::v3::HttpRequestHeaderMatchInput,
    google::protobuf::Any,
    xds::{
        core::v3::TypedExtensionConfig,
        r#type::matcher::v3::{
            Matcher, RegexMatcher, StringMatcher,
            matcher::{
                MatcherList, MatcherType, OnMatch,
                matcher_list::{
                    FieldMatcher, Predicate,
                    predicate::{MatchType, PredicateList, SinglePredicate, single_predicate},
                },
                on_match,
            },
            regex_matcher::{EngineType, GoogleRe2},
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

/// Matches a request's header in any letter case.
pub fn header(name: &str, pattern: MatchPattern) -> Predicate {
    // Envoy rejects a regex that is to ignore case.
    let ignore_case = !matches!(pattern, MatchPattern::SafeRegex(_));
    on_header(name, StringMatcher { ignore_case, match_pattern: Some(pattern) })
}

/// Matches a request's path together with its query.
pub fn path(pattern: MatchPattern) -> Predicate {
    on_header(":path", StringMatcher { ignore_case: false, match_pattern: Some(pattern) })
}

pub fn status(code: u16) -> Predicate {
    on_response("status", "HttpResponseStatusCodeMatchInput", code.to_string())
}

/// Matches a response that Envoy gives by itself.
pub fn local_reply() -> Predicate {
    on_response("local", "HttpResponseLocalReplyMatchInput", true.to_string())
}

fn on_response(name: &str, input: &str, value: String) -> Predicate {
    let input = any_of_bytes(&format!("envoy.type.matcher.v3.{input}"), Vec::new());
    let value = StringMatcher { ignore_case: false, match_pattern: Some(MatchPattern::Exact(value)) };
    single(extension(name, input), single_predicate::Matcher::ValueMatch(value))
}

/// The regex must be below Envoy's default size limit, which this kind of matcher cannot raise.
pub fn small_regex(regex: String) -> MatchPattern {
    MatchPattern::SafeRegex(RegexMatcher { regex, engine_type: Some(EngineType::GoogleRe2(GoogleRe2 {})) })
}

fn on_header(name: &str, value: StringMatcher) -> Predicate {
    let header = HttpRequestHeaderMatchInput { header_name: name.to_owned() };
    let input = extension("header", any("envoy.type.matcher.v3.HttpRequestHeaderMatchInput", &header));
    single(input, single_predicate::Matcher::ValueMatch(value))
}

pub fn single(input: TypedExtensionConfig, matcher: single_predicate::Matcher) -> Predicate {
    Predicate {
        match_type: Some(MatchType::SinglePredicate(SinglePredicate { input: Some(input), matcher: Some(matcher) })),
    }
}

/// There must be at least one predicate.
pub fn any_of(predicates: impl IntoIterator<Item = Predicate>) -> Predicate {
    combined(predicates.into_iter().collect(), MatchType::OrMatcher)
}

/// There must be at least one predicate.
pub fn all_of(predicates: impl IntoIterator<Item = Predicate>) -> Predicate {
    combined(predicates.into_iter().collect(), MatchType::AndMatcher)
}

/// Envoy rejects a list of fewer than two predicates.
fn combined(mut predicate: Vec<Predicate>, kind: fn(PredicateList) -> MatchType) -> Predicate {
    if predicate.len() == 1 {
        predicate.remove(0)
    } else {
        Predicate { match_type: Some(kind(PredicateList { predicate })) }
    }
}

pub fn not(predicate: Predicate) -> Predicate {
    Predicate { match_type: Some(MatchType::NotMatcher(predicate.into())) }
}

pub fn skip_filter() -> Any {
    any_of_bytes("envoy.extensions.filters.common.matcher.action.v3.SkipFilter", Vec::new())
}

fn on_match(action: Any) -> OnMatch {
    OnMatch { on_match: Some(on_match::OnMatch::Action(extension("run", action))), ..Default::default() }
}

pub fn extension(name: &str, config: Any) -> TypedExtensionConfig {
    TypedExtensionConfig { name: name.to_owned(), typed_config: Some(config) }
}
