//! Computes the desired status of a resource. Equal inputs give equal text, so two replicas never overwrite each
//! other's statuses.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::sync_status::SyncStatus;
use crate::{
    api::{
        Key, Kind, Reason,
        status::{CertificateStatus, DomainStatus, FleetStatus, RouteStatus},
    },
    common::{Name, text::printable},
    engine::{Engine, FleetView, Verdict},
    kube::{
        store::{CachedObject, Store},
        workload::WorkloadStatus,
    },
    xds::ENVOY_TOO_OLD,
};

pub(super) const ACCEPTED: &str = "Accepted";
pub(super) const RESOLVED_REFS: &str = "ResolvedRefs";
const DEPLOYED: &str = "Deployed";
pub(super) const PROGRAMMED: &str = "Programmed";
pub(super) const CONFLICTED: &str = "Conflicted";
pub(super) const PARTIALLY_INVALID: &str = "PartiallyInvalid";
pub(super) const INSECURE: &str = "InsecureFrontendValidationMode";
pub(super) const OVERLAPPING_TLS: &str = "OverlappingTLSConfig";
pub(super) const WARNING: &str = "Warning";
pub(super) const OWNED_CONDITION_TYPES: [&str; 9] =
    [WARNING, ACCEPTED, RESOLVED_REFS, DEPLOYED, PROGRAMMED, CONFLICTED, PARTIALLY_INVALID, INSECURE, OVERLAPPING_TLS];

const MAX_MESSAGE_CHARS: usize = 8000;

/// A status that differs from the stored one.
pub struct NewStatus {
    /// The value is null if only Events are due.
    pub value: Value,
    /// This list holds the reason and the message of each fault that the stored status did not have.
    pub new_faults: Vec<(String, String)>,
}

pub(super) struct NewCondition {
    kind: &'static str,
    pub is_true: bool,
    pub reason: &'static str,
    pub message: String,
    /// A fault needs action from a user. Any other false condition is only pending, or follows from another condition.
    is_fault: bool,
}

impl NewCondition {
    pub fn new_true(kind: &'static str, message: impl Into<String>) -> Self {
        Self { kind, is_true: true, reason: kind, message: message.into(), is_fault: false }
    }

    pub fn fault(kind: &'static str, reason: &'static str, message: impl Into<String>) -> Self {
        Self { kind, is_true: false, reason, message: message.into(), is_fault: true }
    }

    pub fn true_with_reason(kind: &'static str, reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, ..Self::new_true(kind, message) }
    }

    fn not_yet(reason: &'static str, message: &str) -> Self {
        Self { is_fault: false, ..Self::fault(PROGRAMMED, reason, message) }
    }
}

pub struct StatusBuilder<'a> {
    pub verdict: &'a Verdict,
    pub cached: &'a CachedObject,
    pub sync_status: &'a SyncStatus,
    pub is_in_grace_period: bool,
    pub hold: Option<&'a crate::control::Hold>,
}

