//! The format strings of text that holds values of the request.

use envoy_types::pb::envoy::config::core::v3::{HeaderValueOption, header_value_option::HeaderAppendAction};

use super::headers::{literal, set_header};
use crate::ir::{ComputedHeader, HeaderMode, Interpolation, Part, Scheme};

/// Returns the format string for a header of a route that only requests of this scheme take.
pub fn format(text: &Interpolation, scheme: Scheme) -> String {
    text.0.iter().map(|it| format_of(it, scheme)).collect()
}

/// Returns the format string for a URL that `target.lua` completes.
pub fn url_format(url: &Interpolation) -> String {
    let part =
        |it: &Part| if *it == Part::EscapedRequestUri { "<uri>".to_owned() } else { format_of(it, Scheme::Https) };
    url.0.iter().map(part).collect()
}

fn format_of(part: &Part, scheme: Scheme) -> String {
    let operator = match part {
        Part::Text(text) => return literal(text),
        Part::ByScheme(texts) => return literal(&texts[usize::from(scheme == Scheme::Https)]),
        Part::Header(name) => return format!("%REQ({})%", name.as_str()),
        Part::RequestId => "REQ(x-request-id)",
        Part::Method => "REQ(:METHOD)",
        // The router keeps the original host and path in these headers when it rewrites them.
        Part::Host | Part::Authority => "REQ(x-envoy-original-host?:AUTHORITY)",
        Part::RequestUri => "REQ(x-envoy-original-path?:PATH)",
        Part::Scheme => "REQ(x-forwarded-proto)",
        Part::ClientAddress => "DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT",
        Part::ClientCertificate => "DOWNSTREAM_PEER_CERT",
        Part::ClientSubject => "DOWNSTREAM_PEER_SUBJECT",
        Part::ClientIssuer => "DOWNSTREAM_PEER_ISSUER",
        // `annotations.lua` computes these two.
        Part::EscapedRequestUri => "DYNAMIC_METADATA(fleetgate.variables:escaped_uri)",
        Part::ClientVerification => "DYNAMIC_METADATA(fleetgate.variables:verification)",
    };
    format!("%{operator}%")
}

pub fn headers(computed: &[ComputedHeader], scheme: Scheme) -> impl Iterator<Item = HeaderValueOption> {
    computed.iter().filter_map(move |header| {
        let action = match header.mode {
            HeaderMode::Set => HeaderAppendAction::OverwriteIfExistsOrAdd,
            HeaderMode::Add => HeaderAppendAction::AppendIfExistsOrAdd,
            HeaderMode::AddIfAbsent => HeaderAppendAction::AddIfAbsent,
        };
        let value = Some(format(&header.value, scheme)).filter(|it| !it.is_empty())?;
        Some(HeaderValueOption { append_action: action.into(), ..set_header(header.name.as_str(), &value) })
    })
}
