//! Tells a resource that is refused wholly from one whose other parts are served.

use std::collections::BTreeSet;

use super::{Engine, Verdict};
use crate::{
    api::{Key, Kind, Reason},
    ir::{self, Action, PreRoute, Rule},
};

impl Engine {
    /// Returns the refused resources that serve requests all the same, in the form in which they are written now.
    pub fn served_in_part(&self) -> BTreeSet<&Key> {
        let refused: Vec<_> = self.verdicts().filter(|it| !it.is_accepted() && !it.serves_older_form).collect();
        let routes = || refused.iter().filter(|it| it.key.kind.is_route());
        let fleets: BTreeSet<_> = routes().filter_map(|it| self.route(&it.key)).flat_map(|it| it.fleets).collect();
        let mut idle: BTreeSet<_> = routes().map(|it| (it.key.kind.as_str(), &it.key.name)).collect();
        for rule in
            fleets.into_iter().filter_map(|id| self.fleet(id)).flat_map(|it| it.ir.rules()).filter(|it| serves(it))
        {
            idle.remove(&(rule.source.kind, &rule.source.name));
        }
        let serves_the_rest = |Verdict { key, fleet, findings, .. }: &Verdict| match key.kind {
            Kind::EnvoyFleet => {
                fleet.as_ref().and_then(|id| self.fleet(id)).is_some_and(|it| !fails_every_request(it.ir))
            }
            Kind::Gateway | Kind::ListenerSet => {
                self.parent(key).is_some_and(|it| it.listeners.iter().any(|it| it.serves()))
            }
            kind if kind.is_policy() => findings.refusals.iter().all(|it| it.reason == Reason::Conflicted),
            kind => kind.is_route() && !idle.contains(&(kind.as_str(), &key.name)),
        };
        refused.iter().filter(|it| serves_the_rest(it)).map(|it| &it.key).collect()
    }
}

/// Tells whether the rule does more than answer with an error.
fn serves(rule: &Rule) -> bool {
    match rule.action {
        Action::Closed | Action::NotFound => false,
        Action::Forward(_) => rule.destinations().next().is_some(),
        _ => true,
    }
}

/// A fleet answers 500 on every host if its TLS settings or its check of clients cannot be built.
fn fails_every_request(fleet: &ir::Fleet) -> bool {
    let fails_all = |it: &PreRoute| it.headers.is_empty() && it.action.status() == 500;
    let mut hosts = fleet.route_tables.values().flat_map(|table| table.values()).peekable();
    hosts.peek().is_some() && hosts.all(|host| host.pre_routes.iter().any(fails_all))
}
