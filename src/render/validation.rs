//! The filters with which Envoy sends a route's requests to the validator, together with the rules that they must meet.
//!
//! The schemas that the operations of an API share stand once, on the virtual host, and a request brings only their digest.
//! A validator that lacks them says so, and a second filter then sends the request again, along with the schemas.

use std::collections::BTreeMap;

use envoy_types::pb::{
    envoy::{
        config::core::v3::{
            GrpcService, HeaderValue, TypedExtensionConfig,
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
    filter_config::{enabled, extension, on_route, route_metadata, virtual_host_metadata},
    matcher,
    names::{VALIDATOR_CLUSTER, XDS_CLUSTER},
    route_context::RouteSupport,
    wire::{any, duration},
};
use crate::ir::{
    Policy, Rule, Validation, ValidatorLocation,
    request_rules::{MAX_BODY_BYTES, NEEDS_DEFINITIONS_HEADER, OFFERS_DEFINITIONS_HEADER, Syntax, specificity},
};

/// This filter buffers a body that is to be validated, and answers 413 if the body is too large. Without it, ext_proc
/// has only the connection's buffer, stalls if that fills while it waits for the validator, and keeps a stream to the
/// validator open for as long as a slow client likes.
pub const BUFFER_FILTER: &str = "fleetgate.buffer";
pub const FILTER: &str = "fleetgate.validate";
pub const ROUTE_TYPE: &str = "envoy.extensions.filters.http.ext_proc.v3.ExtProcPerRoute";

pub const SCHEMAS_FILTER: &str = "fleetgate.schemas";
const RULES: &str = "rules";
const DIGEST: &str = "definitions";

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

pub fn filter(cluster: &str, precedes_schemas_filter: bool) -> Any {
    let offer =
        HeaderValue { key: OFFERS_DEFINITIONS_HEADER.to_owned(), value: "true".to_owned(), ..Default::default() };
    external_processor(cluster, HeaderSendMode::Skip, vec![of_route(RULES)], precedes_schemas_filter.then_some(offer))
}

/// Returns the filter that sends the shared schemas. It runs only if the validator has asked for them.
pub fn schemas_filter(cluster: &str) -> Any {
    let definitions = format!("xds.virtual_host_metadata.filter_metadata['{FILTER}'][{}]", of_route(DIGEST));
    let processor = external_processor(cluster, HeaderSendMode::Send, vec![of_route(RULES), definitions], None);
    let is_needed = matcher::header(NEEDS_DEFINITIONS_HEADER, MatchPattern::Exact("needed".to_owned()));
    let config = ExtensionWithMatcher {
        extension_config: Some(extension("schemas", processor)),
        xds_matcher: Some(matcher::first_of([(matcher::not(is_needed), matcher::skip_filter())])),
        ..Default::default()
    };
    any("envoy.extensions.common.matching.v3.ExtensionWithMatcher", &config)
}

/// Returns the CEL expression for a value in the route's metadata.
fn of_route(key: &str) -> String {
    format!("xds.route_metadata.filter_metadata['{FILTER}']['{key}']")
}

fn external_processor(
    cluster: &str,
    request_headers: HeaderSendMode,
    request_attributes: Vec<String>,
    metadata: Option<HeaderValue>,
) -> Any {
    let target = TargetSpecifier::EnvoyGrpc(EnvoyGrpc { cluster_name: cluster.to_owned(), ..Default::default() });
    let config = ExternalProcessor {
        grpc_service: Some(GrpcService {
            target_specifier: Some(target),
            initial_metadata: Vec::from_iter(metadata),
            ..Default::default()
        }),
        processing_mode: mode(request_headers),
        request_attributes,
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

/// Encodes the schemas that the rules of a virtual host share.
pub fn host_part<'a>(rules: impl Iterator<Item = &'a Rule>, support: RouteSupport) -> Vec<u8> {
    let shared = rules.filter_map(|it| it.validation()?.shared_definitions()).take_while(|_| support.shares_schemas);
    let texts: Vec<_> = BTreeMap::from_iter(shared).into_iter().map(|(digest, it)| (digest, it.text())).collect();
    if texts.is_empty() {
        return Vec::new();
    }
    virtual_host_metadata(FILTER, texts.iter().map(|(digest, text)| (digest, text.as_str())))
}

pub fn route_part(validation: &Validation, support: RouteSupport) -> Vec<u8> {
    let overrides = ExtProcOverrides { processing_mode: mode(HeaderSendMode::Send), ..Default::default() };
    let config = any(ROUTE_TYPE, &ExtProcPerRoute { r#override: Some(Override::Overrides(overrides)) });
    let rules = match validation.shared_definitions().filter(|_| support.shares_schemas) {
        Some((digest, _)) => {
            let rules = route_metadata(FILTER, [(RULES, validation.rules_naming(digest).as_str()), (DIGEST, digest)]);
            [rules, on_route(SCHEMAS_FILTER, &enabled())].concat()
        }
        None => route_metadata(FILTER, [(RULES, validation.whole_rules().as_str())]),
    };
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
