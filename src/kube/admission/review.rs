//! What the two webhooks answer. Only the submitted object is judged, so no other resource's fault
//! can block a repair.

use std::sync::Arc;

use k8s_openapi::api::authentication::v1::UserInfo;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{
    access,
    freshness::{self, Recent},
};
use crate::{
    api::{Kind, Object, Reason},
    engine::{DryRun, Verdict},
    kube::{
        context::Context,
        decode::{self, Head},
    },
};

const FLEET_RULE: [Reason; 3] = [Reason::NoFleet, Reason::AmbiguousFleet, Reason::FleetNotFound];
/// These end by themselves when the other object is applied, so the order of applying is free.
const AWAITED: [Reason; 5] = [
    Reason::FleetNotFound,
    Reason::BackendNotFound,
    Reason::UnsupportedProtocol,
    Reason::SecretNotFound,
    Reason::RefNotPermitted,
];

/// `kube::core::admission` parses the objects along with the request, and can only answer a request that it has parsed. This
/// type leaves them as text, so that an object which is nested too deeply gets a denial that names the cause.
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
    kind: String,
}

#[derive(Default)]
pub struct Answer {
    pub denial: Option<String>,
    pub warnings: Vec<String>,
    pub patch: Option<Value>,
}

impl Answer {
    fn deny(message: impl Into<String>) -> Self {
        Self { denial: Some(message.into()), ..Self::default() }
    }

    fn pin(fleet: &Value) -> Self {
        Self { patch: Some(json!([{"op": "add", "path": "/spec/fleet", "value": fleet}])), ..Self::default() }
    }
}

/// A create, or an update of the spec.
struct Submission {
    object: Object,
    spec: Value,
    old_spec: Value,
}

impl Request {
    /// The error is the answer to a request that needs no judging, or cannot be judged.
    fn submission(&self) -> Result<Submission, Answer> {
        let kind = Kind::all().find(|kind| kind.is_ours() && kind.as_str() == self.kind.kind);
        let (Some(kind), Some(raw)) = (kind, &self.object) else { return Err(Answer::default()) };
        let unreadable = || Answer::deny("spec: this is nested too deeply to be read; rewrite it");
        let mut document: Value = serde_json::from_str(raw.get()).map_err(|_| unreadable())?;
        let old: Value =
            self.old_object.as_ref().and_then(|old| serde_json::from_str(old.get()).ok()).unwrap_or_default();
        let (spec, old_spec) = (document["spec"].clone(), old["spec"].clone());
        if self.old_object.is_some() && spec == old_spec {
            return Err(Answer::default());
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
    recent: Recent,
}

impl Reviewer {
    pub fn new(context: Arc<Context>) -> Self {
        Self { context, recent: Recent::default() }
    }

    fn dry_run(&self, object: &Object, secrets: &[Object]) -> DryRun {
        tokio::task::block_in_place(|| self.context.control.engine().dry_run(object, secrets))
    }

    /// Writes the fleet rule's result into the route, so that a fleet added later moves nothing.
    pub async fn mutate(&self, request: &Request) -> Answer {
        let Submission { object, spec, old_spec } = match request.submission() {
            Ok(submission) => submission,
            Err(answer) => return answer,
        };
        if object.key().kind.shapes_fleets() || !spec.is_object() || !spec["fleet"].is_null() {
            return Answer::default();
        }
        if !old_spec["fleet"].is_null() {
            return Answer::pin(&old_spec["fleet"]);
        }
        if let Err(cause) = freshness::catch_up(&self.context, &request.namespace).await {
            return Answer::deny(format!("cannot tell which fleets exist ({cause}); try again, or set spec.fleet"));
        }
        let verdict = self.dry_run(&object, &[]).verdict;
        match &verdict.fleet {
            Some(fleet) => Answer::pin(&json!({"name": &*fleet.0.name, "namespace": &*fleet.0.namespace})),
            // The validating webhook tells of any other fault.
            None => Answer { denial: denial(&verdict, |reason| FLEET_RULE.contains(&reason)), ..Answer::default() },
        }
    }

    pub async fn validate(&self, request: &Request) -> Answer {
        let object = match request.submission() {
            Ok(submission) => submission.object,
            Err(answer) => return answer,
        };
        let secrets = match access::fetch_secrets(&self.context, &request.user_info, &object).await {
            Ok(secrets) => secrets,
            Err(denial) => return Answer::deny(denial),
        };
        let mut judgement = self.dry_run(&object, &secrets);
        let may_be_outdated = object.key().kind.shapes_fleets()
            || matches!(judgement.verdict.reason(), Some(reason) if reason <= Reason::NotAllowedByFleet);
        // If catching up fails, what we have is still the best that we know.
        if may_be_outdated && freshness::catch_up(&self.context, &request.namespace).await.is_ok() {
            judgement = self.dry_run(&object, &secrets);
        }
        if self.recent.await_rivals(&self.context, &judgement).await {
            judgement = self.dry_run(&object, &secrets);
        }

        let verdict = &judgement.verdict;
        let denial = denial(verdict, |reason| !AWAITED.contains(&reason));
        if let Some(raw) = request.object.as_ref().filter(|_| denial.is_none() && !request.dry_run) {
            self.recent.remember(&judgement, Head::of(raw).metadata);
        }
        let awaited = verdict
            .findings
            .refusals
            .iter()
            .filter(|it| AWAITED.contains(&it.reason))
            .map(|it| (&it.field, &it.message));
        let warnings = awaited.chain(verdict.findings.warnings.iter().map(|it| (&it.field, &it.message)));
        Answer {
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
