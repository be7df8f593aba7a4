//! A virtual host has the routes of one host, in the order in which Envoy tries them.

use std::sync::Arc;

use litemap::LiteMap;

use super::{matching::PathMatch, pre_route::PreRoute, rule::PathRules};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VirtualHost {
    pub pre_routes: Vec<PreRoute>,
    /// The map is a sorted vector, since most hosts have one path and the smallest node of a B-tree has room for
    /// eleven.
    pub paths: LiteMap<PathMatch, Arc<[RuleGroup]>>,
    /// These rules come last. On a Gateway, they were written for the broader hosts that cover this one.
    pub fallbacks: Vec<RuleGroup>,
}

impl VirtualHost {
    /// Returns every group in matching order, including those that lost a conflict.
    pub fn groups(&self) -> impl Iterator<Item = &RuleGroup> {
        self.paths.values().flat_map(|groups| groups.iter()).chain(&self.fallbacks)
    }
}

/// The rules of a group are rendered together, since HEAD and CORS depend on the other methods of a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RuleGroup {
    pub rules: PathRules,
    pub state: RuleState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuleState {
    /// The rules were written for this host.
    Own,
    /// The rules were written for a wildcard that covers this host.
    Inherited,
    /// The rules lost a conflict. Envoy does not get them, and `explain` shows them.
    Conflicted,
}

impl RuleGroup {
    pub fn is_served(&self) -> bool {
        self.state != RuleState::Conflicted
    }
}
