//! The hosts of a fleet that is no Gateway, and which of them must be rendered again.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
};

use super::{
    Work,
    layout::{Content, Layout},
};
use crate::{
    model::{Guards, Host, PathMatch, PublicAddress, TableLayout},
    render::{HostRoutes, guard},
    snapshot::Snapshot,
};

#[derive(Default)]
pub struct Hosts {
    layout: TableLayout,
    guards: Guards,
    public: PublicAddress,
    routes: BTreeMap<Host, HostRoutes>,
    tables: Layout,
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

    /// For when something else has written the tables.
    pub fn start_over(&mut self) {
        self.is_laid_out = false;
    }

    pub fn finish(&mut self, draft: &mut Snapshot, work: &mut Work) {
        if !mem::replace(&mut self.is_laid_out, true) {
            Layout::clear(draft);
            self.tables = Layout::new(None, self.layout);
            self.stale.extend(self.routes.keys().cloned());
        }
        for host in mem::take(&mut self.stale) {
            if self.routes.get(&host).is_some_and(HostRoutes::is_empty) {
                self.routes.remove(&host);
            }
            let first = &guard::routes(&guard::of_host(&host, &self.guards), &self.public);
            self.tables.set(&host, self.routes.get(&host).map(|own| Content { first, own, last: &[] }), draft, work);
        }
        self.tables.finish(draft, work);
    }
}
