//! Gathers the warnings about each resource: its own, and those that follow from the other resources.

use super::unreachable::Unreachable;
use crate::engine::{Engine, Verdict};

pub struct Warnings(Unreachable);

impl Warnings {
    /// `found` has the unreachable rules of the same engine.
    pub fn new(engine: &Engine, mut found: Unreachable) -> Self {
        for (verdict, field, message) in engine.idle_https_redirects() {
            let warning = (field.to_string(), verdict.locate(&field, &message));
            found.entry(verdict.key.to_string()).or_default().push(warning);
        }
        Self(found)
    }

    pub fn of(&self, verdict: &Verdict) -> Vec<String> {
        let own = &verdict.findings.warnings;
        let is_reported = |field: &str| own.iter().any(|it| it.field.to_string() == field && it.is_of_unreachable_rule);
        let others =
            self.0.get(&verdict.key.to_string()).into_iter().flatten().filter(|(field, _)| !is_reported(field));
        own.iter().map(|it| verdict.locate(&it.field, &it.message)).chain(others.map(|(_, it)| it.clone())).collect()
    }
}
