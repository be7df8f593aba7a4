//! Route tables, put together from routes that are already encoded.

use std::collections::BTreeMap;

use envoy_types::pb::envoy::config::route::v3::{self as envoy, RouteConfiguration};
use prost::{
    Message,
    encoding::{WireType, encode_key, encode_varint},
};

use crate::model::{Host, PathMatch};

pub const SHARED_TABLE: &str = "local_route";

const VIRTUAL_HOSTS_FIELD: u32 = 2;

/// One host's encoded routes, in matching order.
pub struct VirtualHost {
    head: Box<[u8]>,
    paths: BTreeMap<PathMatch, Box<[u8]>>,
    len: usize,
}

impl VirtualHost {
    pub fn new(host: &Host) -> Self {
        let head = envoy::VirtualHost { name: host.to_string(), domains: vec![host.to_string()], ..Default::default() };
        Self { len: head.encoded_len(), head: head.encode_to_vec().into(), paths: BTreeMap::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.paths.is_empty()
    }

    /// `routes` comes from [`super::path_routes`]; an empty one removes the path.
    pub fn set(&mut self, path: PathMatch, routes: Vec<u8>) {
        self.len += routes.len();
        let old = if routes.is_empty() { self.paths.remove(&path) } else { self.paths.insert(path, routes.into()) };
        self.len -= old.map_or(0, |old| old.len());
    }
}

pub fn route_table<'a>(name: &str, hosts: impl Iterator<Item = &'a VirtualHost> + Clone) -> Vec<u8> {
    let head = RouteConfiguration { name: name.to_owned(), ignore_port_in_host_matching: true, ..Default::default() };
    let framed = |host: &VirtualHost| 1 + prost::length_delimiter_len(host.len) + host.len;
    let mut table = Vec::with_capacity(head.encoded_len() + hosts.clone().map(framed).sum::<usize>());
    table.extend(head.encode_to_vec());
    for host in hosts {
        encode_key(VIRTUAL_HOSTS_FIELD, WireType::LengthDelimited, &mut table);
        encode_varint(host.len as u64, &mut table);
        table.extend_from_slice(&host.head);
        host.paths.values().for_each(|routes| table.extend_from_slice(routes));
    }
    table
}
