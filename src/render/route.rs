//! The routes of one path.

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

use super::{
    action, answer, auth, bootstrap::REGEX_SIZE_LIMIT, cors, field, headers, rate_limit, relay, retries::Retries,
    scopes, telemetry, timeouts::Timeouts, tunnel, validation,
};
use crate::model::{
    Action, HeaderTest, Host, Method, PathMatch, Policy, Regex, RouteSettings, Rule, Target, ValueMatch,
    arm::{Arm, METHOD_HEADER, Purpose, arms},
};

/// Of a virtual host.
const ROUTES_FIELD: u32 = 3;

/// `rules` share a path and are ordered by method. The result is a part of a virtual host.
pub fn path_routes(rules: &[Rule], host: &Host, settings: &RouteSettings) -> Vec<u8> {
    let encode = |Arm { rule, purpose, methods, tests, .. }: Arm| {
        let method = (!methods.is_empty()).then(|| one_of(METHOD_HEADER, &methods));
        let headers = method.into_iter().chain(tests.iter().map(tested));
        let mut route = matching(rule, methods.first().copied().unwrap_or(rule.method.as_str()), headers.collect());
        if settings.has_stats {
            route.stat_prefix = telemetry::stat_label(&route.name);
        }
        let with_query = |query_parameters| {
            let mut route = route.clone();
            route.r#match.get_or_insert_default().query_parameters = query_parameters;
            match rule.cors().filter(|_| purpose == Purpose::Preflight) {
                // A preflight has no credentials, so its route has no auth, and must not lead to the upstream.
                Some(cors) => {
                    let route = Route { action: Some(action::left_to_filters()), ..route };
                    field(ROUTES_FIELD, &[route.encode_to_vec(), cors::route_part(cors)].concat())
                }
                None => routes_of(rule, route, host, settings),
            }
        };
        let queries = rule.refinement.as_deref().map_or_else(|| vec![Vec::new()], relay::queries);
        queries.into_iter().map(with_query).collect::<Vec<_>>().concat()
    };
    arms(rules).into_iter().map(encode).collect::<Vec<_>>().concat()
}

/// A part of a virtual host that answers 404 to everything.
pub fn not_found() -> Vec<u8> {
    for_everything("not-found", Vec::new(), action::status(404), &[])
}

/// A route for every path, with `more` of its encoded fields.
pub fn for_everything(name: &str, headers: Vec<HeaderMatcher>, action: route::Action, more: &[u8]) -> Vec<u8> {
    let everything = matching(&Rule::new(PathMatch::everything(), Method::Any, Action::Closed), "", headers);
    let response_headers_to_add = headers::default_server(None).into_iter().collect();
    let route = Route { name: name.to_owned(), action: Some(action), response_headers_to_add, ..everything };
    field(ROUTES_FIELD, &[&route.encode_to_vec(), more, &scopes::websocket_mark()].concat())
}

/// A route without its action and its query.
fn matching(rule: &Rule, method: &str, headers: Vec<HeaderMatcher>) -> Route {
    let path = match &rule.path {
        _ if let Some(pattern) = rule.path.regex_for_escapes() => PathSpecifier::SafeRegex(regex(&pattern)),
        PathMatch::Exact(path) => PathSpecifier::Path(path.to_string()),
        PathMatch::Prefix(path) => PathSpecifier::Prefix(path.to_string()),
        PathMatch::Segments(path) => PathSpecifier::PathSeparatedPrefix(path.to_string()),
        PathMatch::Template(template) => PathSpecifier::SafeRegex(regex(template.regex())),
        PathMatch::Regex(pattern) => PathSpecifier::SafeRegex(regex(pattern)),
    };
    Route {
        name: rule.refinement.as_ref().map_or_else(|| format!("{}-{method}", rule.shown_path()), |it| it.name.clone()),
        r#match: Some(RouteMatch { path_specifier: Some(path), headers, ..Default::default() }),
        ..Default::default()
    }
}

