//! A site's end of its tunnel: a cluster for the hub, and a listener that dials it instead of binding a port.

use std::time::Duration;

use envoy_types::pb::{
    envoy::{
        config::{
            accesslog::v3::{AccessLogFilter, ResponseFlagFilter, access_log_filter::FilterSpecifier},
            cluster::v3::Cluster,
            core::v3::{
                BindConfig, ConfigSource, Http2ProtocolOptions, HttpProtocolOptions, SocketAddress, SocketOption,
                socket_option,
            },
            listener::v3::{FilterChain, Listener},
            route::v3::{
                HeaderMatcher, Route, RouteAction, RouteConfiguration, RouteMatch, VirtualHost,
                header_matcher::HeaderMatchSpecifier, route::Action, route_action::ClusterSpecifier,
                route_match::PathSpecifier,
            },
        },
        extensions::filters::{
            http::router::v3::Router,
            network::http_connection_manager::v3::{
                HttpConnectionManager, LocalReplyConfig, Rds, ResponseMapper,
                http_connection_manager::{
                    CodecType, ForwardClientCertDetails, RouteSpecifier, ServerHeaderTransformation, UpgradeConfig,
                },
            },
        },
        r#type::matcher::v3::{StringMatcher, string_matcher::MatchPattern},
    },
    google::protobuf::UInt64Value,
};
use prost::Message;
use xxhash_rust::xxh3::xxh3_64;

use super::{
    protocol::{
        MAX_HEADERS, MAX_HEADERS_KIB, NAME_PREFIX, NOT_YET_HEADER, UPSTREAM_HEADER, http2, server_name, tenant,
    },
    tls::{downstream_tls, upstream_tls},
};
use crate::{
    ir::{Discovery, FleetSettings, IpFamily, Method, ServerAddress, Subject, TcpKeepalive, Upstream},
    render::{
        cluster,
        config_core::{address, ads, socket_address},
        connections,
        filter_config::{http_filter, network_filter},
        headers::{self, set_header},
        retries::Retries,
        string_match::header,
        wire::{any, duration, flag, number},
    },
    snapshot::{ResourceType, TunnelNode},
};

const TABLE: &str = "tunnel";
const HUB_HEADER: &str = "x-fleetgate-hub";
/// Each worker opens this many connections to each address of the hub. Each of the hub's workers takes one, and needs a
/// spare.
const CONNECTIONS: u32 = 32;

/// Returns the name of the tunnel's listener and cluster, which changes whenever the tunnel does. Envoy closes old
/// tunnels only with their listener, and loses requests if a listener changes in place. The cluster is renamed too, so
/// that a draining listener does not dial the new hub with the settings for the old one.
pub(super) fn name(own: &Subject, hub: &Subject, at: &ServerAddress) -> String {
    // Raise this with every change to the listener's content, so that an upgrade replaces the listener.
    const REVISION: u32 = 2;
    format!("{NAME_PREFIX}{:016x}", xxh3_64(format!("{} {} {at} {REVISION}", own.uri(), hub.uri()).as_bytes()))
}

pub(super) fn resources(
    own: &Subject,
    hub: &Subject,
    at: &ServerAddress,
    fleet: &FleetSettings,
    node: &TunnelNode,
) -> Vec<(ResourceType, String, Vec<u8>)> {
    let name = name(own, hub, at);
    let dialling = format!("rc://{:016x}-{name}:{}:{}@{name}:{CONNECTIONS}", node.instance, own.fleet, tenant(own));
    let chain = FilterChain {
        filters: vec![network_filter("http_connection_manager", "HttpConnectionManager", &connection_manager())],
        transport_socket: downstream_tls(node, hub),
        ..Default::default()
    };
    let listener = Listener {
        name: name.clone(),
        stat_prefix: name.clone(),
        address: address(SocketAddress {
            resolver_name: "envoy.resolvers.reverse_connection".to_owned(),
            ..socket_address(dialling, 0)
        }),
        filter_chains: vec![chain],
        ..Default::default()
    };
    let hub_cluster = Cluster {
        transport_socket: upstream_tls(node, hub, server_name(own)),
        ..hub_cluster(&name, at, fleet.ip_family)
    };
    let routes = route_table(hub, fleet.connections.upstream.retries);
    vec![
        (ResourceType::Cluster, name.clone(), hub_cluster.encode_to_vec()),
        (ResourceType::Routes, TABLE.to_owned(), routes.encode_to_vec()),
        (ResourceType::Listener, name, listener.encode_to_vec()),
    ]
}

fn hub_cluster(name: &str, ServerAddress { host, port }: &ServerAddress, family: IpFamily) -> Cluster {
    // These numbers are Linux's. Without `TCP_USER_TIMEOUT`, a connection with unacknowledged data outlives a cut link
    // by minutes.
    const IPPROTO_TCP: i64 = 6;
    const TCP_USER_TIMEOUT: i64 = 18;
    let discovery = match host.unbracketed().parse() {
        Ok(ip) => Discovery::Fixed((std::net::IpAddr::to_canonical(&ip), port.get()).into()),
        Err(_) => Discovery::Dns(host.to_string(), *port),
    };
    let keepalive = TcpKeepalive { idle_seconds: 5, interval_seconds: 2, probes: 3 };
    let user_timeout = SocketOption {
        level: IPPROTO_TCP,
        name: TCP_USER_TIMEOUT,
        value: Some(socket_option::Value::IntValue(10_000)),
        ..Default::default()
    };
    Cluster {
        // The site's own routes must not wait for the hub's name to resolve.
        wait_for_warm_on_init: flag(false),
        upstream_connection_options: Some(connections::upstream_keepalive(keepalive)),
        upstream_bind_config: Some(BindConfig { socket_options: vec![user_timeout], ..Default::default() }),
        ..cluster::plain(name, &discovery, family)
    }
}

