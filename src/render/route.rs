//! The Envoy routes for the rules of one path.

use envoy_types::pb::envoy::config::route::v3::{
    HeaderMatcher, QueryParameterMatcher, Route, RouteMatch, query_parameter_matcher::QueryParameterMatchSpecifier,
    route, route_match::PathSpecifier,
};
use prost::Message;

use super::{
    access_log, action, answer, cors, forward, headers, interpolation,
    retries::Retries,
    route_context::RouteContext,
    route_filters::{HostFilters, RouteFilters, guards_part},
    scopes,
    string_match::{by_regex, by_value, header_matcher, one_of, regex},
    telemetry,
    timeouts::Timeouts,
    tunnel, validation,
    wire::{field, put_field},
};
use crate::ir::{
    Action, EntryKind, FleetSettings, HeaderModifiers, Host, Interpolation, METHOD_HEADER, PathMatch, Policy, Position,
    QueryParamMatch, RouteAction, RouteEntry, Rule, RuleGroup, SCHEME_HEADER, Scheme, StringMatch, escapes,
    route_entries,
};

/// This is the number of the field `routes` in a virtual host.
const ROUTES_FIELD: u32 = 3;

/// Encodes the routes of the groups that are served, as a part of a virtual host that has the filters `of_host`.
pub fn routes(groups: &[RuleGroup], host: &Host, of_host: &HostFilters, context: RouteContext) -> Vec<u8> {
    let mut encoded = Vec::new();
    for entry in groups.iter().filter(|it| it.is_served()).flat_map(|it| route_entries(&it.rules)) {
        for query_parameters in query_spellings(entry.rule.query_matches()) {
            let mut matching = matching(&entry, context.settings);
            matching.r#match.get_or_insert_default().query_parameters = query_parameters;
            let routes = match entry.rule.cors().filter(|_| entry.kind == EntryKind::Preflight) {
                // A preflight has no credentials, so its route has no auth, and must not lead to the upstream.
                Some(cors) => {
                    let route = Route { action: Some(action::answered_by_filter()), ..matching };
                    let resource = context.names_resources().then(|| access_log::resource_part(entry.rule));
                    vec![[route.encode_to_vec(), cors::route_part(cors), resource.unwrap_or_default()].concat()]
                }
                None => with_headers(entry.rule, matching)
                    .flat_map(|it| routes_of(entry.rule, it, host, of_host, context))
                    .collect(),
            };
            routes.iter().for_each(|route| put_field(ROUTES_FIELD, route, &mut encoded));
        }
    }
    encoded
}

/// Encodes a route that answers 404 to everything, as a part of a virtual host.
pub fn not_found(more: &[u8]) -> Vec<u8> {
    for_everything("not-found", Vec::new(), action::status(404), more)
}

/// Encodes a route that matches every path. `more` holds further fields of the route, already encoded.
pub fn for_everything(name: &str, headers: Vec<HeaderMatcher>, action: route::Action, more: &[u8]) -> Vec<u8> {
    let route = Route {
        name: name.to_owned(),
        r#match: Some(route_match(&PathMatch::everything(), headers)),
        action: Some(action),
        response_headers_to_add: headers::default_server(None).into_iter().collect(),
        ..Default::default()
    };
    field(ROUTES_FIELD, &[&route.encode_to_vec(), more, &scopes::websocket_mark()].concat())
}

/// Returns the name under which the rule's route for this method appears in access logs and stats.
pub fn name(rule: &Rule, method: &str) -> String {
    match &rule.source.position {
        Position::Rules { route_name, .. } => route_name.to_string(),
        _ => format!("{}-{method}", rule.shown_path()),
    }
}

/// Returns a route with the entry's name and match, but without an action or query parameter matchers.
fn matching(RouteEntry { rule, methods, headers, .. }: &RouteEntry, settings: &FleetSettings) -> Route {
    let name = name(rule, methods.first().copied().unwrap_or(rule.method.as_str()));
    let method = (!methods.is_empty()).then(|| one_of(METHOD_HEADER, methods));
    let headers = method.into_iter().chain(headers.iter().map(header_matcher)).collect();
    Route {
        stat_prefix: if settings.telemetry.has_route_stats { telemetry::stat_label(&name) } else { String::new() },
        name,
        r#match: Some(route_match(&rule.path, headers)),
        ..Default::default()
    }
}

fn route_match(path: &PathMatch, headers: Vec<HeaderMatcher>) -> RouteMatch {
    let path = match path {
        _ if let Some(pattern) = path.regex_for_escapes() => PathSpecifier::SafeRegex(regex(&pattern)),
        PathMatch::Exact(path) => PathSpecifier::Path(path.to_string()),
        PathMatch::Prefix(path) => PathSpecifier::Prefix(path.to_string()),
        PathMatch::Segments(path) => PathSpecifier::PathSeparatedPrefix(path.to_string()),
        PathMatch::Template(template) => PathSpecifier::SafeRegex(regex(template.regex())),
        PathMatch::Regex(pattern) => PathSpecifier::SafeRegex(regex(pattern)),
        PathMatch::Location(location) => PathSpecifier::SafeRegex(regex(&location.regex)),
    };
    RouteMatch { path_specifier: Some(path), headers, ..Default::default() }
}

