//! The filters that replace the body of an error response with a page, or with another backend's response.

use std::sync::Arc;

use envoy_types::pb::{
    envoy::{
        config::{
            core::v3::HeaderValueOption,
            route::v3::{RedirectAction, redirect_action::PathRewriteSpecifier},
        },
        extensions::{
            filters::http::{
                custom_response::v3::CustomResponse,
                header_to_metadata::v3::{
                    Config as HeaderToMetadata,
                    config::{KeyValuePair, Rule},
                },
            },
            http::custom_response::{
                local_response_policy::v3::{LocalResponsePolicy, local_response_policy::ResponseCodeDetailsAction},
                redirect_policy::v3::{RedirectPolicy, redirect_policy::RedirectActionSpecifier},
            },
        },
    },
    google::protobuf::Any,
    xds::r#type::matcher::v3::matcher::matcher_list::Predicate,
};

use super::{
    config_core::inline,
    filter_config::{ChainedFilter, chained},
    headers::{self, literal, set_header},
    matcher, scopes,
    wire::any,
};
use crate::ir::{ErrorBackend, MARK_HEADER, Page, Setting};

/// The filter builds a new response. A client still needs these headers of the old one in order to go on.
const KEPT_HEADERS: [&str; 6] = [
    "www-authenticate",
    "retry-after",
    "allow",
    "access-control-allow-origin",
    "access-control-allow-credentials",
    "access-control-expose-headers",
];
/// A route removes these headers of the request, and the second route lookup for an error backend needs them again.
const ROUTING_HEADERS: [&str; 2] = [scopes::KEY_HEADER, MARK_HEADER];
const KEPT_METADATA: &str = "fleetgate.page";

/// Returns the filter that replaces a response, and the one that notes its headers before that. The list is empty if no
/// setting is a page.
pub fn filters<'a>(settings: impl Iterator<Item = &'a Setting> + Clone) -> Vec<ChainedFilter> {
    let backend =
        settings.clone().find_map(|it| if let Setting::ErrorBackend(backend) = it { Some(backend) } else { None });
    let pages: Vec<_> = settings
        .filter_map(|it| if let Setting::ErrorPage(status, page) = it { Some((*status, page)) } else { None })
        .collect();
    let cases = pages.chunk_by(|a, b| a.1 == b.1).map(|alike: &[(u16, &Arc<Page>)]| {
        let Page { content_type, body } = &**alike[0].1;
        let kept = KEPT_HEADERS.map(restoring);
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
    if pages.is_empty() && backend.is_none() {
        return Vec::new();
    }
    let config = CustomResponse {
        custom_response_matcher: Some(matcher::first_of(backend.into_iter().flat_map(rerouting).chain(cases))),
    };
    // The path is gone by the time that the second request gets its headers.
    let noting_uri = backend.map(|_| headers::mutating_filter([headers::setting("x-original-uri", "%REQ(:PATH)%")]));
    [chained("custom_response.v3.CustomResponse", &config), noting_headers(backend.is_some())]
        .into_iter()
        .chain(noting_uri)
        .collect()
}

fn rerouting(backend: &ErrorBackend) -> impl Iterator<Item = (Predicate, Any)> {
    backend.statuses.iter().map(|status| {
        let target = RedirectAction {
            host_redirect: backend.host.as_ref().map(ToString::to_string).unwrap_or_default(),
            path_rewrite_specifier: Some(PathRewriteSpecifier::PathRedirect(backend.path.clone())),
            strip_query: true,
            ..Default::default()
        };
        let policy = RedirectPolicy {
            redirect_action_specifier: Some(RedirectActionSpecifier::RedirectAction(target)),
            request_headers_to_add: [ErrorBackend::HEADER, "x-code"]
                .map(|it| set_header(it, &status.to_string()))
                .into_iter()
                .chain(ROUTING_HEADERS.map(restoring))
                .collect(),
            ..Default::default()
        };
        let conditions =
            [matcher::status(*status)].into_iter().chain(backend.is_only_for_local_replies.then(matcher::local_reply));
        (
            matcher::all_of(conditions),
            any("envoy.extensions.http.custom_response.redirect_policy.v3.RedirectPolicy", &policy),
        )
    })
}

fn restoring(name: &str) -> HeaderValueOption {
    set_header(name, &format!("%DYNAMIC_METADATA({KEPT_METADATA}:{name})%"))
}

fn noting_headers(reroutes: bool) -> ChainedFilter {
    let rule = |name: &str| {
        let entry =
            KeyValuePair { metadata_namespace: KEPT_METADATA.to_owned(), key: name.to_owned(), ..Default::default() };
        Rule { header: name.to_owned(), on_header_present: Some(entry), ..Default::default() }
    };
    let request_rules = if reroutes { ROUTING_HEADERS.map(rule).into() } else { Vec::new() };
    chained(
        "header_to_metadata.v3.Config",
        &HeaderToMetadata { request_rules, response_rules: KEPT_HEADERS.map(rule).into(), ..Default::default() },
    )
}
