//! Lays out the route table of a fleet, or of one port of a Gateway, as Envoy's route configurations and scopes.

use std::{collections::BTreeMap, sync::LazyLock};

use envoy_types::pb::envoy::config::route::v3::RouteConfiguration;
use prost::Message;

use super::{
    changes::changes, names::shared_table_name, route_context::RouteContext, scopes, virtual_host::EncodedHost,
    work::Work,
};
use crate::{
    ir::{Host, MARK_HEADER, Port, RouteTable, TableLayout},
    snapshot::{Resource, ResourceType, Snapshot},
};

pub struct TableRenderer {
    gateway_port: Option<Port>,
    rendered: RouteTable,
    large_hosts: BTreeMap<Host, EncodedHost>,
    /// These hosts share one route configuration. With `PerHost` they are the wildcard hosts, and otherwise all hosts.
    joint_hosts: BTreeMap<Host, Box<[u8]>>,
    is_joint_table_stale: bool,
}

impl TableRenderer {
    pub fn new(gateway_port: Option<Port>) -> Self {
        Self {
            gateway_port,
            rendered: RouteTable::new(),
            large_hosts: BTreeMap::new(),
            joint_hosts: BTreeMap::new(),
            is_joint_table_stale: true,
        }
    }

    /// Writes what has changed since the last call into the snapshot. The `context` must be the same in every call.
    pub fn update(&mut self, table: &RouteTable, context: RouteContext, snapshot: &mut Snapshot, work: &mut Work) {
        let is_per_host = context.settings.layout == TableLayout::PerHost;
        let older = std::mem::replace(&mut self.rendered, table.clone());
        for (name, host) in changes(&older, table) {
            let older = self.large_hosts.remove(name);
            let encoded = host.map(|host| EncodedHost::new(name, host, older, context, &mut work.paths));
            if is_per_host && !name.is_wildcard() {
                let table = encoded.as_ref().map(|host| own_table(self.gateway_port, name, host, context));
                self.set_scoped(name, table, snapshot);
                work.tables += 1;
            } else {
                match &encoded {
                    Some(host) => self.joint_hosts.insert(name.clone(), host.encode(name, false, context).into()),
                    None => self.joint_hosts.remove(name),
                };
                self.is_joint_table_stale = true;
            }
            self.large_hosts.extend(encoded.filter(EncodedHost::is_worth_keeping).map(|host| (name.clone(), host)));
        }

        if std::mem::take(&mut self.is_joint_table_stale) {
            let joint = |name: &str| route_table(name, self.joint_hosts.values().map(|part| &**part)).into();
            if is_per_host {
                self.set_scoped(
                    &Host::any(),
                    Some(joint(&scopes::table_name(self.gateway_port, &Host::any()))),
                    snapshot,
                );
            } else {
                let name = shared_table_name(self.gateway_port);
                snapshot.set_mut(ResourceType::Routes).put(&name, joint(&name));
            }
            work.tables += 1;
        }
    }

    fn set_scoped(&self, host: &Host, table: Option<Resource>, snapshot: &mut Snapshot) {
        let name = scopes::table_name(self.gateway_port, host);
        snapshot
            .set_mut(ResourceType::Scopes)
            .set(&name, table.as_ref().map(|_| scopes::scope(self.gateway_port, host).into()));
        snapshot.set_mut(ResourceType::Routes).set(&name, table);
    }
}

/// Returns the route configuration of one exact host. Unless the host falls through, the table answers 404 itself, since a
/// request that matches no route goes on to the wildcard hosts.
pub fn own_table(gateway_port: Option<Port>, name: &Host, host: &EncodedHost, context: RouteContext) -> Resource {
    static HEAD: LazyLock<Vec<u8>> =
        LazyLock::new(|| route_table("", [&scopes::without_idle_filters()[..]].into_iter()));
    let table = RouteConfiguration { name: scopes::table_name(gateway_port, name), ..Default::default() };
    Resource::with_head(&HEAD, [table.encode_to_vec(), host.encode(name, !host.falls_through(), context)].concat())
}

pub fn route_table<'a>(name: &str, parts: impl Iterator<Item = &'a [u8]> + Clone) -> Vec<u8> {
    let head = RouteConfiguration {
        name: name.to_owned(),
        ignore_port_in_host_matching: true,
        request_headers_to_remove: [scopes::KEY_HEADER, MARK_HEADER].map(String::from).into(),
        ..Default::default()
    };
    let mut table = Vec::with_capacity(head.encoded_len() + parts.clone().map(<[u8]>::len).sum::<usize>());
    table.extend(head.encode_to_vec());
    parts.for_each(|part| table.extend_from_slice(part));
    table
}
