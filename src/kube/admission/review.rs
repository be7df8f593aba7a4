//! Decides the responses of the mutating and the validating webhook. Only the submitted object is checked, so a fault
//! in another resource cannot block a repair.

use std::sync::Arc;

use k8s_openapi::api::authentication::v1::UserInfo;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{
    access,
    freshness::{self, RecentAdmissions},
};
use crate::{
    api::{Kind, Object, Reason},
    engine::{DryRun, IngressOwnership, Verdict},
    kube::{
        context::Context,
        decode::{self, CHANGED_BY, PartialObject},
    },
};

const FLEET_SELECTION_REASONS: [Reason; 3] = [Reason::NoFleet, Reason::AmbiguousFleet, Reason::FleetNotFound];
/// These refusals clear when another object is applied or edited. They only cause warnings, so objects can be applied in
/// any order.
const PENDING_REASONS: [Reason; 9] = [
    Reason::ConfigMapNotFound,
    Reason::PolicyNotFound,
    Reason::TargetNotFound,
    Reason::Conflicted,
    Reason::FleetNotFound,
    Reason::BackendNotFound,
    Reason::UnsupportedProtocol,
    Reason::SecretNotFound,
    Reason::RefNotPermitted,
];

/// An admission request. `kube::core::admission` parses the objects along with the request, and can only answer a
/// request that it has parsed. This type leaves the objects as text, so that one that is nested too deeply gets a
/// denial that names the cause.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    pub uid: String,
    kind: RequestKind,
    #[serde(default)]
    namespace: String,
    object: Option<Box<RawValue>>,
    old_object: Option<Box<RawValue>>,
    #[serde(default)]
    dry_run: bool,
    #[serde(default)]
    user_info: UserInfo,
}

#[derive(Deserialize)]
struct RequestKind {
    #[serde(default)]
    group: String,
    kind: String,
}

#[derive(Default)]
pub struct Response {
    pub denial: Option<String>,
    pub warnings: Vec<String>,
    pub patch: Option<Value>,
}

impl Response {
    fn deny(message: impl Into<String>) -> Self {
        Self { denial: Some(message.into()), ..Self::default() }
    }

    fn only_warning(self) -> Self {
        let denial = self.denial.map(|it| format!("fleetgate refuses this: {it}"));
        Self { denial: None, warnings: denial.into_iter().chain(self.warnings).collect(), patch: None }
    }

    fn pin(fleet: &Value) -> Self {
        Self { patch: Some(json!([{"op": "add", "path": "/spec/fleet", "value": fleet}])), ..Self::default() }
    }
}

/// An object that is being created, or whose spec is being updated.
struct Submission {
    object: Object,
    spec: Value,
    old_spec: Value,
}

impl Request {
    /// Decodes the submitted object. The error is the response to a request that needs no check or cannot be checked.
    fn submission(&self) -> Result<Submission, Response> {
        let kind = Kind::all()
            .find(|kind| (kind.is_ours() || kind.group() == self.kind.group) && kind.as_str() == self.kind.kind);
        let (Some(kind), Some(raw)) = (kind, &self.object) else { return Err(Response::default()) };
        let unreadable = || {
            if kind.is_ours() {
                Response::deny("spec: the value is nested too deeply to be read; rewrite it")
            } else {
                Response::default()
            }
        };
        let mut document: Value = serde_json::from_str(raw.get()).map_err(|_| unreadable())?;
        let old: Value =
            self.old_object.as_ref().and_then(|old| serde_json::from_str(old.get()).ok()).unwrap_or_default();
        let (spec, old_spec) = (document["spec"].clone(), old["spec"].clone());
        let annotations = |it: &Value| decode::object(kind, it.clone()).map(|it| it.annotations);
        if self.old_object.is_some()
            && spec == old_spec
            && (kind.is_ours() || annotations(&document) == annotations(&old))
        {
            return Err(Response::default());
        }
        let metadata = document.get_mut("metadata").and_then(Value::as_object_mut).ok_or_else(unreadable)?;
        metadata.insert("namespace".to_owned(), self.namespace.as_str().into());
        // With `generateName`, the name comes only after the mutating webhooks.
        metadata.entry("name").or_insert_with(|| "unnamed".into());
        Ok(Submission { object: decode::object(kind, document).ok_or_else(unreadable)?, spec, old_spec })
    }
}

pub struct Reviewer {
    pub context: Arc<Context>,
    recent_admissions: RecentAdmissions,
}

impl Reviewer {
    pub fn new(context: Arc<Context>) -> Self {
        Self { context, recent_admissions: RecentAdmissions::default() }
    }

    fn dry_run(&self, object: &Object, secrets: &[Object]) -> DryRun {
        tokio::task::block_in_place(|| {
            // A change would have to wait for as long as the engine is read.
            let options = self.context.control.engine().options().clone();
            let _compiled = options.precompile(object);
            self.context.control.engine().dry_run(object, secrets)
        })
    }

