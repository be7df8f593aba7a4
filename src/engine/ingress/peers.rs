//! Indexes the Ingresses of each fleet by host, so that an edit of one plans again only those that it affects.

use std::{collections::BTreeMap, sync::Arc};

use crate::{api::Rank, common::FleetId, compile::ingress::HostPeers, engine::placement::Placement, ir::Host};

type Scope = Option<Arc<str>>;

#[derive(Default)]
pub struct Peers(BTreeMap<(FleetId, Scope), BTreeMap<Host, HostPeers>>);

impl Peers {
    pub(super) fn of(&self, fleet: &FleetId, scope: &Scope) -> Option<&BTreeMap<Host, HostPeers>> {
        self.0.get(&(fleet.clone(), scope.clone()))
    }

    /// Returns the Ingresses whose rules this one may shape.
    pub fn affected_by<'a>(&'a self, placement: &'a Placement) -> impl Iterator<Item = &'a Rank> {
        placement.ingress.iter().flat_map(move |ingress| {
            let by_host = self.of(&placement.fleet, &ingress.scope);
            ingress
                .claims
                .iter()
                .filter(|(_, it)| it.affects_peers())
                .filter_map(move |(host, _)| by_host?.get(host))
                .flat_map(HostPeers::ranks)
        })
    }

    /// Replaces the claims of an Ingress, and returns the other Ingresses whose rules may change with that.
    pub fn replace(&mut self, old: Option<&Placement>, new: Option<&Placement>) -> Vec<Rank> {
        let [old, new] = [old, new].map(|it| {
            it.and_then(|it| Some((&it.fleet, &it.rank, &it.ingress.as_ref()?.scope, &it.ingress.as_ref()?.claims)))
        });
        let mut affected = Vec::new();
        for (placed, is_added) in [(old, false), (new, true)].into_iter().filter(|_| old != new) {
            let Some((fleet, rank, scope, claims)) = placed else { continue };
            let key = (fleet.clone(), scope.clone());
            let by_host = self.0.entry(key.clone()).or_default();
            for (host, claim) in claims {
                let peers = by_host.entry(host.clone()).or_default();
                affected.extend(peers.edit(rank, claim, is_added));
                if peers.is_empty() {
                    by_host.remove(host);
                }
            }
            if by_host.is_empty() {
                self.0.remove(&key);
            }
        }
        affected
    }
}
