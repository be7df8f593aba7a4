//! Reverse tunnels. docs/tunnels.md tells how they work, and what Envoy was found to need.
//!
//! Only a bootstrap can load Envoy's extensions for them, and only it knows where the identity's files are. So a snapshot
//! has these resources in a general form, and each stream fills in its own Envoy's [`Equipment`].

mod hub;
mod site;

use std::time::Duration;

use envoy_types::pb::{
    envoy::{
        config::core::v3::{
            ConfigSource, Http2ProtocolOptions, KeepaliveSettings, Node, PathConfigSource, TransportSocket,
            config_source::ConfigSourceSpecifier,
        },
        extensions::transport_sockets::tls::v3::{
            CommonTlsContext, DownstreamTlsContext, SdsSecretConfig, TlsParameters, UpstreamTlsContext,
            downstream_tls_context::SessionTicketKeysType, tls_parameters::TlsProtocol,
        },
    },
    google::protobuf::value::Kind,
};
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

pub use self::hub::{retrying, upstream_header};
use super::{
    any,
    bootstrap::XDS_CLUSTER,
    connections::MAX_WINDOW_BYTES,
    duration, flag,
    identity::{IdentityFiles, Method, extension},
    number, tls,
};
use crate::{
    model::{Connections, Subject, TunnelEnd, TunnelRole},
    snapshot::{ResourceType, Snapshot},
};

/// Names the site's cluster. The hub's route overwrites whatever a client sent.
const UPSTREAM_HEADER: &str = "x-fleetgate-upstream";
/// On a site's 503 for a cluster that it lacks: the seconds after which the hub should try again.
const NOT_YET_HEADER: &str = "x-fleetgate-not-yet";
/// All of a worker's requests for a site share one connection.
const MAX_STREAMS: u32 = 100_000;
/// This bounds what a slow reader makes an Envoy hold. It is above a client's window, since a site may be far away.
const STREAM_WINDOW_BYTES: u32 = 512 << 10;

/// A tunnel carries any headers that a hub's `connections` can allow, and those that the hub adds.
const MAX_HEADERS_KIB: u32 = Connections::MOST_HEADERS_KIB + 16;
const MAX_HEADERS: u32 = 2 * Connections::MOST_HEADERS;

const NAME_PREFIX: &str = "tunnel_";

const ROLE_KEY: &str = "fleetgate.dev/tunnel";
const DIRECTORY_KEY: &str = "fleetgate.dev/identity";
const MAX_DIRECTORY_LEN: usize = 4096;

/// What one Envoy's bootstrap has for tunnels.
#[derive(Clone, Debug)]
pub struct Equipment {
    pub role: TunnelRole,
    /// Of the identity's files.
    pub directory: String,
    /// Differs between any two Envoys, or a hub would use only one of them.
    pub instance: u64,
}

fn role_name(role: TunnelRole) -> &'static str {
    if role == TunnelRole::Hub { "hub" } else { "site" }
}

impl Equipment {
    pub fn of(node: &Node, instance: u64) -> Option<Self> {
        let text = |key| match &node.metadata.as_ref()?.fields.get(key)?.kind {
            Some(Kind::StringValue(text)) if text.len() <= MAX_DIRECTORY_LEN => Some(text.as_str()),
            _ => None,
        };
        let role = [TunnelRole::Hub, TunnelRole::Site].into_iter().find(|it| text(ROLE_KEY) == Some(role_name(*it)))?;
        Some(Self { role, directory: text(DIRECTORY_KEY)?.to_owned(), instance })
    }

    fn secret(&self, name: &str) -> SdsSecretConfig {
        let path = IdentityFiles { directory: self.directory.clone(), method: Method::Mtls }.pointer_path(name);
        let source = ConfigSourceSpecifier::PathConfigSource(PathConfigSource { path, ..Default::default() });
        SdsSecretConfig {
            name: name.to_owned(),
            sds_config: Some(ConfigSource { config_source_specifier: Some(source), ..Default::default() }),
        }
    }

    fn meeting(&self, peer: &Subject) -> Option<CommonTlsContext> {
        let only = TlsProtocol::TlSv13.into();
        Some(CommonTlsContext {
            tls_params: Some(TlsParameters {
                tls_minimum_protocol_version: only,
                tls_maximum_protocol_version: only,
                ..Default::default()
            }),
            tls_certificate_sds_secret_configs: vec![self.secret("identity")],
            validation_context_type: Some(tls::verifying_by(self.secret("roots"), [&peer.uri()])),
            ..Default::default()
        })
    }

    /// No session is resumed, so that every connection shows a certificate that is still trusted.
    fn serving(&self, peer: &Subject) -> Option<TransportSocket> {
        let context = DownstreamTlsContext {
            common_tls_context: self.meeting(peer),
            require_client_certificate: flag(true),
            disable_stateful_session_resumption: true,
            session_ticket_keys_type: Some(SessionTicketKeysType::DisableStatelessSessionResumption(true)),
            ..Default::default()
        };
        Some(tls::transport_socket(any("envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext", &context)))
    }

    fn calling(&self, peer: &Subject, sni: String) -> Option<TransportSocket> {
        let context = UpstreamTlsContext {
            common_tls_context: self.meeting(peer),
            sni,
            max_session_keys: number(0),
            ..Default::default()
        };
        Some(tls::transport_socket(any("envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext", &context)))
    }
}

