//! The bootstrap configuration that an Envoy starts from.

use std::net::{IpAddr, SocketAddr};

use serde_json::{Value, json};

use super::{
    identity::{IdentityFiles, Method, extension},
    names::{VALIDATOR_CLUSTER, XDS_CLUSTER},
    overload,
    string_match::REGEX_SIZE_LIMIT,
    telemetry, tunnel,
};
use crate::{
    common::{FleetId, TunnelRole},
    ir::{FleetSettings, IpFamily, ListenAddress, Overload, Port, ServerAddress},
    snapshot::{ClusterStat, FEW_STATS_KEY, GUARDS_KEY, KEEPALIVE_KEY, SCHEMAS_KEY},
};

/// Each request that is being validated has a gRPC stream, and by default Envoy refuses more than 1,024 per cluster.
const MAX_STREAMS: u32 = 100_000;

/// Envoy keeps only a few stats. Stats for every cluster or host would make each flush, and so the worst latency, grow
/// with the size of the fleet.
const KEPT_STAT_PREFIXES: [&str; 18] = [
    "server.",
    "control_plane.",
    "cluster_manager.",
    "listener_manager.",
    "listener.",
    "runtime.",
    "overload.",
    "http1.",
    "http2.",
    "tcp.tls.",
    "cluster.xds_cluster.",
    "http.http.downstream_",
    "http.http.rds.local_route.",
    "http.http.scoped_rds.",
    // Only a fleet with `routeStats` has virtual host stats.
    "vhost.",
    // Only hubs and sites have the following stats.
    "http.tunnel.",
    "tunnel.clusters.",
    "reverse_tunnel.handshake.",
];
const KEPT_STAT_SUFFIXES: [&str; 3] = [".update_rejected", ".jwks_fetch_success", ".jwks_fetch_failed"];
/// These counters show that a backend hit a limit. Envoy creates them only for a cluster that has had a request.
const KEPT_CLUSTER_STATS: [&str; 13] = [
    "upstream_rq_pending_overflow",
    "upstream_cx_overflow",
    "upstream_flow_control_paused_reading_total",
    "upstream_cx_connect_timeout",
    "upstream_cx_idle_timeout",
    "upstream_cx_protocol_error",
    "upstream_rq_timeout",
    "upstream_rq_per_try_timeout",
    "upstream_rq_max_duration_reached",
    "upstream_rq_retry",
    "upstream_rq_retry_limit_exceeded",
    "upstream_rq_retry_overflow",
    "retry_or_shadow_abandoned",
];

pub struct Bootstrap {
    pub fleet: FleetId,
    pub server: ServerAddress,
    /// Without an identity, Envoy connects to fleetgate in plaintext.
    pub identity: Option<IdentityFiles>,
    pub ip_family: IpFamily,
    pub admin: Admin,
    /// Envoy answers `/ready` on this port of every address, once it has its configuration.
    pub probe_port: Option<Port>,
    /// Envoy serves its metrics at this address, and nothing else of its admin interface.
    pub metrics: Option<SocketAddr>,
    /// A hub or a site has its role here, and the directory of the identity that its tunnels use.
    pub tunnel: Option<(TunnelRole, String)>,
    /// A sidecar that validates requests and checks credentials listens on this Unix socket. Without one, fleetgate does
    /// both.
    pub validator_socket: Option<String>,
    pub overload: Overload,
    /// Envoy sends its stats to fleetgate, which reads the health of endpoints from them.
    pub reports_stats: bool,
}

pub enum Admin {
    Off,
    OnLoopback(u16),
    /// The admin interface listens on a Unix socket, which no route can reach, whatever a DNS name resolves to.
    OnSocket(String),
}

impl Bootstrap {
    /// Returns a bootstrap that connects in plaintext and has no optional feature.
    pub fn new(fleet: FleetId, server: ServerAddress, admin: Admin) -> Self {
        Self {
            fleet,
            server,
            admin,
            identity: None,
            ip_family: IpFamily::default(),
            probe_port: None,
            metrics: None,
            tunnel: None,
            validator_socket: None,
            overload: Overload::default(),
            reports_stats: true,
        }
    }