    /// Pins a route's fleet, and notes for the history who has changed the route.
    pub async fn mutate(&self, request: &Request) -> Response {
        let mut response = self.pin_fleet(request).await;
        let (Some(raw), Some(user), None) = (&request.object, &request.user_info.username, &response.denial) else {
            return response;
        };
        let has_annotations =
            serde_json::from_str::<Value>(raw.get()).is_ok_and(|it| it["metadata"]["annotations"].is_object());
        let note = match has_annotations {
            true => {
                json!({"op": "add", "path": format!("/metadata/annotations/{}", CHANGED_BY.replace('/', "~1")), "value": user})
            }
            false => json!({"op": "add", "path": "/metadata/annotations", "value": {CHANGED_BY: user}}),
        };
        response.patch.get_or_insert(json!([])).as_array_mut().into_iter().for_each(|it| it.push(note.clone()));
        response
    }

    /// Writes the selected fleet into the route's `spec.fleet`, so that a fleet that is added later does not move the
    /// route.
    async fn pin_fleet(&self, request: &Request) -> Response {
        let Submission { object, spec, old_spec } = match request.submission() {
            Ok(submission) => submission,
            Err(answer) => return answer,
        };
        if !object.key().kind.is_route() || !spec.is_object() || !spec["fleet"].is_null() {
            return Response::default();
        }
        if !old_spec["fleet"].is_null() {
            return Response::pin(&old_spec["fleet"]);
        }
        if let Err(cause) = freshness::catch_up(&self.context, &request.namespace).await {
            return Response::deny(format!("cannot tell which fleets exist ({cause}); try again, or set spec.fleet"));
        }
        let verdict = self.dry_run(&object, &[]).verdict;
        match &verdict.fleet {
            Some(fleet) => Response::pin(&json!({"name": &*fleet.0.name, "namespace": &*fleet.0.namespace})),
            // The validating webhook reports any other fault.
            None => Response {
                denial: denial(&verdict, |reason| FLEET_SELECTION_REASONS.contains(&reason)),
                ..Response::default()
            },
        }
    }

    pub async fn validate(&self, request: &Request) -> Response {
        let object = match request.submission() {
            Ok(submission) => submission.object,
            Err(answer) => return answer,
        };
        let ownership = match object.key().kind {
            Kind::Ingress => tokio::task::block_in_place(|| self.context.control.engine().ownership_of_new(&object)),
            // Gateway API reports through statuses, and one route may have parents of several controllers.
            kind if kind.is_gateway_api() => IngressOwnership::Shared,
            _ => IngressOwnership::Own,
        };
        match ownership {
            IngressOwnership::Foreign => Response::default(),
            IngressOwnership::Shared => self.check(request, &object).await.only_warning(),
            IngressOwnership::Own => self.check(request, &object).await,
        }
    }

    async fn check(&self, request: &Request, object: &Object) -> Response {
        let is_shared = object.key().kind.is_shared();
        let secrets = match access::fetch_secrets(&self.context, &request.user_info, object).await {
            Ok(secrets) => secrets,
            Err(denial) => return Response::deny(denial),
        };
        let mut dry_run = self.dry_run(object, &secrets);
        let may_be_outdated = (object.key().kind.affects_assignment() && !is_shared)
            || matches!(dry_run.verdict.reason(), Some(reason) if reason <= Reason::NotAllowedByFleet);
        // If catching up fails, the first dry run is still the best available result.
        if may_be_outdated && freshness::catch_up(&self.context, &request.namespace).await.is_ok() {
            dry_run = self.dry_run(object, &secrets);
        }
        if self.recent_admissions.await_conflicting_routes(&self.context, &dry_run).await {
            dry_run = self.dry_run(object, &secrets);
        }

        let verdict = &dry_run.verdict;
        let denial = denial(verdict, |reason| !PENDING_REASONS.contains(&reason));
        if let Some(raw) = request.object.as_ref().filter(|_| denial.is_none() && !request.dry_run) {
            self.recent_admissions.remember(&dry_run, PartialObject::of(raw).metadata);
        }
        let pending = verdict
            .findings
            .refusals
            .iter()
            .filter(|it| PENDING_REASONS.contains(&it.reason))
            .map(|it| (&it.field, &it.message));
        let warnings = pending.chain(verdict.findings.warnings.iter().map(|it| (&it.field, &it.message)));
        Response {
            denial,
            warnings: warnings.map(|(field, message)| verdict.locate(field, message)).collect(),
            patch: None,
        }
    }
}

fn denial(verdict: &Verdict, counts: impl Fn(Reason) -> bool) -> Option<String> {
    let reason = verdict.findings.refusals.iter().map(|refusal| refusal.reason).find(|reason| counts(*reason))?;
    Some(format!("{}: {}", reason.as_str(), verdict.message_of(counts)))
}
