//! Stores the CustomDomains, resolves conflicts between them, and attaches each to its fleet.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use super::assign::{DomainClaim, OperatorNamespaces};
use crate::{
    api::{Findings, Reason},
    common::{
        FleetId, Labels, Name,
        text::{listed, quoted},
    },
    compile::{AllowedRoutes, CustomDomain, Dedicated, Exclusion, Fleet, FleetChoice, fallback_check},
    ir::{DnsName, Host},
    revision::Revisions,
};

#[derive(Default)]
pub struct Domains(BTreeMap<Name, Revisions<Arc<CustomDomain>>>);

/// The outcome of reconciling one CustomDomain.
pub struct Decision {
    pub form: Arc<CustomDomain>,
    pub findings: Findings,
    pub serves_older_form: bool,
    /// There is no claim if `spec.domain` cannot be read, or if it conflicts with another CustomDomain.
    pub claim: Option<DomainClaim>,
}

/// The claims that have been granted so far.
#[derive(Default)]
pub struct Claims {
    /// The key is the [reversed](Host::reversed) domain. Each claim comes with the number of those that were granted before it.
    by_domain: BTreeMap<String, (usize, DomainClaim)>,
    dedicated_fleets: HashSet<FleetId>,
}

impl Claims {
    pub fn add(&mut self, decision: &Decision) {
        let Some(claim) = &decision.claim else { return };
        self.by_domain.insert(Host::from(&claim.domain).reversed(), (self.by_domain.len(), claim.clone()));
        self.dedicated_fleets.extend(decision.dedicated().map(|(id, _)| id.clone()));
    }

    /// Returns the first claim on the same domain or, if `owner` is a tenant, on an overlapping one in another namespace.
    fn conflicting(&self, domain: &DnsName, owner: &Name, trust: &OperatorNamespaces) -> Option<&DomainClaim> {
        let own = Host::from(domain).reversed();
        let around = own.match_indices('.').filter_map(|(at, _)| self.by_domain.get(&own[..=at]));
        let within = self.by_domain.range(own.clone()..).take_while(|(key, _)| key.starts_with(&own)).map(|(_, it)| it);
        let overlapping = around.chain(within).take_while(|_| !trust.includes(&owner.namespace));
        let foreign = overlapping.filter(|(_, theirs)| theirs.owner.namespace != owner.namespace);
        foreign.chain(self.by_domain.get(&own)).min_by_key(|(order, _)| order).map(|(_, claim)| claim)
    }
}

impl Domains {
    pub fn in_force(&self, name: &Name) -> Option<&CustomDomain> {
        Some(self.0.get(name)?.in_force())
    }

    pub fn put(&mut self, domain: CustomDomain) {
        let revisions = Revisions::put(&mut self.0, domain.rank.key.name.clone(), Arc::new(domain));
        if !revisions.latest().findings.is_refused() {
            revisions.accept();
        }
        revisions.restrict_fallback(|older, latest| {
            Arc::make_mut(older).check = fallback_check(&older.check, &latest.check)
        });
    }

    pub fn remove(&mut self, name: &Name) {
        self.0.remove(name);
    }

    /// Decides which CustomDomain gets each domain. The `incumbents` are the previous decisions, and keep their domains
    /// against newcomers of the same age. `is_taken` tells whether a user's EnvoyFleet or Gateway has an id.
    pub fn decide(
        &self,
        trust: &OperatorNamespaces,
        incumbents: &[Decision],
        is_taken: impl Fn(&FleetId) -> bool,
    ) -> Vec<Decision> {
        let after_a_restart = self.rank(trust, &[], &is_taken);
        let has_conflict = |it: &Decision| it.findings.refusals.iter().any(|it| it.reason == Reason::DomainConflict);
        if incumbents.is_empty() || !after_a_restart.iter().any(has_conflict) {
            return after_a_restart;
        }
        let mut decisions = self.rank(trust, incumbents, &is_taken);
        let claims: HashMap<_, _> = after_a_restart.iter().map(|it| (&it.form.rank.key, &it.claim)).collect();
        let differs = |now: &Decision| claims.get(&now.form.rank.key).is_some_and(|it| **it != now.claim);
        if !decisions.iter().any(differs) {
            return after_a_restart;
        }
        // The refused newcomer is flagged, so that its verdict shows that a restart would decide differently.
        decisions
            .iter_mut()
            .filter(|it| it.fleet().is_none() && differs(it))
            .for_each(|it| it.serves_older_form = true);
        decisions
    }