    /// Applies the fleet's settings. Set `identity` first, because a tunnel needs it.
    pub fn with_settings(self, settings: &FleetSettings) -> Self {
        let metrics =
            settings.telemetry.metrics_port.map(|port| ListenAddress::on_every_address(port, settings.ip_family));
        let with_mtls = self.identity.as_ref().filter(|identity| identity.method == Method::Mtls);
        let tunnel =
            settings.tunnel.as_ref().zip(with_mtls).map(|(it, identity)| (it.role(), identity.directory.clone()));
        Self {
            tunnel,
            overload: settings.connections.overload,
            reports_stats: !settings.telemetry.withholds_reports,
            ip_family: settings.ip_family,
            metrics: metrics.map(|it| it.address),
            ..self
        }
    }

    pub fn to_json(&self) -> Value {
        // The fetch has no timeout, because an Envoy that started without its configuration would report itself ready.
        let source = json!({"ads": {}, "resource_api_version": "V3", "initial_fetch_timeout": "0s"});
        let prefixes = KEPT_STAT_PREFIXES.map(|prefix| json!({"prefix": prefix}));
        let suffixes = KEPT_STAT_SUFFIXES.map(|suffix| json!({"suffix": suffix}));
        let cluster_stats = [&KEPT_CLUSTER_STATS[..], &ClusterStat::ALL.map(ClusterStat::name)].concat();
        let of_clusters: Vec<_> = cluster_stats.iter().map(|name| json!({"suffix": format!(".{name}")})).collect();
        // Envoy's own tag ends at the first dot of a cluster's name, and would leave the rest in the metric's name.
        let backend = format!(r"^cluster\.((.+)\.)(?:update_rejected|{})$", cluster_stats.join("|"));
        let extension_name = r"^extension_config_discovery\.\w+\.((.+)\.)update_rejected$";
        let validator = match &self.validator_socket {
            Some(path) => grpc_cluster(VALIDATOR_CLUSTER, json!({"pipe": {"path": path}})),
            None => self.server_cluster(VALIDATOR_CLUSTER),
        };
        let admin = self.admin_address();
        let to_admin = admin.iter().filter(|_| self.metrics.is_some()).map(telemetry::admin_cluster);
        let clusters: Vec<_> = [self.server_cluster(XDS_CLUSTER), validator].into_iter().chain(to_admin).collect();
        let metadata = json!({KEEPALIVE_KEY: true, FEW_STATS_KEY: true, GUARDS_KEY: true, SCHEMAS_KEY: true});
        let mut bootstrap = json!({
            "node": {"cluster": self.fleet.to_string(), "id": self.fleet.to_string(), "metadata": metadata},
            "dynamic_resources": {
                "ads_config": {
                    "api_type": "DELTA_GRPC",
                    "transport_api_version": "V3",
                    "set_node_on_first_message_only": true,
                    "grpc_services": [{"envoy_grpc": {
                        "cluster_name": XDS_CLUSTER,
                        // By default Envoy may wait 30 s to reconnect after an outage.
                        "retry_policy": {"retry_back_off": {"base_interval": "0.200s", "max_interval": "3s"}},
                    }}],
                },
                "cds_config": source,
                "lds_config": source,
            },
            "static_resources": {"clusters": clusters},
            "cluster_manager": {"enable_deferred_cluster_creation": true},
            "deferred_stat_options": {"enable_deferred_creation_stats": true},
            "stats_config": {
                "stats_matcher": {"inclusion_list": {"patterns": ([&prefixes[..], &suffixes, &of_clusters].concat())}},
                "stats_tags": [{"tag_name": "backend", "regex": backend}, {"tag_name": "extension", "regex": extension_name}],
            },
            "overload_manager": overload::manager(self.overload),
            "layered_runtime": runtime(),
            "bootstrap_extensions": [extension("internal_listener", "bootstrap.internal_listener.v3.InternalListener", json!({}))],
        });
        if self.reports_stats {
            bootstrap["stats_sinks"] = json!([telemetry::stats_sink(None)]);
        }
        if let Some(address) = admin {
            bootstrap["admin"] = json!({"address": address, "ignore_global_conn_limit": true});
        }
        // Envoy opens no listener, not even a static one, before its first configuration is complete.
        let ready = json!([{"match": {"path": "/ready"}, "direct_response": {"status": 200}}]);
        let probe = self.probe_port.map(|port| ListenAddress::on_every_address(port, self.ip_family).address);
        let probe = probe.map(|address| static_listener("probe", address, ready));
        let metrics = self.metrics.map(|address| static_listener("metrics", address, telemetry::metrics_routes()));
        if probe.is_some() || metrics.is_some() {
            bootstrap["static_resources"]["listeners"] = probe.into_iter().chain(metrics).collect();
        }
        if let Some((role, directory)) = &self.tunnel {
            tunnel::add_to_bootstrap(&mut bootstrap, *role, directory);
        }
        bootstrap
    }

