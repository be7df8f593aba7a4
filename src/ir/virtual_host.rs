//! A virtual host has the routes of one host, in the order in which Envoy tries them.

use std::sync::Arc;

use imbl::OrdMap;
use litemap::LiteMap;

use super::{host::Host, matching::PathMatch, pre_route::PreRoute, rule::PathRules};

/// A route table maps each host to its virtual host.
pub type RouteTable = OrdMap<Host, Arc<VirtualHost>>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VirtualHost {
    pub pre_routes: Vec<PreRoute>,
    /// The map is a sorted vector, since most hosts have one path and the smallest node of a B-tree has room for
    /// eleven.
    pub paths: LiteMap<PathMatch, Arc<[RuleGroup]>>,
    /// These rules come last. On a Gateway, they were written for the broader hosts that cover this one.
    pub fallbacks: Vec<RuleGroup>,
    /// A request that matches no rule goes on to the narrowest wildcard host that covers this one. The rules of that host
    /// are then not among the fallbacks, so they are stored and sent only once.
    pub falls_through: bool,
}

impl VirtualHost {
    /// Returns every group in matching order, including those that lost a conflict.
    pub fn groups(&self) -> impl Iterator<Item = &RuleGroup> {
        self.paths.values().flat_map(|groups| groups.iter()).chain(&self.fallbacks)
    }

    /// Returns a host that routes every request as this one does, but does not fall through. `name` is this host's key in
    /// the table. Returns `None` if this host does not fall through either.
    pub fn with_inherited_rules(&self, name: &Host, table: &RouteTable) -> Option<Self> {
        let mut host = self.falls_through.then(|| Self { falls_through: false, ..self.clone() })?;
        let wildcard = name.with_covering_wildcards().iter().skip(1).find_map(|it| table.get(it));
        let inherited = wildcard.into_iter().flat_map(|it| it.groups());
        host.fallbacks.extend(inherited.map(|it| RuleGroup { rules: it.rules.clone(), state: RuleState::Inherited }));
        Some(host)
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
