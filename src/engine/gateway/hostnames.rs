//! Gateway API's rule that an HTTPRoute and a GRPCRoute may not share a hostname on one listener.
//!
//! Only the hostnames that routes list count. A route without any would otherwise shut every route of the
//! other kind out of its listener.

use std::{collections::BTreeMap, sync::Arc};

use super::Berth;
use crate::{
    compile::gateway::{Fault, ParentRef},
    engine::plan::{Placement, Plan},
    model::Host,
    resources::{FieldPath, Key, Kind, Rank, Reason},
};

/// The kind of the routes, then a Gateway or a ListenerSet, then the name of one of its listeners.
type ListenerKey = (Kind, Key, Arc<str>);

/// The routes that are served, by listener and hostname.
#[derive(Default)]
pub struct Hostnames(BTreeMap<ListenerKey, BTreeMap<Host, Vec<Rank>>>);

impl Hostnames {
    pub fn edit(&mut self, Placement { rank, berths, .. }: &Placement, is_added: bool) {
        for berth in berths.iter().filter(|berth| rival_kind(rank, berth).is_some()) {
            let key = (rank.key.kind, berth.parent.clone(), berth.listener.clone());
            let hosts = self.0.entry(key.clone()).or_default();
            let routes = hosts.entry(berth.host.clone()).or_insert_with(|| Vec::with_capacity(1));
            if is_added {
                routes.push(rank.clone());
                continue;
            }
            routes.retain(|other| other != rank);
            if routes.is_empty() && hosts.remove(&berth.host).is_some() && hosts.is_empty() {
                self.0.remove(&key);
            }
        }
    }

    /// The routes that are served now, and that must give way to this placement.
    pub fn displaced_by<'a>(&'a self, Placement { rank, berths, .. }: &'a Placement) -> impl Iterator<Item = &'a Rank> {
        berths.iter().flat_map(|berth| self.rivals(rank, berth)).filter(|rival| precedence(rank) < precedence(rival))
    }

    /// Rejects each of the route's parents on which it would share a hostname with a route that comes first.
    pub fn reject_conflicts(&self, plan: &mut Plan) {
        let mut has_rejected = false;
        for parent in plan.parents.iter_mut().filter(|it| it.rejection.is_none()) {
            let berths = plan.placements.iter().flat_map(|it| it.berths.iter().map(move |berth| (&it.rank, berth)));
            let conflict = berths.filter(|(_, berth)| leads_to(&parent.reference, berth)).find_map(|(rank, berth)| {
                let winner = self.rivals(rank, berth).into_iter().min_by_key(|rival| precedence(rival))?;
                (precedence(winner) < precedence(rank)).then(|| conflict(&parent.reference, berth, &winner.key))
            });
            let Some(fault) = conflict else { continue };
            plan.findings.refusals.push(fault.refusal.clone());
            (parent.rejection, has_rejected) = (Some(fault), true);
        }
        if !has_rejected {
            return;
        }
        let accepted: Vec<_> = plan.parents.iter().filter(|it| it.rejection.is_none()).collect();
        plan.placements.retain_mut(|placement| {
            let is_kept = |berth: &&Berth| accepted.iter().any(|parent| leads_to(&parent.reference, berth));
            placement.berths = placement.berths.iter().filter(is_kept).cloned().collect();
            !placement.berths.is_empty()
        });
    }

    /// The routes of the other kind on this listener whose hostnames intersect this one.
    fn rivals(&self, rank: &Rank, berth: &Berth) -> Vec<&Rank> {
        let key = rival_kind(rank, berth).map(|kind| (kind, berth.parent.clone(), berth.listener.clone()));
        let Some(hosts) = key.and_then(|key| self.0.get(&key)) else { return Vec::new() };
        let mut rivals: Vec<_> = berth.host.widenings().iter().filter_map(|host| hosts.get(host)).flatten().collect();
        if berth.host.is_wildcard() {
            rivals.extend(hosts.iter().filter(|(host, _)| berth.host.covers(host)).flat_map(|(_, routes)| routes));
        }
        rivals
    }
}

fn rival_kind(rank: &Rank, berth: &Berth) -> Option<Kind> {
    match rank.key.kind {
        _ if berth.written.as_str() == "*" => None,
        Kind::HttpRoute => Some(Kind::GrpcRoute),
        Kind::GrpcRoute => Some(Kind::HttpRoute),
        _ => None,
    }
}

/// The smaller wins. Unlike a [`Rank`], the specification puts `namespace/name` before the kind.
fn precedence(rank: &Rank) -> impl Ord {
    (rank.created, rank.key.name.to_string(), rank.key.kind)
}

fn leads_to(ParentRef { key, written, .. }: &ParentRef, berth: &Berth) -> bool {
    *key == berth.parent
        && written.section_name.as_deref().is_none_or(|name| *name == *berth.listener)
        && written.port.is_none_or(|port| port == i32::from(berth.door.port.get()))
}

fn conflict(reference: &ParentRef, Berth { parent, listener, host, .. }: &Berth, winner: &Key) -> Fault {
    let message = format!(
        "{winner} already serves `{host}` on listener `{listener}` of {parent}, and an HTTPRoute and a GRPCRoute \
         cannot share a hostname; give each its own, or use an HTTPRoute for both"
    );
    let at = FieldPath::from("spec.parentRefs").index(reference.index);
    Fault::new("HostnameConflict", Reason::RouteConflict, at, message)
}
