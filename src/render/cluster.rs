//! Clusters and their endpoints.

use std::{
    collections::{BTreeMap, HashMap},
    net::IpAddr,
};

use envoy_types::pb::{
    envoy::{
        config::{
            cluster::v3::{
                Cluster,
                cluster::{ClusterDiscoveryType, DiscoveryType, DnsLookupFamily, EdsClusterConfig},
            },
            core::v3::{Address, Http1ProtocolOptions, Http2ProtocolOptions, Locality, SocketAddress, TransportSocket},
            endpoint::v3::{
                ClusterLoadAssignment, Endpoint, LbEndpoint, LocalityLbEndpoints, lb_endpoint::HostIdentifier,
            },
        },
        extensions::{
            filters::{http::lua::v3::Lua, network::http_connection_manager::v3::HttpFilter},
            transport_sockets::tls::v3::{CommonTlsContext, UpstreamTlsContext},
            upstreams::http::v3::{
                HttpProtocolOptions,
                http_protocol_options::{
                    ExplicitHttpConfig, UpstreamProtocolOptions, explicit_http_config::ProtocolConfig,
                },
            },
        },
    },
    google::protobuf::Any,
};
use prost::Message;

use super::{
    backend_settings,
    config_core::{address, ads, inline, socket_address},
    connections,
    filter_config::http_filter,
    names::LUA_TYPE,
    tls::{self, by_sds},
    wire::{any, duration, flag, number},
};
use crate::{
    ir::{
        self, Connections, Discovery, IpFamily, TlsSettings, TlsVersion, Transport, UpstreamConnections, UpstreamTls,
    },
    snapshot::Resource,
};

const PROTOCOL_OPTIONS: &str = "envoy.extensions.upstreams.http.v3.HttpProtocolOptions";

pub fn cluster(
    name: &str,
    given @ ir::Cluster { upstream, discovery, .. }: &ir::Cluster,
    family: IpFamily,
    limits: &Connections,
) -> Resource {
    let limits = if Transport::OF_FILTERS.contains(&upstream.transport) { &Connections::default() } else { limits };
    let (is_http2, tls) = (upstream.is_http2 == Some(true), &upstream.tls);
    let protocol = match is_http2 {
        true => http2(connections::upstream_http2(limits)),
        false => explicit_config(ProtocolConfig::HttpProtocolOptions(Http1ProtocolOptions::default())),
    };
    let mut http = connections::upstream_http(limits, is_http2);
    let mut cluster = Cluster {
        connect_timeout: Some(duration(limits.upstream.connect_timeout)),
        per_connection_buffer_limit_bytes: number(limits.buffer_limit_bytes()),
        circuit_breakers: Some(connections::circuit_breakers(&limits.upstream)),
        upstream_connection_options: limits.tcp_keepalive.map(connections::upstream_keepalive),
        transport_socket: tls.as_ref().map(|tls| verifying_tls(tls, is_http2)),
        ..plain(name, discovery, family)
    };
    given.settings().for_each(|it| backend_settings::apply(it, upstream, &mut cluster, &mut http));
    let http_filters = upstream_filters(name, &upstream.transport);
    cluster.typed_extension_protocol_options =
        protocol_options(&HttpProtocolOptions { common_http_protocol_options: Some(http), http_filters, ..protocol });
    Resource::of_cluster(cluster.encode_to_vec(), upstream.secrets().map(|it| it.sds_name().into()).collect())
}

/// Returns the script through which a filter's calls pass, if its transport has one.
fn upstream_filters(cluster: &str, transport: &Transport) -> Vec<HttpFilter> {
    let code = match transport {
        // A cluster's name has no `]`.
        Transport::ToKeyServer => format!("local CLUSTER = [[{cluster}]]\n{}", include_str!("key_cache.lua")),
        Transport::ToForwardAuth => [include_str!("target.lua"), include_str!("forward_auth.lua")].concat(),
        Transport::ToMirror => [include_str!("target.lua"), include_str!("mirror.lua")].concat(),
        _ => return Vec::new(),
    };
    let script = Lua { default_source_code: Some(inline(&code)), clear_route_cache: flag(false), ..Default::default() };
    vec![
        http_filter("script", any(LUA_TYPE, &script)),
        http_filter("codec", any("envoy.extensions.filters.http.upstream_codec.v3.UpstreamCodec", &())),
    ]
}

