//! The filters that replace the body of an error response with a page.

use std::sync::Arc;

use envoy_types::pb::envoy::extensions::{
    filters::http::{
        custom_response::v3::CustomResponse,
        header_to_metadata::v3::{
            Config as HeaderToMetadata,
            config::{KeyValuePair, Rule},
        },
    },
    http::custom_response::local_response_policy::v3::{
        LocalResponsePolicy, local_response_policy::ResponseCodeDetailsAction,
    },
};

use super::{
    config_core::inline,
    filter_config::{ChainedFilter, chained},
    headers::{literal, set_header},
    matcher,
    wire::any,
};
use crate::ir::{Page, Setting};

/// The filter builds a new response. A client still needs these headers of the old one in order to go on.
const KEPT_HEADERS: [&str; 6] = [
    "www-authenticate",
    "retry-after",
    "allow",
    "access-control-allow-origin",
    "access-control-allow-credentials",
    "access-control-expose-headers",
];
const KEPT_METADATA: &str = "fleetgate.page";

/// Returns the filter that replaces a response, and the one that notes its headers before that. The list is empty if no
/// setting is a page.
pub fn filters<'a>(settings: impl Iterator<Item = &'a Setting>) -> Vec<ChainedFilter> {
    let pages: Vec<_> = settings
        .filter_map(|it| if let Setting::ErrorPage(status, page) = it { Some((*status, page)) } else { None })
        .collect();
    let cases = pages.chunk_by(|a, b| a.1 == b.1).map(|alike: &[(u16, &Arc<Page>)]| {
        let Page { content_type, body } = &**alike[0].1;
        let kept = KEPT_HEADERS.map(|name| set_header(name, &format!("%DYNAMIC_METADATA({KEPT_METADATA}:{name})%")));
        let policy = LocalResponsePolicy {
            // Envoy reads no format operator in `body`, so the page stays text.
            body: Some(inline(body)),
            response_headers_to_add: [set_header("content-type", &literal(content_type))]
                .into_iter()
                .chain(kept)
                .collect(),
            // The access log goes on telling why the request failed.
            response_code_details_action: Some(ResponseCodeDetailsAction::PreserveResponseCodeDetails(true)),
            ..Default::default()
        };
        let policy = any("envoy.extensions.http.custom_response.local_response_policy.v3.LocalResponsePolicy", &policy);
        (matcher::any_of(alike.iter().map(|(status, _)| matcher::status(*status))), policy)
    });
    if pages.is_empty() {
        return Vec::new();
    }
    let config = CustomResponse { custom_response_matcher: Some(matcher::first_of(cases)) };
    vec![chained("custom_response.v3.CustomResponse", &config), noting_headers()]
}

fn noting_headers() -> ChainedFilter {
    let rule = |name: &str| {
        let entry =
            KeyValuePair { metadata_namespace: KEPT_METADATA.to_owned(), key: name.to_owned(), ..Default::default() };
        Rule { header: name.to_owned(), on_header_present: Some(entry), ..Default::default() }
    };
    chained(
        "header_to_metadata.v3.Config",
        &HeaderToMetadata { response_rules: KEPT_HEADERS.map(rule).into(), ..Default::default() },
    )
}
