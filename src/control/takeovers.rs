//! Notices when a route takes requests from one that was serving them, by winning their tie. Both routes are as their
//! authors meant them, so nothing else would tell that traffic has moved.

use std::{collections::BTreeMap, sync::Arc};

use imbl::ordmap::DiffItem;
use jiff::Timestamp;
use tracing::warn;

use crate::{
    api::Key,
    common::{FleetId, text::quoted},
    engine::Engine,
    ir::{self, Host, PathMatch, Port, Rule, RuleGroup, Source, VirtualHost},
};

/// The work grows with the square of the routes that share one path, so a path with more than these is skipped.
const MAX_COMPARED_GROUPS: usize = 200;

#[derive(Clone)]
pub struct Takeover {
    pub time: Timestamp,
    pub message: String,
    /// The tie was first seen at this place.
    place: (Option<Port>, Host, PathMatch),
}

/// The key has the fleet, the winner and the loser.
#[derive(Clone, Default)]
pub struct Takeovers(pub BTreeMap<(FleetId, Key, Key), Takeover>);

impl Takeovers {
    /// Compares two versions of a fleet, at a cost that follows the hosts that differ.
    pub fn update(&mut self, id: &FleetId, older: Option<&ir::Fleet>, newer: Option<&ir::Fleet>, engine: &Engine) {
        self.0
            .retain(|(fleet, winner, loser), it| fleet != id || newer.is_some_and(|new| it.lasts(winner, loser, new)));
        let Some((older, newer)) = older.zip(newer) else { return };
        let tables =
            newer.route_tables.iter().filter_map(|(port, new)| Some((port, older.route_tables.get(port)?, new)));
        for (port, change) in tables.flat_map(|(port, old, new)| old.diff(new).map(move |change| (port, change))) {
            let DiffItem::Update { old: (_, old), new: (host, new) } = change else { continue };
            for (winner, loser) in changed_hands(old, new) {
                let Some(keys) = key(&winner.source).zip(key(&loser.source)) else { continue };
                self.0.entry((id.clone(), keys.0.clone(), keys.1.clone())).or_insert_with(|| {
                    let message = describe(&keys, host, loser, engine);
                    warn!(fleet = %id, resource = %keys.0, "{message}");
                    Takeover { time: Timestamp::now(), message, place: (*port, host.clone(), loser.path.clone()) }
                });
            }
        }
    }
}

impl Takeover {
    fn lasts(&self, winner: &Key, loser: &Key, fleet: &ir::Fleet) -> bool {
        let (port, host, path) = &self.place;
        let Some(host) = fleet.route_tables.get(port).and_then(|it| it.get(host)) else { return false };
        let is = |rule: &Rule, wanted: &Key| key(&rule.source).as_ref() == Some(wanted);
        let groups = host.paths.get(path).map_or(&[][..], |it| it);
        rules(groups).any(|rule| is(rule, loser) && taker_of(rule, groups, host).is_some_and(|it| is(it, winner)))
    }
}

fn key(source: &Source) -> Option<Key> {
    Some(Key { kind: source.kind.parse().ok()?, name: source.name.clone() })
}

fn rules(groups: &[RuleGroup]) -> impl Iterator<Item = &Rule> {
    groups.iter().flat_map(|it| it.rules.iter())
}

fn is_of_one_route(one: &Rule, other: &Rule) -> bool {
    (one.source.kind, &one.source.name) == (other.source.kind, &other.source.name)
}

/// Returns the rule of another route that gets all the requests of this one, which is among the `groups` of its path.
fn taker_of<'a>(rule: &Rule, groups: &'a [RuleGroup], host: &'a VirtualHost) -> Option<&'a Rule> {
    let served = |it: &&RuleGroup| it.is_served();
    let covers = |it: &&Rule| {
        it.method.covers(&rule.method)
            && (it.header_matches(), it.query_matches()) == (rule.header_matches(), rule.query_matches())
    };
    // Without any such rule, the route has lost the whole host to another namespace.
    let first = groups.iter().filter(served).flat_map(|it| it.rules.iter()).find(covers);
    first.or_else(|| host.groups().find(served)?.rules.first()).filter(|it| !is_of_one_route(it, rule))
}

/// Returns the winner and the loser of each match that a route served before, and still claims.
fn changed_hands<'a>(old: &'a VirtualHost, new: &'a VirtualHost) -> impl Iterator<Item = (&'a Rule, &'a Rule)> {
    let is_contested = |groups: &[RuleGroup]| {
        (2..=MAX_COMPARED_GROUPS).contains(&groups.len()) || matches!(groups, [only] if !only.is_served())
    };
    let contested = new.paths.iter().filter(move |(_, groups)| is_contested(groups));
    let changed =
        contested.filter_map(|(path, now)| Some((old.paths.get(path).filter(|it| !Arc::ptr_eq(it, now))?, now)));
    changed.flat_map(move |(before, now)| {
        let was_serving = move |rule: &&Rule| {
            let mut served = before.iter().filter(|it| it.is_served()).flat_map(|it| it.rules.iter());
            !rule.yields()
                && served.any(|it| is_of_one_route(it, rule) && it.method == rule.method)
                && taker_of(rule, before, old).is_none()
        };
        rules(now).filter(was_serving).filter_map(move |rule| Some((taker_of(rule, now, new)?, rule)))
    })
}

fn describe((winner, loser): &(Key, Key), host: &Host, rule: &Rule, engine: &Engine) -> String {
    let ranks = engine.route(winner).zip(engine.route(loser)).map(|(one, other)| (&one.form.rank, &other.form.rank));
    let why = ranks.filter(|(one, other)| one < other).map(|(one, other)| one.why_ahead_of(other));
    format!(
        "{winner} has taken {} on host `{host}` from {loser}, which was serving it: {}; if that is not meant, change \
         the host or the path of {winner}, and otherwise remove it from {loser}",
        quoted(rule.shown_path()),
        why.unwrap_or_else(|| format!("{winner} lists a narrower hostname")),
    )
}
