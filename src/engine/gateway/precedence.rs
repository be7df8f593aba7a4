//! Orders the rules of one host by Gateway API's matching precedence.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use crate::{
    api::Rank,
    ir::{Action, Host, Method, PathMatch, PathRules, Rule, RuleGroup, RuleState},
};

/// The rules that are attached to one host, keyed by their route and by the hostname that the route lists.
pub type AttachedRules = BTreeMap<(Rank, Host), Arc<[PathRules]>>;

/// The rules of one path of one route.
pub struct Entry {
    /// The entry is ordered by this path, which may be broader than the one that it matches.
    pub order: PathMatch,
    pub group: RuleGroup,
    /// The rules also serve the narrower hosts that their wildcard covers. This holds only for Gateway API routes.
    falls_through: bool,
}

impl Entry {
    /// Returns the rules as a narrower host inherits them. An API or a StaticRoute does not serve a narrower host, so
    /// its rules answer 404 there. Their paths may have auth, so the requests must not fall to a broader route.
    pub fn inherited(self) -> RuleGroup {
        let not_found =
            || self.group.rules.iter().map(|rule| Rule { action: Action::NotFound, ..rule.closed() }).collect();
        RuleGroup {
            rules: if self.falls_through { self.group.rules.clone() } else { not_found() },
            state: RuleState::Inherited,
        }
    }
}

/// Groups the rules into tiers by the hostname that their route lists, the most specific first. One host can have
/// several tiers, because a listener's hostname narrows every broader hostname of a route to itself.
pub fn tiers(attached: &AttachedRules) -> Vec<Vec<Entry>> {
    let mut by_hostname = BTreeMap::<_, Vec<_>>::new();
    for ((owner, written), paths) in attached {
        let tier = by_hostname.entry((written.is_wildcard(), Reverse(written.as_str().len()))).or_default();
        tier.extend(paths.iter().map(|rules| (owner, rules)));
    }
    by_hostname.into_values().map(sort_by_precedence).collect()
}

/// The sort is stable, so a tie goes to the older route and then to the earlier rule.
fn sort_by_precedence(paths: Vec<(&Rank, &PathRules)>) -> Vec<Entry> {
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
    entries.chunk_by_mut(|a, b| a.order == b.order).for_each(prefer_explicit_head);
    entries
}

/// Stops GET rules from also matching HEAD if another rule matches every HEAD request. The `entries` share a path.
fn prefer_explicit_head(entries: &mut [Entry]) {
    let takes_every_head =
        |rule: &Rule| rule.method.takes_head() && rule.header_matches().is_empty() && rule.query_matches().is_empty();
    if entries.len() > 1 && entries.iter().flat_map(|it| it.group.rules.iter()).any(takes_every_head) {
        for entry in entries.iter_mut().filter(|it| it.group.rules[0].head_follows_get) {
            Arc::make_mut(&mut entry.group.rules).iter_mut().for_each(|rule| rule.head_follows_get = false);
        }
    }
}
