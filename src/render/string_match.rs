//! The matchers of strings and of headers.

use envoy_types::pb::{
    envoy::{
        config::route::v3::{HeaderMatcher, header_matcher::HeaderMatchSpecifier},
        r#type::matcher::v3::{
            ListStringMatcher, MetadataMatcher, RegexMatcher, StringMatcher, ValueMatcher,
            metadata_matcher::{PathSegment, path_segment},
            regex_matcher::{EngineType, GoogleRe2},
            string_matcher::MatchPattern,
            value_matcher,
        },
    },
    google::protobuf::UInt32Value,
};

use crate::ir::{HeaderMatch, Regex, StringMatch};

/// Matches a header that has exactly this value or, without a value, a header that is present.
pub fn header(name: &str, value: Option<&str>) -> HeaderMatcher {
    header_matcher(&HeaderMatch::new(name, value.map(|it| StringMatch::Exact(it.to_owned()))))
}

/// Matches a header that has one of these values. The values must not contain regex metacharacters.
pub fn one_of(name: &str, values: &[&str]) -> HeaderMatcher {
    let matcher = if let [only] = values { exactly(only) } else { by_small_regex(values.join("|")) };
    let header_match_specifier = Some(HeaderMatchSpecifier::StringMatch(matcher));
    HeaderMatcher { name: name.to_owned(), header_match_specifier, ..Default::default() }
}

pub fn header_matcher(HeaderMatch { name, value, is_negated }: &HeaderMatch) -> HeaderMatcher {
    let specifier = value.as_ref().map(|it| HeaderMatchSpecifier::StringMatch(by_value(it)));
    HeaderMatcher {
        name: name.clone(),
        header_match_specifier: specifier.or(Some(HeaderMatchSpecifier::PresentMatch(true))),
        invert_match: *is_negated,
        treat_missing_header_as_empty: *is_negated,
    }
}

pub fn by_value(value: &StringMatch) -> StringMatcher {
    match value {
        StringMatch::Exact(text) => exactly(text),
        StringMatch::Regex(pattern) => by_regex(pattern),
    }
}

pub fn exactly(text: &str) -> StringMatcher {
    StringMatcher { match_pattern: Some(MatchPattern::Exact(text.to_owned())), ..Default::default() }
}

/// Matches the headers with any of these names.
pub fn named<'a>(names: impl IntoIterator<Item = &'a str>) -> Option<ListStringMatcher> {
    let patterns: Vec<_> = names.into_iter().map(|name| exactly(&name.to_ascii_lowercase())).collect();
    (!patterns.is_empty()).then_some(ListStringMatcher { patterns })
}

/// Matches a regex that fleetgate wrote itself, and that is below Envoy's default size limit.
pub fn by_small_regex(regex: String) -> StringMatcher {
    let pattern = MatchPattern::SafeRegex(RegexMatcher { regex, ..Default::default() });
    StringMatcher { match_pattern: Some(pattern), ..Default::default() }
}

pub fn by_regex(pattern: &Regex) -> StringMatcher {
    StringMatcher { match_pattern: Some(MatchPattern::SafeRegex(regex(pattern))), ..Default::default() }
}

#[expect(deprecated, reason = "only this field raises RE2's size limit under a bootstrap that is not ours")]
pub fn regex(pattern: &Regex) -> RegexMatcher {
    let raised = GoogleRe2 { max_program_size: Some(UInt32Value { value: REGEX_SIZE_LIMIT }) };
    RegexMatcher {
        regex: pattern.as_str().to_owned(),
        engine_type: pattern.may_exceed_default_size_limit().then_some(EngineType::GoogleRe2(raised)),
    }
}

/// The largest regex that Envoy accepts, in RE2 instructions. Envoy's default, 100, rejects quite ordinary patterns.
/// Parsing keeps every regex that fleetgate sends far below this limit.
pub const REGEX_SIZE_LIMIT: u32 = 100_000;

/// Matches the value at `path` in a filter's dynamic metadata.
pub fn metadata_matcher<'a>(
    filter: &str,
    path: impl IntoIterator<Item = &'a str>,
    value: value_matcher::MatchPattern,
) -> MetadataMatcher {
    let segment = |key: &str| PathSegment { segment: Some(path_segment::Segment::Key(key.to_owned())) };
    MetadataMatcher {
        filter: filter.to_owned(),
        path: path.into_iter().map(segment).collect(),
        value: Some(ValueMatcher { match_pattern: Some(value) }),
        invert: false,
    }
}
