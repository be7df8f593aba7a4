//! Plans a route: works out which fleets would serve it and which of its rules can be served. Planning changes no
//! state.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    assign::{AssignmentReason, RouteToAssign, assign},
    conflicts::Conflict,
    fleet_state::FleetStates,
    gateway::Gateways,
    ingress::{Peers, pass_through, yield_to_guards},
    inputs::{Inputs, labels_of_namespace},
    placement::{Dependency, Placement, Plan},
    restrictions::BackendRestrictions,
};
use crate::{
    api::{Findings, Key, Kind, Reason, Refusal},
    common::{
        FleetId,
        text::{counted, quoted},
    },
    compile::{FleetChoice, Route, RulesByHost, field_of},
    ir::{Action, Backend, Method, Position, Rule, SecretRef, Transport, Upstream},
};

pub struct Planner<'a> {
    pub inputs: Inputs<'a>,
    pub gateways: &'a Gateways,
}

impl Planner<'_> {
    pub fn plan(&self, route: &Route, states: &FleetStates, peers: &Peers) -> Plan {
        let mut plan = self.plan_alone(route, peers);
        if let Some(placement) = plan.placements.first_mut().filter(|it| it.can_conflict())
            && let Some((_, state)) = states.get(&placement.fleet)
        {
            yield_to_guards(placement, state.conflicts(), &mut plan.findings);
            let Placement { fleet, rank, by_host, ingress, .. } = placement;
            report_conflicts(fleet, state.conflicts().lost_matches(rank, by_host), &mut plan.findings);
            ingress
                .iter_mut()
                .for_each(|it| it.server_names.retain(|host, _| state.conflicts().foreign_owner(rank, host).is_none()));
        }
        plan
    }

    /// Plans the route as if there were no other routes to conflict with.
    pub fn plan_alone(&self, route: &Route, peers: &Peers) -> Plan {
        let mut plan = Plan {
            placements: Vec::new(),
            assignment_reason: AssignmentReason::default(),
            parents: Vec::new(),
            findings: route.findings.clone(),
            dependencies: BTreeSet::new(),
            lacks_auth: route.lacks_auth,
            guarded_by: BTreeSet::new(),
            lacks_guarded_section: false,
        };
        match (&route.fleet, &route.ingress) {
            (FleetChoice::Parents(references), _) => self.attach(route, references, &mut plan),
            (_, Some(ingress)) => self.place_ingress(route, ingress, peers, &mut plan),
            _ => self.place(route, &mut plan),
        }
        self.apply_policies(route, &mut plan);
        plan.placements.iter_mut().for_each(|it| pass_through(it, &mut plan.findings));
        plan
    }

    /// Places an API or a StaticRoute on its fleet.
    fn place(&self, route: &Route, plan: &mut Plan) {
        let fleet = self.fleet_for(route, &route.fleet, plan);
        let by_host = self.close_what_cannot_serve(route, fleet.as_ref(), plan);
        match fleet.map(|fleet| Placement::new(fleet, route.rank.clone(), by_host, Box::default())) {
            Some(placement) if self.inputs.fleets.served(&placement.fleet).is_some_and(|it| it.scope.is_gateway) => {
                self.attach_kusk_route(route, placement, plan)
            }
            Some(placement) => {
                let by_host = self.close_unsupported_protocols(route, placement.by_host, plan);
                plan.placements.push(Placement { by_host, ..placement });
            }
            None => {}
        }
    }

    pub(super) fn fleet_for(&self, route: &Route, choice: &FleetChoice, plan: &mut Plan) -> Option<FleetId> {
        let named_fleet = match choice {
            FleetChoice::Named(id) => Some(id),
            FleetChoice::Unnamed => None,
            FleetChoice::Unreadable | FleetChoice::Parents(_) => return None,
        };
        let namespace = &route.rank.key.name.namespace;
        let namespace_labels = labels_of_namespace(self.inputs.namespaces, namespace);
        let hosts = route.by_host.hosts().collect();
        let to_assign =
            RouteToAssign { namespace, labels: &route.labels, namespace_labels: &namespace_labels, hosts, named_fleet };
        let assigned = assign(&to_assign, self.inputs.fleets.index());

        // Only a route that got the fleet it names depends on that fleet alone. A refusal may mention any fleet.
        let only_fleet = named_fleet.filter(|_| assigned.is_ok()).cloned();
        plan.dependencies.insert(only_fleet.map_or(Dependency::EveryFleet, Dependency::Fleet));
        plan.dependencies.insert(Dependency::Namespace(namespace.clone()));
        if named_fleet.is_none() {
            plan.dependencies.extend(route.by_host.hosts().map(Dependency::on_domains_of));
        }
        let (fleet, assignment_reason) = assigned.map_err(|refusal| plan.findings.refusals.push(refusal)).ok()?;
        plan.assignment_reason = assignment_reason;
        Some(fleet)
    }

    fn close_what_cannot_serve(&self, route: &Route, fleet: Option<&FleetId>, plan: &mut Plan) -> RulesByHost {
        let served = fleet.and_then(|id| self.inputs.fleets.served(id));
        let restrictions = BackendRestrictions {
            options: self.inputs.options,
            fleet: served,
            route_namespace: &route.rank.key.name.namespace,
        };
        let (mut backends, mut secrets) = (BTreeMap::new(), BTreeMap::new());
        for rule in route.by_host.rules() {
            let refusal = |problem: Refusal| problem.at(field_of(rule));
            for upstream in rule.upstreams() {
                backends.entry(backend_key(upstream)).or_insert_with(|| {
                    let problem = match upstream.site() {
                        Some(site) => self.problem_with_site(route, fleet, (upstream, site), &mut plan.dependencies),
                        None => self.problem_with(upstream, &restrictions, &mut plan.dependencies),
                    };
                    problem.map(refusal)
                });
            }
            for secret_ref in rule.secrets() {
                secrets.entry(secret_ref).or_insert_with(|| {
                    self.check_secret(secret_ref, &route.rank.key, &mut plan.dependencies).err().map(refusal)
                });
            }
        }
        backends.retain(|_, problem| problem.is_some());
        secrets.retain(|_, problem| problem.is_some());
        let is_sound = backends.is_empty() && secrets.is_empty();
        if is_sound && route.by_host.rules().flat_map(Rule::destinations).all(|it| self.protocol_of(it) == it.is_http2)
        {
            return route.by_host.clone();
        }
        plan.lacks_auth |= route.by_host.rules().flat_map(Rule::checks).any(|auth| {
            auth.upstreams().any(|it| backends.contains_key(&backend_key(it)))
                || auth.secrets().any(|it| secrets.contains_key(it))
        });
        let by_host = route.by_host.map(|rule| {
            let lacks_something = rule.upstreams().any(|it| backends.contains_key(&backend_key(it)))
                || rule.secrets().any(|it| secrets.contains_key(it));
            if lacks_something { rule.closed() } else { self.with_protocols(rule) }
        });
        plan.findings.refusals.extend(backends.into_values().chain(secrets.into_values()).flatten());
        by_host
    }

    /// Returns the value for [`Upstream::is_http2`], taking the Service's `appProtocol` into account. It is never
    /// `Some(false)`, so that upstreams that share a cluster compare equal.
    fn protocol_of(&self, upstream: &Upstream) -> Option<bool> {
        let of_service = || upstream.site().is_none() && self.inputs.services.wants_http2(&upstream.backend);
        upstream.is_http2.unwrap_or_else(of_service).then_some(true)
    }

    fn with_protocols(&self, rule: &Rule) -> Rule {
        rule.with_route_action(|action| {
            for upstream in Arc::make_mut(&mut action.clusters).iter_mut().flat_map(|it| &mut it.upstream) {
                upstream.is_http2 = self.protocol_of(upstream);
            }
        })
    }

    pub(super) fn check_secret(
        &self,
        secret_ref: &SecretRef,
        user: &Key,
        dependencies: &mut BTreeSet<Dependency>,
    ) -> Result<(), Refusal> {
        dependencies.extend(self.inputs.secrets.source_of(secret_ref).cloned().map(Dependency::Secret));
        if let Some(secret) = secret_ref.stored_in() {
            dependencies.insert(Dependency::Grants(secret.namespace.clone()));
            self.inputs.secrets.permit(user, secret)?;
        }
        self.inputs.secrets.check(secret_ref)
    }

    pub(super) fn problem_with(
        &self,
        Upstream { backend, transport, .. }: &Upstream,
        restrictions: &BackendRestrictions,
        dependencies: &mut BTreeSet<Dependency>,
    ) -> Option<Refusal> {
        let violation = |external_name| {
            restrictions
                .violation(backend, external_name)
                .map(|it| Refusal::without_field(Reason::BackendNotAllowed, it))
        };
        let Backend::Service(service, port) = backend else { return violation(None) };
        dependencies.insert(Dependency::Service(service.clone()));
        if self.inputs.options.assumes_references && !self.inputs.services.exists(service) {
            return violation(None);
        }
        violation(self.inputs.services.external_name(service)).or_else(|| {
            self.inputs
                .services
                .problem(service, *port, *transport == Transport::Udp)
                .map(|it| Refusal::without_field(Reason::BackendNotFound, it))
        })
    }
}