    fn rank(
        &self,
        trust: &OperatorNamespaces,
        incumbents: &[Decision],
        is_taken: impl Fn(&FleetId) -> bool,
    ) -> Vec<Decision> {
        let mut ranked: Vec<_> = self.0.values().collect();
        let holders = incumbents.iter().filter(|it| it.claim.is_some());
        let held: HashMap<_, _> = holders.map(|it| (&it.form.rank.key, &it.form.domain)).collect();
        // Operators' domains come first, so that a tenant cannot outrank them by creating a domain earlier.
        ranked.sort_by_cached_key(|revisions| {
            let written = revisions.latest();
            let is_incumbent = held.get(&written.rank.key) == Some(&&written.domain);
            let is_operator = trust.includes(&written.rank.key.name.namespace);
            (!is_operator, written.rank.created, !is_incumbent, written.check.is_none(), &written.rank)
        });
        let (mut decisions, mut claims) = (Vec::new(), Claims::default());
        for revisions in ranked {
            let mut decision = Decision::new(revisions.in_force().clone(), &claims, trust, &is_taken);
            if revisions.fallback().is_some() {
                decision.findings.extend(revisions.latest().findings.clone());
                decision.serves_older_form = true;
            }
            claims.add(&decision);
            decisions.push(decision);
        }
        decisions
    }
}

impl Decision {
    pub fn new(
        form: Arc<CustomDomain>,
        earlier: &Claims,
        trust: &OperatorNamespaces,
        is_taken: impl Fn(&FleetId) -> bool,
    ) -> Self {
        let mut decision =
            Self { findings: form.findings.clone(), form: form.clone(), serves_older_form: false, claim: None };
        let Some(domain) = &form.domain else { return decision };
        let (owner, own_fleet) = (&form.rank.key.name, form.dedicated.as_ref().and(form.own_fleet()));
        if let Some(theirs) = earlier.conflicting(domain, owner, trust) {
            let message = format!(
                "this domain overlaps `{}` of CustomDomain {}; choose another domain",
                theirs.domain, theirs.owner
            );
            decision.findings.refuse(Reason::DomainConflict, "spec.domain", message);
            return decision;
        }
        let is_name_taken = own_fleet.as_ref().is_some_and(|id| is_taken(id) || earlier.dedicated_fleets.contains(id));
        let fleet = match (&form.fleet, own_fleet) {
            (FleetChoice::Named(id), _) => Some(id.clone()),
            (_, Some(id)) if is_name_taken => {
                let message = format!(
                    "this CustomDomain would create fleet `{id}`, which already exists; rename the CustomDomain, or \
                     name that fleet in spec.fleet"
                );
                decision.findings.refuse(Reason::DomainConflict, "metadata.name", message);
                None
            }
            (_, own) => own,
        };
        Self {
            claim: Some(DomainClaim {
                owner: owner.clone(),
                domain: domain.clone(),
                fleet,
                checks_clients: form.check.is_some(),
            }),
            ..decision
        }
    }

    pub fn fleet(&self) -> Option<&FleetId> {
        self.claim.as_ref()?.fleet.as_ref()
    }

    /// Returns the dedicated fleet that must be created for this domain, if it needs one.
    pub fn dedicated(&self) -> Option<(&FleetId, &Dedicated)> {
        self.fleet().zip(self.form.dedicated.as_ref())
    }

    /// Refuses the domain if the fleet that it names does not admit it. `fleet` is `None` if the named fleet is not
    /// served.
    pub fn attach(&mut self, fleet: Option<&Fleet>, namespace_labels: &Labels, trust: &OperatorNamespaces) {
        let (Some(claim), FleetChoice::Named(id)) = (&mut self.claim, &self.form.fleet) else { return };
        let Some(fleet) = fleet else {
            let message =
                format!("fleet `{id}` does not exist, or is refused; create or correct it, or remove this field");
            return self.findings.refuse(Reason::FleetNotFound, "spec.fleet", message);
        };
        let is_tenant = !trust.reaches(&claim.owner.namespace, &id.0.namespace);
        let cause = match why_excluded(fleet, &claim.domain, namespace_labels) {
            None if is_tenant && self.form.check.is_some() && fleet.tls.check.is_some() => {
                "the fleet validates client certificates itself, and a tenant's CustomDomain may not replace that \
                 validation"
                    .to_owned()
            }
            None => return,
            Some(cause) => cause,
        };
        let message = format!("fleet `{id}` does not admit this domain: {cause}; name another fleet, or none");
        self.findings.refuse(Reason::NotAllowedByFleet, "spec.fleet", message);
        claim.fleet = None;
    }
}

fn why_excluded(fleet: &Fleet, domain: &DnsName, namespace_labels: &Labels) -> Option<String> {
    if fleet.scope.is_dedicated {
        return Some("it belongs to another CustomDomain".to_owned());
    }
    if fleet.scope.is_gateway {
        return Some("it is a Gateway, which takes its certificates from its listeners".to_owned());
    }
    let for_any_route = AllowedRoutes { routes: None, ..fleet.scope.clone() };
    let host = Host::from(domain);
    Some(match for_any_route.exclusion(&Labels::default(), namespace_labels, [&host].into_iter())? {
        Exclusion::NamespaceLabels(selector) | Exclusion::RouteLabels(selector) => {
            format!(
                "its namespaceSelector needs {}",
                quoted(&selector.first_unmet(namespace_labels).unwrap_or_default())
            )
        }
        Exclusion::Host(_) => format!("it serves only names under {}", listed(&fleet.scope.domains, "or")),
    })
}
