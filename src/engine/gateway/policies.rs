//! Decides which BackendTLSPolicy applies to each port of a Service.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::Arc,
};

use crate::{
    api::{Findings, Reason, Refusal},
    common::Name,
    compile::gateway::BackendTlsPolicy,
    engine::{secrets::Secrets, services::Services},
    ir::{Port, SecretRef, UpstreamTls},
};

#[derive(Clone, PartialEq)]
pub struct PolicyState {
    pub targets: Vec<(Name, Option<String>)>,
    /// The policy applies to these of its targets, because no older policy has them.
    won: Vec<(Name, Option<String>)>,
    tls: Option<Arc<UpstreamTls>>,
    pub rejection: Option<Refusal>,
    pub unresolved: Option<Refusal>,
}

#[derive(Default)]
pub struct Policies {
    pub(super) written: BTreeMap<Name, (BackendTlsPolicy, Findings)>,
    states: BTreeMap<Name, PolicyState>,
}

impl Policies {
    pub fn set(&mut self, name: &Name, policy: Option<(BackendTlsPolicy, Findings)>) {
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
            let is_conflicted = won.is_empty() && !policy.targets.is_empty();
            let conflict = is_conflicted.then(|| {
                Refusal::for_gateway_api(
                    "Conflicted",
                    Reason::RouteConflict,
                    "spec.targetRefs",
                    "an older policy has the same targets; keep one",
                )
            });
            let invalid = findings.refusals.first().cloned();
            let unresolved = roots.clone().err();
            let rejection = invalid
                .or(conflict)
                .or(unresolved.clone().map(|refusal| refusal.with_gateway_reason("NoValidCACertificate")));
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

    /// Stores the new states, and returns the Services that are targets of a changed policy.
    pub(super) fn adopt(&mut self, states: BTreeMap<Name, PolicyState>) -> BTreeSet<Name> {
        let older = mem::replace(&mut self.states, states);
        let changed = older.iter().chain(&self.states).filter(|(name, _)| older.get(name) != self.states.get(name));
        changed.flat_map(|(_, state)| &state.targets).map(|(service, _)| service.clone()).collect()
    }

    /// Returns the TLS settings for a port of a Service, or `None` if no policy applies. The error tells why the port
    /// needs TLS that cannot be built.
    pub(super) fn tls_for(
        &self,
        service: &Name,
        port: Port,
        services: &Services,
    ) -> Result<Option<&Arc<UpstreamTls>>, String> {
        let later = self.states.range(Name::new(&service.namespace, "")..);
        let in_namespace = later.take_while(|(name, _)| name.namespace == service.namespace);
        let find_policy = |is_wanted: &dyn Fn(Option<&str>) -> bool| {
            in_namespace
                .clone()
                .find(|(_, state)| state.won.iter().any(|(it, section)| it == service && is_wanted(section.as_deref())))
        };
        let ports = services.ports(service);
        let own = services.port(service, port, false).map(|it| &*it.name);
        if let Some((name, state)) =
            find_policy(&|section| section == own).or_else(|| find_policy(&|section| section.is_none()))
        {
            return state
                .tls
                .as_ref()
                .map(Some)
                .ok_or_else(|| format!("BackendTLSPolicy {name} is refused; correct that policy"));
        }
        // A policy whose `sectionName` matches no port may have been meant for this one, so plaintext is not safe.
        match find_policy(&|section| !ports.iter().any(|it| Some(&*it.name) == section)) {
            Some((name, _)) => Err(format!(
                "the `sectionName` of BackendTLSPolicy {name} matches no known port of the Service; correct the \
                 `sectionName` or the port's name"
            )),
            None => Ok(None),
        }
    }
}

fn roots(policy: &BackendTlsPolicy, secrets: &Secrets) -> Result<SecretRef, Refusal> {
    let key = &policy.rank.key;
    if policy.authorities.is_empty() {
        let locate = |refusal: Refusal| refusal.at("spec.validation").with_gateway_reason("InvalidCACertificateRef");
        return secrets.check(&SecretRef::SystemRoots).map(|()| SecretRef::SystemRoots).map_err(locate);
    }
    Ok(SecretRef::Bundle {
        owner: format!("policy:{}", key.name).into(),
        value: secrets.bundle(key, &policy.authorities, "InvalidKind")?,
    })
}