/// Returns the connection manager for requests from the hub. The hub has already applied every policy and limit, so
/// this one adds none and passes requests on unchanged.
fn connection_manager() -> HttpConnectionManager {
    let many = Some(UInt64Value { value: 1_000_000 });
    let never = Some(duration(Duration::ZERO));
    let router = Router { suppress_envoy_headers: true, ..Default::default() };
    let lacks_cluster = FilterSpecifier::ResponseFlagFilter(ResponseFlagFilter { flags: vec!["NC".to_owned()] });
    let not_yet = ResponseMapper {
        filter: Some(AccessLogFilter { filter_specifier: Some(lacks_cluster) }),
        headers_to_add: vec![set_header(NOT_YET_HEADER, "1")],
        ..Default::default()
    };
    // Draining listeners get updates of the RDS table too, so a former hub loses its access at once.
    let source = ConfigSource { initial_fetch_timeout: never, ..ads() };
    HttpConnectionManager {
        stat_prefix: "tunnel".to_owned(),
        codec_type: CodecType::Http2.into(),
        route_specifier: Some(RouteSpecifier::Rds(Rds {
            config_source: Some(source),
            route_config_name: TABLE.to_owned(),
        })),
        http_filters: vec![http_filter(
            "envoy.filters.http.router",
            any("envoy.extensions.filters.http.router.v3.Router", &router),
        )],
        // Every client that hangs up resets a stream of this one connection.
        http2_protocol_options: Some(Http2ProtocolOptions {
            stream_reset_burst: many,
            stream_reset_rate: many,
            ..http2(10, 10)
        }),
        common_http_protocol_options: Some(HttpProtocolOptions {
            idle_timeout: never,
            max_headers_count: number(MAX_HEADERS),
            ..Default::default()
        }),
        max_request_headers_kb: number(MAX_HEADERS_KIB),
        stream_idle_timeout: never,
        upgrade_configs: vec![UpgradeConfig { upgrade_type: "websocket".to_owned(), ..Default::default() }],
        use_remote_address: flag(false),
        generate_request_id: flag(false),
        preserve_external_request_id: true,
        forward_client_cert_details: ForwardClientCertDetails::AlwaysForwardOnly.into(),
        server_header_transformation: ServerHeaderTransformation::PassThrough.into(),
        early_header_mutation_extensions: vec![headers::before_routing([
            headers::setting(HUB_HEADER, "%DOWNSTREAM_PEER_URI_SAN%"),
            // If the header were repeated, one value could match the route while another named the cluster. This joins
            // the values into one.
            headers::setting(UPSTREAM_HEADER, &format!("%REQ({UPSTREAM_HEADER})%")),
        ])],
        local_reply_config: Some(LocalReplyConfig { mappers: vec![not_yet], ..Default::default() }),
        ..Default::default()
    }
}

/// Returns the route table that forwards the hub's requests to the cluster that they name. An upstream is exposed for
/// exactly as long as it has a cluster, so it is added and removed as safely as any other cluster.
fn route_table(hub: &Subject, retry_count: u32) -> RouteConfiguration {
    let exposed = StringMatcher {
        match_pattern: Some(MatchPattern::Suffix(Upstream::EXPOSED_SUFFIX.to_owned())),
        ..Default::default()
    };
    let named = HeaderMatcher {
        name: UPSTREAM_HEADER.to_owned(),
        header_match_specifier: Some(HeaderMatchSpecifier::StringMatch(exposed)),
        ..Default::default()
    };
    let action = RouteAction {
        cluster_specifier: Some(ClusterSpecifier::ClusterHeader(UPSTREAM_HEADER.to_owned())),
        timeout: Some(duration(Duration::ZERO)),
        ..Default::default()
    };
    let route = Route {
        r#match: Some(RouteMatch {
            path_specifier: Some(PathSpecifier::Prefix("/".to_owned())),
            headers: vec![named, header(HUB_HEADER, Some(&hub.uri()))],
            ..Default::default()
        }),
        action: Some(Action::Route(action)),
        request_headers_to_remove: vec![UPSTREAM_HEADER.to_owned(), HUB_HEADER.to_owned()],
        // An upstream must not be able to make the hub send a request again.
        response_headers_to_remove: vec![NOT_YET_HEADER.to_owned()],
        ..Default::default()
    };
    // The site retries, because only it can choose another endpoint. The hub's route has the timeouts.
    let retries = Retries::by_default(&Method::Any, retry_count);
    let host = VirtualHost {
        name: "tunnel".to_owned(),
        domains: vec!["*".to_owned()],
        routes: retries.iter().map(|it| it.applied_to(route.clone(), Duration::ZERO)).collect(),
        ..Default::default()
    };
    RouteConfiguration { name: TABLE.to_owned(), virtual_hosts: vec![host], ..Default::default() }
}