/// Returns the query parameter matchers with the names as written, and a second set with the names percent-encoded if
/// that differs.
fn query_spellings(params: &[QueryParamMatch]) -> Vec<Vec<QueryParameterMatcher>> {
    let matchers = |spell: fn(&str) -> String| {
        let matcher = |QueryParamMatch { name, value }: &QueryParamMatch| {
            let any_spelling =
                if let StringMatch::Exact(text) = value { escapes::query_value_regex(text) } else { None };
            let value = any_spelling.map_or_else(|| by_value(value), |it| by_regex(&it));
            QueryParameterMatcher {
                name: spell(name.as_str()),
                query_parameter_match_specifier: Some(QueryParameterMatchSpecifier::StringMatch(value)),
            }
        };
        params.iter().map(matcher).collect()
    };
    let mut spellings = vec![matchers(str::to_owned), matchers(escapes::encoded)];
    spellings.dedup();
    spellings
}

fn routes_of(rule: &Rule, matching: Route, host: &Host, of_host: &HostFilters, context: RouteContext) -> Vec<Vec<u8>> {
    let with_action = |action| Route { action: Some(action), ..matching.clone() };
    let mut filters = of_host.route_part(RouteFilters::of(rule, context), context);
    if context.names_resources() && rule.action != Action::NotFound {
        filters.extend(access_log::resource_part(rule));
    }
    let mut shared = rule.policy.as_deref().map(|it| policy_part(it, context)).unwrap_or_default();
    shared.extend(guards_part(rule, host, context));
    let routes = match &rule.action {
        Action::Forward(action) => {
            let timeouts = Timeouts::of_action(action, &context.settings.connections);
            shared.extend(timeouts.route_part());
            forwarding(rule, action, &matching, timeouts, context.settings)
        }
        Action::Redirect(redirect) => {
            let route = with_action(action::redirecting(redirect));
            rule.cors().into_iter().flat_map(|it| cors::for_each_origin(it, &route)).chain([route.clone()]).collect()
        }
        Action::Mock(_) | Action::Respond(..) => vec![with_action(action::answered_by_filter())],
        Action::NotFound => vec![with_action(action::status(404))],
        Action::OAuth2Endpoint => vec![with_action(action::status(400))],
        Action::Closed => vec![with_action(action::status(500))],
    };
    if !context.support.serves(rule) {
        let closed = |Route { name, r#match, .. }| Route {
            name,
            r#match,
            action: Some(action::status(500)),
            ..Default::default()
        };
        return routes.into_iter().map(|route| [closed(route).encode_to_vec(), filters.clone()].concat()).collect();
    }
    if !rule.refuses_websocket() {
        shared.extend(scopes::websocket_mark());
    }
    let mut encoded: Vec<_> = routes.iter().map(|route| [&route.encode_to_vec()[..], &shared].concat()).collect();
    let script = answer::route_part(rule, &encoded, *host == Host::any(), &context.settings.public);
    encoded.iter_mut().for_each(|route| route.extend([&script[..], &filters].concat()));
    encoded
}

/// Returns the route with the rule's headers. If these depend on the scheme, a route for HTTPS comes first.
fn with_headers(rule: &Rule, matching: Route) -> impl Iterator<Item = Route> {
    let mut values = rule.header_modifiers().into_iter().flat_map(HeaderModifiers::computed_values);
    let for_https = values.any(Interpolation::depends_on_scheme).then(|| {
        let mut route = matching.clone();
        route.r#match.get_or_insert_default().headers.push(one_of(SCHEME_HEADER, &["https"]));
        (route, Scheme::Https)
    });
    for_https.into_iter().chain([(matching, Scheme::Http)]).map(|(mut route, scheme)| {
        modify_headers(&mut route, rule, scheme);
        route
    })
}

fn modify_headers(route: &mut Route, rule: &Rule, scheme: Scheme) {
    let modifiers = rule.header_modifiers();
    if let Some(modifiers) = modifiers {
        (route.request_headers_to_add, route.request_headers_to_remove) = headers::request_changes(modifiers);
        (route.response_headers_to_add, route.response_headers_to_remove) = headers::changes(&modifiers.response);
        route.request_headers_to_add.splice(..0, interpolation::headers(&modifiers.request.computed, scheme));
        route.response_headers_to_add.splice(..0, interpolation::headers(&modifiers.response.computed, scheme));
    }
    if let Action::Redirect(redirect) = &rule.action
        && let Some(location) = &redirect.location
    {
        route.response_headers_to_add.push(headers::set_header("location", &interpolation::format(location, scheme)));
    }
    if !rule.route_action().is_some_and(forward::clusters_set_server) {
        route.response_headers_to_add.extend(headers::default_server(modifiers.map(|it| &it.response)));
    }
    route.response_headers_to_add.extend(rule.cors().map(|_| cors::vary()));
}

/// Repeats the rule's routes for each of its retry policies, and gives them their timeouts.
fn forwarding(
    rule: &Rule,
    action: &RouteAction,
    matching: &Route,
    timeouts: Timeouts,
    settings: &FleetSettings,
) -> Vec<Route> {
    let mut retries = Retries::of_action(action, &rule.method, settings.connections.upstream.retries);
    if rule.destinations().any(|upstream| upstream.site().is_some()) {
        retries.iter_mut().for_each(|it| it.policy = tunnel::retrying(it.policy.clone()));
    }
    let routes = forward::routes(matching, action, rule.header_modifiers().and_then(|it| it.host.as_ref()));
    let retried =
        retries.iter().flat_map(|it| routes.iter().map(|route| it.applied_to(route.clone(), timeouts.per_try)));
    retried.flat_map(|route| timeouts.applied_to(route)).collect()
}

/// Encodes the configuration of the listener's own filters for CORS and validation.
fn policy_part(policy: &Policy, context: RouteContext) -> Vec<u8> {
    let validation = policy.validation.as_deref().map(|it| validation::route_part(it, context.support));
    let parts = [policy.cors.as_deref().map(cors::route_part), validation];
    parts.map(Option::unwrap_or_default).concat()
}
