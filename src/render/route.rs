//! The routes of one path.

use std::collections::BTreeSet;

use envoy_types::pb::{
    envoy::{
        config::route::v3::{
            DirectResponseAction, HeaderMatcher, RedirectAction, RetryPolicy, Route, RouteAction, RouteMatch,
            VirtualHost,
            header_matcher::HeaderMatchSpecifier,
            redirect_action::{PathRewriteSpecifier, RedirectResponseCode, SchemeRewriteSpecifier},
            route,
            route_action::{ClusterSpecifier, UpgradeConfig},
            route_match::PathSpecifier,
        },
        r#type::matcher::v3::{
            RegexMatchAndSubstitute, RegexMatcher, StringMatcher,
            regex_matcher::{EngineType, GoogleRe2},
            string_matcher::MatchPattern,
        },
    },
    google::protobuf::UInt32Value,
};
use prost::Message;

use super::{bootstrap::REGEX_SIZE_LIMIT, cors, duration, flag, scopes};
use crate::model::{
    Action, Forward, Method, PathMatch, Redirect, RedirectPath, RedirectStatus, Regex, Rewrite, Rule, Scheme,
};

const OPTIONS: &str = "OPTIONS";
const ASKED_METHOD: &str = "access-control-request-method";

/// `rules` share a path and are ordered by method. The result is a part of a virtual host.
pub fn path_routes(rules: &[Rule]) -> Vec<u8> {
    let with_cors = || rules.iter().filter(|rule| rule.cors().is_some());
    let mut routes: Vec<_> = with_cors().map(preflight).collect();
    routes.extend(rules.iter().map(|rule| match &rule.method {
        Method::Only(name) => route(rule, name.as_str(), vec![header(":method", Some(name.as_str()))]),
        Method::Any => route(rule, rule.method.as_str(), Vec::new()),
    }));
    // As in Kusk, an operation with CORS matches OPTIONS too.
    if !rules.iter().any(|rule| rule.method == Method::Any || rule.method.as_str() == OPTIONS) {
        routes.extend(with_cors().next().map(|rule| other_options(rule, rules)));
    }
    VirtualHost { routes, ..Default::default() }.encode_to_vec()
}

/// A part of a virtual host that answers 404 to everything.
pub fn not_found() -> Vec<u8> {
    let action = route::Action::DirectResponse(DirectResponseAction { status: 404, ..Default::default() });
    let everything = Rule { path: PathMatch::everything(), method: Method::Any, action: Action::Closed };
    let route = Route { name: "not-found".to_owned(), action: Some(action), ..route(&everything, "", Vec::new()) };
    VirtualHost { routes: vec![route], ..Default::default() }.encode_to_vec()
}

/// OPTIONS requests, but for the preflights that an answer from `rule` would wrongly allow: those
/// about another rule's method, or about one that browsers send even if it is not advertised.
fn other_options(rule: &Rule, siblings: &[Rule]) -> Route {
    let is_advertised =
        |method: &&str| rule.cors().is_some_and(|cors| cors.methods.iter().any(|it| it.as_str() == *method));
    let unadvertised = ["GET", "HEAD", "POST"].into_iter().filter(|method| !is_advertised(method));
    let excluded: BTreeSet<_> = unadvertised.chain(siblings.iter().map(|rule| rule.method.as_str())).collect();
    let unless = |method| HeaderMatcher {
        invert_match: true,
        treat_missing_header_as_empty: true,
        ..header(ASKED_METHOD, Some(method))
    };
    route(
        rule,
        OPTIONS,
        [header(":method", Some(OPTIONS))].into_iter().chain(excluded.into_iter().map(unless)).collect(),
    )
}

/// Lets the policy of the method that a browser asks about answer it.
fn preflight(rule: &Rule) -> Route {
    let asked = (rule.method != Method::Any).then(|| rule.method.as_str());
    let headers = [(":method", Some(OPTIONS)), ("origin", None), (ASKED_METHOD, asked)];
    route(rule, OPTIONS, headers.map(|(name, value)| header(name, value)).to_vec())
}