/// Adds to a bootstrap.
pub(super) fn equip(bootstrap: &mut Value, role: TunnelRole, directory: &str) {
    let metadata = &mut bootstrap["node"]["metadata"];
    (metadata[ROLE_KEY], metadata[DIRECTORY_KEY]) = (role_name(role).into(), directory.into());
    let (side, message, config) = match role {
        // Without the isolation, a site could take another's requests by giving that one's id as its node's.
        TunnelRole::Hub => (
            "upstream",
            "Upstream",
            json!({"stat_prefix": "tunnel", "enable_tenant_isolation": true, "enable_detailed_stats": true}),
        ),
        TunnelRole::Site => {
            // Otherwise ordinary clients that hang up would together pass for an attack, and close the tunnel.
            bootstrap["layered_runtime"]["layers"][0]["static_layer"]["overload.premature_reset_total_stream_count"] =
                1_000_000_000.into();
            bootstrap["stats_sinks"] = json!([reporting()]);
            (
                "downstream",
                "Downstream",
                json!({"stat_prefix": "tunnel", "maintain_interval": "1s", "max_reconnect_backoff": "3s"}),
            )
        }
    };
    let name = format!("bootstrap.reverse_tunnel.{side}_socket_interface");
    let kind = format!("{name}.v3.{message}ReverseConnectionSocketInterface");
    bootstrap["bootstrap_extensions"] = json!([extension(&format!("envoy.{name}"), &kind, config)]);
}

/// The stat that counts the connections of a site's present tunnel.
pub fn gauge_of(end: &TunnelEnd) -> Option<String> {
    let TunnelEnd::Site { own, hub, address } = end else { return None };
    Some(format!("listener.{}.downstream_cx_active", site::name(own, hub, address)))
}

/// Sends fleetgate those stats at each flush. Only this sink can leave out all the others, and a site's link may be
/// metered. A stat that was never touched is not sent, so `server.live` goes too, to tell none from no report.
fn reporting() -> Value {
    const SINK: &str = "stat_sinks.open_telemetry";
    let config = format!("{SINK}.v3.SinkConfig");
    let name = extension("name", "matching.common_inputs.stats.v3.StatFullNameMatchInput", json!({}));
    let wanted = format!(r"server\.live|listener\.{NAME_PREFIX}\w+\.downstream_cx_active");
    let is_wanted = json!({"input": name, "value_match": {"safe_regex": {"google_re2": {}, "regex": wanted}}});
    let dropping = json!({
        "predicate": {"not_matcher": {"single_predicate": is_wanted}},
        "on_match": {"action": extension("drop", &format!("{config}.DropAction"), json!({}))},
    });
    let settings = json!({
        "grpc_service": {"envoy_grpc": {"cluster_name": XDS_CLUSTER}},
        "emit_tags_as_attributes": false,
        "use_tag_extracted_name": false,
        "custom_metric_conversions": {"matcher_list": {"matchers": [dropping]}},
    });
    extension(&format!("envoy.{SINK}"), &config, settings)
}

/// By type and name. Without `equipment`, in the general form, whose versions hold for every Envoy.
pub fn resources(
    end: &TunnelEnd,
    fleet: &Snapshot,
    equipment: Option<&Equipment>,
) -> Vec<(ResourceType, String, Vec<u8>)> {
    let general = Equipment { role: end.role(), directory: String::new(), instance: 0 };
    let equipment = equipment.unwrap_or(&general);
    match end {
        TunnelEnd::Hub { address, sites } => hub::resources(*address, fleet.ip_family, sites, equipment),
        TunnelEnd::Site { own, hub, address } => site::resources(own, hub, address, fleet, equipment),
    }
}

/// An Envoy that is not equipped for them gets none: it would reject a listener, and crash on a hub's cluster.
pub fn for_envoy(snapshot: &Snapshot, equipment: Option<&Equipment>) -> Snapshot {
    let mut own = snapshot.clone();
    if let Some(end) = &snapshot.tunnel {
        let equipment = equipment.filter(|it| it.role == end.role());
        for (kind, name, bytes) in resources(end, snapshot, equipment) {
            match equipment {
                Some(_) => own.set_mut(kind).substitute(&name, bytes),
                None => own.set_mut(kind).set(&name, None),
            }
        }
    }
    own
}

/// What a site asks for by SNI, which picks the one identity that the hub will then accept.
fn server_name(site: &Subject) -> String {
    format!("{:016x}.tunnel.fleetgate", xxh3_64(site.fleet.to_string().as_bytes()))
}

/// With the incarnation, so that the tunnels of a deleted site are never used for a new one of its name.
fn tenant(site: &Subject) -> String {
    format!("{}.{}", site.fleet, site.incarnation)
}

fn http2(ping_seconds: u64, patience_seconds: u64) -> Http2ProtocolOptions {
    let seconds = |count| Some(duration(Duration::from_secs(count)));
    Http2ProtocolOptions {
        allow_connect: true,
        max_header_field_size_kb: number(MAX_HEADERS_KIB),
        max_concurrent_streams: number(MAX_STREAMS),
        initial_stream_window_size: number(STREAM_WINDOW_BYTES),
        // With Envoy's default windows, two slow readers would stall every request of the tunnel.
        initial_connection_window_size: number(MAX_WINDOW_BYTES),
        override_stream_error_on_invalid_http_message: flag(true),
        connection_keepalive: Some(KeepaliveSettings {
            interval: seconds(ping_seconds),
            timeout: seconds(patience_seconds),
            ..Default::default()
        }),
        ..Default::default()
    }
}
