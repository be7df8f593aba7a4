//! Compiles upstreams, whether they are written as `upstream` blocks or as URLs.

use std::{net::IpAddr, sync::Arc};

use super::rewrite::rewrite;
use crate::{
    api::{
        FieldPath, Findings, ObjectRef,
        route::{self as written, Protocol, ServiceUpstream},
    },
    common::{
        FleetId, Name,
        text::{quoted, split_port},
    },
    compile::fields::{all, is_plain_text, label, optional, reference},
    ir::{Backend, DnsName, Endpoint, Port, SecretRef, Transport, Upstream, UpstreamTls, WeightedCluster},
};

const MAX_WEIGHT: u8 = 100;

pub fn lone_cluster<S: Clone + Into<ServiceUpstream>>(
    written: &written::Upstream<S>,
    at: &FieldPath,
    findings: &mut Findings,
) -> Option<WeightedCluster> {
    let (cluster, weight, at) = cluster(written, at, findings)?;
    if weight.is_some_and(|it| it > 0) {
        findings.warn(at, "a single upstream gets every request, so its weight has no effect");
    }
    Some(cluster)
}

pub fn weighted_clusters<S: Clone + Into<ServiceUpstream>>(
    written: &[written::Upstream<S>],
    at: &FieldPath,
    findings: &mut Findings,
) -> Option<Vec<WeightedCluster>> {
    if !(1..=MAX_WEIGHT.into()).contains(&written.len()) {
        return findings
            .invalid(at.clone(), format!("the list is empty or too long; list 1 to {MAX_WEIGHT} upstreams"));
    }
    let mut clusters = all(written.iter().enumerate().map(|(index, written)| {
        let (cluster, weight, at) = cluster(written, &at.index(index), findings)?;
        match weight.filter(|it| *it <= MAX_WEIGHT.into()) {
            Some(weight) => Some(WeightedCluster { weight, ..cluster }),
            None => findings.invalid(at, format!("each upstream of a split needs a weight; use 0 to {MAX_WEIGHT}")),
        }
    }))?;
    clusters.retain(|it| it.weight > 0);
    if clusters.is_empty() {
        return findings.invalid(at.clone(), "every weight is 0, so no upstream could get a request; raise one");
    }
    Some(clusters)
}

/// Compiles the `upstream` or the `upstreams` of the mapping at `at`, and tells whether they are a split.
pub fn clusters(
    lone: Option<&written::Upstream>,
    split: Option<&Vec<written::Upstream>>,
    at: &FieldPath,
    findings: &mut Findings,
) -> Option<(Vec<WeightedCluster>, bool)> {
    match (lone, split) {
        (Some(lone), None) => Some((vec![lone_cluster(lone, &at.key("upstream"), findings)?], false)),
        (None, Some(split)) => Some((weighted_clusters(split, &at.key("upstreams"), findings)?, true)),
        (Some(_), Some(_)) => {
            findings.invalid(at.key("upstreams"), "`upstream` and `upstreams` exclude each other; keep one")
        }
        (None, None) if findings.affect(at.key("upstream")) || findings.affect(at.key("upstreams")) => None,
        (None, None) => findings.invalid(at.key("upstream"), "this field is required; add it"),
    }
}

/// Returns the cluster, its weight and the field path of the weight.
fn cluster<S: Clone + Into<ServiceUpstream>>(
    written: &written::Upstream<S>,
    at: &FieldPath,
    findings: &mut Findings,
) -> Option<(WeightedCluster, Option<u32>, FieldPath)> {
    let rewrite = rewrite(written.rewrite.as_ref(), &at.key("rewrite"), findings);
    let site = optional(written.via.as_ref(), |site| reference(site, "EnvoyFleet", &at.key("via"), findings));
    let (backend, weight, place) = match (written.service.clone().map(Into::into), &written.host) {
        (Some(service), None) => (service_backend(&service, &at.key("service"), findings), service.weight, "service"),
        (None, Some(host)) => (host_backend(&host.hostname, host.port, &at.key("host"), findings), host.weight, "host"),
        (Some(_), Some(_)) => return findings.invalid(at.clone(), "`service` and `host` exclude each other; keep one"),
        (None, None) => return findings.invalid(at.clone(), "this upstream has no target; add `service` or `host`"),
    };
    let mut upstream = Upstream { is_http2: written.protocol.map(|it| it != Protocol::Http1), ..backend?.into() };
    if let Some(tls) = &written.tls {
        upstream = with_tls(upstream, tls.server_name.as_deref(), tls.ca_secret.as_ref(), &at.key("tls"), findings)?;
    }
    upstream.transport = site?.map_or(Transport::Direct, |site| Transport::Via(FleetId(site).into()));
    let cluster = WeightedCluster { rewrite: rewrite?.map(Arc::new), ..upstream.into() };
    Some((cluster, weight, at.key(place).key("weight")))
}

