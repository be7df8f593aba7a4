//! Which BackendTLSPolicy applies to each port of a Service.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::Arc,
};

use crate::{
    compile::gateway::{Fault, TlsPolicy},
    engine::{Engine, secrets::Secrets, services::Services},
    model::{Name, Port, SecretUse, UpstreamTls},
    resources::{FieldPath, Findings, Reason},
    text::{closest, listed, quoted},
};

#[derive(Clone, PartialEq)]
pub struct PolicyState {
    pub targets: Vec<(Name, Option<String>)>,
    /// Those of its targets that no older policy has.
    won: Vec<(Name, Option<String>)>,
    tls: Option<Arc<UpstreamTls>>,
    pub rejection: Option<Fault>,
    pub unresolved: Option<Fault>,
}

#[derive(Default)]
pub struct Policies {
    written: BTreeMap<Name, (TlsPolicy, Findings)>,
    states: BTreeMap<Name, PolicyState>,
}

impl Policies {
    pub fn set(&mut self, name: &Name, policy: Option<(TlsPolicy, Findings)>) {
        match policy {
            Some(policy) => self.written.insert(name.clone(), policy),
            None => self.written.remove(name),
        };
    }

    pub fn state(&self, name: &Name) -> Option<&PolicyState> {
        self.states.get(name)
    }

    pub fn names(&self) -> impl Iterator<Item = &Name> {
        self.states.keys()
    }

    pub(super) fn decide(&self, secrets: &Secrets) -> BTreeMap<Name, PolicyState> {
        let mut ranked: Vec<_> = self.written.values().collect();
        ranked.sort_by_key(|(policy, _)| &policy.rank);
        let mut taken = BTreeSet::new();
        let states = ranked.into_iter().map(|(policy, findings)| {
            let won: Vec<_> = policy.targets.iter().filter(|target| taken.insert(*target)).cloned().collect();
            let roots = roots(policy, secrets);
            let is_beaten = won.is_empty() && !policy.targets.is_empty();
            let conflict = is_beaten.then(|| {
                Fault::new(
                    "Conflicted",
                    Reason::RouteConflict,
                    "spec.targetRefs",
                    "an older policy has the same targets; keep one",
                )
            });
            let invalid = findings.refusals.first().map(|refusal| Fault { code: "Invalid", refusal: refusal.clone() });
            let unresolved = roots.clone().err();
            let rejection = invalid
                .or(conflict)
                .or(unresolved.clone().map(|fault| Fault { code: "NoValidCACertificate", ..fault }));
            let tls = policy.names.clone().zip(roots.ok()).map(|((name, other_names), roots)| {
                Arc::new(UpstreamTls { other_names, ..UpstreamTls::new(name, roots) })
            });
            (
                policy.rank.key.name.clone(),
                PolicyState { targets: policy.targets.clone(), won, tls, rejection, unresolved },
            )
        });
        states.collect()
    }

    /// Gives the Services that it makes a difference to.
    pub(super) fn adopt(&mut self, states: BTreeMap<Name, PolicyState>) -> BTreeSet<Name> {
        let older = mem::replace(&mut self.states, states);
        let changed = older.iter().chain(&self.states).filter(|(name, _)| older.get(name) != self.states.get(name));
        changed.flat_map(|(_, state)| &state.targets).map(|(service, _)| service.clone()).collect()
    }

