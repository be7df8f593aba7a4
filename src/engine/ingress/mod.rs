//! Places an Ingress on the fleet that its class leads to.

mod classes;
mod ownership;
mod passthrough;
mod peers;
mod placement;
mod server_names;
mod surroundings;

use std::collections::BTreeMap;

use self::{classes::ClassClaim, surroundings::Lookups};
pub use self::{
    classes::{IngressClasses, IngressOwnership},
    passthrough::{pass_through, yield_to_guards},
    peers::Peers,
    placement::IngressPlacement,
    server_names::ServerNames,
};
use super::{
    assign::AssignmentReason,
    placement::{Dependency, Placement, Plan},
    plan::Planner,
};
use crate::{
    api::{Findings, Reason, Refusal, fleet::HostOwnership},
    common::FleetId,
    compile::{
        Fleet, FleetChoice, Route,
        ingress::{self, Context, Ingress, ServerName, annotation_field},
    },
    ir::{Host, Rule},
};

const CLASS_FIELD: &str = "spec.ingressClassName";

impl Planner<'_> {
    pub(super) fn place_ingress(&self, route: &Route, ingress: &Ingress, peers: &Peers, plan: &mut Plan) {
        plan.dependencies.insert(Dependency::EveryFleet);
        let Some((id, is_adopted)) = self.fleet_of_ingress(route, ingress, plan) else { return };
        let Some(fleet) = self.inputs.fleets.served(&id) else { return };
        let (namespace, shares_hosts) = (&route.rank.key.name.namespace, fleet.host_ownership == HostOwnership::Shared);
        let scope = (!shares_hosts).then(|| namespace.clone());
        let mut lookups =
            Lookups { planner: self, ingress: &route.rank.key, fleet, dependencies: &mut plan.dependencies };
        let config_map = lookups.controller_config();
        let context = Context {
            is_adopted,
            config_map: config_map.as_ref().and_then(|it| it.as_ref().ok()),
            shares_hosts,
            admits_every_host: fleet.scope.domains.is_empty(),
            peers: peers.of(&id, &scope),
        };
        let mut resolved = ingress::resolve(ingress, &context, &mut lookups);
        plan.findings.extend(resolved.findings);

        let mut refusals = Vec::from_iter(config_map.and_then(Result::err).filter(|_| !ingress.is_canary()));
        let handles_clients = |name: &ServerName| name.passes_through || name.client_auth.is_some();
        for (host, name) in resolved.server_names.iter_mut().filter(|(_, name)| handles_clients(name)) {
            plan.dependencies.insert(Dependency::on_domains_of(host));
            if !self.checks_clients(fleet, host) {
                continue;
            }
            let annotation = if name.passes_through { "ssl-passthrough" } else { "auth-tls-secret" };
            if name.client_auth.take().is_some() | std::mem::take(&mut name.passes_through) {
                let message = format!(
                    "fleet `{id}` checks the certificates of the clients of `{host}` itself; remove this annotation, or use another fleet"
                );
                refusals.push(Refusal::new(Reason::NotAllowedByFleet, annotation_field(annotation), message));
            }
        }
        let is_of_tenant = !self.inputs.options.trust.reaches(namespace, &id.0.namespace);
        for (host, name) in resolved.server_names.iter_mut().filter(|(host, _)| host.is_wildcard() && !shares_hosts) {
            if name.client_auth.take().is_some() {
                let message = format!(
                    "a check on `{host}` would also apply to the hosts of other namespaces that share its certificate; name each host"
                );
                refusals.push(Refusal::new(Reason::NotAllowedByFleet, annotation_field("auth-tls-secret"), message));
            }
        }
        let mut by_host = if refusals.is_empty() { resolved.by_host } else { resolved.by_host.map(Rule::closed) };
        plan.findings.refusals.append(&mut refusals);
        if !ingress.is_of_nginx(is_adopted) {
            by_host = self.close_unsupported_protocols(route, by_host, plan);
        }
        let is_guarded = || {
            !route.policy_refs.is_empty()
                || self.inputs.policies.on(&route.rank.key).any(|it| it.lacks_guard || !it.guards.is_empty())
        };
        if ingress.is_canary() && is_guarded() {
            let message = "a canary has the guards of the Ingress that it joins, and none of its own; target that Ingress with the RoutePolicy";
            plan.findings.refuse(Reason::Unsupported, annotation_field("canary"), message);
            resolved.claims.clear();
        }

        let more = IngressPlacement {
            scope,
            claims: resolved.claims,
            server_names: resolved.server_names,
            passthroughs: BTreeMap::new(),
            is_of_tenant,
        };
        plan.placements.push(Placement {
            ingress: Some(more.into()),
            ..Placement::new(id, route.rank.clone(), by_host, Box::default())
        });
    }

    /// Also tells whether the fleet has adopted the class.
    fn fleet_of_ingress(&self, route: &Route, ingress: &Ingress, plan: &mut Plan) -> Option<(FleetId, bool)> {
        if route.fleet == FleetChoice::Unreadable {
            return None;
        }
        let (class, choice, is_adopted) = match self.inputs.ingress_classes.claim(ingress, self.inputs.fleets.index()) {
            ClassClaim::One { class, choice, is_adopted } => (class, choice, is_adopted),
            ClassClaim::Refused(refusal) => {
                plan.findings.refusals.push(refusal.at(CLASS_FIELD));
                return None;
            }
            // The Ingress belongs to another controller, which reports its mistakes.
            ClassClaim::None(cause) => {
                plan.findings = Findings::default();
                self.inputs.options.sees_everything().then(|| plan.findings.warn(CLASS_FIELD, cause));
                return None;
            }
        };
        let known = plan.findings.refusals.len();
        let id = self.fleet_for(route, &choice, plan);
        // An Ingress has no `spec.fleet`, which the remedies of these refusals name.
        for refusal in &mut plan.findings.refusals[known..] {
            let cause = refusal
                .message
                .rsplit_once("; ")
                .map(|(cause, _)| cause)
                .filter(|_| refusal.message.contains("spec.fleet"));
            refusal.message = cause.map_or(refusal.message.clone(), |it| {
                format!("{it}; name a fleet in the `parameters` of IngressClass {class}")
            });
            refusal.field = CLASS_FIELD.into();
        }
        if id.as_ref().and_then(|it| self.inputs.fleets.served(it))?.scope.is_gateway {
            plan.findings.refuse(
                Reason::NotAllowedByFleet,
                CLASS_FIELD,
                format!("IngressClass {class} names a Gateway, which serves no Ingress; name an EnvoyFleet"),
            );
            return None;
        }
        if choice != FleetChoice::Unnamed {
            plan.assignment_reason =
                if is_adopted { AssignmentReason::AdoptedClass(class) } else { AssignmentReason::Class(class) };
        }
        Some((id?, is_adopted))
    }

    fn checks_clients(&self, fleet: &Fleet, host: &Host) -> bool {
        let index = self.inputs.fleets.index();
        let below = index.domains.values().take_while(|_| host.is_wildcard()).filter(|it| host.may_reach(&it.domain));
        let mut domains = index.domains_around(host).chain(below).filter(|it| it.checks_clients);
        fleet.tls.check.is_some() || domains.any(|it| it.fleet.as_ref().is_none_or(|id| id.0 == fleet.rank.key.name))
    }
}
