//! Records the verdict on each resource: whether it is accepted, which fleet serves it, and what is wrong with it.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
};

use super::ParentVerdict;
use crate::{
    api::{FieldPath, Findings, Key, Kind, Object, Origin, Reason},
    common::{FleetId, Name},
    revision::Revisions,
};

/// A verdict keeps at most this many refusals, and as many warnings, because a status must fit in its object.
const MAX_FINDINGS: usize = 50;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub key: Key,
    /// This is the fleet that serves the resource, or that the resource defines.
    pub fleet: Option<FleetId>,
    /// The findings are sorted, with the most important refusal first.
    pub findings: Findings,
    /// The resource as now written is refused, and its last accepted form goes on serving.
    pub serves_older_form: bool,
    pub origin: Origin,
    /// Only a Gateway API route has verdicts on its parents.
    pub parents: Box<[ParentVerdict]>,
}

impl Verdict {
    pub(super) fn new(key: &Key, fleet: Option<FleetId>, mut findings: Findings, origin: Origin) -> Self {
        findings.tidy(MAX_FINDINGS);
        Self { key: key.clone(), fleet, findings, serves_older_form: false, origin, parents: Box::default() }
    }

    pub fn is_accepted(&self) -> bool {
        !self.findings.is_refused()
    }

    pub fn reason(&self) -> Option<Reason> {
        self.findings.refusals.first().map(|refusal| refusal.reason)
    }

    /// Returns all refusals on one line. The message is empty for an accepted resource.
    pub fn message(&self) -> String {
        self.message_of(|_| true)
    }

    /// Returns, on one line, the refusals whose reasons pass `is_wanted`.
    pub fn message_of(&self, is_wanted: impl Fn(Reason) -> bool) -> String {
        let wanted = self.findings.refusals.iter().filter(|refusal| is_wanted(refusal.reason));
        wanted.map(|refusal| self.locate(&refusal.field, &refusal.message)).collect::<Vec<_>>().join(". ")
    }

    /// Formats a message as `file:line: field: message`, leaving out the parts that are unknown.
    pub fn locate(&self, field: &FieldPath, message: &str) -> String {
        let place = self.origin.place_of(field).map(|place| format!("{place}: ")).unwrap_or_default();
        if field.is_root() { format!("{place}{message}") } else { format!("{place}{field}: {message}") }
    }
}

struct Record {
    fingerprints: Revisions<u128>,
    verdict: Verdict,
    /// A new resource is undecided until the batch that added it has been reconciled.
    is_decided: bool,
}

#[derive(Default)]
pub struct Verdicts {
    records: BTreeMap<Key, Box<Record>>,
    changed: BTreeSet<Key>,
    formerly_refused: BTreeSet<Key>,
}

impl Verdicts {
    /// Records an object, and tells whether its content is new. An object that only moved to another file is not new.
    pub fn record(&mut self, object: &Object) -> bool {
        let Some(record) = self.records.get_mut(object.key()) else {
            let verdict = Verdict::new(object.key(), None, Findings::default(), object.origin.clone());
            let record = Record { fingerprints: Revisions::new(object.fingerprint), verdict, is_decided: false };
            self.records.insert(object.key().clone(), Box::new(record));
            return true;
        };
        record.verdict.origin = object.origin.clone();
        let is_new = *record.fingerprints.latest() != object.fingerprint;
        if is_new {
            record.fingerprints.edit(object.fingerprint);
            self.changed.insert(object.key().clone());
        }
        is_new
    }

    pub fn is_new(&self, object: &Object) -> bool {
        self.records.get(object.key()).is_none_or(|it| *it.fingerprints.latest() != object.fingerprint)
    }

    /// Tells whether the latest form of a resource has been decided on, and is accepted.
    pub fn is_latest_form_good(&self, key: &Key) -> bool {
        !self.changed.contains(key) && self.verdict(key).is_some_and(|it| it.is_accepted() && !it.serves_older_form)
    }

    /// Forgets a resource, and tells whether it was known.
    pub fn remove(&mut self, key: &Key) -> bool {
        self.records.remove(key).is_some_and(|_| {
            self.changed.insert(key.clone());
            true
        })
    }

    pub fn decide(&mut self, key: &Key, fleet: Option<FleetId>, findings: Findings, serves_older_form: bool) {
        let Some(record) = self.records.get_mut(key) else { return };
        let verdict = Verdict {
            serves_older_form,
            parents: record.verdict.parents.clone(),
            ..Verdict::new(key, fleet, findings, record.verdict.origin.clone())
        };
        if !mem::replace(&mut record.is_decided, true) || record.verdict != verdict {
            self.changed.insert(key.clone());
            if !mem::replace(&mut record.verdict, verdict).is_accepted() {
                self.formerly_refused.insert(key.clone());
            }
        }
    }

    pub fn set_parents(&mut self, key: &Key, parents: Vec<ParentVerdict>) {
        if let Some(record) = self.records.get_mut(key).filter(|record| *record.verdict.parents != parents) {
            record.verdict.parents = parents.into();
            self.changed.insert(key.clone());
        }
    }

    /// Takes the findings on the latest form of a supporting resource, and tells whether an earlier form stays in
    /// force.
    pub fn falls_back(&mut self, key: &Key, findings: &Findings) -> bool {
        let Some(record) = self.records.get_mut(key) else { return false };
        if !findings.is_refused() {
            record.fingerprints.accept();
        }
        record.fingerprints.fallback().is_some()
    }

    pub fn has(&self, key: &Key) -> bool {
        self.records.contains_key(key)
    }

    /// Returns the names of the resources of one kind in a namespace.
    pub fn names_in<'a>(&'a self, kind: Kind, namespace: &'a str) -> impl Iterator<Item = &'a str> {
        let later = self.records.range(Key { kind, name: Name::new(namespace, "") }..).map(|(key, _)| key);
        later.take_while(move |key| key.kind == kind && *key.name.namespace == *namespace).map(|key| &*key.name.name)
    }

    pub fn verdict(&self, key: &Key) -> Option<&Verdict> {
        self.records.get(key).filter(|record| record.is_decided).map(|record| &record.verdict)
    }

    pub fn verdicts(&self) -> impl Iterator<Item = &Verdict> {
        self.records.values().filter(|record| record.is_decided).map(|record| &record.verdict)
    }

    /// Returns the resources whose content or verdict has changed since the last call, and the subset of them that was
    /// refused before.
    pub fn take_changed(&mut self) -> (BTreeSet<Key>, BTreeSet<Key>) {
        (mem::take(&mut self.changed), mem::take(&mut self.formerly_refused))
    }
}
