//! Gives each rule of a route the policies of its levels: its filters, its section, its route, its listener and its
//! fleet, in that order from the narrowest to the broadest.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::Arc,
};

use super::{
    backends::{route_settings, with_affinity, with_route_settings},
    merge::merge,
};
use crate::{
    api::{Key, Kind, Reason, RouteProtocol},
    compile::{Fleet, PolicyRef, Route, RulesByHost, policy::Policy},
    engine::{
        placement::{Dependency, Placement, Plan},
        plan::Planner,
    },
    ir::{
        self, Action, Applied, Check, Conditions, Guard, HeaderMatch, Method, Position, RouteBackendSettings, Rule,
        Setting, Source, StringMatch,
    },
};

type Forms<'a> = Vec<&'a Arc<Policy>>;

/// What the policies of one set of levels give a rule.
#[derive(Default)]
struct Effective {
    guards: Vec<Guard>,
    settings: Vec<Applied<Setting>>,
    backend: Option<Arc<RouteBackendSettings>>,
    is_closed: bool,
    /// Neighbouring rules often differ only in their match, and then share the result of one merge. This holds the last
    /// rule and its result.
    last: Option<(Rule, Rule)>,
}

impl Effective {
    fn apply(&mut self, rule: &Rule) -> Rule {
        if self.is_closed || rule.action == Action::Closed {
            return rule.closed();
        }
        let is_empty = self.guards.is_empty() && self.settings.is_empty() && self.backend.is_none();
        if rule.skips_guards() || (is_empty && rule.settings().next().is_none()) {
            return rule.clone();
        }
        let last = self.last.take().filter(|(last, _)| (&last.policy, &last.action) == (&rule.policy, &rule.action));
        let (_, merged) = self.last.insert(last.unwrap_or_else(|| {
            let merged = merge(rule, &self.guards, &self.settings);
            (rule.clone(), self.backend.as_ref().map(|it| with_route_settings(&merged, it)).unwrap_or(merged))
        }));
        Rule { policy: merged.policy.clone(), action: merged.action.clone(), ..rule.clone() }
    }
}