pub(super) fn plain(name: &str, discovery: &Discovery, family: IpFamily) -> Cluster {
    let of_type = |kind: DiscoveryType| Cluster {
        name: name.to_owned(),
        cluster_discovery_type: Some(ClusterDiscoveryType::Type(kind.into())),
        connect_timeout: Some(duration(UpstreamConnections::default().connect_timeout)),
        ..Default::default()
    };
    match discovery {
        Discovery::Fixed(at) => Cluster {
            load_assignment: Some(assignment(name, socket_address(at.ip(), at.port()))),
            ..of_type(DiscoveryType::Static)
        },
        Discovery::Dns(host, port) => {
            let lookup = match family {
                IpFamily::V4 => DnsLookupFamily::V4Only,
                IpFamily::V6 => DnsLookupFamily::V6Only,
                IpFamily::Dual => DnsLookupFamily::V4Preferred,
            };
            Cluster {
                load_assignment: Some(assignment(name, socket_address(host, port.get()))),
                dns_lookup_family: lookup.into(),
                ..of_type(DiscoveryType::StrictDns)
            }
        }
        Discovery::Endpoints(_) => Cluster {
            eds_cluster_config: Some(EdsClusterConfig { eds_config: Some(ads()), ..Default::default() }),
            ..of_type(DiscoveryType::Eds)
        },
    }
}

pub fn without_hosts(name: String, http_filters: Vec<HttpFilter>) -> Vec<u8> {
    let options = HttpProtocolOptions { http_filters, ..http2(Http2ProtocolOptions::default()) };
    Cluster { name, typed_extension_protocol_options: protocol_options(&options), ..Default::default() }.encode_to_vec()
}

pub(super) fn protocol_options(options: &HttpProtocolOptions) -> HashMap<String, Any> {
    [(PROTOCOL_OPTIONS.to_owned(), any(PROTOCOL_OPTIONS, options))].into()
}

pub(super) fn http2(options: Http2ProtocolOptions) -> HttpProtocolOptions {
    explicit_config(ProtocolConfig::Http2ProtocolOptions(options))
}

fn explicit_config(protocol: ProtocolConfig) -> HttpProtocolOptions {
    let explicit = ExplicitHttpConfig { protocol_config: Some(protocol) };
    HttpProtocolOptions {
        upstream_protocol_options: Some(UpstreamProtocolOptions::ExplicitHttpConfig(explicit)),
        ..Default::default()
    }
}

fn verifying_tls(
    UpstreamTls { server_name, roots, other_names, client, omits_sni, settings, max_depth }: &UpstreamTls,
    is_http2: bool,
) -> TransportSocket {
    let is_address = server_name.parse::<IpAddr>().is_ok();
    let common = CommonTlsContext {
        // As a client, Envoy would otherwise stop at TLS 1.2.
        tls_params: Some(tls::parameters(&TlsSettings {
            max_version: settings.max_version.or(Some(TlsVersion::V1_3)),
            ..settings.clone()
        })),
        alpn_protocols: vec![if is_http2 { "h2" } else { "http/1.1" }.to_owned()],
        validation_context_type: roots.as_ref().map(|roots| {
            tls::within_depth(
                tls::verifying(roots, other_names.iter().chain(other_names.is_empty().then_some(server_name))),
                *max_depth,
            )
        }),
        tls_certificate_sds_secret_configs: client.iter().map(by_sds).collect(),
        ..Default::default()
    };
    let sni = if is_address || *omits_sni { String::new() } else { server_name.clone() };
    let context = UpstreamTlsContext { common_tls_context: Some(common), sni, ..Default::default() };
    tls::transport_socket(any("envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext", &context))
}

/// Encodes the endpoints of a cluster that gets them by EDS. Those outside `own_zone` have a lower priority if the
/// cluster prefers that zone, so Envoy turns to them only as the others become unhealthy.
pub fn endpoints(name: &str, cluster: &ir::Cluster, own_zone: Option<&str>) -> Option<Vec<u8>> {
    let Discovery::Endpoints(addresses) = &cluster.discovery else { return None };
    let mut by_zone = BTreeMap::<_, Vec<_>>::new();
    for at in addresses {
        let zone = cluster.zones.get(&at.ip()).map(|it| &**it);
        by_zone.entry(zone).or_default().push(endpoint(address(socket_address(at.ip(), at.port()))));
    }
    let own_zone = own_zone.filter(|_| by_zone.contains_key(&own_zone));
    let locality = |(zone, lb_endpoints): (Option<&str>, _)| LocalityLbEndpoints {
        locality: zone.map(|it| Locality { zone: it.to_owned(), ..Default::default() }),
        priority: (own_zone.is_some() && zone != own_zone).into(),
        lb_endpoints,
        ..Default::default()
    };
    let endpoints = by_zone.into_iter().map(locality).collect();
    Some(ClusterLoadAssignment { cluster_name: name.to_owned(), endpoints, ..Default::default() }.encode_to_vec())
}

pub fn endpoint(address: Option<Address>) -> LbEndpoint {
    let endpoint = Endpoint { address, ..Default::default() };
    LbEndpoint { host_identifier: Some(HostIdentifier::Endpoint(endpoint)), ..Default::default() }
}

fn assignment(cluster: &str, socket: SocketAddress) -> ClusterLoadAssignment {
    let locality = LocalityLbEndpoints { lb_endpoints: vec![endpoint(address(socket))], ..Default::default() };
    ClusterLoadAssignment { cluster_name: cluster.to_owned(), endpoints: vec![locality], ..Default::default() }
}