fn backend_key(upstream: &Upstream) -> (&Backend, Option<&FleetId>) {
    (&upstream.backend, upstream.site())
}

/// Adds one refusal for each winning resource, however many matches were lost to it.
pub fn report_conflicts(fleet: &FleetId, lost_matches: Vec<Conflict>, findings: &mut Findings) {
    let mut by_winner = BTreeMap::<_, Vec<_>>::new();
    for lost in lost_matches {
        by_winner.entry((lost.winner, lost.whole_host)).or_default().push(lost);
    }
    for lost in by_winner.into_values() {
        let Some(&Conflict { host, rule, winner, whole_host }) = lost.first() else { continue };
        let winner = &winner.key;
        if whole_host {
            let message = format!(
                "host `{host}` of fleet `{fleet}` belongs to namespace `{}`, which claimed it with {winner}; use \
                 another host",
                winner.name.namespace
            );
            let at = if rule.source.kind == Kind::Ingress.as_str() { field_of(rule) } else { "spec.hosts".into() };
            findings.refuse(Reason::RouteConflict, at, message);
            continue;
        }
        // One written field may compile to several rules, so the message counts fields and hosts.
        let fields: BTreeSet<_> = lost.iter().map(|it| field_of(it.rule)).collect();
        let hosts: BTreeSet<_> = lost.iter().map(|it| it.host).collect();
        let noun = if rule.source.kind == Kind::Ingress.as_str() { "more path" } else { "more operation" };
        let others = [(fields.len() - 1, noun), (hosts.len() - 1, "more host")];
        let others: Vec<_> =
            others.into_iter().filter(|it| it.0 > 0).map(|(count, noun)| counted(count, noun)).collect();
        let more = if others.is_empty() { String::new() } else { format!(" (and {})", others.join(" and ")) };
        let on_host = lost.iter().filter(|it| it.host == host && it.rule.path == rule.path);
        let (requests, remedy) = as_written(rule, on_host.map(|it| it.rule.method.as_str()).collect());
        let message = format!(
            "{requests} on host `{host}` of fleet `{fleet}`{more} is already served by {winner}; change the {remedy} in \
             one of the two"
        );
        findings.refuse(Reason::RouteConflict, field_of(rule), message);
    }
}

/// Describes a rule's lost requests as its author wrote them, and returns the parts of the match that the author can
/// change. `methods` are those that the rule's path has lost.
fn as_written(rule: &Rule, methods: Vec<&str>) -> (String, &'static str) {
    match &rule.source.position {
        Position::Upstream if rule.action != Action::OAuth2Endpoint => {
            let is_whole = Method::STANDARD.iter().all(|it| methods.contains(it));
            let which = if is_whole { String::new() } else { format!("{} ", methods.join(", ")) };
            (format!("every {which}request"), "host")
        }
        Position::IngressPath { path, .. } => (format!("path {}", quoted(path)), "host or path"),
        Position::DefaultBackend => ("the default backend".to_owned(), "default backend"),
        _ => (format!("{} {}", rule.method, quoted(rule.shown_path())), "host, path or method"),
    }
}
