//! Enforces Gateway API's rule that an HTTPRoute and a GRPCRoute may not share a hostname on one listener.
//!
//! Only the hostnames that routes list count. Otherwise a route without hostnames would shut every route of the other
//! kind out of its listener.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    api::{FieldPath, Key, Kind, Rank, Reason, Refusal},
    compile::ParentRef,
    engine::placement::{Attachment, Placement, Plan},
    ir::Host,
};

/// A key made of a route kind, a Gateway or ListenerSet, and the name of one of its listeners.
type KindOnListener = (Kind, Key, Arc<str>);

/// The routes that are served, by listener and hostname.
#[derive(Default)]
pub struct Hostnames(BTreeMap<KindOnListener, BTreeMap<Host, Vec<Rank>>>);

impl Hostnames {
    pub fn edit(&mut self, Placement { rank, attachments, .. }: &Placement, is_added: bool) {
        for attachment in attachments.iter().filter(|attachment| conflicting_kind(rank, attachment).is_some()) {
            let key = (rank.key.kind, attachment.parent.clone(), attachment.listener.clone());
            let hosts = self.0.entry(key.clone()).or_default();
            let routes = hosts.entry(attachment.host.clone()).or_insert_with(|| Vec::with_capacity(1));
            if is_added {
                routes.push(rank.clone());
                continue;
            }
            routes.retain(|other| other != rank);
            if routes.is_empty() && hosts.remove(&attachment.host).is_some() && hosts.is_empty() {
                self.0.remove(&key);
            }
        }
    }

    /// Returns the routes that are served now and that lose their hostname to this placement.
    pub fn displaced_by<'a>(
        &'a self,
        Placement { rank, attachments, .. }: &'a Placement,
    ) -> impl Iterator<Item = &'a Rank> {
        attachments
            .iter()
            .flat_map(|attachment| self.conflicting_routes(rank, attachment))
            .filter(|other| precedence(rank) < precedence(other))
    }

    /// Rejects each of the route's parents on which it would share a hostname with a route of higher precedence.
    pub fn reject_conflicts(&self, plan: &mut Plan) {
        let mut has_rejected = false;
        for parent in plan.parents.iter_mut().filter(|it| it.rejection.is_none()) {
            let attachments = plan
                .placements
                .iter()
                .flat_map(|it| it.attachments.iter().map(move |attachment| (&it.rank, attachment)));
            let conflict = attachments.filter(|(_, attachment)| leads_to(&parent.reference, attachment)).find_map(
                |(rank, attachment)| {
                    let winner =
                        self.conflicting_routes(rank, attachment).into_iter().min_by_key(|other| precedence(other))?;
                    (precedence(winner) < precedence(rank))
                        .then(|| conflict(&parent.reference, attachment, &winner.key))
                },
            );
            let Some(refusal) = conflict else { continue };
            plan.findings.refusals.push(refusal.clone());
            (parent.rejection, has_rejected) = (Some(refusal), true);
        }
        if !has_rejected {
            return;
        }
        let accepted: Vec<_> = plan.parents.iter().filter(|it| it.rejection.is_none()).collect();
        plan.placements.retain_mut(|placement| {
            let is_kept =
                |attachment: &&Attachment| accepted.iter().any(|parent| leads_to(&parent.reference, attachment));
            placement.attachments = placement.attachments.iter().filter(is_kept).cloned().collect();
            !placement.attachments.is_empty()
        });
    }

    /// Returns the routes of the other kind on the attachment's listener whose hostnames intersect the attachment's.
    fn conflicting_routes(&self, rank: &Rank, attachment: &Attachment) -> Vec<&Rank> {
        let key = conflicting_kind(rank, attachment)
            .map(|kind| (kind, attachment.parent.clone(), attachment.listener.clone()));
        let Some(hosts) = key.and_then(|key| self.0.get(&key)) else { return Vec::new() };
        let mut conflicting_routes: Vec<_> =
            attachment.host.with_covering_wildcards().iter().filter_map(|host| hosts.get(host)).flatten().collect();
        if attachment.host.is_wildcard() {
            conflicting_routes
                .extend(hosts.iter().filter(|(host, _)| attachment.host.covers(host)).flat_map(|(_, routes)| routes));
        }
        conflicting_routes
    }
}

fn conflicting_kind(rank: &Rank, attachment: &Attachment) -> Option<Kind> {
    match rank.key.kind {
        _ if attachment.written.as_str() == "*" => None,
        Kind::HttpRoute => Some(Kind::GrpcRoute),
        Kind::GrpcRoute => Some(Kind::HttpRoute),
        _ => None,
    }
}

/// Returns a sort key, of which the smaller wins. Unlike [`Rank`], Gateway API compares `namespace/name` before the
/// kind.
fn precedence(rank: &Rank) -> impl Ord {
    (rank.created, rank.key.name.to_string(), rank.key.kind)
}

fn leads_to(ParentRef { key, written, .. }: &ParentRef, attachment: &Attachment) -> bool {
    *key == attachment.parent
        && written.section_name.as_deref().is_none_or(|name| *name == *attachment.listener)
        && written.port.is_none_or(|port| port == i32::from(attachment.listener_key.port.get()))
}

fn conflict(reference: &ParentRef, Attachment { parent, listener, host, .. }: &Attachment, winner: &Key) -> Refusal {
    let message = format!(
        "{winner} already serves `{host}` on listener `{listener}` of {parent}, and an HTTPRoute and a GRPCRoute \
         cannot share a hostname; give each its own, or use an HTTPRoute for both"
    );
    let at = FieldPath::from("spec.parentRefs").index(reference.index);
    Refusal::for_gateway_api("HostnameConflict", Reason::RouteConflict, at, message)
}
