//! What a resource's status should be. Equal facts give equal text, so no two replicas ever
//! correct each other.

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
        store::{Live, Store},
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
pub(super) const OURS: [&str; 8] =
    [ACCEPTED, RESOLVED_REFS, DEPLOYED, PROGRAMMED, CONFLICTED, PARTIALLY_INVALID, INSECURE, OVERLAPPING_TLS];

const MAX_MESSAGE_CHARS: usize = 8000;

/// A status that differs from the stored one.
pub struct NewStatus {
    pub value: Value,
    /// The faults that the stored one did not have, as a reason and a message each.
    pub news: Vec<(String, String)>,
}

pub(super) struct NewCondition {
    kind: &'static str,
    pub holds: bool,
    pub reason: &'static str,
    message: String,
    /// Someone must act. Otherwise it is only waiting, or follows from another condition.
    is_fault: bool,
}

impl NewCondition {
    pub fn holds(kind: &'static str, message: impl Into<String>) -> Self {
        Self { kind, holds: true, reason: kind, message: message.into(), is_fault: false }
    }

    pub fn fault(kind: &'static str, reason: &'static str, message: impl Into<String>) -> Self {
        Self { kind, holds: false, reason, message: message.into(), is_fault: true }
    }

    pub fn holds_because(kind: &'static str, reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, ..Self::holds(kind, message) }
    }

    fn not_yet(reason: &'static str, message: &str) -> Self {
        Self { is_fault: false, ..Self::fault(PROGRAMMED, reason, message) }
    }
}

pub struct Facts<'a> {
    pub verdict: &'a Verdict,
    pub live: &'a Live,
    pub sync_status: &'a SyncStatus,
    pub is_in_doubt: bool,
}

