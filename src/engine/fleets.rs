//! Stores the fleets, decides which form of each is in force, and refuses a second default fleet.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    mem,
    sync::Arc,
};

use super::{
    Options,
    assign::{DomainClaim, FleetIndex},
};
use crate::{
    api::{Findings, Key, Reason},
    common::{FleetId, Name},
    compile::{Fleet, fallback_check},
    ir::DnsName,
    revision::Revisions,
};

/// A fleet whose form in force changed.
pub struct FleetUpdate {
    pub id: FleetId,
    pub affects_routes: bool,
}

/// The outcome of reconciling one EnvoyFleet, before its Secrets are checked.
pub struct Decision {
    pub key: Key,
    pub fleet: Option<FleetId>,
    pub findings: Findings,
    pub serves_older_form: bool,
}

pub struct Fleets {
    revisions: BTreeMap<FleetId, Revisions<Arc<Fleet>>>,
    /// These fleets are generated from Gateways and from CustomDomains that have a dedicated fleet. In a cluster, a
    /// generated dedicated fleet serves until its EnvoyFleet has been created.
    generated: BTreeMap<FleetId, Arc<Fleet>>,
    in_force: BTreeMap<FleetId, Arc<Fleet>>,
    decisions: BTreeMap<FleetId, Decision>,
    index: FleetIndex,
    edited: BTreeSet<FleetId>,
}

impl Fleets {
    pub fn new(options: &Options) -> Self {
        Self {
            revisions: BTreeMap::new(),
            in_force: BTreeMap::new(),
            generated: BTreeMap::new(),
            decisions: BTreeMap::new(),
            index: FleetIndex { trust: options.trust.clone(), ..FleetIndex::default() },
            edited: BTreeSet::new(),
        }
    }

    pub fn index(&self) -> &FleetIndex {
        &self.index
    }

    pub fn served(&self, id: &FleetId) -> Option<&Fleet> {
        self.in_force.get(id).map(Arc::as_ref).filter(|fleet| fleet.scope.is_served)
    }

    pub fn put(&mut self, fleet: Fleet) {
        let id = FleetId(fleet.rank.key.name.clone());
        Revisions::put(&mut self.revisions, id.clone(), Arc::new(fleet));
        self.edited.insert(id);
    }

    pub fn remove(&mut self, id: &FleetId) {
        self.revisions.remove(id);
        self.decisions.remove(id);
        self.edited.insert(id.clone());
    }

    pub fn all_served(&self) -> impl Iterator<Item = (&FleetId, &Fleet)> {
        self.in_force.keys().filter_map(|id| Some((id, self.served(id)?)))
    }

    /// Returns the decision on each EnvoyFleet. Generated fleets have none.
    pub fn decisions(&self) -> impl Iterator<Item = &Decision> {
        self.decisions.values()
    }

    pub fn is_written(&self, id: &FleetId) -> bool {
        self.revisions.contains_key(id)
    }

    /// Returns the form of an EnvoyFleet from which a Gateway takes its settings. That is the latest form if it has no
    /// mistake other than unsupported fields, and otherwise the last accepted form.
    pub fn sound_form(&self, id: &FleetId) -> Option<&Arc<Fleet>> {
        let revisions = self.revisions.get(id)?;
        let is_sound = revisions.latest().findings.refusals.iter().all(|it| it.reason == Reason::Unsupported);
        if is_sound { Some(revisions.latest()) } else { revisions.last_good() }
    }

    /// Tells whether a user's EnvoyFleet has this id, so that no CustomDomain can use it for a dedicated fleet.
    pub fn is_taken(&self, id: &FleetId) -> bool {
        self.revisions.get(id).is_some_and(|revisions| !revisions.latest().scope.is_dedicated)
    }

    pub fn set_generated(&mut self, wanted: BTreeMap<FleetId, Arc<Fleet>>) {
        self.edited.extend(self.generated.keys().chain(wanted.keys()).cloned());
        self.generated = wanted;
    }

    /// Sets the fleets that are in their grace period, and tells whether they have changed.
    pub fn set_missing(&mut self, missing: BTreeSet<FleetId>) -> bool {
        self.edited.extend(self.index.missing.symmetric_difference(&missing).cloned());
        mem::replace(&mut self.index.missing, missing) != self.index.missing
    }

