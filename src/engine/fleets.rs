//! The fleets that are in force, and the rules that hold between them.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::Arc,
};

use super::Options;
use crate::{
    assign::{Directory, DomainClaim},
    compile::{Fleet, held_check},
    model::{FleetId, Name},
    resources::{Findings, Key, Reason},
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

/// What has become of a fleet, apart from its Secrets.
pub struct Decision {
    pub key: Key,
    pub fleet: Option<FleetId>,
    pub findings: Findings,
    pub serves_older_form: bool,
}

pub struct Fleets {
    forms: BTreeMap<FleetId, Forms>,
    /// The Gateways, and the dedicated fleets of CustomDomains. In a cluster, one of those serves until its EnvoyFleet has been made.
    stand_ins: BTreeMap<FleetId, Arc<Fleet>>,
    in_force: BTreeMap<FleetId, Arc<Fleet>>,
    decisions: BTreeMap<FleetId, Decision>,
    directory: Directory,
    keeps_last_accepted: bool,
    edited: BTreeSet<FleetId>,
}

impl Fleets {
    pub fn new(options: &Options) -> Self {
        Self {
            forms: BTreeMap::new(),
            in_force: BTreeMap::new(),
            stand_ins: BTreeMap::new(),
            decisions: BTreeMap::new(),
            directory: Directory { trust: options.trust.clone(), ..Directory::default() },
            keeps_last_accepted: options.keeps_last_accepted(),
            edited: BTreeSet::new(),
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
        self.decisions.remove(id);
        self.edited.insert(id.clone());
    }

    pub fn all_served(&self) -> impl Iterator<Item = (&FleetId, &Fleet)> {
        self.in_force.keys().filter_map(|id| Some((id, self.served(id)?)))
    }

    /// Of those that were written as EnvoyFleets.
    pub fn decisions(&self) -> impl Iterator<Item = &Decision> {
        self.decisions.values()
    }

    pub fn is_written(&self, id: &FleetId) -> bool {
        self.forms.contains_key(id)
    }

    /// For lending its settings.
    pub fn sound_form(&self, id: &FleetId) -> Option<&Arc<Fleet>> {
        let forms = self.forms.get(id)?;
        let is_sound = forms.written.findings.refusals.iter().all(|it| it.reason == Reason::Unsupported);
        if is_sound { Some(&forms.written) } else { forms.last_sound.as_ref() }
    }

    /// Whether no CustomDomain can have this id for its own fleet.
    pub fn is_taken(&self, id: &FleetId) -> bool {
        self.forms.get(id).is_some_and(|forms| !forms.written.scope.is_dedicated)
    }

    pub fn set_stand_ins(&mut self, wanted: BTreeMap<FleetId, Arc<Fleet>>) {
        self.edited.extend(self.stand_ins.keys().chain(wanted.keys()).cloned());
        self.stand_ins = wanted;
    }

    /// True if they have changed.
    pub fn set_missing(&mut self, missing: BTreeSet<FleetId>) -> bool {
        self.edited.extend(self.directory.missing.symmetric_difference(&missing).cloned());
        mem::replace(&mut self.directory.missing, missing) != self.directory.missing
    }

    /// True if they have changed.
    pub fn set_claims(&mut self, claims: Vec<DomainClaim>) -> bool {
        mem::replace(&mut self.directory.domains, claims) != self.directory.domains
    }

    pub fn settle(&mut self) -> Vec<FleetUpdate> {
        let mut unsettled = mem::take(&mut self.edited);
        if unsettled.is_empty() {
            return Vec::new();
        }
        // An edit of one fleet can make another a second default, or stop it being one.
        let defaults = self.forms.iter().filter(|(_, forms)| forms.written.scope.is_default);
        unsettled.extend(defaults.map(|(id, _)| id.clone()));
        unsettled.into_iter().filter_map(|id| self.settle_fleet(id)).collect()
    }

    fn settle_fleet(&mut self, id: FleetId) -> Option<FleetUpdate> {
        let new = self.decide(&id).or_else(|| self.stand_ins.get(&id).cloned());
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
                (&old.scope, old.host_ownership, old.is_managed, &old.settings.tunnel)
                    != (&new.scope, new.host_ownership, new.is_managed, &new.settings.tunnel)
            }
            _ => true,
        };
        Some(FleetUpdate { id, affects_routes })
    }

    /// Records the fleet's verdict, and gives the form of it that is to be in force.
    fn decide(&mut self, id: &FleetId) -> Option<Arc<Fleet>> {
        let forms = self.forms.get(id)?.clone();
        let findings = self.judge(&forms.written, forms.is_newcomer());
        let Forms { written, last_sound } = forms;
        // What is merely unsupported is no slip.
        let is_sound = written.scope.is_served && findings.refusals.iter().all(|it| it.reason == Reason::Unsupported);
        let older = last_sound.filter(|older| !is_sound && !Arc::ptr_eq(older, &written));
        let form = older.as_ref().map_or(written.clone(), |older| {
            let mut held = Fleet::clone(older);
            held.tls.check = held_check(&older.tls.check, &written.tls.check);
            Arc::new(held)
        });
        if self.keeps_last_accepted && (is_sound || older.is_some()) {
            self.forms.get_mut(id)?.last_sound = Some(form.clone());
        }
        let (key, fleet) =
            (written.rank.key.clone(), (form.scope.is_served && !form.is_template()).then(|| id.clone()));
        self.decisions.insert(id.clone(), Decision { key, fleet, findings, serves_older_form: older.is_some() });
        (!form.is_template()).then_some(form)
    }

    /// The fleet's own findings, and whether it is a second default.
    pub fn judge(&self, fleet: &Fleet, is_newcomer: bool) -> Findings {
        let mut findings = fleet.findings.clone();
        let missing = &self.directory.missing;
        if !fleet.scope.is_default || missing.contains(&FleetId(fleet.rank.key.name.clone())) {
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
            .filter(|(id, _)| !missing.contains(id))
            .map(|(id, forms)| ((forms.is_newcomer(), &forms.written.rank), id))
            .min();
        if let Some((_, first)) = first.filter(|(theirs, _)| *theirs < (is_newcomer, &fleet.rank)) {
            let message = format!("fleet `{first}` is already the default; remove `default: true` from one of the two");
            findings.refuse(Reason::DuplicateDefault, "spec.default", message);
        }
        findings
    }
}
