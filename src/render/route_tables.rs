//! Keeps the route configurations and the scopes of one fleet up to date, for one kind of Envoy.

use std::{collections::BTreeMap, fmt, sync::Arc};

use super::{
    route_context::{RouteContext, RouteSupport},
    route_table::{TableRenderer, own_table},
    scopes,
    virtual_host::EncodedHost,
    work::Work,
};
use crate::{
    ir::{self, FleetSettings, Port},
    snapshot::{Resource, ResourceSet, ResourceType, Snapshot, TableInliner},
};

#[derive(Default)]
pub struct RouteTables {
    settings: Arc<FleetSettings>,
    tables: BTreeMap<Option<Port>, TableRenderer>,
}

impl RouteTables {
    /// Writes what has changed since the last call into the snapshot. `support` must be the same in every call.
    pub fn update(&mut self, fleet: &ir::Fleet, support: RouteSupport, snapshot: &mut Snapshot, work: &mut Work) {
        let older = std::mem::replace(&mut self.settings, fleet.settings.clone());
        let has_same_layout = older.layout == fleet.settings.layout && self.tables.keys().eq(fleet.route_tables.keys());
        if !has_same_layout || !RouteContext::renders_alike(&older, &fleet.settings) {
            self.tables.clear();
            *snapshot.set_mut(ResourceType::Routes) = ResourceSet::default();
            *snapshot.set_mut(ResourceType::Scopes) = ResourceSet::default();
        }
        let context = RouteContext { settings: &fleet.settings, support };
        for (port, table) in &fleet.route_tables {
            self.tables
                .entry(*port)
                .or_insert_with(|| TableRenderer::new(*port))
                .update(table, context, snapshot, work);
        }
    }
}

pub struct Inliner {
    pub fleet: Arc<ir::Fleet>,
    pub support: RouteSupport,
}

impl TableInliner for Inliner {
    fn inlined(&self, table: &str) -> Option<Resource> {
        let (port, name) = scopes::host_of(table)?;
        let hosts = self.fleet.route_tables.get(&port)?;
        let host = Arc::new(hosts.get(&name)?.with_inherited_rules(&name, hosts)?);
        let context = RouteContext { settings: &self.fleet.settings, support: self.support };
        Some(own_table(port, &name, &EncodedHost::new(&name, &host, None, context, &mut 0), context))
    }
}

impl fmt::Debug for Inliner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Inliner")
    }
}
