//! The verdict on each resource of a golden case, with the details that Gateway API's status is made from.

use serde_json::{Value, json};

use crate::{
    api::{Kind, Refusal},
    engine::{Engine, Verdict},
};

pub fn verdicts(engine: &Engine) -> Value {
    engine.verdicts().map(|verdict| (verdict.key.to_string(), describe(engine, verdict))).collect()
}

fn describe(engine: &Engine, verdict: &Verdict) -> Value {
    let refusals = verdict.findings.refusals.iter();
    let refusals = refusals.map(|it| format!("{}: {}", it.reason.as_str(), verdict.locate(&it.field, &it.message)));
    let warnings = verdict.findings.warnings.iter().map(|it| verdict.locate(&it.field, &it.message));
    let parents = verdict.parents.iter().map(
        |parent| json!({"parent": parent.reference.key.to_string(), "accepted": condition(parent.rejection.as_ref())}),
    );
    let listeners = engine.parent(&verdict.key).into_iter().flat_map(|parent| &parent.listeners).map(|listener| {
        json!({
            "name": &*listener.name,
            "accepted": condition(listener.rejection.as_ref()),
            "resolvedRefs": condition(listener.unresolved.as_ref()),
            "programmed": listener.serves(),
            "attachedRoutes": engine.attached_routes(&verdict.key, &listener.name),
        })
    });
    let policy = engine.policy(&verdict.key.name).filter(|_| verdict.key.kind == Kind::BackendTlsPolicy);
    json!({
        "accepted": verdict.is_accepted(),
        "fleet": verdict.fleet.as_ref().map(ToString::to_string),
        "servesOlderForm": verdict.serves_older_form,
        "refusals": refusals.collect::<Value>(),
        "warnings": warnings.collect::<Value>(),
        "parents": parents.collect::<Value>(),
        "listeners": listeners.collect::<Value>(),
        "ancestors": policy.map(|(_, gateways)| gateways.iter().map(ToString::to_string).collect::<Value>()),
    })
}

/// Gives `true`, or the reason that Gateway API has for the condition being false.
fn condition(fault: Option<&Refusal>) -> Value {
    fault.map_or(true.into(), |fault| fault.gateway_reason.into())
}