    fn admin_address(&self) -> Option<Value> {
        let loopback = if self.ip_family == IpFamily::V6 { "::1" } else { "127.0.0.1" };
        match (&self.admin, self.metrics) {
            (Admin::Off, None) => None,
            // Only the admin interface serves metrics, so it listens on an abstract Unix socket.
            (Admin::Off, Some(metrics)) => Some(json!({"pipe": {"path": format!("@envoy-admin.{}", metrics.port())}})),
            (Admin::OnLoopback(port), _) => Some(json!({"socket_address": {"address": loopback, "port_value": port}})),
            (Admin::OnSocket(path), _) => Some(json!({"pipe": {"path": path}})),
        }
    }

    fn server_cluster(&self, name: &str) -> Value {
        let host = self.server.host.unbracketed();
        let socket = json!({"address": host, "port_value": self.server.port.get()});
        let mut cluster = grpc_cluster(name, json!({"socket_address": socket}));
        if host.parse::<IpAddr>().is_err() {
            cluster["type"] = "STRICT_DNS".into();
            cluster["dns_lookup_family"] = if self.ip_family == IpFamily::V6 { "AUTO" } else { "V4_PREFERRED" }.into();
        }
        self.identity.iter().for_each(|identity| identity.secure(&mut cluster, host));
        cluster
    }
}

/// Returns the address at which an Envoy with this bootstrap connects to fleetgate.
pub fn server_of(bootstrap: &Value) -> Option<ServerAddress> {
    let cluster = bootstrap["static_resources"]["clusters"].as_array()?.iter().find(|it| it["name"] == XDS_CLUSTER)?;
    let socket = cluster.pointer("/load_assignment/endpoints/0/lb_endpoints/0/endpoint/address/socket_address")?;
    Some(ServerAddress {
        host: socket["address"].as_str()?.parse().ok()?,
        port: Port::new(socket["port_value"].as_i64()?).ok()?,
    })
}

fn static_listener(name: &str, address: SocketAddr, routes: Value) -> Value {
    let mut socket = json!({"address": address.ip(), "port_value": address.port()});
    if address.is_ipv6() {
        socket["ipv4_compat"] = true.into();
    }
    let router = json!({"@type": "type.googleapis.com/envoy.extensions.filters.http.router.v3.Router"});
    let manager = json!({
        "@type": "type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager",
        "stat_prefix": name,
        "route_config": {"virtual_hosts": [{"name": name, "domains": ["*"], "routes": routes}]},
        "http_filters": [{"name": "envoy.filters.http.router", "typed_config": router}],
    });
    json!({
        "name": name,
        "address": {"socket_address": socket},
        // An overloaded Envoy must still serve its metrics, and a failed probe would only move its load to the others.
        "bypass_overload_manager": true,
        "filter_chains": [{"filters": [{"name": "envoy.filters.network.http_connection_manager", "typed_config": manager}]}],
    })
}

fn grpc_cluster(name: &str, address: Value) -> Value {
    json!({
        "name": name,
        "type": "STATIC",
        "connect_timeout": "5s",
        "circuit_breakers": {"thresholds": [{"max_requests": MAX_STREAMS, "max_pending_requests": MAX_STREAMS}]},
        "load_assignment": {"cluster_name": name, "endpoints": [{"lb_endpoints": [{"endpoint": {"address": address}}]}]},
        "typed_extension_protocol_options": {"envoy.extensions.upstreams.http.v3.HttpProtocolOptions": {
            "@type": "type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions",
            "explicit_http_config": {"http2_protocol_options": {
                // The pings detect a server that vanished without closing the connection.
                "connection_keepalive": {"interval": "30s", "timeout": "20s"},
            }},
        }},
    })
}

pub(super) fn runtime() -> Value {
    json!({"layers": [{"name": "fleetgate", "static_layer": {"re2.max_program_size.error_level": REGEX_SIZE_LIMIT}}]})
}
