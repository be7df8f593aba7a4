//! Describes what happens to a request, and compares the guards of two such effects.

use serde::Serialize;

use crate::inspect::{
    outcome::outcome,
    proto::{Action, Policy, Resource, action},
    router::{Router, Trace},
};

#[derive(Clone, PartialEq, Serialize)]
pub struct Effect {
    pub resource: Option<Resource>,
    pub action: Action,
    pub policies: Vec<Policy>,
}

/// Returns what happens to the traced request, or `None` if no route gets it.
pub fn effect(router: &Router, trace: &Trace) -> Option<Effect> {
    let rule = trace.rule.filter(|it| !it.is_hidden())?;
    let action = rule.action.clone()?;
    Some(Effect { resource: rule.resource.clone(), action, policies: outcome(trace, router.patterns).policies })
}

/// Returns the kinds of auth that are removed, and the kinds of the other guards that are removed or loosened.
pub fn lost_guards(before: Option<&Effect>, after: Option<&Effect>) -> (Vec<String>, Vec<String>) {
    let Some(after) =
        after.filter(|it| [action::FORWARD, action::MOCK, action::RESPOND].contains(&it.action.kind.as_str()))
    else {
        return Default::default();
    };
    let (mut removed, mut loosened) = (Vec::new(), Vec::new());
    for old in before.iter().flat_map(|it| &it.policies).filter(|it| it.is_guard()) {
        let mut alike = after.policies.iter().filter(|it| it.kind == old.kind).peekable();
        let list = if alike.peek().is_none() && old.is_auth() { &mut removed } else { &mut loosened };
        let is_kept =
            alike.any(|it| it.guard.as_ref().zip(old.guard.as_ref()).is_none_or(|(new, old)| new.is_as_strict_as(old)));
        list.extend((!is_kept && !list.contains(&old.kind)).then(|| old.kind.clone()));
    }
    (removed, loosened)
}
