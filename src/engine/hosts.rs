//! One fleet's route tables, in either layout.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
};

use super::Work;
use crate::{
    model::{Guards, Host, PathMatch, PublicAddress, TableLayout},
    render::{self, HostRoutes, SHARED_TABLE, scopes},
    snapshot::{ResourceSet, ResourceType, Snapshot, WILDCARD_TABLE},
};

#[derive(Default)]
pub struct Hosts {
    layout: TableLayout,
    guards: Guards,
    public: PublicAddress,
    routes: BTreeMap<Host, HostRoutes>,
    /// The encoded hosts of the one table that holds several: all, or with `PerHost` the wildcards.
    together: BTreeMap<Host, Box<[u8]>>,
    stale: BTreeSet<Host>,
    is_laid_out: bool,
}

impl Hosts {
    pub fn len(&self) -> usize {
        self.routes.len()
    }

    pub fn configure(&mut self, layout: TableLayout, guards: &Guards, public: &PublicAddress) {
        self.is_laid_out &= mem::replace(&mut self.layout, layout) == layout;
        if (&self.guards, &self.public) != (guards, public) {
            (self.guards, self.public) = (guards.clone(), public.clone());
            self.stale.extend(self.routes.keys().cloned());
        }
    }

    pub fn set_path(&mut self, host: Host, path: PathMatch, routes: Vec<u8>) {
        self.routes.entry(host.clone()).or_default().set(path, routes);
        self.stale.insert(host);
    }

    pub fn finish(&mut self, draft: &mut Snapshot, work: &mut Work) {
        let is_per_host = self.layout == TableLayout::PerHost;
        let mut is_joint_table_stale = !mem::replace(&mut self.is_laid_out, true);
        if is_joint_table_stale {
            self.together.clear();
            self.stale.extend(self.routes.keys().cloned());
            [ResourceType::Routes, ResourceType::Scopes]
                .into_iter()
                .for_each(|kind| *draft.set_mut(kind) = ResourceSet::default());
            if is_per_host {
                draft.set_mut(ResourceType::Scopes).put(WILDCARD_TABLE, scopes::scope(&Host::any()).into());
            }
        }
        for host in mem::take(&mut self.stale) {
            if self.routes.get(&host).is_some_and(HostRoutes::is_empty) {
                self.routes.remove(&host);
            }
            let (routes, guards) = (self.routes.get(&host), render::guards(&host, &self.guards, &self.public));
            if is_per_host && !host.is_wildcard() {
                let name = scopes::table_name(&host);
                draft.set_mut(ResourceType::Routes).set(&name, routes.map(|routes| routes.own_table(&host, &guards)));
                draft.set_mut(ResourceType::Scopes).set(&name, routes.map(|_| scopes::scope(&host).into()));
                work.rendered_tables += 1;
            } else {
                match routes {
                    Some(routes) => self.together.insert(host.clone(), routes.virtual_host(&host, &guards).into()),
                    None => self.together.remove(&host),
                };
                is_joint_table_stale = true;
            }
        }
        if is_joint_table_stale {
            let name = if is_per_host { WILDCARD_TABLE } else { SHARED_TABLE };
            draft
                .set_mut(ResourceType::Routes)
                .put(name, render::route_table(name, self.together.values().map(|part| &**part)).into());
            work.rendered_tables += 1;
        }
    }
}