impl Planner<'_> {
    pub(in crate::engine) fn apply_policies(&self, route: &Route, plan: &mut Plan) {
        let is_ours = !plan.placements.is_empty() || !plan.parents.is_empty();
        for reference in route.policy_refs.iter().filter(|_| is_ours) {
            plan.dependencies.insert(Dependency::Policy(reference.policy.clone()));
            if self.inputs.policies.in_force(&reference.policy).is_none() {
                self.refuse_reference(reference, plan);
            }
        }
        let mut with_guards =
            self.inputs.policies.on(&route.rank.key).filter(|it| it.lacks_guard || !it.guards.is_empty());
        plan.lacks_guarded_section = with_guards.any(|it| self.names_missing_section(&it.rank.key, route));
        let mut placements = mem::take(&mut plan.placements);
        placements.iter_mut().for_each(|it| self.apply_to_placement(route, it, plan));
        plan.placements = placements;
    }

    fn refuse_reference(&self, PolicyRef { policy, at, .. }: &PolicyRef, plan: &mut Plan) {
        let policies = self.inputs.policies;
        let message = match policies.in_force(policy) {
            Some(_) => format!(
                "{policy} does not apply to this route, or names a section that it lacks; correct that policy's `targetRefs`"
            ),
            None => format!("{policy} does not exist; create it, or correct this name"),
        };
        plan.findings.refuse(Reason::PolicyNotFound, at.clone(), message + ". Until then, requests get 500");
    }

    fn apply_to_placement(&self, route: &Route, placement: &mut Placement, plan: &mut Plan) {
        let Some(fleet) = self.inputs.fleets.served(&placement.fleet) else { return };
        let policies = self.inputs.policies;
        let of_fleet = || policies.at(&fleet.rank.key, None);
        let listeners: BTreeSet<_> = placement.attachments.iter().map(|it| (&it.parent, &it.listener)).collect();
        let mut by_listener = Vec::new();
        for (parent, listener) in &listeners {
            let of_set = (parent.kind == Kind::ListenerSet).then(|| policies.at(parent, None)).into_iter().flatten();
            let own: Forms = policies.at(parent, Some(listener)).chain(of_set).collect();
            if !own.is_empty() {
                let broader = own.into_iter().chain(of_fleet()).collect();
                let rules = self.with_policies(route, fleet, broader, &placement.by_host, plan);
                by_listener.push(((*parent).clone(), (*listener).clone(), rules));
            }
        }
        placement.by_host = match by_listener.first().filter(|_| by_listener.len() == listeners.len()) {
            Some((.., rules)) => rules.clone(),
            None => self.with_policies(route, fleet, of_fleet().collect(), &placement.by_host, plan),
        };
        placement.by_listener = by_listener.into();
    }

    /// `broader` holds the policies of the levels beyond the route.
    fn with_policies(
        &self,
        route: &Route,
        fleet: &Fleet,
        broader: Forms,
        by_host: &RulesByHost,
        plan: &mut Plan,
    ) -> RulesByHost {
        let (key, policies, services) = (&route.rank.key, self.inputs.policies, self.inputs.services);
        let mut by_host = by_host.clone();
        if route.ingress.is_some()
            || !broader.is_empty()
            || !route.policy_refs.is_empty()
            || policies.on(key).next().is_some()
        {
            let broader: Forms = policies.at(key, None).chain(broader).collect();
            let (mut by_own_forms, mut applied) = (BTreeMap::<Vec<*const Policy>, _>::new(), BTreeSet::new());
            by_host = by_host.map(|rule| {
                let Some(own) = self.forms_of_rule(route, rule) else { return rule.closed() };
                let effective =
                    by_own_forms.entry(own.iter().map(|it| Arc::as_ptr(it)).collect()).or_insert_with(|| {
                        let forms: Forms = own.iter().chain(&broader).copied().collect();
                        applied.extend(forms.iter().map(|it| &it.rank.key));
                        self.effective(key, fleet, &forms, plan)
                    });
                effective.apply(rule)
            });
            let is_unmet = |it: &&PolicyRef| {
                it.rule.is_none() && (!applied.contains(&it.policy) || self.names_missing_section(&it.policy, route))
            };
            let mut unmet = route.policy_refs.iter().filter(is_unmet).peekable();
            if unmet.peek().is_some() && !by_host.is_empty() {
                unmet.for_each(|it| self.refuse_reference(it, plan));
                by_host = by_host.map(Rule::closed);
            }
            by_host = with_login_endpoints(by_host, key.kind);
        }
        let has_too_many = |rule: &Rule| rule.checks().map(Check::waits).sum::<usize>() > Guard::MAX_WAITS;
        if by_host.rules().any(has_too_many) {
            let message = format!(
                "a rule has more than {} guards, where `basicAuth` and `apiKey` count twice and `ipFilter` does not count; \
         remove some from the policies that apply to it. Until then, its requests get 500",
                Guard::MAX_WAITS
            );
            plan.findings.refuse(Reason::Unsupported, "spec", message);
            by_host = by_host.map(|rule| if has_too_many(rule) { rule.closed() } else { rule.clone() });
        }
        if by_host.rules().any(|rule| with_affinity(rule, policies, services).is_some()) {
            by_host = by_host.map(|rule| with_affinity(rule, policies, services).unwrap_or_else(|| rule.clone()));
        }
        by_host
    }

    /// A misspelt or renamed section leaves the rules that the policy was meant for without it.
    fn names_missing_section(&self, policy: &Key, route: &Route) -> bool {
        let targets = self.inputs.policies.in_force(policy).into_iter().flatten().flat_map(|it| &it.targets);
        let mut sections = targets.filter(|it| it.key == route.rank.key).filter_map(|it| it.section.as_deref());
        sections.any(|section| route.by_host.rules().all(|it| it.section_name() != Some(section)))
    }

    /// Returns the policies of the rule's filters and of its section, or `None` if a filter's policy does not exist.
    fn forms_of_rule(&self, route: &Route, rule: &Rule) -> Option<Forms<'_>> {
        let (policies, mut forms) = (self.inputs.policies, Forms::new());
        if let Position::Rules { index, .. } = rule.source.position {
            for reference in route.policy_refs.iter().filter(|it| it.rule == Some(index)) {
                forms.extend(policies.in_force(&reference.policy)?);
            }
        }
        forms.extend(rule.section_name().into_iter().flat_map(|name| policies.at(&route.rank.key, Some(name))));
        Some(forms)
    }

    /// Combines the forms, which are ordered from the narrowest level to the broadest.
    fn effective(&self, route: &Key, fleet: &Fleet, forms: &Forms, plan: &mut Plan) -> Effective {
        let is_layer_4 = route.kind.route_protocol() == Some(RouteProtocol::Layer4);
        let (mut effective, mut fields) = (Effective::default(), BTreeSet::new());
        for form in forms.iter().rev() {
            let policy = &form.rank.key;
            let mut lacks_guard = form.lacks_guard && (form.guards_addresses || !is_layer_4);
            let is_direct = form.targets.iter().any(|it| it.key == *route);
            for written in &form.guards {
                if is_layer_4 && written.guard.ip_filter().is_none() {
                    lacks_guard |= is_direct;
                    continue;
                }
                // A connection has no path that could be exempt.
                let exempt_paths = if is_layer_4 { Arc::default() } else { written.guard.exempt_paths.clone() };
                match self
                    .guard_on(Some(fleet), policy, written, &mut plan.dependencies)
                    .map(|it| Guard { exempt_paths, ..it })
                {
                    Ok(guard) => add_guard(&mut effective.guards, guard),
                    Err(_) => lacks_guard = true,
                }
            }
            plan.guarded_by.extend((lacks_guard || !form.guards.is_empty()).then(|| policy.clone()));
            if lacks_guard {
                effective.is_closed = true;
                let outcome = if is_layer_4 { "connections are closed" } else { "requests get 500" };
                plan.findings
                    .warn("spec", format!("{outcome}, since a guard of {policy} cannot be built; correct that policy"));
            }
        }
        if !is_layer_4 {
            let settings = forms.iter().flat_map(|it| &it.settings);
            effective.settings = settings.filter(|it| fields.insert(it.setting.field())).cloned().collect();
        }
        Effective { backend: route_settings(forms), ..effective }
    }
}

