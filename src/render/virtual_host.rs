//! Encodes virtual hosts. The encoded paths of a large host are kept, so that an edit encodes only the changed paths.

use std::sync::Arc;

use envoy_types::pb::{envoy::config::route::v3 as envoy, google::protobuf::UInt64Value};
use prost::Message;

use super::{
    pre_route,
    prefix_tree::{self, PathRoutes},
    route,
    route_context::RouteContext,
    route_filters::{HostFilters, RouteFilters},
    telemetry::stat_label,
    validation,
    wire::opening,
};
use crate::ir::{Host, PathMatch, RuleGroup, VirtualHost};

/// This is the number of the field `virtual_hosts` in a route configuration.
const VIRTUAL_HOSTS_FIELD: u32 = 2;
/// Envoy keeps this much of a request's body for a retry or for validation, however small a connection's buffer is.
const BODY_BUFFER_BYTES: u64 = 1 << 20;

/// A virtual host, with the encoded routes of each of its paths.
pub struct EncodedHost {
    host: Arc<VirtualHost>,
    filters: HostFilters,
    paths: Vec<Box<[u8]>>,
}

impl EncodedHost {
    /// Encodes the host's paths, reusing those that are unchanged since `older`. It adds the number of newly encoded
    /// paths to `rendered_paths`.
    pub fn new(
        name: &Host,
        host: &Arc<VirtualHost>,
        older: Option<Self>,
        context: RouteContext,
        rendered_paths: &mut u64,
    ) -> Self {
        let served = host.groups().filter(|it| it.is_served()).flat_map(|it| it.rules.iter());
        let filters = HostFilters::choose(served, context);
        let older = older.filter(|it| it.filters.is_same_as(&filters, context));
        let (older_host, older_paths) = older.map(|it| (it.host, it.paths)).unwrap_or_default();
        let mut older = older_host.paths.iter().zip(older_paths).peekable();
        let encode = |(path, groups): (&PathMatch, &Arc<[RuleGroup]>)| {
            while older.next_if(|((other, _), _)| *other < path).is_some() {}
            if let Some((_, routes)) = older.next_if(|((_, other), _)| Arc::ptr_eq(other, groups) || *other == groups) {
                return routes;
            }
            *rendered_paths += 1;
            route::routes(groups, name, &filters, context).into()
        };
        Self { host: host.clone(), paths: host.paths.iter().map(encode).collect(), filters }
    }

    /// Tells whether the encoded paths are worth their memory. Most hosts have few paths, and are quick to encode
    /// again.
    pub fn is_worth_keeping(&self) -> bool {
        self.paths.len() > 2
    }

    pub fn falls_through(&self) -> bool {
        self.host.falls_through
    }

    /// Encodes the host as a part of a route configuration. With `ends_in_404`, a last route answers every request that is
    /// left.
    pub fn encode(&self, name: &Host, ends_in_404: bool, context: RouteContext) -> Vec<u8> {
        let head = envoy::VirtualHost {
            name: stat_label(name.as_str()),
            domains: vec![name.to_string()],
            include_is_timeout_retry_header: true,
            request_body_buffer_limit: Some(UInt64Value { value: BODY_BUFFER_BYTES }),
            ..Default::default()
        };
        let rules = self.host.groups().filter(|it| it.is_served()).flat_map(|it| it.rules.iter());
        let head =
            [head.encode_to_vec(), self.filters.host_part(), validation::host_part(rules, context.support)].concat();
        let without_filters = self.filters.route_part(RouteFilters::default(), context);
        let first = pre_route::routes(&self.host.pre_routes, &context.settings.public, &without_filters);
        let mut last = route::routes(&self.host.fallbacks, name, &self.filters, context);
        last.extend(if ends_in_404 { route::not_found(&without_filters) } else { Vec::new() });
        let has_rate_limit = |groups: &[RuleGroup]| {
            groups
                .iter()
                .filter(|it| it.is_served())
                .flat_map(|it| it.rules.iter())
                .any(|it| context.support.has_buckets_in(it))
        };
        let served = self.host.paths.iter().zip(&self.paths).filter(|(_, routes)| !routes.is_empty());
        let paths: Vec<_> = served
            .map(|((path, groups), routes)| PathRoutes { path, routes, has_rate_limit: has_rate_limit(groups) })
            .collect();

        // A tree repeats the fallbacks in each of its lists, and each copy of a rate limit would have its own bucket.
        let tree =
            if has_rate_limit(&self.host.fallbacks) { None } else { prefix_tree::matcher(&paths, &first, &last) };
        let mut pieces: Vec<&[u8]> = vec![&head];
        match &tree {
            Some(tree) => pieces.extend(tree.iter().map(Vec::as_slice)),
            None => pieces.extend([&first[..]].into_iter().chain(paths.iter().map(|it| it.routes)).chain([&last[..]])),
        }
        let start = opening(&[(&[], VIRTUAL_HOSTS_FIELD)], pieces.iter().map(|piece| piece.len()).sum());
        pieces.insert(0, &start);
        pieces.concat()
    }
}
