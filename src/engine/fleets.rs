//! The fleets and custom domains that are in force, and the rules that hold between them.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::Arc,
};

use super::{Options, verdict::Ledger};
use crate::{
    assign::{Directory, DomainClaim},
    compile::{CustomDomain, Fleet},
    model::{FleetId, Name},
    resources::{Findings, Reason},
};

#[derive(Clone)]
struct Forms {
    written: Arc<Fleet>,
    last_sound: Option<Arc<Fleet>>,
}

impl Forms {
    /// Whether it would be a default only through an edit that is not yet accepted.
    fn is_newcomer(&self) -> bool {
        self.last_sound.as_ref().is_some_and(|older| !older.scope.is_default)
    }
}

/// A fleet whose form in force changed.
pub struct FleetUpdate {
    pub id: FleetId,
    pub affects_routes: bool,
}

pub struct Fleets {
    forms: BTreeMap<FleetId, Forms>,
    in_force: BTreeMap<FleetId, Arc<Fleet>>,
    domains: BTreeMap<Name, CustomDomain>,
    directory: Directory,
    keeps_last_accepted: bool,
    edited: BTreeSet<FleetId>,
    domains_edited: bool,
    domains_changed: bool,
}

impl Fleets {
    pub fn new(options: &Options) -> Self {
        Self {
            forms: BTreeMap::new(),
            in_force: BTreeMap::new(),
            domains: BTreeMap::new(),
            directory: Directory { trust: options.trust.clone(), ..Directory::default() },
            keeps_last_accepted: options.keeps_last_accepted(),
            edited: BTreeSet::new(),
            domains_edited: false,
            domains_changed: false,
        }
    }

    pub fn directory(&self) -> &Directory {
        &self.directory
    }

    pub fn served(&self, id: &FleetId) -> Option<&Fleet> {
        self.in_force.get(id).map(Arc::as_ref).filter(|fleet| fleet.scope.is_served)
    }

    pub fn put(&mut self, fleet: Fleet) {
        let id = FleetId(fleet.rank.key.name.clone());
        let last_sound = self.forms.remove(&id).and_then(|forms| forms.last_sound);
        self.forms.insert(id.clone(), Forms { written: Arc::new(fleet), last_sound });
        self.edited.insert(id);
    }

    pub fn remove(&mut self, id: &FleetId) {
        self.forms.remove(id);
        self.edited.insert(id.clone());
    }

    pub fn put_domain(&mut self, domain: CustomDomain) {
        self.domains.insert(domain.rank.key.name.clone(), domain);
        self.domains_edited = true;
    }

    pub fn remove_domain(&mut self, name: &Name) {
        self.domains.remove(name);
        self.domains_edited = true;
    }

    pub fn take_domains_changed(&mut self) -> bool {
        mem::take(&mut self.domains_changed)
    }

    pub fn settle(&mut self, ledger: &mut Ledger) -> Vec<FleetUpdate> {
        if mem::take(&mut self.domains_edited) {
            self.settle_domains(ledger);
        }
        let mut unsettled = mem::take(&mut self.edited);
        if unsettled.is_empty() {
            return Vec::new();
        }
        // An edit of one fleet can make another a second default, or stop it being one.
        let defaults = self.forms.iter().filter(|(_, forms)| forms.written.scope.is_default);
        unsettled.extend(defaults.map(|(id, _)| id.clone()));
        unsettled.into_iter().filter_map(|id| self.settle_fleet(id, ledger)).collect()
    }

    fn settle_fleet(&mut self, id: FleetId, ledger: &mut Ledger) -> Option<FleetUpdate> {
        let new = self.decide(&id, ledger);
        let old = match &new {
            Some(fleet) => {
                self.directory.fleets.insert(id.clone(), fleet.scope.clone());
                self.in_force.insert(id.clone(), fleet.clone())
            }
            None => {
                self.directory.fleets.remove(&id);
                self.in_force.remove(&id)
            }
        };
        let affects_routes = match (old, new) {
            (Some(old), Some(new)) if Arc::ptr_eq(&old, &new) => return None,
            (Some(old), Some(new)) => {
                (&old.scope, old.host_ownership, &old.closed_hosts, old.is_managed)
                    != (&new.scope, new.host_ownership, &new.closed_hosts, new.is_managed)
            }
            _ => true,
        };
        Some(FleetUpdate { id, affects_routes })
    }

