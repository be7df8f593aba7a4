//! Computes the verdict that a resource would get if it were applied, and changes nothing. Admission uses this.

use std::sync::Arc;

use super::{
    Engine, Verdict,
    conflicts::Conflict,
    domains::{Claims, Decision},
    inputs::{Inputs, labels_of_namespace},
    plan::{Planner, report_conflicts},
    root_key::RootKey,
    secrets::Secrets,
    termination::terminate,
};
use crate::{
    api::{Findings, Key, Object, Rank, Reason},
    common::FleetId,
    compile::{Compiled, CustomDomain, Fleet, Route, RulesByHost},
};

pub struct DryRun {
    pub verdict: Verdict,
    /// These are the rules that the resource would add to its fleet.
    pub by_host: RulesByHost,
}

impl Engine {
    /// Returns the verdict that `object` would get. Existing resources take precedence however old the object is,
    /// because an edit must not take a match, or the role of default fleet, from the resource that has it now.
    ///
    /// `secrets` are the Secrets and ConfigMaps that the object names. The engine itself has only those that are in use.
    pub fn dry_run(&self, object: &Object, secrets: &[Object]) -> DryRun {
        let secrets = &self.secrets_with(secrets);
        let (fleet, findings, by_host) = match self.options.compile(object) {
            Compiled::Route(route) => self.dry_run_route(&route, secrets),
            Compiled::Fleet(fleet) => {
                let id = FleetId(object.key().name.clone());
                let is_newcomer = !self.fleets.index().fleets.get(&id).is_some_and(|scope| scope.is_default);
                let mut findings = self.fleets.check(&fleet, is_newcomer);
                findings.extend(self.tls_findings(object.key(), &fleet, &[], secrets));
                findings.extend(self.adoption_findings(&fleet, secrets, true));
                if self.gateways.has_fleet(&id) && !self.fleets.is_written(&id) {
                    findings.refuse(
                        Reason::Invalid,
                        "metadata.name",
                        format!("a Gateway has the id `{id}`; choose another name"),
                    );
                }
                (Some(id), findings, RulesByHost::default())
            }
            Compiled::Policy(policy) => (None, self.dry_run_policy(&policy, secrets), RulesByHost::default()),
            Compiled::CustomDomain(domain) => self.dry_run_domain(Arc::new(domain), secrets),
            Compiled::IngressClass(class, mut findings) => {
                findings.refusals.extend(self.second_claim_by(&object.key().name.name, &class));
                (None, if class.fleet.is_some() { findings } else { Findings::default() }, RulesByHost::default())
            }
            other => (
                None,
                self.gateways.dry_run(object, other, &Inputs { secrets, ..self.inputs() }),
                RulesByHost::default(),
            ),
        };
        DryRun { verdict: Verdict::new(object.key(), fleet, findings, object.origin.clone()), by_host }
    }

    fn secrets_with(&self, named: &[Object]) -> Secrets {
        let mut secrets = self.secrets.clone();
        secrets.root_key = RootKey::NotServing;
        for object in named {
            match self.options.compile(object) {
                Compiled::Secret(secret) => secrets.set(&object.key().name, Some(secret)),
                Compiled::ConfigMap(content) => secrets.set_config_map(&object.key().name, Some(content)),
                _ => {}
            }
        }
        secrets
    }

    fn tls_findings(&self, of: &Key, fleet: &Fleet, domains: &[&CustomDomain], secrets: &Secrets) -> Findings {
        terminate(fleet, domains, secrets, &self.options.trust).findings.remove(of).unwrap_or_default()
    }

    fn dry_run_domain(&self, domain: Arc<CustomDomain>, secrets: &Secrets) -> (Option<FleetId>, Findings, RulesByHost) {
        let (key, trust) = (&domain.rank.key, &self.options.trust);
        let is_operator = |key: &Key| trust.includes(&key.name.namespace);
        let is_ahead = |other: &Key| other != key && (is_operator(other) || !is_operator(key));
        let mut ahead = Claims::default();
        self.decided_domains.iter().filter(|it| is_ahead(&it.form.rank.key)).for_each(|it| ahead.add(it));
        let mut decision = Decision::new(domain.clone(), &ahead, trust, |id| self.is_taken(id));
        let named = decision.fleet().and_then(|id| self.fleets.served(id));
        decision.attach(named, &labels_of_namespace(&self.namespaces, &key.name.namespace), trust);
        if let Some(fleet) = domain.dedicated.as_ref().map(|it| &*it.fleet).or(named) {
            decision.findings.extend(self.tls_findings(key, fleet, &[&domain], secrets));
        }
        (decision.fleet().cloned(), decision.findings, RulesByHost::default())
    }

    fn dry_run_route(&self, route: &Route, secrets: &Secrets) -> (Option<FleetId>, Findings, RulesByHost) {
        let mut plan = Planner { inputs: Inputs { secrets, ..self.inputs() }, gateways: &self.gateways }
            .plan_alone(route, &self.routes.peers);
        let Some(placement) = plan.placements.pop() else { return (None, plan.findings, RulesByHost::default()) };
        if let Some((_, state)) = self.states.get(&placement.fleet).filter(|_| placement.can_conflict()) {
            let stored = self.routes.placement(&route.rank.key).filter(|stored| stored.fleet == placement.fleet);
            let holds_it_already = |lost: &Conflict| {
                stored.is_some_and(|stored| {
                    let on_host = || {
                        stored
                            .by_host
                            .paths()
                            .filter(|(host, _)| *host == lost.host)
                            .flat_map(|(_, rules)| rules.iter())
                    };
                    stored.rank < *lost.winner
                        && on_host().any(|rule| {
                            lost.whole_host || (rule.path == lost.rule.path && rule.method.covers(&lost.rule.method))
                        })
                })
            };
            let mut lost_matches =
                state.conflicts().lost_matches(&Rank::new(route.rank.key.clone(), None), &placement.by_host);
            lost_matches.retain(|lost| !holds_it_already(lost));
            report_conflicts(&placement.fleet, lost_matches, &mut plan.findings);
        }
        (Some(placement.fleet), plan.findings, placement.by_host)
    }
}