impl StatusBuilder<'_> {
    pub fn is_acknowledged(&self) -> bool {
        self.sync_status.min_revision >= Some(self.cached.first_revision)
    }

    pub fn route_status(&self, engine: &Engine) -> Option<NewStatus> {
        let old: RouteStatus = self.stored();
        let programmed = match &self.sync_status.too_old {
            Some(message) if self.verdict.is_accepted() && engine.needs_recent_envoy(&self.verdict.key) => {
                NewCondition::fault(PROGRAMMED, ENVOY_TOO_OLD, message)
            }
            _ => self.programmed(&old.conditions),
        };
        let (conditions, new_faults) =
            self.merge(&old.conditions, vec![self.accepted(), self.references(), programmed]);
        if_changed(
            &old,
            &RouteStatus { fleet: self.verdict.fleet.as_ref().map(ToString::to_string), conditions },
            new_faults,
        )
    }

    pub fn domain_status(&self, view: Option<FleetView>, secret: Option<&Name>, store: &Store) -> Option<NewStatus> {
        let old: DomainStatus = self.stored();
        let workload = view.as_ref().and_then(|view| store.workloads.get(view.id));
        // A newly elected leader has not read the fleet's Service yet, so the address is unknown.
        let exists =
            |view: &FleetView| store.objects.contains_key(&Key { kind: Kind::EnvoyFleet, name: view.id.0.clone() });
        if workload.is_none() && view.as_ref().is_some_and(exists) {
            return None;
        }
        let workload_error = workload
            .and_then(|it| it.outcome.as_ref()?.as_ref().err())
            .filter(|it| it.is_fault())
            .map(|it| &it.message);
        let programmed =
            match view.as_ref().and_then(|view| store.dedicated_fleet_errors.get(view.id)).or(workload_error) {
                Some(message) => NewCondition::fault(PROGRAMMED, "NotDeployed", message),
                None => self.programmed(&old.conditions),
            };
        let (conditions, new_faults) =
            self.merge(&old.conditions, vec![self.accepted(), self.references(), programmed]);
        let new = DomainStatus {
            fleet: view.as_ref().map(|view| view.id.to_string()),
            address: view.as_ref().and_then(|view| view.public_host(workload.map_or(&[], |it| &it.addresses))),
            certificate_expires: view
                .zip(secret)
                .and_then(|(view, secret)| Some(view.expiries.get(secret)?.to_string())),
            conditions,
        };
        if_changed(&old, &new, new_faults)
    }

    /// Returns the fleet's new status. Returns `None` if it is unchanged, or if the workload of the fleet's current
    /// generation has not been reconciled yet.
    pub fn fleet_status(&self, view: Option<FleetView>, workload: Option<&WorkloadStatus>) -> Option<NewStatus> {
        let workload = workload
            .filter(|workload| (&workload.uid, workload.generation) == (&self.cached.uid, self.cached.generation))?;
        let old: FleetStatus = self.stored();
        let deployed = workload.outcome.as_ref().map(|outcome| match outcome {
            Ok(()) => NewCondition::new_true(DEPLOYED, ""),
            Err(failure) => NewCondition {
                is_fault: failure.is_fault(),
                ..NewCondition::fault(DEPLOYED, failure.reason, &failure.message)
            },
        });
        let has_failed = !self.verdict.is_accepted() || deployed.as_ref().is_some_and(|it| it.is_fault);
        let programmed = match &deployed {
            Some(deployed)
                if !deployed.is_true && deployed.reason != crate::kube::workload::Failure::AWAITING_UPGRADE =>
            {
                NewCondition::not_yet(
                    "NotDeployed",
                    "the fleet's Kubernetes objects do not match its spec; see `Deployed`",
                )
            }
            _ => self.programmed(&old.conditions),
        };
        let desired = [Some(self.accepted()), Some(self.references()), deployed, Some(programmed)];
        let (conditions, new_faults) = self.merge(&old.conditions, desired.into_iter().flatten().collect());
        let new = FleetStatus {
            state: Some(if has_failed { "Failed" } else { "Deployed" }.to_owned()),
            addresses: workload.addresses.clone(),
            urls: view.as_ref().map(|view| view.urls(&workload.addresses)).unwrap_or_default(),
            certificates: view
                .iter()
                .flat_map(first_to_expire)
                .map(|(secret, expires)| CertificateStatus { secret: secret.to_string(), expires: expires.to_string() })
                .collect(),
            attached_routes: view.as_ref().map_or(0, |view| view.routes).try_into().unwrap_or(u32::MAX),
            connected_envoys: self.sync_status.connected,
            synced_envoys: self.sync_status.synced,
            hint: view.and_then(|view| view.hint()).map(String::from),
            conditions,
        };
        if_changed(&old, &new, new_faults)
    }

    pub(super) fn stored<T: DeserializeOwned + Default>(&self) -> T {
        serde_json::from_str(&self.cached.status).unwrap_or_default()
    }

    fn refusal(&self, kind: &'static str, is_wanted: fn(Reason) -> bool) -> Option<NewCondition> {
        let first = self.verdict.findings.refusals.iter().find(|refusal| is_wanted(refusal.reason))?;
        Some(NewCondition::fault(kind, first.reason.as_str(), self.verdict.message_of(is_wanted)))
    }

    fn references(&self) -> NewCondition {
        self.refusal(RESOLVED_REFS, Reason::is_about_a_reference)
            .unwrap_or_else(|| NewCondition::new_true(RESOLVED_REFS, ""))
    }

    fn accepted(&self) -> NewCondition {
        self.refusal(ACCEPTED, |reason| !reason.is_about_a_reference()).unwrap_or_else(|| {
            let warnings = self.verdict.findings.warnings.iter().map(|it| self.verdict.locate(&it.field, &it.message));
            NewCondition::new_true(ACCEPTED, warnings.collect::<Vec<_>>().join(". "))
        })
    }

    /// Returns the `Programmed` condition of a resource whose latest edit some Envoys do not get.
    pub(super) fn rollout(&self) -> Option<NewCondition> {
        self.hold.map(|it| NewCondition {
            is_fault: it.rolled_back.is_some(),
            ..NewCondition::fault(PROGRAMMED, it.reason(), it.message())
        })
    }

    fn programmed(&self, old: &[Condition]) -> NewCondition {
        if let Some(held) = self.rollout() {
            held
        } else if self.verdict.is_accepted() {
            self.progress(old)
        } else {
            NewCondition::not_yet("Refused", "the resource is refused, wholly or in part; see its other conditions")
        }
    }

    pub(super) fn progress(&self, old: &[Condition]) -> NewCondition {
        let was_true = |it: &Condition| {
            it.type_ == PROGRAMMED && it.status == "True" && it.observed_generation == Some(self.cached.generation)
        };
        let rejection = self.sync_status.rejection.as_ref();
        if self.is_acknowledged() || (self.is_in_grace_period && rejection.is_none() && old.iter().any(was_true)) {
            NewCondition::new_true(PROGRAMMED, "")
        } else if let Some(rejection) = rejection {
            NewCondition::fault(PROGRAMMED, "Rejected", rejection)
        } else if self.sync_status.connected == 0 {
            NewCondition::not_yet("NoEnvoys", "no Envoy of the fleet is connected")
        } else {
            NewCondition::not_yet(
                "Pending",
                "not every Envoy of the fleet has acknowledged this version of the resource yet",
            )
        }
    }

    /// Merges the desired conditions into the stored ones. A condition whose status is unchanged keeps its transition
    /// time, and other controllers' conditions are preserved.
    pub(super) fn merge(
        &self,
        old: &[Condition],
        desired: Vec<NewCondition>,
    ) -> (Vec<Condition>, Vec<(String, String)>) {
        let mut new_faults = Vec::new();
        let mut conditions = Vec::new();
        for NewCondition { kind, is_true, reason, message, is_fault } in desired {
            let (status, message) = (if is_true { "True" } else { "False" }, printable(&message, MAX_MESSAGE_CHARS));
            let before = old.iter().find(|it| it.type_ == kind && it.status == status);
            if is_fault && before.is_none_or(|it| it.reason != reason || it.message != message) {
                new_faults.push((reason.to_owned(), message.clone()));
            }
            conditions.push(Condition {
                type_: kind.to_owned(),
                status: status.to_owned(),
                reason: reason.to_owned(),
                message,
                observed_generation: Some(self.cached.generation),
                last_transition_time: before
                    .map_or_else(|| Time(jiff::Timestamp::now()), |it| it.last_transition_time.clone()),
            });
        }
        conditions.extend(old.iter().filter(|it| !OWNED_CONDITION_TYPES.contains(&it.type_.as_str())).cloned());
        (conditions, new_faults)
    }
}

/// A status must fit in its object, and each CustomDomain's own status has the time of its certificate.
fn first_to_expire<'a>(view: &FleetView<'a>) -> Vec<(&'a Name, &'a jiff::Timestamp)> {
    const MAX_CERTIFICATES: usize = 500;
    let mut listed: Vec<_> = view.expiries.iter().collect();
    listed.sort_by_key(|(_, expires)| **expires);
    listed.truncate(MAX_CERTIFICATES);
    listed.sort();
    listed
}

fn if_changed<T: PartialEq + Serialize>(old: &T, new: &T, new_faults: Vec<(String, String)>) -> Option<NewStatus> {
    (old != new).then(|| NewStatus { value: json!(new), new_faults })
}
