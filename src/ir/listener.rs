//! A listener is one port of an Envoy, with its filter chains. No HTTP route contributes to it, so no edit of such a
//! route drains a connection.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    action::WeightedCluster, backend::Port, guard::Guard, host::Host, settings::ListenAddress, source::Source,
    tls::DownstreamTls,
};

/// On a port that also takes TLS, this is the name of the filter chain for plain connections.
pub const PLAIN_CHAIN: &str = "plain";
/// Every TLS port of a Gateway has this filter chain, for the connections that nothing serves.
pub const CLOSING_CHAIN: &str = "closed";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listener {
    pub bind: ListenAddress,
    /// This is the key of the listener's route table in [`super::Fleet::route_tables`].
    pub gateway_port: Option<Port>,
    pub filter_chains: Vec<FilterChain>,
    /// This maps each SNI name to the index of its filter chain. `*` stands for every other name, and for a client that
    /// sends none. Without the map, the listener does not inspect TLS, and has a single chain.
    pub server_names: Option<BTreeMap<Host, usize>>,
}

impl Listener {
    pub fn takes_plain_connections(&self) -> bool {
        self.filter_chains.iter().any(|chain| chain.filter == NetworkFilter::Http { mark: None })
    }

    pub fn chains_by_server_name(&self) -> impl Iterator<Item = (&Host, &FilterChain)> {
        self.server_names.iter().flatten().map(|(name, index)| (name, &self.filter_chains[*index]))
    }
}

/// Envoy drains the connections of a chain only when that chain changes, whichever server names lead to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FilterChain {
    pub name: String,
    pub tls: Option<DownstreamTls>,
    pub filter: NetworkFilter,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NetworkFilter {
    /// The mark tells the pre-routes on which TLS filter chain a request arrived. A plaintext chain has no mark, which
    /// saves adding a header to each request.
    Http {
        mark: Option<String>,
    },
    TcpProxy(Layer4Route),
    /// Envoy closes the connection.
    None,
}

/// A Gateway's TCP or UDP listener, which gives all its traffic to one route.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layer4Listener {
    pub bind: ListenAddress,
    pub gateway_port: Port,
    pub is_udp: bool,
    pub route: Option<Layer4Route>,
}

impl Layer4Listener {
    /// Returns the protocol as the scheme of a URL.
    pub fn scheme(&self) -> &'static str {
        if self.is_udp { "udp" } else { "tcp" }
    }
}

/// A layer 4 route forwards whole connections, or datagrams. It drops them if none of its clusters can be used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layer4Route {
    pub source: Arc<Source>,
    pub clusters: Arc<[WeightedCluster]>,
    /// Each guard is an IP filter.
    pub guards: Arc<[Guard]>,
}

impl Layer4Route {
    pub fn has_usable_cluster(&self) -> bool {
        self.clusters.iter().any(|it| it.upstream.is_some())
    }
}