    /// Sets the claims of the CustomDomains, and returns the domains whose claim has changed.
    pub fn set_domains<'a>(&mut self, claims: impl Iterator<Item = &'a DomainClaim>) -> Vec<DnsName> {
        let (known, mut changed) = (&mut self.index.domains, Vec::new());
        let wanted: HashMap<_, _> = claims.map(|it| (it.domain.relative(), it)).collect();
        changed
            .extend(known.extract_if(.., |name, it| wanted.get(name.as_str()) != Some(&&*it)).map(|(_, it)| it.domain));
        for (name, claim) in wanted {
            if !known.contains_key(name) {
                known.insert(name.to_owned(), claim.clone());
                changed.push(claim.domain.clone());
            }
        }
        changed
    }

    pub fn reconcile(&mut self) -> Vec<FleetUpdate> {
        let mut pending = mem::take(&mut self.edited);
        if pending.is_empty() {
            return Vec::new();
        }
        // Editing one fleet can turn another into a duplicate default, or end that, so all defaults are checked again.
        let defaults = self.revisions.iter().filter(|(_, revisions)| revisions.latest().scope.is_default);
        pending.extend(defaults.map(|(id, _)| id.clone()));
        pending.into_iter().filter_map(|id| self.reconcile_fleet(id)).collect()
    }

    fn reconcile_fleet(&mut self, id: FleetId) -> Option<FleetUpdate> {
        let new = self.decide(&id).or_else(|| self.generated.get(&id).cloned());
        let old = match &new {
            Some(fleet) => {
                self.index.fleets.insert(id.clone(), fleet.scope.clone());
                self.in_force.insert(id.clone(), fleet.clone())
            }
            None => {
                self.index.fleets.remove(&id);
                self.in_force.remove(&id)
            }
        };
        let affects_routes = match (old, new) {
            (Some(old), Some(new)) if Arc::ptr_eq(&old, &new) => return None,
            (Some(old), Some(new)) => {
                let [old, new] = [&old, &new].map(|it| {
                    let settings = (&it.settings.tunnel, &it.settings.rate_limit_service, it.settings.ip_family);
                    (&it.scope, it.host_ownership, it.is_managed, &it.tls.check, settings)
                });
                old != new
            }
            _ => true,
        };
        Some(FleetUpdate { id, affects_routes })
    }

    /// Records the decision on an EnvoyFleet, and returns the form of it that is to be in force.
    fn decide(&mut self, id: &FleetId) -> Option<Arc<Fleet>> {
        let revisions = self.revisions.get(id)?;
        let findings = self.check(revisions.latest(), is_newcomer(revisions));
        let revisions = self.revisions.get_mut(id)?;
        // An unsupported field is not a mistake, so it does not cause a fallback to the older form.
        if revisions.latest().scope.is_served && findings.refusals.iter().all(|it| it.reason == Reason::Unsupported) {
            revisions.accept();
        }
        revisions.restrict_fallback(|older, latest| {
            Arc::make_mut(older).tls.check = fallback_check(&older.tls.check, &latest.tls.check)
        });
        let (written, older, form) = (revisions.latest(), revisions.fallback(), revisions.in_force().clone());
        let (key, fleet) =
            (written.rank.key.clone(), (form.scope.is_served && !form.is_template()).then(|| id.clone()));
        self.decisions.insert(id.clone(), Decision { key, fleet, findings, serves_older_form: older.is_some() });
        (!form.is_template()).then_some(form)
    }

    /// Returns the fleet's own findings, plus a refusal if another fleet is already the default.
    pub fn check(&self, fleet: &Fleet, is_new_default: bool) -> Findings {
        let mut findings = fleet.findings.clone();
        let missing = &self.index.missing;
        if !fleet.scope.is_default || missing.contains(&FleetId(fleet.rank.key.name.clone())) {
            return findings;
        }
        let trust = &self.index.trust;
        let name = &fleet.rank.key.name;
        let shares_routes = |other: &Name| {
            other.namespace == name.namespace || (trust.includes(&other.namespace) && trust.includes(&name.namespace))
        };
        // A fleet that has just become a default yields to one that already was, whatever their ages.
        let first = self
            .revisions
            .iter()
            .filter(|(id, revisions)| revisions.latest().scope.is_default && id.0 != *name && shares_routes(&id.0))
            .filter(|(id, _)| !missing.contains(id))
            .map(|(id, revisions)| ((is_newcomer(revisions), &revisions.latest().rank), id))
            .min();
        if let Some((_, first)) = first.filter(|(other, _)| *other < (is_new_default, &fleet.rank)) {
            let message = format!("fleet `{first}` is already the default; remove `default: true` from one of the two");
            findings.refuse(Reason::DuplicateDefault, "spec.default", message);
        }
        findings
    }
}

/// Tells whether the fleet would be a default only through an edit that is not yet accepted.
fn is_newcomer(revisions: &Revisions<Arc<Fleet>>) -> bool {
    revisions.last_good().is_some_and(|older| !older.scope.is_default)
}
