//! The filters with which Envoy sends a route's requests to the validator, together with the rules that they must meet.

use envoy_types::pb::{
    envoy::{
        config::core::v3::{
            GrpcService, TypedExtensionConfig,
            grpc_service::{EnvoyGrpc, TargetSpecifier},
        },
        extensions::{
            common::matching::v3::{ExtensionWithMatcher, ExtensionWithMatcherPerRoute},
            filters::http::{
                buffer::v3::Buffer,
                ext_proc::v3::{
                    ExtProcOverrides, ExtProcPerRoute, ExternalProcessor, ProcessingMode, ext_proc_per_route::Override,
                    processing_mode::HeaderSendMode,
                },
            },
        },
    },
    google::protobuf::{Any, UInt32Value},
    xds::r#type::matcher::v3::string_matcher::MatchPattern,
};

use super::{
    filter_config::{on_route, route_metadata},
    matcher,
    names::{VALIDATOR_CLUSTER, XDS_CLUSTER},
    wire::{any, duration},
};
use crate::ir::{
    Policy, Validation, ValidatorLocation,
    request_rules::{MAX_BODY_BYTES, Syntax, specificity},
};

/// This filter buffers a body that is to be validated, and answers 413 if the body is too large. Without it, ext_proc
/// has only the connection's buffer, stalls if that fills while it waits for the validator, and keeps a stream to the
/// validator open for as long as a slow client likes.
pub const BUFFER_FILTER: &str = "fleetgate.buffer";
pub const FILTER: &str = "fleetgate.validate";
pub const ROUTE_TYPE: &str = "envoy.extensions.filters.http.ext_proc.v3.ExtProcPerRoute";

const RULES: &str = "rules";

fn mode(request_headers: HeaderSendMode) -> Option<ProcessingMode> {
    Some(ProcessingMode {
        request_header_mode: request_headers.into(),
        response_header_mode: HeaderSendMode::Skip.into(),
        ..Default::default()
    })
}

/// Returns the bootstrap's cluster for validating requests and checking credentials.
pub fn cluster(location: ValidatorLocation, has_guard_bootstrap: bool) -> &'static str {
    if has_guard_bootstrap || location == ValidatorLocation::Sidecar { VALIDATOR_CLUSTER } else { XDS_CLUSTER }
}

pub fn filter(cluster: &str) -> Any {
    let target = TargetSpecifier::EnvoyGrpc(EnvoyGrpc { cluster_name: cluster.to_owned(), ..Default::default() });
    let config = ExternalProcessor {
        grpc_service: Some(GrpcService { target_specifier: Some(target), ..Default::default() }),
        processing_mode: mode(HeaderSendMode::Skip),
        request_attributes: vec![format!("xds.route_metadata.filter_metadata['{FILTER}']['{RULES}']")],
        message_timeout: Some(duration(Policy::VALIDATION_TIMEOUT)),
        // The validator asks for a body only if it can check it, so other uploads still stream.
        allow_mode_override: true,
        ..Default::default()
    };
    any("envoy.extensions.filters.http.ext_proc.v3.ExternalProcessor", &config)
}

pub fn buffer_filter() -> Any {
    let buffer = Buffer { max_request_bytes: Some(UInt32Value { value: MAX_BODY_BYTES as u32 }) };
    let typed_config = Some(any("envoy.extensions.filters.http.buffer.v3.Buffer", &buffer));
    let config = ExtensionWithMatcher {
        extension_config: Some(TypedExtensionConfig { name: "buffer".to_owned(), typed_config }),
        xds_matcher: Some(matcher::always(matcher::skip_filter())),
        ..Default::default()
    };
    any("envoy.extensions.common.matching.v3.ExtensionWithMatcher", &config)
}

pub fn route_part(validation: &Validation) -> Vec<u8> {
    let overrides = ExtProcOverrides { processing_mode: mode(HeaderSendMode::Send), ..Default::default() };
    let config = any(ROUTE_TYPE, &ExtProcPerRoute { r#override: Some(Override::Overrides(overrides)) });
    let rules = route_metadata(FILTER, [(RULES, validation.rules.as_str())]);
    [buffer_part(&validation.checked_media_types), on_route(FILTER, &config), rules].concat()
}

/// Encodes the route's configuration of the buffer filter. A body that has none of the `media_types` skips the buffer,
/// and so still streams. A body whose `Content-Length` is too large skips it too, so that the validator refuses it at
/// once.
fn buffer_part(media_types: &[String]) -> Vec<u8> {
    let patterns = media_types.iter().flat_map(|it| content_type_patterns(it));
    let predicate: Vec<_> = patterns.map(|it| matcher::header("content-type", it)).collect();
    if predicate.is_empty() {
        return Vec::new();
    }
    let too_large = matcher::header("content-length", matcher::small_regex(numbers_above(MAX_BODY_BYTES)));
    let reasons = [matcher::not(matcher::any_of(predicate)), too_large];
    let xds_matcher = Some(matcher::first_of(reasons.map(|reason| (reason, matcher::skip_filter()))));
    let config = ExtensionWithMatcherPerRoute { xds_matcher };
    on_route(BUFFER_FILTER, &any("envoy.extensions.common.matching.v3.ExtensionWithMatcherPerRoute", &config))
}

/// Returns the patterns for the `Content-Type` values in a media range that the validator can check. They are not
/// regexes, since this kind of matcher cannot raise Envoy's limit on the size of a regex.
fn content_type_patterns(range: &str) -> Vec<MatchPattern> {
    let with_any_parameters = |essence: &str| {
        [
            MatchPattern::Exact(essence.to_owned()),
            MatchPattern::Prefix(format!("{essence};")),
            MatchPattern::Prefix(format!("{essence} ")),
        ]
    };
    if !range.contains('*') {
        return Syntax::of(range).into_iter().flat_map(|_| with_any_parameters(range)).collect();
    }
    let forms = [Syntax::URL_ENCODED, Syntax::MULTIPART].into_iter().filter(|it| specificity(range, it).is_some());
    let json = ["/json", "+json"].into_iter().flat_map(|ending| {
        [
            MatchPattern::Suffix(ending.to_owned()),
            MatchPattern::Contains(format!("{ending};")),
            MatchPattern::Contains(format!("{ending} ")),
        ]
    });
    forms.flat_map(with_any_parameters).chain(json).collect()
}

/// Returns a regex that matches the decimal numbers above `limit`.
fn numbers_above(limit: usize) -> String {
    let digits = limit.to_string();
    let first_larger_at = digits.bytes().enumerate().filter(|(_, digit)| *digit < b'9').map(|(at, digit)| {
        format!("|{}[{}-9][0-9]{{{}}}", &digits[..at], char::from(digit + 1), digits.len() - at - 1)
    });
    format!("[1-9][0-9]{{{},}}", digits.len()) + &first_larger_at.collect::<String>()
}
