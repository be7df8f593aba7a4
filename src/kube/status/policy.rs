//! Computes the status of RoutePolicies and BackendPolicies, in the form that Gateway API gives its own policies.

use serde_json::{Value, json};

use super::{
    conditions::{ACCEPTED, NewCondition, NewStatus, RESOLVED_REFS, StatusBuilder, WARNING},
    gateway::MAX_ANCESTORS,
};
use crate::{
    api::{FieldPath, Key, Reason, Refusal},
    engine::Engine,
};

impl StatusBuilder<'_> {
    pub fn policy_status(&self, engine: &Engine) -> Option<NewStatus> {
        let (key, old): (_, Value) = (&self.verdict.key, self.stored());
        let targets = engine.policy_targets(key);
        // A finding on one target concerns that target alone, and any other concerns them all.
        let concerns = |field: &FieldPath, own: &FieldPath| {
            field.starts_with(own) || !targets.iter().any(|it| field.starts_with(&it.at))
        };
        let of_targets = targets.iter().map(|it| (reference(&it.key, it.section.as_deref()), it.at.clone()));
        // A policy that only filters name has no target, and reports on itself.
        let of_itself = targets.is_empty().then(|| (reference(key, None), FieldPath::default()));
        let ancestors = of_targets
            .chain(of_itself)
            .map(|(reference, at)| (reference, self.policy_conditions(|field| concerns(field, &at))));
        let mut ancestors: Vec<_> = ancestors.collect();
        ancestors.sort_by_key(|(_, conditions)| conditions[0].is_true);

        let faults = ancestors.first().map(|(_, conditions)| &conditions[0]).filter(|it| !it.is_true);
        let is_known = |fault: &&NewCondition| old["ancestors"][0]["conditions"][0]["message"] == *fault.message;
        let new_faults =
            Vec::from_iter(faults.filter(|it| !is_known(it)).map(|it| (it.reason.to_owned(), it.message.clone())));
        let entry = |ancestor| self.entries(&old["ancestors"], "ancestorRef", [ancestor].into_iter());
        let ancestors: Value = ancestors.into_iter().take(MAX_ANCESTORS).flat_map(entry).collect();
        (old["ancestors"] != ancestors).then(|| NewStatus { value: json!({"ancestors": ancestors}), new_faults })
    }

    /// Returns `Accepted` first.
    fn policy_conditions(&self, concerns: impl Fn(&FieldPath) -> bool) -> Vec<NewCondition> {
        let findings = &self.verdict.findings;
        let refusals: Vec<_> = findings.refusals.iter().filter(|it| concerns(&it.field)).collect();
        let condition = |kind, refusals: &[&Refusal], reason: fn(Reason) -> &'static str| {
            let messages: Vec<_> = refusals.iter().map(|it| self.verdict.locate(&it.field, &it.message)).collect();
            refusals.first().map_or_else(
                || NewCondition::new_true(kind, ""),
                |it| NewCondition::fault(kind, reason(it.reason), messages.join(". ")),
            )
        };
        let accepted = condition(ACCEPTED, &refusals, |reason| match reason {
            Reason::TargetNotFound | Reason::Conflicted => reason.as_str(),
            _ => "Invalid",
        });
        let unresolved: Vec<_> = refusals.iter().copied().filter(|it| it.reason.is_about_a_reference()).collect();
        let warnings = findings.warnings.iter().filter(|it| concerns(&it.field));
        let warnings: Vec<_> = warnings.map(|it| self.verdict.locate(&it.field, &it.message)).collect();
        let warning = (!warnings.is_empty()).then(|| NewCondition::new_true(WARNING, warnings.join(". ")));
        [accepted, condition(RESOLVED_REFS, &unresolved, Reason::as_str)]
            .into_iter()
            .chain(warning)
            .chain(self.rollout())
            .collect()
    }
}

fn reference(Key { kind, name }: &Key, section: Option<&str>) -> Value {
    let mut reference =
        json!({"group": kind.group(), "kind": kind.as_str(), "namespace": &*name.namespace, "name": &*name.name});
    section.into_iter().for_each(|name| reference["sectionName"] = name.into());
    reference
}
