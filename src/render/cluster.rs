//! Clusters and their endpoints.

use std::{
    collections::HashMap,
    net::{IpAddr, SocketAddr},
};

use envoy_types::pb::{
    envoy::{
        config::{
            cluster::v3::{
                Cluster,
                cluster::{ClusterDiscoveryType, DiscoveryType, DnsLookupFamily, EdsClusterConfig},
            },
            core::v3::{Http1ProtocolOptions, Http2ProtocolOptions, SocketAddress, TransportSocket},
            endpoint::v3::{
                ClusterLoadAssignment, Endpoint, LbEndpoint, LocalityLbEndpoints, lb_endpoint::HostIdentifier,
            },
        },
        extensions::{
            filters::network::http_connection_manager::v3::HttpFilter,
            transport_sockets::tls::v3::{
                CommonTlsContext, TlsParameters, UpstreamTlsContext, tls_parameters::TlsProtocol,
            },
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
    config_core::{address, ads, socket_address},
    connections,
    tls::{self, by_sds},
    wire::{any, duration, number},
};
use crate::{
    ir::{self, Connections, Discovery, IpFamily, Transport, UpstreamConnections, UpstreamTls},
    snapshot::Resource,
};

const PROTOCOL_OPTIONS: &str = "envoy.extensions.upstreams.http.v3.HttpProtocolOptions";

pub fn cluster(
    name: &str,
    ir::Cluster { upstream, discovery }: &ir::Cluster,
    family: IpFamily,
    limits: &Connections,
) -> Resource {
    let limits = if upstream.transport == Transport::ToAuthorizer { &Connections::default() } else { limits };
    let (is_http2, tls) = (upstream.is_http2 == Some(true), &upstream.tls);
    let protocol = match is_http2 {
        true => http2(connections::upstream_http2(limits)),
        false => explicit_config(ProtocolConfig::HttpProtocolOptions(Http1ProtocolOptions::default())),
    };
    let common_http_protocol_options = Some(connections::upstream_http(limits, is_http2));
    let cluster = Cluster {
        typed_extension_protocol_options: protocol_options(&HttpProtocolOptions {
            common_http_protocol_options,
            ..protocol
        }),
        connect_timeout: Some(duration(limits.upstream.connect_timeout)),
        per_connection_buffer_limit_bytes: number(limits.buffer_limit_bytes()),
        circuit_breakers: Some(connections::circuit_breakers(&limits.upstream)),
        upstream_connection_options: limits.tcp_keepalive.map(connections::upstream_keepalive),
        transport_socket: tls.as_ref().map(|tls| verifying_tls(tls, is_http2)),
        ..plain(name, discovery, family)
    };
    Resource::of_cluster(cluster.encode_to_vec(), upstream.secrets().map(|it| it.sds_name().into()).collect())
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
            load_assignment: Some(assignment(name, [socket_address(at.ip(), at.port())])),
            ..of_type(DiscoveryType::Static)
        },
        Discovery::Dns(host, port) => {
            let lookup = match family {
                IpFamily::V4 => DnsLookupFamily::V4Only,
                IpFamily::V6 => DnsLookupFamily::V6Only,
                IpFamily::Dual => DnsLookupFamily::V4Preferred,
            };
            Cluster {
                load_assignment: Some(assignment(name, [socket_address(host, port.get())])),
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
    UpstreamTls { server_name, roots, other_names, client }: &UpstreamTls,
    is_http2: bool,
) -> TransportSocket {
    let is_address = server_name.parse::<IpAddr>().is_ok();
    let common = CommonTlsContext {
        // As a client, Envoy would otherwise stop at TLS 1.2.
        tls_params: Some(TlsParameters {
            tls_maximum_protocol_version: TlsProtocol::TlSv13.into(),
            ..Default::default()
        }),
        alpn_protocols: vec![if is_http2 { "h2" } else { "http/1.1" }.to_owned()],
        validation_context_type: Some(tls::verifying(
            roots,
            other_names.iter().chain(other_names.is_empty().then_some(server_name)),
        )),
        tls_certificate_sds_secret_configs: client.iter().map(by_sds).collect(),
        ..Default::default()
    };
    let sni = if is_address { String::new() } else { server_name.clone() };
    let context = UpstreamTlsContext { common_tls_context: Some(common), sni, ..Default::default() };
    tls::transport_socket(any("envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext", &context))
}

pub fn endpoints(cluster: &str, addresses: &[SocketAddr]) -> Vec<u8> {
    assignment(cluster, addresses.iter().map(|at| socket_address(at.ip(), at.port()))).encode_to_vec()
}

fn assignment(cluster: &str, sockets: impl IntoIterator<Item = SocketAddress>) -> ClusterLoadAssignment {
    let endpoint = |socket| {
        let endpoint = Endpoint { address: address(socket), ..Default::default() };
        LbEndpoint { host_identifier: Some(HostIdentifier::Endpoint(endpoint)), ..Default::default() }
    };
    let locality =
        LocalityLbEndpoints { lb_endpoints: sockets.into_iter().map(endpoint).collect(), ..Default::default() };
    ClusterLoadAssignment {
        cluster_name: cluster.to_owned(),
        endpoints: if locality.lb_endpoints.is_empty() { Vec::new() } else { vec![locality] },
        ..Default::default()
    }
}
