//! The routes of one path.

use std::collections::BTreeSet;

use envoy_types::pb::{
    envoy::{
        config::route::v3::{
            HeaderMatcher, Route, RouteMatch, header_matcher::HeaderMatchSpecifier, route, route_match::PathSpecifier,
        },
        r#type::matcher::v3::{
            RegexMatcher, StringMatcher,
            regex_matcher::{EngineType, GoogleRe2},
            string_matcher::MatchPattern,
        },
    },
    google::protobuf::UInt32Value,
};
use prost::Message;

use super::{action, answer, auth, bootstrap::REGEX_SIZE_LIMIT, cors, field, rate_limit, relay, scopes, validation};
use crate::model::{Action, Cors, Host, Method, PathMatch, Policy, PublicAddress, Regex, Rule};

/// Of a virtual host.
const ROUTES_FIELD: u32 = 3;
const OPTIONS: &str = "OPTIONS";
const ASKED_METHOD: &str = "access-control-request-method";

/// `rules` share a path and are ordered by method. The result is a part of a virtual host.
pub fn path_routes(rules: &[Rule], host: &Host, public: &PublicAddress) -> Vec<u8> {
    let routes_of = |rule: &Rule, method: &str, headers| routes_of(rule, matching(rule, method, headers), host, public);
    let with_cors = || rules.iter().filter(|rule| rule.cors().is_some());
    let mut routes: Vec<_> = with_cors().flat_map(|rule| rule.cors().map(|cors| preflight(rule, cors))).collect();
    routes.extend(rules.iter().map(|rule| match &rule.method {
        Method::Only(name) => routes_of(rule, name.as_str(), vec![header(":method", Some(name.as_str()))]),
        Method::Any => routes_of(rule, rule.method.as_str(), Vec::new()),
    }));
    // As in Kusk, an operation with CORS matches OPTIONS too.
    if !rules
        .iter()
        .any(|rule| rule.refinement.is_some() || rule.method == Method::Any || rule.method.as_str() == OPTIONS)
    {
        routes.extend(with_cors().next().map(|rule| routes_of(rule, OPTIONS, other_options(rule, rules))));
    }
    routes.concat()
}

/// A part of a virtual host that answers 404 to everything.
pub fn not_found() -> Vec<u8> {
    for_everything("not-found", Vec::new(), action::status(404), &[])
}

/// A route for every path, with `more` of its encoded fields.
pub fn for_everything(name: &str, headers: Vec<HeaderMatcher>, action: route::Action, more: &[u8]) -> Vec<u8> {
    let everything = matching(&Rule::new(PathMatch::everything(), Method::Any, Action::Closed), "", headers);
    let route = Route { name: name.to_owned(), action: Some(action), ..everything };
    field(ROUTES_FIELD, &[&route.encode_to_vec(), more, &scopes::websocket_mark()].concat())
}

/// OPTIONS requests, but for the preflights that an answer from `rule` would wrongly allow: those
/// about another rule's method, or about one that browsers send even if it is not advertised.
fn other_options(rule: &Rule, siblings: &[Rule]) -> Vec<HeaderMatcher> {
    let is_advertised =
        |method: &&str| rule.cors().is_some_and(|cors| cors.methods.iter().any(|it| it.as_str() == *method));
    let unadvertised = ["GET", "HEAD", "POST"].into_iter().filter(|method| !is_advertised(method));
    let excluded: BTreeSet<_> = unadvertised.chain(siblings.iter().map(|rule| rule.method.as_str())).collect();
    let unless = |method| HeaderMatcher {
        invert_match: true,
        treat_missing_header_as_empty: true,
        ..header(ASKED_METHOD, Some(method))
    };
    [header(":method", Some(OPTIONS))].into_iter().chain(excluded.into_iter().map(unless)).collect()
}

/// Lets the policy of the method that a browser asks about answer it.
fn preflight(rule: &Rule, cors: &Cors) -> Vec<u8> {
    let asked = (rule.method != Method::Any).then(|| rule.method.as_str());
    let headers = [(":method", Some(OPTIONS)), ("origin", None), (ASKED_METHOD, asked)];
    let matching = matching(rule, OPTIONS, headers.map(|(name, value)| header(name, value)).to_vec());
    // A preflight has no credentials, so this route has no auth, and must not lead to the upstream.
    let route = Route { action: Some(action::left_to_filters()), ..matching };
    // One that only a header sets apart from other rules must leave them the origins that it does not allow.
    let is_set_apart = rule.refinement.as_ref().is_some_and(|it| !it.headers.is_empty());
    let routes = if is_set_apart { cors::only_for_its_origins(cors, &route).collect() } else { vec![route] };
    routes
        .iter()
        .flat_map(|route| field(ROUTES_FIELD, &[route.encode_to_vec(), cors::route_part(cors)].concat()))
        .collect()
}

