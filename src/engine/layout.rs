//! The route tables of a fleet, or of one port of a Gateway, in either layout.

use std::{collections::BTreeMap, mem};

use super::Work;
use crate::{
    model::{Host, Port, TableLayout},
    render::{self, HostRoutes, scopes},
    snapshot::{ResourceSet, ResourceType, Snapshot},
};

/// A host's own routes, and the encoded ones that come before and after those.
pub struct Content<'a> {
    pub first: &'a [u8],
    pub own: &'a HostRoutes,
    pub last: &'a [u8],
}

#[derive(Default)]
pub struct Layout {
    port: Option<Port>,
    is_per_host: bool,
    /// The encoded hosts of the one table that holds several: all, or with `PerHost` the wildcards.
    together: BTreeMap<Host, Box<[u8]>>,
    is_joint_table_stale: bool,
}

impl Layout {
    pub fn clear(draft: &mut Snapshot) {
        [ResourceType::Routes, ResourceType::Scopes]
            .into_iter()
            .for_each(|kind| *draft.set_mut(kind) = ResourceSet::default());
    }

    pub fn new(port: Option<Port>, layout: TableLayout) -> Self {
        Self {
            port,
            is_per_host: layout == TableLayout::PerHost,
            together: BTreeMap::new(),
            is_joint_table_stale: true,
        }
    }

    pub fn set(&mut self, host: &Host, content: Option<Content>, draft: &mut Snapshot, work: &mut Work) {
        if self.is_per_host && !host.is_wildcard() {
            let name = scopes::table_name(self.port, host);
            draft
                .set_mut(ResourceType::Scopes)
                .set(&name, content.as_ref().map(|_| scopes::scope(self.port, host).into()));
            draft
                .set_mut(ResourceType::Routes)
                .set(&name, content.map(|it| it.own.own_table(self.port, host, it.first, it.last)));
            work.rendered_tables += 1;
        } else {
            match content {
                Some(it) => self.together.insert(host.clone(), it.own.virtual_host(host, it.first, it.last).into()),
                None => self.together.remove(host),
            };
            self.is_joint_table_stale = true;
        }
    }

    pub fn finish(&mut self, draft: &mut Snapshot, work: &mut Work) {
        if !mem::take(&mut self.is_joint_table_stale) {
            return;
        }
        let name = if self.is_per_host {
            scopes::table_name(self.port, &Host::any())
        } else {
            render::shared_table_name(self.port)
        };
        draft
            .set_mut(ResourceType::Scopes)
            .set(&name, self.is_per_host.then(|| scopes::scope(self.port, &Host::any()).into()));
        draft
            .set_mut(ResourceType::Routes)
            .put(&name, render::route_table(&name, self.together.values().map(|part| &**part)).into());
        work.rendered_tables += 1;
    }
}
