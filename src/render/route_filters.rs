//! Lists the filters that enforce a rule's guards and settings, in the order in which a request passes them.
//!
//! Envoy builds every filter of a route table again at each change of it. So the filters that most rules of a host have
//! stand once, on the virtual host, and only the other rules have their own.

use std::{array, collections::BTreeSet};

use envoy_types::pb::{envoy::config::route::v3::Route, google::protobuf::Any};
use prost::Message;

use super::{
    authorizer, composite, compression, credentials, error_pages,
    exemptions::exemptions,
    filter_config::{ChainedFilter, disabled, on_route, on_virtual_host},
    headers, ip_filter, jwt, matcher, oauth2, query_rewrite, rate_limit, request_filters,
    route_context::RouteContext,
    session, validation,
};
use crate::ir::{Applied, Check, CountedBy, Guard, Host, Rewrite, Rule, Session, Setting, Stage, TableLayout};

type Configs = [Option<Any>; composite::FILTERS.len()];

/// All that decides which filters a rule has.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct RouteFilters<'a> {
    guards: &'a [Guard],
    settings: &'a [Applied<Setting>],
    session: Option<&'a Session>,
    is_cached: bool,
    query_rewrite: Option<&'a Rewrite>,
}

impl<'a> RouteFilters<'a> {
    /// An Envoy before 1.40 gets no filter for a setting or a session, and serves the rule without them.
    pub fn of(rule: &'a Rule, context: RouteContext) -> Self {
        let support = context.support;
        let has_settings = support.is_recent && rule.settings().any(Setting::needs_filter);
        let filters = Self {
            guards: rule.guards(),
            settings: rule.policy.as_ref().filter(|_| has_settings).map_or(&[], |it| &it.settings),
            session: rule.route_action().filter(|_| support.is_recent).and_then(|it| it.session.as_deref()),
            is_cached: rule.policy.as_ref().is_some_and(|it| it.cache_seconds.is_some() && !it.guards.is_empty()),
            query_rewrite: rule.query_rewrite(),
        };
        if support.serves(rule) { filters } else { Self::default() }
    }

    /// Returns the configuration of each composite filter that has something to run.
    fn configs(self, context: RouteContext) -> Configs {
        if self == Self::default() {
            return Configs::default();
        }
        let (unexempt, exemptions) = (vec![false; self.guards.len()], exemptions(self.guards));
        let usual = self.chains(&unexempt, true, context);
        // Envoy would count the frames of a WebSocket as one body.
        let has_body_limit = self.settings.iter().any(|it| matches!(*it.setting, Setting::MaxRequestBody(1..)));
        let mut exempted = Vec::new();
        if let Some(upgrade) = has_body_limit.then(request_filters::is_websocket) {
            let narrowed =
                exemptions.iter().map(|it| (matcher::all_of([upgrade.clone(), it.paths.clone()]), &it.is_exempt));
            let cases = narrowed.chain([(upgrade.clone(), &unexempt)]);
            exempted.extend(cases.map(|(requests, is_exempt)| (requests, self.chains(is_exempt, false, context))));
        }
        exempted.extend(exemptions.into_iter().map(|it| (it.paths, self.chains(&it.is_exempt, true, context))));
        array::from_fn(|index| {
            let differs = exempted.iter().any(|(_, chains)| chains[index] != usual[index]);
            let cases =
                exempted.iter().filter(|_| differs).map(|(paths, chains)| (paths.clone(), chains[index].clone()));
            (!usual[index].is_empty()).then(|| composite::running(cases.collect(), usual[index].clone()))
        })
    }