    /// Records the fleet's verdict, and gives the form of it that is to be in force.
    fn decide(&mut self, id: &FleetId, ledger: &mut Ledger) -> Option<Arc<Fleet>> {
        let forms = self.forms.get(id)?.clone();
        let findings = self.judge(&forms.written, forms.is_newcomer());
        let Forms { written, last_sound } = forms;
        // What is merely unsupported is no slip, and may be what closes some of the fleet's hosts.
        let is_sound = written.scope.is_served && findings.refusals.iter().all(|it| it.reason == Reason::Unsupported);
        let older = last_sound.filter(|older| !is_sound && !Arc::ptr_eq(older, &written));
        let form = older.as_ref().map_or(written.clone(), |older| {
            let mut held = Fleet::clone(older);
            held.closed_hosts.extend(&written.closed_hosts);
            Arc::new(held)
        });
        if is_sound && self.keeps_last_accepted {
            self.forms.get_mut(id)?.last_sound = Some(written.clone());
        }
        ledger.decide(&written.rank.key, form.scope.is_served.then(|| id.clone()), findings, older.is_some());
        Some(form)
    }

    /// The fleet's own findings, and whether it is a second default.
    pub fn judge(&self, fleet: &Fleet, is_newcomer: bool) -> Findings {
        let mut findings = fleet.findings.clone();
        if !fleet.scope.is_default {
            return findings;
        }
        let trust = &self.directory.trust;
        let ours = &fleet.rank.key.name;
        let shares_routes = |theirs: &Name| {
            theirs.namespace == ours.namespace || (trust.includes(&theirs.namespace) && trust.includes(&ours.namespace))
        };
        // A fleet that has just become a default yields to one that already was, whatever their ages.
        let first = self
            .forms
            .iter()
            .filter(|(id, forms)| forms.written.scope.is_default && id.0 != *ours && shares_routes(&id.0))
            .map(|(id, forms)| ((forms.is_newcomer(), &forms.written.rank), id))
            .min();
        if let Some((_, first)) = first.filter(|(theirs, _)| *theirs < (is_newcomer, &fleet.rank)) {
            let message = format!("fleet `{first}` is already the default; remove `default: true` from one of the two");
            findings.refuse(Reason::DuplicateDefault, "spec.default", message);
        }
        findings
    }

    fn settle_domains(&mut self, ledger: &mut Ledger) {
        let mut by_age: Vec<_> = self.domains.values().collect();
        by_age.sort_by_key(|domain| &domain.rank);
        // Operators come first, so that a tenant cannot get ahead of them by being early.
        by_age.sort_by_key(|domain| !self.directory.trust.includes(&domain.rank.key.name.namespace));
        let mut claims = Vec::new();
        for domain in by_age {
            let mut findings = domain.findings.clone();
            let mut fleet = None;
            if let Some(claim) = &domain.claim {
                match claims.iter().find(|earlier| self.excludes(earlier, claim)) {
                    Some(DomainClaim { owner, domain, .. }) => findings.refuse(
                        Reason::DomainConflict,
                        "spec.domain",
                        format!("this overlaps `{domain}` of CustomDomain {owner}; choose another domain"),
                    ),
                    None => {
                        fleet.clone_from(&claim.fleet);
                        claims.push(claim.clone());
                    }
                }
            }
            ledger.decide(&domain.rank.key, fleet, findings, false);
        }
        self.domains_changed |= claims != self.directory.domains;
        self.directory.domains = claims;
    }

    fn excludes(&self, earlier: &DomainClaim, later: &DomainClaim) -> bool {
        let is_tenants = !self.directory.trust.includes(&later.owner.namespace);
        earlier.domain.is_same_as(&later.domain)
            || (is_tenants
                && earlier.owner.namespace != later.owner.namespace
                && earlier.domain.overlaps(&later.domain))
    }
}
