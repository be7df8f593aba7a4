//! Route tables, put together from routes that are already encoded.

use std::sync::LazyLock;

use envoy_types::pb::{
    envoy::config::route::v3::{self as envoy, RouteConfiguration},
    google::protobuf::UInt64Value,
};
use litemap::LiteMap;
use prost::Message;

use super::{guard, opening, prefix_tree, route::not_found, scopes, telemetry::stat_label};
use crate::{
    model::{Host, PathMatch, Port},
    snapshot::Resource,
};

pub const SHARED_TABLE: &str = "local_route";

const VIRTUAL_HOSTS_FIELD: u32 = 2;
/// Envoy keeps this much of a request's body for a retry or for validation, however small a connection's buffer is.
const BODY_BUFFER_BYTES: u64 = 1 << 20;

/// Each port of a Gateway has its own.
pub fn shared_table_name(port: Option<Port>) -> String {
    port.map_or_else(|| SHARED_TABLE.to_owned(), |port| format!("{SHARED_TABLE}.{port}"))
}

/// One host's encoded routes, in matching order.
pub struct HostRoutes(LiteMap<PathMatch, Box<[u8]>>);

impl Default for HostRoutes {
    fn default() -> Self {
        Self(LiteMap::with_capacity(1))
    }
}

impl HostRoutes {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `routes` comes from [`super::path_routes`]; an empty one removes the path.
    pub fn set(&mut self, path: PathMatch, routes: Vec<u8>) {
        if routes.is_empty() {
            self.0.remove(&path)
        } else {
            self.0.insert(path, routes.into())
        };
    }

    /// A table for this host alone. It answers 404 itself, or a miss would go on to the wildcards.
    pub fn own_table(&self, port: Option<Port>, host: &Host, first: &[u8], last: &[u8]) -> Resource {
        static NOT_FOUND: LazyLock<Vec<u8>> = LazyLock::new(not_found);
        static HEAD: LazyLock<Vec<u8>> =
            LazyLock::new(|| route_table("", [&scopes::without_idle_filters()[..]].into_iter()));
        let name = RouteConfiguration { name: scopes::table_name(port, host), ..Default::default() };
        Resource::with_head(
            &HEAD,
            [name.encode_to_vec(), self.virtual_host(host, first, &[last, &NOT_FOUND].concat())].concat(),
        )
    }

    /// A part of a table. `first` and `last` are routes that stand around its own.
    pub fn virtual_host(&self, host: &Host, first: &[u8], last: &[u8]) -> Vec<u8> {
        let head = envoy::VirtualHost {
            name: stat_label(host.as_str()),
            domains: vec![host.to_string()],
            include_is_timeout_retry_header: true,
            request_body_buffer_limit: Some(UInt64Value { value: BODY_BUFFER_BYTES }),
            ..Default::default()
        };
        let head = head.encode_to_vec();
        let tree = prefix_tree::matcher(self.0.as_slice().iter().map(|(path, routes)| (path, &**routes)), first, last);
        let mut pieces: Vec<&[u8]> = vec![&head];
        match &tree {
            Some(tree) => pieces.extend(tree.iter().map(Vec::as_slice)),
            None => pieces.extend([first].into_iter().chain(self.0.values().map(|routes| &**routes)).chain([last])),
        }
        let start = opening(&[(&[], VIRTUAL_HOSTS_FIELD)], pieces.iter().map(|piece| piece.len()).sum());
        pieces.insert(0, &start);
        pieces.concat()
    }
}

pub fn route_table<'a>(name: &str, parts: impl Iterator<Item = &'a [u8]> + Clone) -> Vec<u8> {
    let head = RouteConfiguration {
        name: name.to_owned(),
        ignore_port_in_host_matching: true,
        request_headers_to_remove: [scopes::KEY_HEADER, guard::MARK_HEADER].map(String::from).into(),
        ..Default::default()
    };
    let mut table = Vec::with_capacity(head.encoded_len() + parts.clone().map(<[u8]>::len).sum::<usize>());
    table.extend(head.encode_to_vec());
    parts.for_each(|part| table.extend_from_slice(part));
    table
}