fn route(rule: &Rule, method: &str, headers: Vec<HeaderMatcher>) -> Route {
    let path = match &rule.path {
        PathMatch::Exact(path) => PathSpecifier::Path(path.to_string()),
        PathMatch::Prefix(path) => PathSpecifier::Prefix(path.to_string()),
        PathMatch::Regex(pattern) => PathSpecifier::SafeRegex(regex(pattern)),
    };
    let action = match &rule.action {
        Action::Forward(forward) => route::Action::Route(route_action(forward)),
        Action::Redirect(redirect) => route::Action::Redirect(redirect_action(redirect)),
        Action::Closed => route::Action::DirectResponse(DirectResponseAction { status: 500, ..Default::default() }),
    };
    Route {
        name: format!("{}-{method}", rule.path.as_str()),
        r#match: Some(RouteMatch { path_specifier: Some(path), headers, ..Default::default() }),
        action: Some(action),
        metadata: rule.forward().is_none_or(|forward| forward.websocket).then(scopes::websocket_mark),
        // One entry at most, so its order is fixed.
        typed_per_filter_config: rule
            .cors()
            .map(|it| (cors::FILTER.to_owned(), cors::policy(it)))
            .into_iter()
            .collect(),
        ..Default::default()
    }
}

/// Without a value, the header need only be present.
fn header(name: &str, value: Option<&str>) -> HeaderMatcher {
    let specifier =
        value.map_or(HeaderMatchSpecifier::PresentMatch(true), |it| HeaderMatchSpecifier::StringMatch(exactly(it)));
    HeaderMatcher { name: name.to_owned(), header_match_specifier: Some(specifier), ..Default::default() }
}

pub fn exactly(text: &str) -> StringMatcher {
    StringMatcher { match_pattern: Some(MatchPattern::Exact(text.to_owned())), ..Default::default() }
}

#[expect(deprecated, reason = "only this field raises RE2's size limit under a bootstrap that is not ours")]
fn regex(pattern: &Regex) -> RegexMatcher {
    let raised = GoogleRe2 { max_program_size: Some(UInt32Value { value: REGEX_SIZE_LIMIT }) };
    RegexMatcher {
        regex: pattern.as_str().to_owned(),
        engine_type: pattern.may_exceed_default_size_limit().then_some(EngineType::GoogleRe2(raised)),
    }
}

fn substitution(rewrite: &Rewrite) -> RegexMatchAndSubstitute {
    RegexMatchAndSubstitute { pattern: Some(regex(rewrite.pattern())), substitution: rewrite.substitution().to_owned() }
}

fn route_action(forward: &Forward) -> RouteAction {
    let retry_policy = (forward.retries > 0).then(|| RetryPolicy {
        retry_on: "5xx".to_owned(),
        num_retries: Some(UInt32Value { value: forward.retries.into() }),
        ..Default::default()
    });
    let websocket =
        UpgradeConfig { upgrade_type: "websocket".to_owned(), enabled: flag(forward.websocket), ..Default::default() };
    RouteAction {
        cluster_specifier: Some(ClusterSpecifier::Cluster(forward.backend.cluster_name())),
        regex_rewrite: forward.rewrite.as_ref().map(substitution),
        timeout: forward.request_timeout.map(duration),
        idle_timeout: forward.idle_timeout.map(duration),
        retry_policy,
        upgrade_configs: vec![websocket],
        ..Default::default()
    }
}

fn redirect_action(redirect: &Redirect) -> RedirectAction {
    let status = match redirect.status {
        RedirectStatus::MovedPermanently => RedirectResponseCode::MovedPermanently,
        RedirectStatus::Found => RedirectResponseCode::Found,
        RedirectStatus::SeeOther => RedirectResponseCode::SeeOther,
        RedirectStatus::Temporary => RedirectResponseCode::TemporaryRedirect,
        RedirectStatus::Permanent => RedirectResponseCode::PermanentRedirect,
    };
    let scheme = redirect.scheme.map(|scheme| if scheme == Scheme::Https { "https" } else { "http" });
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
