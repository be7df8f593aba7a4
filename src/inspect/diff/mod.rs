//! Works out how a change affects requests, the assignment of routes to fleets, and open connections.

mod change;
mod effect;
mod host;
mod merge;
mod overlap;
mod probe;
mod requests;
mod text;
mod values;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

pub use self::{
    change::{Change, ChangeKind, RequestChange, ResourceChange},
    text::{Entry, Severity},
};
use super::{
    fleet_settings,
    proto::{Detail, FleetRouting, Placement, Routing},
};
use crate::ir::{HOSTS_FOR_PER_HOST, PLAIN_CHAIN};

#[derive(Serialize)]
pub struct Diff {
    pub fleets: Vec<FleetDiff>,
    pub resources: Vec<ResourceChange>,
}

#[derive(Serialize)]
pub struct FleetDiff {
    pub id: String,
    pub change: Change,
    pub requests: Vec<RequestChange>,
    /// The changed settings, which affect every request.
    pub settings: Vec<String>,
    pub drains: Vec<Drain>,
    /// Too many rules of these hosts overlap to try each pair, so more requests may move between them.
    #[serde(rename = "unfinishedHosts")]
    pub unfinished_hosts: Vec<String>,
}

#[derive(Serialize)]
pub struct Drain {
    pub port: u32,
    pub connections: String,
    pub cause: String,
}

impl Diff {
    pub fn new(old: &Routing, new: &Routing) -> Self {
        if old.has_details() == new.has_details() {
            Self::between(old, new)
        } else {
            Self::between(&old.without_details(), &new.without_details())
        }
    }

    fn between(old: &Routing, new: &Routing) -> Self {
        let resources = resource_changes(old, new);
        let patterns = super::Patterns::default();
        let sides = requests::Sides::new([old, new], &resources, &patterns);
        let ids: BTreeSet<_> = old.fleets.iter().chain(&new.fleets).map(|fleet| &fleet.id).collect();
        let fleets = ids.into_iter().map(|id| {
            let (before, after) = (old.fleet(id), new.fleet(id));
            let (requests, unfinished_hosts) = sides.changes_on(id);
            FleetDiff {
                id: id.clone(),
                change: Change::between(before.is_some(), after.is_some()),
                requests,
                unfinished_hosts,
                settings: before.zip(after).map(|(old, new)| settings(old, new)).unwrap_or_default(),
                drains: before.map(|old| drains(old, after)).unwrap_or_default(),
            }
        });
        let is_notable = |it: &FleetDiff| {
            it.change != Change::Changed
                || !(it.requests.is_empty()
                    && it.settings.is_empty()
                    && it.drains.is_empty()
                    && it.unfinished_hosts.is_empty())
        };
        let fleets = fleets.filter(is_notable).collect();
        Self { fleets, resources }
    }

    pub fn is_empty(&self) -> bool {
        self.fleets.is_empty() && self.resources.is_empty()
    }
}

fn resource_changes(old: &Routing, new: &Routing) -> Vec<ResourceChange> {
    let before: BTreeMap<_, _> =
        old.placements.iter().filter_map(|it| Some((it.resource.as_ref()?.to_string(), it))).collect();
    let change = |after: &Placement| {
        let resource = after.resource.clone()?;
        let before = before.get(&resource.to_string());
        let (was_refused, fleets_before) = before.map_or(("", Vec::new()), |it| (&it.reason, it.fleets.clone()));
        let change = match after.reason.as_str() {
            _ if !fleets_before.is_empty() && !after.fleets.is_empty() && fleets_before != after.fleets => {
                ChangeKind::Moved
            }
            reason if reason == was_refused && fleets_before.is_empty() == after.fleets.is_empty() => return None,
            "" if was_refused.is_empty() => return None,
            "" => ChangeKind::Accepted,
            "AmbiguousFleet" => ChangeKind::Ambiguous,
            _ => ChangeKind::Refused,
        };
        let Placement { fleets: fleets_after, reason, message, .. } = after.clone();
        Some(ResourceChange { resource, change, fleets_before, fleets_after, reason, message })
    };
    new.placements.iter().filter_map(change).collect()
}

