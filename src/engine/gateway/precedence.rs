//! Orders the rules of one host as Gateway API's precedence has it.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use crate::{
    api::Rank,
    ir::{Action, Host, Method, PathMatch, PathRules, Rule, RuleGroup, RuleState},
};

/// The paths that routes have on one host, by the route and by the hostname that the route lists.
pub type AttachedRules = BTreeMap<(Rank, Host), Arc<[PathRules]>>;

/// The rules of one path of one route.
pub struct Entry {
    /// The entry is ordered by this path, which may be broader than the one that it matches.
    pub order: PathMatch,
    pub group: RuleGroup,
    /// A route of Gateway API also serves the narrower hosts that its wildcard covers.
    falls_through: bool,
}

impl Entry {
    /// An API or a StaticRoute does not serve a narrower host. Its paths may have auth, so their requests must not reach a
    /// broader route either.
    pub fn inherited(self) -> RuleGroup {
        let not_found =
            || self.group.rules.iter().map(|rule| Rule { action: Action::NotFound, ..rule.closed() }).collect();
        RuleGroup {
            rules: if self.falls_through { self.group.rules.clone() } else { not_found() },
            state: RuleState::Inherited,
        }
    }
}

/// A listener's own hostname joins routes that list different hostnames. Each of those makes a tier, and the narrowest
/// comes first.
pub fn tiers(attached: &AttachedRules) -> Vec<Vec<Entry>> {
    let mut by_host = BTreeMap::<_, Vec<_>>::new();
    for ((owner, written), paths) in attached {
        let tier = by_host.entry((written.is_wildcard(), Reverse(written.as_str().len()))).or_default();
        tier.extend(paths.iter().map(|rules| (owner, rules)));
    }
    by_host.into_values().map(in_precedence).collect()
}

/// The sort is stable, so a tie goes to the older route and then to the earlier rule.
fn in_precedence(paths: Vec<(&Rank, &PathRules)>) -> Vec<Entry> {
    let keyed = paths.into_iter().map(|(owner, rules)| {
        let rule = &rules[0];
        let is_last_resort = rule.conditions.as_ref().is_some_and(|it| it.is_last_resort);
        let entry = Entry {
            order: if is_last_resort { PathMatch::everything() } else { rule.path.clone() },
            group: RuleGroup { rules: rules.clone(), state: RuleState::Own },
            falls_through: owner.key.kind.is_gateway_api(),
        };
        let conditions = (rule.header_matches().len(), rule.query_matches().len());
        (entry, (!is_last_resort, rule.method == Method::Any, Reverse(conditions)))
    });
    let mut keyed: Vec<_> = keyed.collect();
    keyed.sort_by(|a, b| (&a.0.order, a.1).cmp(&(&b.0.order, b.1)));
    let mut entries: Vec<_> = keyed.into_iter().map(|(entry, _)| entry).collect();
    entries.chunk_by_mut(|a, b| a.order == b.order).for_each(leave_head_to_its_rule);
    entries
}

/// The `entries` share a path. If one of them takes every HEAD request, HEAD must not follow the GET of another.
fn leave_head_to_its_rule(entries: &mut [Entry]) {
    let takes_every_head =
        |rule: &Rule| rule.method.takes_head() && rule.header_matches().is_empty() && rule.query_matches().is_empty();
    if entries.len() > 1 && entries.iter().flat_map(|it| it.group.rules.iter()).any(takes_every_head) {
        for entry in entries.iter_mut().filter(|it| it.group.rules[0].head_follows_get) {
            Arc::make_mut(&mut entry.group.rules).iter_mut().for_each(|rule| rule.head_follows_get = false);
        }
    }
}
