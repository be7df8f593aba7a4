//! The verdicts on RoutePolicies and BackendPolicies, which depend on their targets and on each other.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    discoveries::{Discoveries, WantedDiscovery},
    store::complete,
};
use crate::{
    api::{Findings, Key, Kind, Reason, RouteProtocol},
    common::{FleetId, text::listed},
    compile::{
        Fleet,
        policy::{Policy, Target},
    },
    engine::{
        Engine, inputs::Inputs, placement::Dependency, plan::Planner, restrictions::BackendRestrictions,
        secrets::Secrets,
    },
    ir::{Backend, CountedBy, Rule},
};

impl Engine {
    /// Records the verdicts that may have changed along with these resources, or all of them if `is_any_affected`.
    pub(in crate::engine) fn record_policy_verdicts(&mut self, changed: &BTreeSet<Key>, is_any_affected: bool) {
        let is_layer_4 = |key: &Key| key.kind.route_protocol() == Some(RouteProtocol::Layer4);
        let mut affected = self.policies.with_missing_targets.clone();
        if is_any_affected || changed.iter().any(is_layer_4) {
            affected.extend(self.policies.written().map(|it| it.rank.key.clone()));
        }
        for key in changed {
            let all = self.policies.on(key).map(|it| &it.rank.key).chain(key.kind.is_policy().then_some(key));
            affected.extend(all.cloned());
        }
        for key in affected {
            let Some(revisions) = self.policies.revisions(&key) else { continue };
            let (findings, is_closed) = self.policy_findings(revisions.latest(), &self.secrets);
            let serves_older_form = revisions.fallback().is_some() && !is_closed;
            if findings.refusals.iter().any(|it| it.reason == Reason::TargetNotFound) {
                self.policies.with_missing_targets.insert(key.clone());
            } else {
                self.policies.with_missing_targets.remove(&key);
            }
            self.verdicts.decide(&key, None, findings, serves_older_form);
        }
    }

    /// Returns the findings that a policy would get. No discovery is made for it.
    pub(in crate::engine) fn dry_run_policy(&self, written: &Policy, secrets: &Secrets) -> Findings {
        self.policy_findings(&complete(written, secrets, None), secrets).0
    }

    /// Returns the findings on a policy, and whether it makes any target answer 500.
    fn policy_findings(&self, policy: &Policy, secrets: &Secrets) -> (Findings, bool) {
        let (key, mut findings) = (&policy.rank.key, policy.findings.clone());
        let planner = Planner { inputs: Inputs { secrets, ..self.inputs() }, gateways: &self.gateways };
        let fleets = self.fleets_of_policy(policy);
        let before = findings.refusals.len();
        for fleet in fleets.iter().copied().map(Some).chain(fleets.is_empty().then_some(None)) {
            let faults =
                policy.guards.iter().filter_map(|it| planner.guard_on(fleet, key, it, &mut BTreeSet::new()).err());
            findings.refusals.extend(faults);
        }
        let is_closed = policy.lacks_guard || findings.refusals.len() > before;
        if let Some(first) = findings.refusals.iter_mut().min().filter(|_| is_closed) {
            *first = first.clone().with_note("Until that is corrected, the policy's targets answer 500");
        }
        warn_of_hidden_addresses(policy, &fleets, &mut findings);
        let is_named = self.routes.dependents_of(&Dependency::Policy(key.clone())).next().is_some();
        if policy.targets.is_empty() && !is_named && !findings.is_refused() {
            findings
                .warn("spec", "the policy has no target and no route names it, so it has no effect; add `targetRefs`");
        }
        for target in &policy.targets {
            match self.missing_target(target) {
                Some(refusal) if policy.guards.is_empty() => findings.refusals.push(refusal),
                Some(refusal) => findings.refusals.push(refusal.with_note("Until then, this target guards nothing")),
                None => self.check_target(policy, target, &mut findings),
            }
            self.report_conflicts(policy, target, &mut findings);
        }
        (findings, is_closed)
    }

    fn fleets_of_policy(&self, policy: &Policy) -> Vec<&Fleet> {
        let naming_it = self.routes.dependents_of(&Dependency::Policy(policy.rank.key.clone()));
        let targets = policy.targets.iter().map(|it| &it.key).chain(naming_it);
        let ids: BTreeSet<FleetId> = targets.flat_map(|it| self.fleets_of(it)).collect();
        ids.iter().filter_map(|id| self.fleets.served(id)).collect()
    }

