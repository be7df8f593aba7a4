//! Closes the routes that need what some reader of a snapshot lacks. They answer 500, and the rest serves.

use std::sync::Arc;

use envoy_types::pb::{
    envoy::config::route::v3::{Route, RouteConfiguration, RouteList},
    google::protobuf::Any,
    xds::r#type::matcher::v3::{
        Matcher,
        matcher::{MatcherType, matcher_tree::TreeType, on_match::OnMatch},
    },
};
use memchr::memmem;
use prost::Message;

use super::{action, auth, compatibility::Compatibility, validation};
use crate::{
    model::SecretUse,
    snapshot::{ResourceType, Snapshot},
};

/// Before this one, Envoy rejects a whole table that has these filters in a route.
const RECENT_MINOR: u32 = 40;
const RECENT_FILTERS: [&str; 2] = [auth::JWT_TYPE, auth::LOGIN_TYPE];
/// A login needs its secrets, and validation the validator.
const CONNECTED_FILTERS: [&str; 2] = [auth::LOGIN_TYPE, validation::ROUTE_TYPE];

pub fn is_older_envoy(version: &str) -> bool {
    let minor = version.strip_prefix("1.").and_then(|rest| rest.split('.').next()?.parse::<u32>().ok());
    minor.is_some_and(|minor| minor < RECENT_MINOR)
}

/// It has the same versions, so that such an Envoy counts as being in sync.
pub fn for_older_envoys(snapshot: &Snapshot) -> Arc<Snapshot> {
    snapshot.for_older_envoys.get_or_init(|| Arc::new(without(snapshot, &RECENT_FILTERS).0)).clone()
}

/// With the names of the routes that were closed.
pub fn for_lone_envoy(snapshot: &Snapshot) -> (Snapshot, Vec<String>) {
    without(Compatibility::STATIC.applied_to(snapshot).as_ref().unwrap_or(snapshot), &CONNECTED_FILTERS)
}

/// `None` if it has none.
pub fn without_keys(snapshot: &Snapshot) -> Option<Snapshot> {
    let mut reduced = None;
    for (name, _) in snapshot[ResourceType::Secret].iter().filter(|(name, _)| !SecretUse::is_public(name)) {
        reduced.get_or_insert_with(|| snapshot.clone()).set_mut(ResourceType::Secret).set(name, None);
    }
    reduced
}

fn without(snapshot: &Snapshot, filters: &[&str]) -> (Snapshot, Vec<String>) {
    let is_in = |bytes: &[u8]| filters.iter().any(|filter| memmem::find(bytes, filter.as_bytes()).is_some());
    let (mut reduced, mut closed) = (snapshot.clone(), Vec::new());
    let mut close = |route: &mut Route| {
        if route.typed_per_filter_config.values().any(|config| is_in(&config.encode_to_vec())) {
            closed.push(route.name.clone());
            let (name, r#match) = (route.name.clone(), route.r#match.take());
            *route = Route { name, r#match, action: Some(action::status(500)), ..Default::default() };
        }
    };
    for (name, resource) in snapshot[ResourceType::Routes].iter().filter(|(_, table)| is_in(&table.bytes)) {
        let Ok(mut table) = RouteConfiguration::decode(&*resource.whole()) else { continue };
        for host in &mut table.virtual_hosts {
            host.routes.iter_mut().for_each(&mut close);
            for encoded in host.matcher.iter_mut().flat_map(lists_of_prefix_tree) {
                let mut list = RouteList::decode(&*encoded.value).unwrap_or_default();
                list.routes.iter_mut().for_each(&mut close);
                encoded.value = list.encode_to_vec();
            }
        }
        reduced.set_mut(ResourceType::Routes).substitute(name, table.encode_to_vec());
    }
    closed.sort();
    closed.dedup();
    (reduced, closed)
}

fn lists_of_prefix_tree(matcher: &mut Matcher) -> Vec<&mut Any> {
    let Some(MatcherType::MatcherTree(tree)) = &mut matcher.matcher_type else { return Vec::new() };
    let Some(TreeType::PrefixMatchMap(lists)) = &mut tree.tree_type else { return Vec::new() };
    let actions = lists.map.values_mut().filter_map(|entry| match &mut entry.on_match {
        Some(OnMatch::Action(action)) => action.typed_config.as_mut(),
        _ => None,
    });
    actions.collect()
}
