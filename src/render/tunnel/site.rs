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
        filter_config::http_filter,
        headers::{self, set_header},
        listener,
        retries::Retries,
        string_match::header,
        wire::{any, duration, flag, number},
    },
    snapshot::{ResourceType, TunnelNode},
};

const TABLE: &str = "tunnel";
const HUB_HEADER: &str = "x-fleetgate-hub";
/// For each worker and each address of the hub. Each of the hub's workers takes one, and needs a spare.
const CONNECTIONS: u32 = 32;

/// Of the listener and of its cluster. Envoy closes the old tunnels only with their listener, and loses requests if
/// that changes in place. While it drains, it must not dial a new hub with what it knows of the old one.
pub(super) fn name(own: &Subject, hub: &Subject, at: &ServerAddress) -> String {
    // Whoever changes what the listener holds must raise this, so that an upgrade replaces the listener.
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
        filters: vec![listener::network_filter("http_connection_manager", "HttpConnectionManager", &passing_on())],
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
    let to_hub =
        Cluster { transport_socket: upstream_tls(node, hub, server_name(own)), ..to_hub(&name, at, fleet.ip_family) };
    let routes = to_exposed_clusters(hub, fleet.connections.upstream.retries);
    vec![
        (ResourceType::Cluster, name.clone(), to_hub.encode_to_vec()),
        (ResourceType::Routes, TABLE.to_owned(), routes.encode_to_vec()),
        (ResourceType::Listener, name, listener.encode_to_vec()),
    ]
}

fn to_hub(name: &str, ServerAddress { host, port }: &ServerAddress, family: IpFamily) -> Cluster {
    // Linux's numbers. Without this, a connection with unacknowledged data outlives a cut link by minutes.
    const IPPROTO_TCP: i64 = 6;
    const TCP_USER_TIMEOUT: i64 = 18;
    let discovery = match host.unbracketed().parse() {
        Ok(ip) => Discovery::Fixed((std::net::IpAddr::to_canonical(&ip), port.get()).into()),
        Err(_) => Discovery::Dns(host.to_string(), *port),
    };
    let keepalive = TcpKeepalive { idle_seconds: 5, interval_seconds: 2, probes: 3 };
    let give_up = SocketOption {
        level: IPPROTO_TCP,
        name: TCP_USER_TIMEOUT,
        value: Some(socket_option::Value::IntValue(10_000)),
        ..Default::default()
    };
    Cluster {
        // The site's own routes must not wait for the hub's name to resolve.
        wait_for_warm_on_init: flag(false),
        upstream_connection_options: Some(connections::upstream_keepalive(keepalive)),
        upstream_bind_config: Some(BindConfig { socket_options: vec![give_up], ..Default::default() }),
        ..cluster::plain(name, &discovery, family)
    }
}

/// The hub has applied every policy and limit, so this changes nothing and adds none.
fn passing_on() -> HttpConnectionManager {
    let many = Some(UInt64Value { value: 1_000_000 });
    let never = Some(duration(Duration::ZERO));
    let router = Router { suppress_envoy_headers: true, ..Default::default() };
    let lacks_cluster = FilterSpecifier::ResponseFlagFilter(ResponseFlagFilter { flags: vec!["NC".to_owned()] });
    let not_yet = ResponseMapper {
        filter: Some(AccessLogFilter { filter_specifier: Some(lacks_cluster) }),
        headers_to_add: vec![set_header(NOT_YET_HEADER, "1")],
        ..Default::default()
    };
    // Listeners that drain follow the table too, so a former hub loses its access at once.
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
            // Of a repeated header, one value could match while another names the cluster. This joins them.
            headers::setting(UPSTREAM_HEADER, &format!("%REQ({UPSTREAM_HEADER})%")),
        ])],
        local_reply_config: Some(LocalReplyConfig { mappers: vec![not_yet], ..Default::default() }),
        ..Default::default()
    }
}

/// An upstream is exposed for exactly as long as it has a cluster, so it comes and goes as safely as any cluster does.
fn to_exposed_clusters(hub: &Subject, retry_count: u32) -> RouteConfiguration {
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
    // Only the site can try another of its endpoints. The hub's route has the timeouts.
    let retries = Retries::by_default(&Method::Any, retry_count);
    let host = VirtualHost {
        name: "tunnel".to_owned(),
        domains: vec!["*".to_owned()],
        routes: retries.iter().map(|it| it.applied_to(route.clone(), Duration::ZERO)).collect(),
        ..Default::default()
    };
    RouteConfiguration { name: TABLE.to_owned(), virtual_hosts: vec![host], ..Default::default() }
}
