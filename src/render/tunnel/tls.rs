//! The mutual TLS between the two ends of a tunnel.

use envoy_types::pb::envoy::{
    config::core::v3::{ConfigSource, PathConfigSource, TransportSocket, config_source::ConfigSourceSpecifier},
    extensions::transport_sockets::tls::v3::{
        CommonTlsContext, DownstreamTlsContext, SdsSecretConfig, TlsParameters, UpstreamTlsContext,
        downstream_tls_context::SessionTicketKeysType, tls_parameters::TlsProtocol,
    },
};

use crate::{
    ir::Subject,
    render::{
        identity::{IdentityFiles, Method},
        tls,
        wire::{any, flag, number},
    },
    snapshot::TunnelNode,
};

fn secret(node: &TunnelNode, name: &str) -> SdsSecretConfig {
    let path = IdentityFiles { directory: node.directory.clone(), method: Method::Mtls }.pointer_path(name);
    let source = ConfigSourceSpecifier::PathConfigSource(PathConfigSource { path, ..Default::default() });
    SdsSecretConfig {
        name: name.to_owned(),
        sds_config: Some(ConfigSource { config_source_specifier: Some(source), ..Default::default() }),
    }
}

fn common_context(node: &TunnelNode, peer: &Subject) -> Option<CommonTlsContext> {
    let only = TlsProtocol::TlSv13.into();
    Some(CommonTlsContext {
        tls_params: Some(TlsParameters {
            tls_minimum_protocol_version: only,
            tls_maximum_protocol_version: only,
            ..Default::default()
        }),
        tls_certificate_sds_secret_configs: vec![secret(node, "identity")],
        validation_context_type: Some(tls::verifying_by(secret(node, "roots"), [&peer.uri()])),
        ..Default::default()
    })
}

/// No session is resumed, so that every connection shows a certificate that is still trusted.
pub fn downstream_tls(node: &TunnelNode, peer: &Subject) -> Option<TransportSocket> {
    let context = DownstreamTlsContext {
        common_tls_context: common_context(node, peer),
        require_client_certificate: flag(true),
        disable_stateful_session_resumption: true,
        session_ticket_keys_type: Some(SessionTicketKeysType::DisableStatelessSessionResumption(true)),
        ..Default::default()
    };
    Some(tls::transport_socket(any("envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext", &context)))
}

pub fn upstream_tls(node: &TunnelNode, peer: &Subject, sni: String) -> Option<TransportSocket> {
    let context = UpstreamTlsContext {
        common_tls_context: common_context(node, peer),
        sni,
        max_session_keys: number(0),
        ..Default::default()
    };
    Some(tls::transport_socket(any("envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext", &context)))
}