fn service_backend(service: &ServiceUpstream, at: &FieldPath, findings: &mut Findings) -> Option<Backend> {
    let port = findings.check(at.key("port"), Port::new(service.port));
    let name = label(&service.name, at.key("name"), findings);
    let namespace = label(&service.namespace, at.key("namespace"), findings);
    Some(Backend::Service(Name::new(namespace?, name?), port?))
}

/// Compiles a backend that is a DNS name or an IP address. `at` is the mapping that holds `hostname` and `port`.
pub fn host_backend(hostname: &str, port: i64, at: &FieldPath, findings: &mut Findings) -> Option<Backend> {
    let port = findings.check(at.key("port"), Port::new(port));
    match ip_address(hostname) {
        Some(address) => Some(Backend::Ip(address, port?)),
        None => Some(Backend::Dns(findings.check(at.key("hostname"), hostname.parse())?, port?)),
    }
}

fn ip_address(text: &str) -> Option<IpAddr> {
    text.trim_start_matches('[').trim_end_matches(']').parse().ok().map(|address: IpAddr| address.to_canonical())
}

/// Adds TLS to an upstream. `at` is the mapping that holds `server_name` and `ca_secret`.
fn with_tls(
    upstream: Upstream,
    server_name: Option<&str>,
    ca_secret: Option<&ObjectRef>,
    at: &FieldPath,
    findings: &mut Findings,
) -> Option<Upstream> {
    let secret = optional(ca_secret, |secret| reference(secret, "Secret", &at.key("ca_secret"), findings));
    let server_name = match server_name.map(|name| (name, ip_address(name))) {
        None => upstream.backend.host_name(),
        Some((_, Some(address))) => address.to_string(),
        Some((name, None)) => findings.check(at.key("server_name"), name.parse::<DnsName>())?.to_string(),
    };
    let roots = secret?.map_or(SecretRef::SystemRoots, SecretRef::Roots);
    let tls = UpstreamTls::new(server_name.trim_end_matches('.').to_owned(), roots);
    let upstream = Upstream { tls: Some(Arc::new(tls)), ..upstream };
    // The cluster name is measured as a tunnel's site has it, and with the `+h2` suffix.
    if upstream.at_site().cluster_name().len() + 3 > Upstream::MAX_CLUSTER_NAME_LEN {
        return findings
            .invalid(at.clone(), "the host, the server name and the Secret are too long together; shorten one");
    }
    Some(upstream)
}

/// Checks that `text` is a URL that Envoy accepts. Returns the backend that it names, and whether it uses TLS.
pub fn url(text: &str, at: FieldPath, findings: &mut Findings) -> Option<(Backend, bool)> {
    if text.is_empty() {
        return findings.invalid(at, "this field is required; add it");
    }
    if text.split('/').nth(2).is_some_and(|authority| authority.contains('@')) {
        return findings.invalid(at, "this URL holds a user name or a password; remove them");
    }
    let read = || {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~:/?[]@!$&'()*+,;=%".contains(&byte);
        let (scheme, rest) = text.split_once("://").filter(|_| is_plain_text(text) && text.bytes().all(is_allowed))?;
        let (is_tls, default_port) = match scheme {
            "https" => (true, 443),
            "http" => (false, 80),
            _ => return None,
        };
        let authority = rest.split(['/', '?']).next()?;
        let (host, port) = split_port(authority);
        let port = match port.strip_prefix(':') {
            Some(port) if port.bytes().all(|byte| byte.is_ascii_digit()) => port.parse().ok()?,
            Some(_) => return None,
            None => default_port,
        };
        let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
        let is_valid_host =
            bracketed.map_or(!host.contains([':', '[', ']', '_']), |it| it.parse::<std::net::Ipv6Addr>().is_ok());
        Some((host_backend(host, port, &at, &mut Findings::default()).filter(|_| is_valid_host)?, is_tls))
    };
    read().or_else(|| {
        findings
            .invalid(at.clone(), format!("{} is not a URL; write one such as `https://id.example/keys`", quoted(text)))
    })
}

/// Compiles the URL in `field` of the mapping at `at`, which also holds `ca_secret`.
pub fn endpoint(
    text: &str,
    field: &str,
    ca_secret: Option<&ObjectRef>,
    at: &FieldPath,
    findings: &mut Findings,
) -> Option<Endpoint> {
    let upstream = match url(text, at.key(field), findings)? {
        (backend, true) => with_tls(backend.into(), None, ca_secret, at, findings)?,
        (backend, false) if ca_secret.is_none() => backend.into(),
        (_, false) => {
            return findings.invalid(
                at.key("ca_secret"),
                format!("`{field}` is plain HTTP; use `https://`, or remove this field"),
            );
        }
    };
    Some(Endpoint { url: text.to_owned(), upstream })
}

pub fn with_transport(endpoint: Endpoint, transport: Transport) -> Endpoint {
    Endpoint { upstream: Upstream { transport, ..endpoint.upstream }, ..endpoint }
}