fn settings(old: &FleetRouting, new: &FleetRouting) -> Vec<String> {
    let defaults = fleet_settings::defaults();
    let values = |it: &FleetRouting| {
        let ports = it.listeners.iter().map(|it| it.port.to_string()).collect::<Vec<_>>().join(",");
        let own = [
            ("Envoy's ports", ports),
            ("paths.mergeSlashes", it.merges_slashes.to_string()),
            ("paths.escapedSlashes", it.escaped_slashes.clone()),
            ("tunnel", it.tunnel.clone()),
        ];
        let value =
            |default: &Detail| it.settings.iter().find(|it| it.name == default.name).unwrap_or(default).value.clone();
        own.into_iter().chain(defaults.iter().map(|it| (it.name.as_str(), value(it)))).collect::<Vec<_>>()
    };
    let shown = |value: String| if value.is_empty() { "none".to_owned() } else { value };
    let changed = values(old).into_iter().zip(values(new)).filter(|(before, after)| before != after);
    let changed = changed.map(|((name, before), (_, after))| format!("{name}: {} -> {}", shown(before), shown(after)));
    changed.chain(service_settings([old, new], &defaults)).collect()
}

/// Compares the settings of the fleet's Service, which are those that have no entry in `defaults`.
fn service_settings(fleets: [&FleetRouting; 2], defaults: &[Detail]) -> Vec<String> {
    let names = fleets.iter().flat_map(|it| &it.settings).map(|it| &it.name);
    let names: BTreeSet<_> = names.filter(|name| !defaults.iter().any(|it| it.name == **name)).collect();
    let change = |name: &String| {
        let sides = fleets.map(|it| it.settings.iter().find(|it| it.name == *name));
        let [before, after] = [0, 1].map(|side| match sides[side] {
            Some(it) if it.is_secret => values::HIDDEN[if sides[0].is_some_and(|it| it.is_secret) { side } else { 0 }],
            Some(it) => it.value.as_str(),
            None if name == "managed" => "false",
            None => "none",
        });
        (sides[0] != sides[1]).then(|| format!("{name}: {before} -> {after}"))
    };
    names.into_iter().filter_map(change).collect()
}

/// Lists the connections that the change drains. Envoy drains a filter chain that is changed or removed, and all filter
/// chains if the rest of their listener is.
fn drains(old: &FleetRouting, new: Option<&FleetRouting>) -> Vec<Drain> {
    let mut drains = Vec::new();
    for before in &old.listeners {
        let mut add = |connections: &str, cause: &str| {
            drains.push(Drain { port: before.port, connections: connections.to_owned(), cause: cause.to_owned() })
        };
        let Some(after) = new.and_then(|fleet| fleet.listeners.iter().find(|it| it.port == before.port)) else {
            add("all connections", "the port closes");
            continue;
        };
        if let Some(cause) = new.and_then(|new| layout_change(old, new)) {
            add("all connections", &cause);
            continue;
        }
        let changed: Vec<_> = before.chains.iter().filter(|chain| !after.chains.contains(chain)).collect();
        if after.digest != before.digest || changed.len() == before.chains.len() {
            add("all connections", "the listener's settings change");
            continue;
        }
        for chain in changed {
            let stays = after.chains.iter().any(|it| it.name == chain.name);
            add(
                &connections_of(&chain.name),
                if stays { "their settings or backends change" } else { "their filter chain is removed" },
            );
        }
    }
    drains
}

/// Returns why the Envoys change their layout, if they do.
fn layout_change(old: &FleetRouting, new: &FleetRouting) -> Option<String> {
    match (old.has_table_per_host != new.has_table_per_host, new.has_explicit_layout) {
        (true, true) => Some("`routeTables` changes".to_owned()),
        (true, false) if new.has_table_per_host => Some(format!(
            "with {HOSTS_FOR_PER_HOST} hosts and no `routeTables`, each Envoy that still has one route table gets one for each host"
        )),
        // An Envoy may have kept its scopes from a time when the fleet was larger.
        (false, true) if !old.has_explicit_layout && !new.has_table_per_host => Some(format!(
            "`routeTables: Shared` changes each Envoy that has had {HOSTS_FOR_PER_HOST} hosts since it started, and no other"
        )),
        _ => None,
    }
}

fn connections_of(chain: &str) -> String {
    match chain.split_once(' ') {
        None if chain.is_empty() || chain == PLAIN_CHAIN => "plain HTTP connections".to_owned(),
        None => format!("TLS connections for {chain}"),
        Some(("https" | "tls" | "passthrough", host)) => format!("TLS connections for {host}"),
        Some((secret, _)) => format!("TLS connections with the certificate {secret}"),
    }
}
