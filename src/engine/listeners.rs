//! Builds the listeners of a fleet that is not a Gateway. Each of its ports accepts both plaintext and TLS.

use std::collections::{BTreeMap, BTreeSet};

use super::{pre_routes::tls_mark, termination::TlsTermination};
use crate::ir::{CLOSING_CHAIN, DownstreamTls, FilterChain, ListenAddress, Listener, NetworkFilter, PLAIN_CHAIN};

pub fn listeners(termination: &TlsTermination, addresses: &[ListenAddress]) -> Vec<Listener> {
    // Server names with equal settings share a filter chain.
    let distinct: Vec<_> = termination.by_server_name.values().collect::<BTreeSet<_>>().into_iter().collect();
    let plain = FilterChain { name: PLAIN_CHAIN.to_owned(), tls: None, filter: NetworkFilter::Http { mark: None } };
    let mut filter_chains: Vec<_> = [plain].into_iter().chain(distinct.iter().map(|tls| tls_chain(tls))).collect();
    let index_of = |tls: &DownstreamTls| 1 + distinct.partition_point(|other| *other < tls);
    let mut server_names: BTreeMap<_, _> =
        termination.by_server_name.iter().map(|(name, tls)| (name.clone(), index_of(tls))).collect();
    for (name, route) in &termination.passthroughs {
        server_names.insert(name.clone(), filter_chains.len());
        filter_chains.push(FilterChain {
            name: format!("passthrough {name}"),
            tls: None,
            filter: NetworkFilter::TcpProxy(route.clone()),
        });
    }
    let closing = FilterChain { name: CLOSING_CHAIN.to_owned(), tls: None, filter: NetworkFilter::None };
    filter_chains.extend((!termination.passthroughs.is_empty()).then_some(closing));
    // The listener inspects TLS even before it has a certificate, because adding the TLS inspector later would drain
    // every connection.
    let server_names = Some(server_names);
    let listener = |bind: &ListenAddress| Listener {
        bind: *bind,
        gateway_port: None,
        filter_chains: filter_chains.clone(),
        server_names: server_names.clone(),
    };
    addresses.iter().map(listener).collect()
}

fn tls_chain(tls: &DownstreamTls) -> FilterChain {
    let mark = tls_mark(tls.client_validation.as_deref());
    let certificates: String = tls.certificates.iter().map(|secret| format!("{secret} ")).collect();
    FilterChain { name: certificates + &mark, tls: Some(tls.clone()), filter: NetworkFilter::Http { mark: Some(mark) } }
}