    /// The error tells why TLS is asked for and cannot be built.
    pub(super) fn tls_for(
        &self,
        service: &Name,
        port: Port,
        services: &Services,
    ) -> Result<Option<&Arc<UpstreamTls>>, String> {
        let later = self.states.range(Name::new(&service.namespace, "")..);
        let beside = later.take_while(|(name, _)| name.namespace == service.namespace);
        let having = |is_wanted: &dyn Fn(Option<&str>) -> bool| {
            beside
                .clone()
                .find(|(_, state)| state.won.iter().any(|(it, section)| it == service && is_wanted(section.as_deref())))
        };
        let ports = services.ports(service);
        let own = ports.iter().find(|it| it.number == port).map(|it| &*it.name);
        if let Some((name, state)) = having(&|section| section == own).or_else(|| having(&|section| section.is_none()))
        {
            return state
                .tls
                .as_ref()
                .map(Some)
                .ok_or_else(|| format!("BackendTLSPolicy {name} is refused; correct that"));
        }
        // It may have been meant for this port.
        match having(&|section| !ports.iter().any(|it| Some(&*it.name) == section)) {
            Some((name, _)) => Err(format!(
                "the `sectionName` of BackendTLSPolicy {name} is no known port of it; correct one of the two"
            )),
            None => Ok(None),
        }
    }
}

impl Engine {
    /// Records the policies' verdicts. It must follow the routes, since they tell which Services are in use.
    pub(in crate::engine) fn judge_policies(&mut self) {
        let policies = &self.gateways.policies;
        for (name, (policy, findings)) in &policies.written {
            let rejection = policies.state(name).and_then(|state| state.rejection.clone());
            let mut findings = findings.clone();
            findings.refusals.extend(rejection.into_iter().chain(self.missing_targets(name)).map(|it| it.refusal));
            self.ledger.decide(&policy.rank.key, None, findings, false);
        }
    }

    /// A fault for each target of the policy that is no Service, or no port of one. The backend that was
    /// meant gets plaintext, so the policy must not pass for accepted.
    pub fn missing_targets(&self, policy: &Name) -> Vec<Fault> {
        let Some((policy, _)) = self.gateways.policies.written.get(policy) else { return Vec::new() };
        let faults = policy.targets.iter().zip(&policy.target_fields).filter_map(|((service, section), at)| {
            // In a cluster, a policy that none of our Gateways uses may be for another controller.
            let is_ours = self.planner().sees_everything() || self.routes.gateways_using(service).next().is_some();
            let (at, message) = is_ours.then(|| self.problem_with_target(service, section.as_deref(), at))??;
            Some(Fault::new("TargetNotFound", Reason::BackendNotFound, at, message))
        });
        faults.collect()
    }

    fn problem_with_target(
        &self,
        service: &Name,
        section: Option<&str>,
        at: &FieldPath,
    ) -> Option<(FieldPath, String)> {
        // With files, a route may name a Service that no file defines, and reach it through DNS.
        let is_in_dns = self.planner().sees_everything() && self.routes.uses(service);
        if !self.services.exists(service) && !is_in_dns {
            let remedy = closest(&service.name, self.services.names_in(&service.namespace))
                .map_or("correct this name".to_owned(), |meant| format!("did you mean `{meant}`?"));
            return Some((at.key("name"), format!("Service {service} does not exist; create it, or {remedy}")));
        }
        let ports = self.services.ports(service);
        let section = section.filter(|section| !ports.iter().any(|port| *port.name == **section))?;
        let named = ports.iter().filter(|port| !port.name.is_empty()).map(|port| &port.name);
        let message = format!(
            "Service {service} has no known port {}; name one of its ports ({}), or remove this field",
            quoted(section),
            listed(named, "and")
        );
        Some((at.key("sectionName"), message))
    }
}

fn roots(policy: &TlsPolicy, secrets: &Secrets) -> Result<SecretUse, Fault> {
    let key = &policy.rank.key;
    if policy.authorities.is_empty() {
        let fault =
            |(reason, message)| Fault::new("InvalidCACertificateRef", reason, "spec.validation", message as String);
        return secrets.check(&SecretUse::SystemRoots).map(|()| SecretUse::SystemRoots).map_err(fault);
    }
    Ok(SecretUse::Bundle {
        owner: format!("policy:{}", key.name).into(),
        value: secrets.bundle(key, &policy.authorities, "InvalidKind")?,
    })
}
