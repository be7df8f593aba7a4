//! The changes that `diff` reports.

use serde::Serialize;

use super::effect::{Effect, lost_guards};
use crate::inspect::proto::{ExplainRequest, Resource, Source, policy};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    Added,
    Removed,
    Changed,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    Moved,
    Ambiguous,
    Refused,
    Accepted,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ResourceChange {
    pub resource: Resource,
    pub change: ChangeKind,
    pub fleets_before: Vec<String>,
    pub fleets_after: Vec<String>,
    /// The reason why the resource is refused after the change. It is empty if the resource is accepted.
    pub reason: String,
    pub message: String,
}

impl Change {
    pub(super) fn between(was_there: bool, is_there: bool) -> Self {
        match (was_there, is_there) {
            (false, true) => Self::Added,
            (true, false) => Self::Removed,
            _ => Self::Changed,
        }
    }
}

/// This pseudo-method stands for the methods that no rule of a host names.
pub(super) const OTHER_METHOD: &str = "OTHER";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RequestChange {
    pub change: Change,
    /// The affected methods, or none if all are affected. `OTHER` stands for those that no rule of the host names.
    pub methods: Vec<String>,
    /// The affected scheme. It is empty if the change applies to every scheme that the host has.
    pub scheme: &'static str,
    pub host: String,
    /// The port of a Gateway's listener, or 0 for an EnvoyFleet.
    pub port: u32,
    /// The path and the conditions that the rule matches.
    pub target: String,
    pub example: ExplainRequest,
    /// Whether only some of the matching requests are affected, such as the example. If `before` equals `after`, the
    /// match was edited but no sample shows which requests that affects.
    pub is_partial: bool,
    pub before: Option<Effect>,
    pub after: Option<Effect>,
    /// The kinds of auth that these requests needed before the change and no longer need.
    pub removed_auth: Vec<String>,
    /// The kinds of the other guards that are removed, and of the guards that may now admit more. A guard whose Secret or
    /// provider changes counts too.
    pub loosened_guards: Vec<String>,
    /// The route that takes these requests from their former route, which still matches them.
    pub taken_by: Option<Resource>,
    /// The values that differ between `before` and `after`, and that their summaries do not show.
    pub values: Vec<ValueChange>,
    /// The place of the rule that gets the requests after the change.
    pub source: Option<Source>,
    /// If `methods` has `OTHER`, these are the methods that are not affected.
    #[serde(skip)]
    pub(super) spared_methods: Vec<String>,
    /// The match was edited, and no sample is routed differently.
    #[serde(skip)]
    pub(super) is_only_match_edited: bool,
}

#[derive(Serialize)]
pub struct ValueChange {
    /// The kind of the policy. It is empty for a value of the action.
    pub policy: String,
    pub name: String,
    /// Each side is a value in backticks, or a phrase such as `a hidden value`.
    pub before: String,
    pub after: String,
}

impl RequestChange {
    /// Returns a change that affects every request and has no target.
    pub(super) fn between(before: Option<Effect>, after: Option<Effect>, example: ExplainRequest) -> Self {
        let (removed_auth, loosened_guards) = lost_guards(before.as_ref(), after.as_ref());
        Self {
            change: Change::between(before.is_some(), after.is_some()),
            methods: Vec::new(),
            scheme: "",
            host: "*".to_owned(),
            port: 0,
            target: String::new(),
            example,
            is_partial: false,
            is_only_match_edited: before == after,
            before,
            after,
            removed_auth,
            loosened_guards,
            taken_by: None,
            values: Vec::new(),
            source: None,
            spared_methods: Vec::new(),
        }
    }

    pub(super) fn has_effects_of(&self, other: &Self) -> bool {
        (&self.before, &self.after) == (&other.before, &other.after)
    }

    /// Returns the resources that get the requests before and after the change.
    pub fn resources(&self) -> [Option<&Resource>; 2] {
        [&self.before, &self.after].map(|it| it.as_ref()?.resource.as_ref())
    }

    pub(super) fn opens_a_target(&self) -> bool {
        let mut policies = self.after.iter().flat_map(|it| &it.policies);
        self.is_less_guarded() && policies.any(|it| it.kind == policy::OPEN)
    }

    pub fn is_less_guarded(&self) -> bool {
        !self.removed_auth.is_empty() || !self.loosened_guards.is_empty()
    }
}
