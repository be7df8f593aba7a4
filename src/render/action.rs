//! The route actions with which Envoy answers a request itself.

use envoy_types::pb::envoy::{
    config::route::v3::{
        DirectResponseAction, RedirectAction, RouteAction,
        redirect_action::{PathRewriteSpecifier, RedirectResponseCode, SchemeRewriteSpecifier},
        route::Action,
        route_action::{ClusterNotFoundResponseCode, ClusterSpecifier, UpgradeConfig},
    },
    r#type::matcher::v3::RegexMatchAndSubstitute,
};

use super::{names::cluster_name, string_match::regex, wire::flag};
use crate::ir::{Redirect, RedirectPath, RedirectStatus, Rewrite, Scheme};

pub fn status(status: u32) -> Action {
    Action::DirectResponse(DirectResponseAction { status, ..Default::default() })
}

/// Returns the action of a route whose requests a filter answers. Envoy answers 500 if no filter does. A direct
/// response would not work, because the CORS filter skips such a route.
pub fn answered_by_filter() -> Action {
    Action::Route(RouteAction {
        cluster_specifier: Some(ClusterSpecifier::Cluster(cluster_name(None))),
        cluster_not_found_response_code: ClusterNotFoundResponseCode::InternalServerError.into(),
        upgrade_configs: vec![websocket(false)],
        ..Default::default()
    })
}

pub fn websocket(is_allowed: bool) -> UpgradeConfig {
    UpgradeConfig { upgrade_type: "websocket".to_owned(), enabled: flag(is_allowed), ..Default::default() }
}

pub fn substitution(rewrite: &Rewrite) -> RegexMatchAndSubstitute {
    RegexMatchAndSubstitute { pattern: Some(regex(rewrite.pattern())), substitution: rewrite.substitution().to_owned() }
}

pub fn redirecting(redirect: &Redirect) -> Action {
    Action::Redirect(redirect_action(redirect))
}

fn redirect_action(redirect: &Redirect) -> RedirectAction {
    let status = match redirect.status {
        RedirectStatus::MovedPermanently => RedirectResponseCode::MovedPermanently,
        RedirectStatus::Found => RedirectResponseCode::Found,
        RedirectStatus::SeeOther => RedirectResponseCode::SeeOther,
        RedirectStatus::Temporary => RedirectResponseCode::TemporaryRedirect,
        RedirectStatus::Permanent => RedirectResponseCode::PermanentRedirect,
    };
    let scheme = redirect.scheme.map(Scheme::as_str);
    RedirectAction {
        scheme_rewrite_specifier: scheme.map(|scheme| SchemeRewriteSpecifier::SchemeRedirect(scheme.to_owned())),
        host_redirect: redirect.host.as_ref().map(ToString::to_string).unwrap_or_default(),
        port_redirect: redirect.port.map_or(0, |port| port.get().into()),
        path_rewrite_specifier: redirect.path.as_ref().map(|path| match path {
            RedirectPath::Replace(path) => PathRewriteSpecifier::PathRedirect(path.clone()),
            RedirectPath::Rewrite(rewrite) => PathRewriteSpecifier::RegexRewrite(substitution(rewrite)),
        }),
        response_code: status.into(),
        strip_query: redirect.strip_query,
    }
}