/// A route without its action.
fn matching(rule: &Rule, method: &str, headers: Vec<HeaderMatcher>) -> Route {
    let path = match &rule.path {
        PathMatch::Exact(path) => PathSpecifier::Path(path.to_string()),
        PathMatch::Prefix(path) => PathSpecifier::Prefix(path.to_string()),
        PathMatch::Segments(path) => PathSpecifier::PathSeparatedPrefix(path.to_string()),
        PathMatch::Template(template) => PathSpecifier::SafeRegex(regex(template.regex())),
        PathMatch::Regex(pattern) => PathSpecifier::SafeRegex(regex(pattern)),
    };
    Route {
        name: rule.refinement.as_ref().map_or_else(|| format!("{}-{method}", rule.shown_path()), |it| it.name.clone()),
        r#match: Some(RouteMatch {
            path_specifier: Some(path),
            headers,
            query_parameters: rule.refinement.iter().flat_map(|it| relay::queries(it)).collect(),
            ..Default::default()
        }),
        ..Default::default()
    }
}

fn routes_of(rule: &Rule, mut matching: Route, host: &Host, public: &PublicAddress) -> Vec<u8> {
    rule.refinement.iter().for_each(|refinement| relay::refine(&mut matching, refinement));
    let doing = |action| Route { action: Some(action), ..matching.clone() };
    let mut shared = rule.policy.as_deref().map(policy_part).unwrap_or_default();
    let routes = match &rule.action {
        Action::Forward(forward) => {
            let with_share = |(action, share): (_, Option<_>)| {
                let mut route = doing(action);
                route.r#match.get_or_insert_default().runtime_fraction = share;
                route
            };
            action::forwarding(forward).into_iter().map(with_share).collect()
        }
        Action::Redirect(redirect) => {
            shared.extend(answer::location_part(redirect, *host == Host::any(), public));
            let route = doing(action::redirecting(redirect));
            rule.cors().into_iter().flat_map(|it| cors::for_each_origin(it, &route)).chain([route.clone()]).collect()
        }
        Action::Mock(mock) => {
            shared.extend(answer::mock_part(rule, mock));
            vec![doing(action::left_to_filters())]
        }
        Action::Relay(plan) => {
            vec![doing(relay::relaying(plan, rule.refinement.as_ref().and_then(|it| it.edits.host.as_ref())))]
        }
        Action::Hidden => vec![doing(action::status(404))],
        Action::LoginEndpoint => vec![doing(action::status(400))],
        Action::Closed => vec![doing(action::status(500))],
    };
    let refuses_websocket = matches!(rule.action, Action::Mock(_)) || rule.forward().is_some_and(|it| !it.websocket);
    if !refuses_websocket {
        shared.extend(scopes::websocket_mark());
    }
    let mut encoded: Vec<_> = routes.iter().map(|route| [&route.encode_to_vec()[..], &shared].concat()).collect();
    if rule.forward().is_some() {
        let cache = answer::cache_part(rule, &encoded.concat());
        encoded.iter_mut().for_each(|route| route.extend(&cache));
    }
    encoded.iter().map(|route| field(ROUTES_FIELD, route)).collect::<Vec<_>>().concat()
}

fn policy_part(policy: &Policy) -> Vec<u8> {
    let parts = [
        policy.cors.as_deref().map(cors::route_part),
        policy.rate_limit.as_ref().map(rate_limit::route_part),
        policy.auth.as_deref().map(auth::route_part),
        policy.validation.as_deref().map(validation::route_part),
    ];
    parts.map(Option::unwrap_or_default).concat()
}

/// Without a value, the header need only be present.
pub fn header(name: &str, value: Option<&str>) -> HeaderMatcher {
    let specifier =
        value.map_or(HeaderMatchSpecifier::PresentMatch(true), |it| HeaderMatchSpecifier::StringMatch(exactly(it)));
    HeaderMatcher { name: name.to_owned(), header_match_specifier: Some(specifier), ..Default::default() }
}

pub fn exactly(text: &str) -> StringMatcher {
    StringMatcher { match_pattern: Some(MatchPattern::Exact(text.to_owned())), ..Default::default() }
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