    /// Reports what the policy cannot do for a target that exists.
    fn check_target(&self, policy: &Policy, target @ Target { key, at, .. }: &Target, findings: &mut Findings) {
        let has_http_guard = policy.guards.iter().any(|it| it.guard.ip_filter().is_none());
        if key.kind != Kind::Service && self.fleets_of(key).is_empty() {
            findings.warn(at.clone(), format!("no fleet serves {key}, so the policy has no effect on it"));
        } else if key.kind.route_protocol() == Some(RouteProtocol::Layer4) {
            if has_http_guard {
                let message = format!(
                    "{key} forwards whole connections, so only `ipFilter` can guard it, and its connections are closed; \
                     move the other guards to a policy for HTTP routes"
                );
                findings.refuse(Reason::Unsupported, at.clone(), message);
            } else if !policy.settings.is_empty() {
                findings
                    .warn(at.clone(), format!("{key} forwards whole connections, so only `ipFilter` applies to it"));
            }
        } else if let Some(route) = self.routes.view(key).filter(|_| policy.rank.key.kind == Kind::BackendPolicy) {
            if route
                .form
                .by_host
                .rules()
                .flat_map(Rule::destinations)
                .all(|it| matches!(it.backend, Backend::Service(..)))
            {
                let message =
                    format!("{key} names no backend by `host`, so the policy has no effect on it; target its Service");
                findings.warn(at.clone(), message);
            }
        } else if has_http_guard && !key.kind.is_route() {
            let routes = self.layer_4_routes_under(target);
            if !routes.is_empty() {
                let message = format!(
                    "only `ipFilter` can guard a route that forwards whole connections, so the other guards do not \
                     protect {}",
                    listed(routes, "and")
                );
                findings.warn(at.clone(), message);
            }
        }
    }

    fn report_conflicts(&self, policy: &Policy, Target { key, section, at }: &Target, findings: &mut Findings) {
        let mut open = fields_of(policy);
        let older = self.policies.at(key, section.as_deref());
        for other in older.take_while(|it| it.rank < policy.rank).filter(|it| it.rank.key != policy.rank.key) {
            let lost: Vec<_> = fields_of(other).into_iter().filter(|it| open.remove(it)).collect();
            if !lost.is_empty() {
                let message = format!(
                    "{} already gives {key} {}, and the older policy wins; remove that from one of the two. The rest of \
                     this policy applies",
                    other.rank.key,
                    listed(lost, "and")
                );
                findings.refuse(Reason::Conflicted, at.clone(), message);
            }
        }
    }

    /// Returns the targets that a policy names now.
    pub fn policy_targets(&self, policy: &Key) -> &[Target] {
        self.policies.revisions(policy).map_or(&[], |it| &it.latest().targets)
    }

    /// Returns the discovery documents that may be read, by id, and the ids of all that the policies need. A document may
    /// not be read if its provider is not allowed as a backend, or if the authority that verifies it is unusable.
    pub fn wanted_discoveries(&self) -> (BTreeMap<String, WantedDiscovery>, BTreeSet<String>) {
        let (mut wanted, mut named) = (BTreeMap::new(), BTreeSet::new());
        for policy in self.policies.written() {
            for discovery in policy.guards.iter().flat_map(|it| &it.discovery) {
                let (upstream, fleet) = (&discovery.issuer.upstream, self.fleets_of_policy(policy).first().copied());
                named.insert(discovery.id());
                let route_namespace = &policy.rank.key.name.namespace;
                let violation = BackendRestrictions { options: &self.options, fleet, route_namespace }
                    .violation(&upstream.backend, None);
                if let Some(roots) =
                    upstream.roots().filter(|_| violation.is_none()).and_then(|it| self.secrets.source_value(it).ok())
                {
                    let (issuer, server) = (discovery.issuer.url.clone(), upstream.backend.clone());
                    wanted.insert(discovery.id(), WantedDiscovery { issuer, server, roots });
                }
            }
        }
        (wanted, named)
    }

    pub fn discoveries(&self) -> Discoveries {
        self.policies.discoveries().cloned().unwrap_or_default()
    }

    /// Replaces the discovery documents. The next batch applies them, even if it is empty.
    pub fn set_discoveries(&mut self, discoveries: Discoveries) {
        self.policies.set_discoveries(discoveries);
        self.are_fleets_stale = true;
    }
}

fn fields_of(policy: &Policy) -> BTreeSet<String> {
    let of_backends = policy.backend_settings.iter().map(|it| it.setting.field().to_owned());
    policy.settings.iter().map(|it| it.setting.field().into_owned()).chain(of_backends).collect()
}

fn warn_of_hidden_addresses(policy: &Policy, fleets: &[&Fleet], findings: &mut Findings) {
    let names_clients = policy.guards.iter().any(|it| it.guard.check.names_clients());
    let by_address = policy.guards.iter().filter(|it| {
        let by = it.guard.rate_limit().map(|limit| &limit.by);
        it.guard.ip_filter().is_some()
            || by == Some(&CountedBy::ClientIp)
            || (by == Some(&CountedBy::Client) && !names_clients)
    });
    for written in by_address {
        for fleet in fleets.iter().filter(|it| it.hides_client_addresses()) {
            let message = format!(
                "the Envoys of {} see the addresses of nodes, not those of clients; set its EnvoyFleet's \
                 `service.externalTrafficPolicy: Local`, or describe the load balancer in `front`",
                fleet.rank.key
            );
            findings.warn(written.at.clone(), message);
        }
    }
}