    /// Returns the filters of each composite filter, without those of the guards that a request is exempt from.
    fn chains(self, is_exempt: &[bool], limits_body: bool, context: RouteContext) -> composite::Chains {
        let settings = || self.settings.iter().map(|it| &*it.setting);
        // A response passes the filters in reverse, so these also see the refusals of the guards.
        let mut first: Vec<_> = settings().flat_map(compression::filters).collect();
        first.extend(
            settings()
                .filter_map(request_filters::body_limit)
                .filter(|_| limits_body)
                .chain(self.session.map(session::filter)),
        );
        first.extend(settings().filter_map(request_filters::response_rate));
        // The backend trusts these headers on an exempt path too.
        let trusted: BTreeSet<_> = self.guards.iter().flat_map(|it| it.check.trusted_headers()).collect();
        first.extend(
            (!trusted.is_empty())
                .then(|| headers::mutating_filter(trusted.into_iter().map(headers::removing_any_spelling))),
        );
        let mut filters: Vec<_> = first.into_iter().map(|it| (it, true)).collect();

        let running: Vec<_> = self.guards.iter().enumerate().filter(|(index, _)| !is_exempt[*index]).collect();
        for (index, guard) in self.guards.iter().enumerate() {
            let own = guard_filters(index, guard, &running, context).into_iter();
            filters.extend(own.map(|it| (it, !is_exempt[index])));
        }
        let cache_key = self.is_cached.then(|| cache_key_filter(self.guards)).flatten();
        filters.extend(
            cache_key
                .into_iter()
                .chain(self.query_rewrite.into_iter().flat_map(query_rewrite::filters))
                .chain(settings().filter_map(request_filters::fault))
                .map(|it| (it, true)),
        );
        composite::divide(error_pages::filters(settings()), filters)
    }
}

/// `index` tells the guard's dynamic metadata apart from that of the others in `all`.
fn guard_filters(index: usize, guard: &Guard, all: &[(usize, &Guard)], context: RouteContext) -> Vec<ChainedFilter> {
    let (noting, applies) = guard.exempt_clients.as_ref().map(|it| ip_filter::noting_exemption(it, index)).unzip();
    let own = match &*guard.check {
        Check::Addresses(filter) => vec![ip_filter::http_filter(filter)],
        Check::ClientSubject(pattern) => ip_filter::subject_filters(pattern).into(),
        Check::RateLimit(limit) => {
            // A route's author must not be able to name the clients of a platform's limit, so the limit's own policy
            // comes first, and then the broadest.
            let naming = || all.iter().filter(|(_, it)| it.check.names_clients());
            let client = naming().find(|(_, it)| it.source == guard.source).or(naming().next());
            let client =
                client.filter(|_| limit.by == CountedBy::Client).map(|(index, it)| client_format(*index, &it.check));
            rate_limit::filters(limit, client, applies, context.support)
        }
        Check::Credentials(check) => {
            let cluster = validation::cluster(context.settings.validator, context.support.has_guard_bootstrap);
            credentials::filters(check, index, cluster, applies)
        }
        Check::Jwt(tokens) => {
            let is_last = !all.iter().any(|(other, it)| *other > index && it.stage() == Stage::Tokens);
            jwt::filters(tokens, index, is_last)
        }
        Check::OAuth2(login) => vec![oauth2::filter(login)],
        Check::Authorizer(service) => vec![authorizer::custom(service)],
        Check::ExternalAuth(service) => vec![authorizer::external(service)],
        Check::ForwardAuth(service) => vec![authorizer::forward(service, applies)],
    };
    noting.into_iter().chain(own).collect()
}

/// Returns the format string for the name that a check has given the client.
fn client_format(index: usize, check: &Check) -> String {
    match check {
        Check::Credentials(_) => credentials::client_format(index),
        Check::Jwt(_) => jwt::client_format(index),
        Check::Authorizer(_) => authorizer::USER_FORMAT.to_owned(),
        _ => check.trusted_headers().first().map(|name| headers::value_format(name)).unwrap_or_default(),
    }
}

/// Returns a filter that adds the client's name to the key of the response cache, which knows only `Authorization`,
/// cookies and the claims of a token by itself.
fn cache_key_filter(guards: &[Guard]) -> Option<ChainedFilter> {
    let of_policies = guards.iter().enumerate().filter(|(_, it)| it.source.is_some() && it.check.names_clients());
    let names: String = of_policies.map(|(index, it)| format!(" {}", client_format(index, &it.check))).collect();
    let key = format!("%REQ({})%{names}", jwt::CLAIMS_HEADER);
    (!names.is_empty()).then(|| headers::mutating_filter([headers::setting(jwt::CLAIMS_HEADER, &key)]))
}