fn routes_of(rule: &Rule, mut matching: Route, host: &Host, settings: &RouteSettings) -> Vec<u8> {
    let edits = rule.refinement.as_ref().map(|it| &it.edits);
    edits.iter().for_each(|edits| relay::edit_headers(&mut matching, edits));
    if !rule.relay().is_some_and(relay::backends_set_server) {
        matching.response_headers_to_add.extend(headers::default_server(edits.map(|it| &it.response)));
    }
    matching.response_headers_to_add.extend(rule.cors().map(|_| cors::vary()));
    let doing = |action| Route { action: Some(action), ..matching.clone() };
    let mut shared = rule.policy.as_deref().map(policy_part).unwrap_or_default();
    let (connections, default_retries) = (&settings.connections, settings.connections.upstream.retries);
    let routes = match &rule.action {
        Action::Forward(forward) => {
            let with_share = |(action, share): (_, Option<_>)| {
                let mut route = doing(action);
                route.r#match.get_or_insert_default().runtime_fraction = share;
                if let [lone @ Target { weight: None, .. }] = &*forward.targets {
                    route.request_headers_to_add.extend(action::request_headers(forward, lone));
                }
                route
            };
            let mut retries = Retries::of_forward(forward, &rule.method, default_retries);
            if rule.destinations().any(|upstream| upstream.site().is_some()) {
                retries.iter_mut().for_each(|it| it.policy = tunnel::retrying(it.policy.clone()));
            }
            let routes: Vec<_> = action::forwarding(forward).into_iter().map(with_share).collect();
            with_tries(&routes, &retries, Timeouts::of_forward(forward, connections))
        }
        Action::Redirect(redirect) => {
            let route = doing(action::redirecting(redirect));
            rule.cors().into_iter().flat_map(|it| cors::for_each_origin(it, &route)).chain([route.clone()]).collect()
        }
        Action::Mock(_) => vec![doing(action::left_to_filters())],
        Action::Relay(plan) => {
            let timeouts = Timeouts::of_relay(plan, connections);
            shared.extend(timeouts.route_part());
            let route = doing(relay::relaying(plan, edits.and_then(|it| it.host.as_ref())));
            with_tries(&[route], &Retries::of_relay(plan, &rule.method, default_retries), timeouts)
        }
        Action::Hidden => vec![doing(action::status(404))],
        Action::LoginEndpoint => vec![doing(action::status(400))],
        Action::Closed => vec![doing(action::status(500))],
    };
    if !rule.refuses_websocket() {
        shared.extend(scopes::websocket_mark());
    }
    let encoded: Vec<_> = routes.iter().map(|route| [&route.encode_to_vec()[..], &shared].concat()).collect();
    let script = answer::route_part(rule, &encoded, *host == Host::any(), &settings.public);
    encoded.iter().map(|route| field(ROUTES_FIELD, &[&route[..], &script].concat())).collect::<Vec<_>>().concat()
}

/// Repeats the routes for each retry policy, and gives them their timeouts.
fn with_tries(routes: &[Route], retries: &[Retries], timeouts: Timeouts) -> Vec<Route> {
    let retried =
        retries.iter().flat_map(|it| routes.iter().map(|route| it.applied_to(route.clone(), timeouts.per_try)));
    retried.flat_map(|route| timeouts.applied_to(route)).collect()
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
    tested(&HeaderTest::new(name, value.map(|it| ValueMatch::Exact(it.to_owned()))))
}

/// The header must have one of these values, which hold nothing that is special in a regex.
pub fn one_of(name: &str, values: &[&str]) -> HeaderMatcher {
    let matcher = if let [only] = values { exactly(only) } else { by_small_regex(values.join("|")) };
    let header_match_specifier = Some(HeaderMatchSpecifier::StringMatch(matcher));
    HeaderMatcher { name: name.to_owned(), header_match_specifier, ..Default::default() }
}

pub fn tested(HeaderTest { name, value, is_negated }: &HeaderTest) -> HeaderMatcher {
    let specifier = value.as_ref().map(|it| HeaderMatchSpecifier::StringMatch(by_value(it)));
    HeaderMatcher {
        name: name.clone(),
        header_match_specifier: specifier.or(Some(HeaderMatchSpecifier::PresentMatch(true))),
        invert_match: *is_negated,
        treat_missing_header_as_empty: *is_negated,
    }
}

pub fn by_value(value: &ValueMatch) -> StringMatcher {
    match value {
        ValueMatch::Exact(text) => exactly(text),
        ValueMatch::Regex(pattern) => by_regex(pattern),
    }
}

pub fn exactly(text: &str) -> StringMatcher {
    StringMatcher { match_pattern: Some(MatchPattern::Exact(text.to_owned())), ..Default::default() }
}

/// The regex is one of our own, and is below Envoy's default limit of size.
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