/// Adds a guard once, although its policy may reach a rule through several levels or in two forms.
fn add_guard(guards: &mut Vec<Guard>, guard: Guard) {
    if !guards.contains(&guard) {
        guards.push(guard);
    }
}

/// Adds rules for the callback path and the sign-out path of each login that a policy has given the rules.
fn with_login_endpoints(by_host: RulesByHost, kind: Kind) -> RulesByHost {
    let mut endpoints = Vec::<Rule>::new();
    for rule in by_host.rules() {
        for (guard, login) in
            rule.guards().iter().filter(|it| it.source.is_some()).filter_map(|it| Some((it, it.oauth2()?)))
        {
            if endpoints.iter().any(|it| it.oauth2() == Some(login)) {
                continue;
            }
            let ip_filters = rule.guards().iter().filter(|it| it.ip_filter().is_some()).cloned();
            let guards = ip_filters.chain([Guard { exempt_paths: Arc::default(), ..guard.clone() }]).collect();
            let source = match rule.source.position {
                Position::Operation { .. } => {
                    Arc::new(Source { position: Position::Document, ..Source::clone(&rule.source) })
                }
                _ => rule.source.clone(),
            };
            // Gateway API's rules never conflict, so the cookies tell apart the logins that share a host and a path.
            let cookies = login.cookie_names.hmac.as_ref().filter(|_| kind.is_gateway_api());
            let cookies = cookies.and_then(|name| format!(".*{}.*", regex_syntax::escape(name.as_str())).parse().ok());
            let headers = cookies.map(|it| vec![HeaderMatch::new("cookie", Some(StringMatch::Regex(it)))]);
            let endpoint = Rule {
                conditions: headers.map(|headers| Arc::new(Conditions { headers, ..Conditions::default() })),
                ..Rule::new(&source, login.callback.clone(), Method::get(), Action::OAuth2Endpoint)
            };
            let endpoint = endpoint.with_policy(ir::Policy { guards, ..ir::Policy::default() });
            endpoints.extend([endpoint.clone(), Rule { path: login.signout.clone(), ..endpoint }]);
        }
    }
    if endpoints.is_empty() { by_host } else { by_host.with_rules(&endpoints) }
}