impl Facts<'_> {
    pub fn is_acknowledged(&self) -> bool {
        self.sync_status.floor >= Some(self.live.live_from)
    }

    pub fn route_status(&self, engine: &Engine) -> Option<NewStatus> {
        let old: RouteStatus = self.stored();
        let programmed = match &self.sync_status.too_old {
            Some(message) if self.verdict.is_accepted() && engine.needs_recent_envoy(&self.verdict.key) => {
                NewCondition::fault(PROGRAMMED, ENVOY_TOO_OLD, message)
            }
            _ => self.programmed(&old.conditions),
        };
        let (conditions, news) = self.merge(&old.conditions, vec![self.accepted(), self.references(), programmed]);
        differing(&old, &RouteStatus { fleet: self.verdict.fleet.as_ref().map(ToString::to_string), conditions }, news)
    }

    pub fn domain_status(&self, view: Option<FleetView>, secret: Option<&Name>, store: &Store) -> Option<NewStatus> {
        let old: DomainStatus = self.stored();
        let built = view.as_ref().and_then(|view| store.built.get(view.id));
        // A new leader has yet to look at the fleet's Service.
        let exists =
            |view: &FleetView| store.objects.contains_key(&Key { kind: Kind::EnvoyFleet, name: view.id.0.clone() });
        if built.is_none() && view.as_ref().is_some_and(exists) {
            return None;
        }
        let of_workload =
            built.and_then(|it| it.outcome.as_ref()?.as_ref().err()).filter(|it| it.is_fault()).map(|it| &it.message);
        let programmed = match view.as_ref().and_then(|view| store.dedication_faults.get(view.id)).or(of_workload) {
            Some(message) => NewCondition::fault(PROGRAMMED, "NotDeployed", message),
            None => self.programmed(&old.conditions),
        };
        let (conditions, news) = self.merge(&old.conditions, vec![self.accepted(), self.references(), programmed]);
        let new = DomainStatus {
            fleet: view.as_ref().map(|view| view.id.to_string()),
            address: view.as_ref().and_then(|view| view.public_host(built.map_or(&[], |it| &it.addresses))),
            certificate_expires: view
                .zip(secret)
                .and_then(|(view, secret)| Some(view.expiries.get(secret)?.to_string())),
            conditions,
        };
        differing(&old, &new, news)
    }

    /// `None` too while the workload of the fleet's current form has not been looked at.
    pub fn fleet_status(&self, view: Option<FleetView>, built: Option<&WorkloadStatus>) -> Option<NewStatus> {
        let built = built.filter(|built| (&built.uid, built.generation) == (&self.live.uid, self.live.generation))?;
        let old: FleetStatus = self.stored();
        let deployed = built.outcome.as_ref().map(|outcome| match outcome {
            Ok(()) => NewCondition::holds(DEPLOYED, ""),
            Err(failure) => NewCondition {
                is_fault: failure.is_fault(),
                ..NewCondition::fault(DEPLOYED, failure.reason, &failure.message)
            },
        });
        let has_failed = !self.verdict.is_accepted() || deployed.as_ref().is_some_and(|it| it.is_fault);
        let programmed = match &deployed {
            Some(deployed) if !deployed.holds => {
                NewCondition::not_yet("NotDeployed", "the fleet's objects are not as its spec says; see `Deployed`")
            }
            _ => self.programmed(&old.conditions),
        };
        let judged = [Some(self.accepted()), Some(self.references()), deployed, Some(programmed)];
        let (conditions, news) = self.merge(&old.conditions, judged.into_iter().flatten().collect());
        let new = FleetStatus {
            state: Some(if has_failed { "Failed" } else { "Deployed" }.to_owned()),
            addresses: built.addresses.clone(),
            urls: view.as_ref().map(|view| view.urls(&built.addresses)).unwrap_or_default(),
            certificates: view
                .iter()
                .flat_map(|view| view.expiries)
                .map(|(secret, expires)| CertificateStatus { secret: secret.to_string(), expires: expires.to_string() })
                .collect(),
            attached_routes: view.as_ref().map_or(0, |view| view.routes).try_into().unwrap_or(u32::MAX),
            connected_envoys: self.sync_status.connected,
            synced_envoys: self.sync_status.synced,
            hint: view.and_then(|view| view.hint()).map(String::from),
            conditions,
        };
        differing(&old, &new, news)
    }

    pub(super) fn stored<T: DeserializeOwned + Default>(&self) -> T {
        serde_json::from_str(&self.live.status).unwrap_or_default()
    }

    fn refusal(&self, kind: &'static str, is_wanted: fn(Reason) -> bool) -> Option<NewCondition> {
        let first = self.verdict.findings.refusals.iter().find(|refusal| is_wanted(refusal.reason))?;
        Some(NewCondition::fault(kind, first.reason.as_str(), self.verdict.message_of(is_wanted)))
    }

    fn references(&self) -> NewCondition {
        self.refusal(RESOLVED_REFS, Reason::is_about_a_reference)
            .unwrap_or_else(|| NewCondition::holds(RESOLVED_REFS, ""))
    }

    fn accepted(&self) -> NewCondition {
        self.refusal(ACCEPTED, |reason| !reason.is_about_a_reference()).unwrap_or_else(|| {
            let warnings = self.verdict.findings.warnings.iter().map(|it| self.verdict.locate(&it.field, &it.message));
            NewCondition::holds(ACCEPTED, warnings.collect::<Vec<_>>().join(". "))
        })
    }

    fn programmed(&self, old: &[Condition]) -> NewCondition {
        if self.verdict.is_accepted() {
            self.progress(old)
        } else {
            NewCondition::not_yet("Refused", "the resource is refused, wholly or in part; see its other conditions")
        }
    }

    pub(super) fn progress(&self, old: &[Condition]) -> NewCondition {
        let was_true = |it: &Condition| {
            it.type_ == PROGRAMMED && it.status == "True" && it.observed_generation == Some(self.live.generation)
        };
        let rejection = self.sync_status.rejection.as_ref();
        if self.is_acknowledged() || (self.is_in_doubt && rejection.is_none() && old.iter().any(was_true)) {
            NewCondition::holds(PROGRAMMED, "")
        } else if let Some(rejection) = rejection {
            NewCondition::fault(PROGRAMMED, "Rejected", rejection)
        } else if self.sync_status.connected == 0 {
            NewCondition::not_yet("NoEnvoys", "no Envoy of the fleet is connected")
        } else {
            NewCondition::not_yet("Pending", "not every Envoy of the fleet has acknowledged this form yet")
        }
    }

    /// Keeps the transition time of a condition that holds as before, and the conditions of others.
    pub(super) fn merge(
        &self,
        old: &[Condition],
        judged: Vec<NewCondition>,
    ) -> (Vec<Condition>, Vec<(String, String)>) {
        let mut news = Vec::new();
        let mut conditions = Vec::new();
        for NewCondition { kind, holds, reason, message, is_fault } in judged {
            let (status, message) = (if holds { "True" } else { "False" }, printable(&message, MAX_MESSAGE_CHARS));
            let before = old.iter().find(|it| it.type_ == kind && it.status == status);
            if is_fault && before.is_none_or(|it| it.reason != reason || it.message != message) {
                news.push((reason.to_owned(), message.clone()));
            }
            conditions.push(Condition {
                type_: kind.to_owned(),
                status: status.to_owned(),
                reason: reason.to_owned(),
                message,
                observed_generation: Some(self.live.generation),
                last_transition_time: before
                    .map_or_else(|| Time(jiff::Timestamp::now()), |it| it.last_transition_time.clone()),
            });
        }
        conditions.extend(old.iter().filter(|it| !OURS.contains(&it.type_.as_str())).cloned());
        (conditions, news)
    }
}

fn differing<T: PartialEq + Serialize>(old: &T, new: &T, news: Vec<(String, String)>) -> Option<NewStatus> {
    (old != new).then(|| NewStatus { value: json!(new), news })
}
