//! Rebuilds a cluster or a scope from its name. An Envoy that reconnects on the state-of-the-world protocol reveals only
//! the names of what it holds, so this is the one place that reads settings out of a name.

use std::{net::SocketAddr, sync::Arc};

use prost::Message;

use super::{
    cluster::{cluster, plain},
    scopes,
};
use crate::{
    common::Name,
    ir::{self, Backend, Connections, Discovery, IpFamily, Port, SecretRef, Transport, Upstream, UpstreamTls},
    snapshot::{Resource, ResourceReviver},
};

#[derive(Debug, Default)]
pub struct Reviver {
    pub ip_family: IpFamily,
    pub connections: Connections,
}

impl ResourceReviver for Reviver {
    fn scope(&self, table: &str) -> Option<Resource> {
        scopes::host_of(table).map(|(port, host)| scopes::scope(port, &host).into())
    }

    fn cluster(&self, name: &str, uses_eds: bool, has_limits: bool) -> Option<Resource> {
        let upstream = upstream_of(name)?;
        let discovery = match &upstream.backend {
            _ if uses_eds => Discovery::Endpoints(Vec::new()),
            Backend::Ip(address, port) => Discovery::Fixed(SocketAddr::new(*address, port.get())),
            Backend::Dns(_, port) | Backend::Service(_, port) => Discovery::Dns(upstream.backend.host_name(), *port),
        };
        // A cluster from a release without connection limits must come back unchanged, so it gets no protocol options
        // unless it has TLS or HTTP/2. An authorizer's cluster never has either.
        if !has_limits && upstream.is_http2.is_none() && upstream.tls.is_none() {
            return Some(plain(name, &discovery, self.ip_family).encode_to_vec().into());
        }
        let limits = if has_limits { self.connections } else { Connections::default() };
        Some(cluster(name, &ir::Cluster::new(upstream, discovery), self.ip_family, &limits))
    }
}

/// Reverses [`Upstream::cluster_name`]. A Service comes back as its DNS name.
fn upstream_of(name: &str) -> Option<Upstream> {
    let mut parts = name.split('+');
    let target = parts.next()?;
    let (host, port) = target.strip_suffix("-dns").unwrap_or(target).rsplit_once('-')?;
    let port = Port::new(port.parse::<i64>().ok()?).ok()?;
    let backend =
        host.parse().map(|ip| Backend::Ip(ip, port)).or_else(|_| host.parse().map(|it| Backend::Dns(it, port)));

    let setting = |start| parts.clone().find_map(|part| part.strip_prefix(start));
    let secret =
        |start| setting(start).and_then(|it| it.split_once('/')).map(|(namespace, name)| Name::new(namespace, name));
    let bundle = setting("roots=").map(|owner| SecretRef::Bundle { owner: owner.into(), value: Default::default() });
    let tls = setting("tls=").map(|name| UpstreamTls {
        server_name: name.to_owned(),
        roots: bundle
            .or(secret("ca=").map(SecretRef::Roots))
            .or(setting("unverified").is_none().then_some(SecretRef::SystemRoots)),
        other_names: setting("names=").into_iter().flat_map(|names| names.split(',')).map(String::from).collect(),
        client: secret("as=").map(SecretRef::ClientCertificate),
        omits_sni: setting("no-sni").is_some(),
        ..UpstreamTls::default()
    });
    let transport =
        Transport::OF_FILTERS.into_iter().find(|it| name.ends_with(it.suffix())).unwrap_or(Transport::Direct);
    Some(Upstream {
        backend: backend.ok()?,
        is_http2: setting("h2").map(|_| true),
        tls: tls.map(Arc::new),
        transport,
        route_settings: None,
    })
}