/// The filters that stand on a virtual host.
#[derive(Default)]
pub struct HostFilters {
    /// The host has the filters of this rule.
    model: Option<Rule>,
    configs: Configs,
}

impl HostFilters {
    /// Chooses the filters that more than half of the rules have, if there are such. This is Boyer and Moore's majority
    /// vote, which needs only comparisons. Any other outcome is correct too, and only larger.
    pub fn choose<'a>(rules: impl Iterator<Item = &'a Rule>, context: RouteContext) -> Self {
        let (mut candidate, mut lead) = (None, 0);
        for rule in rules {
            let filters = RouteFilters::of(rule, context);
            if lead == 0 {
                candidate = Some((rule, filters));
            }
            lead += if candidate.is_some_and(|(_, it)| it == filters) { 1 } else { -1 };
        }
        match candidate.filter(|(_, filters)| lead > 0 && *filters != RouteFilters::default()) {
            Some((rule, filters)) => Self { model: Some(rule.clone()), configs: filters.configs(context) },
            None => Self::default(),
        }
    }

    fn filters(&self, context: RouteContext) -> RouteFilters<'_> {
        self.model.as_ref().map(|rule| RouteFilters::of(rule, context)).unwrap_or_default()
    }

    pub fn is_same_as(&self, other: &Self, context: RouteContext) -> bool {
        self.filters(context) == other.filters(context)
    }

    pub fn host_part(&self) -> Vec<u8> {
        let configs = composite::FILTERS.into_iter().zip(&self.configs);
        configs.filter_map(|(name, config)| Some(on_virtual_host(name, config.as_ref()?))).flatten().collect()
    }

    /// Encodes what a route of this host needs in order to have exactly these filters.
    pub fn route_part(&self, filters: RouteFilters, context: RouteContext) -> Vec<u8> {
        if filters == self.filters(context) {
            return Vec::new();
        }
        // With `PerHost`, a request that is routed twice has its filters already, and would get the host's settings.
        let none = || {
            if context.settings.layout == TableLayout::Shared {
                disabled()
            } else {
                composite::running(Vec::new(), Vec::new())
            }
        };
        let parts = filters.configs(context).into_iter().zip(&self.configs).zip(composite::FILTERS);
        let differing = parts.filter(|((own, of_host), _)| own != *of_host);
        differing.flat_map(|((own, _), name)| on_route(name, &own.unwrap_or_else(none))).collect()
    }
}

/// Encodes what the rule's guards need on each of its routes, wherever their filters stand.
pub fn guards_part(rule: &Rule, host: &Host, context: RouteContext) -> Vec<u8> {
    let (mut part, mut removed) = (Vec::new(), BTreeSet::new());
    let supplies_token = rule.checks().any(|it| match it {
        Check::OAuth2(login) => login.forwarded_token.is_some(),
        Check::ForwardAuth(service) => service.response_headers.iter().any(|it| it.as_str() == "authorization"),
        _ => false,
    });
    for guard in rule.guards() {
        let is_cached = rule.policy.as_ref().is_some_and(|it| it.cache_seconds.is_some());
        removed.extend(
            (guard.stage() == Stage::Tokens || (is_cached && guard.source.is_some())).then_some(jwt::CLAIMS_HEADER),
        );
        match &*guard.check {
            Check::RateLimit(limit) => {
                part.extend(rate_limit::route_part(limit, rule, host, context.support));
                removed.extend(rate_limit::uses_header(limit, context.support).then_some(rate_limit::BUCKET_HEADER));
            }
            Check::Credentials(check) => {
                let stays = check.forwards_credentials || (supplies_token && check.header.as_str() == "authorization");
                removed
                    .extend([credentials::TABLE_HEADER].into_iter().chain((!stays).then_some(check.header.as_str())));
            }
            Check::ClientSubject(_) => _ = removed.insert(ip_filter::SUBJECT_HEADER),
            Check::Authorizer(_) => part.extend(authorizer::user_from_authorizer().encode_to_vec()),
            _ => {}
        }
    }
    let request_headers_to_remove = removed.into_iter().map(String::from).collect();
    [part, Route { request_headers_to_remove, ..Default::default() }.encode_to_vec()].concat()
}
