//! The TLS contexts of listeners, and the parts that they share with the TLS contexts of clusters.

use std::net::IpAddr;

use envoy_types::pb::{
    envoy::{
        config::core::v3::{TransportSocket, transport_socket::ConfigType},
        extensions::transport_sockets::tls::v3::{
            CertificateValidationContext, CommonTlsContext, DownstreamTlsContext, SdsSecretConfig,
            SubjectAltNameMatcher, TlsParameters,
            certificate_validation_context::TrustChainVerification,
            common_tls_context::{CombinedCertificateValidationContext, ValidationContextType},
            subject_alt_name_matcher::SanType,
            tls_parameters::TlsProtocol,
        },
    },
    google::protobuf::Any,
};

use super::{
    config_core::ads,
    string_match::exactly,
    wire::{any, flag, number},
};
use crate::ir::{ClientValidation, ClientValidationMode, DownstreamTls, SecretRef, TlsSettings, TlsVersion};

pub fn transport_socket(config: Any) -> TransportSocket {
    TransportSocket {
        name: "envoy.transport_sockets.tls".to_owned(),
        config_type: Some(ConfigType::TypedConfig(config)),
    }
}

/// Returns a validation context. The peer's certificate must chain to these roots and, if any names are given, have one
/// of them as a subject alternative name.
pub fn verifying<'a>(roots: &SecretRef, names: impl IntoIterator<Item = &'a String>) -> ValidationContextType {
    verifying_by(by_sds(roots), names)
}

pub fn verifying_by<'a>(roots: SdsSecretConfig, names: impl IntoIterator<Item = &'a String>) -> ValidationContextType {
    let matcher = |name: &String| {
        let (kind, name) = match name.parse::<IpAddr>() {
            Ok(address) => (SanType::IpAddress, address.to_string()),
            Err(_) if name.contains(':') => (SanType::Uri, name.clone()),
            Err(_) if name.contains('@') => (SanType::Email, name.clone()),
            Err(_) => (SanType::Dns, name.clone()),
        };
        SubjectAltNameMatcher { san_type: kind.into(), matcher: Some(exactly(&name)), ..Default::default() }
    };
    let names = CertificateValidationContext {
        match_typed_subject_alt_names: names.into_iter().map(matcher).collect(),
        ..Default::default()
    };
    ValidationContextType::CombinedValidationContext(CombinedCertificateValidationContext {
        default_validation_context: Some(names),
        validation_context_sds_secret_config: Some(roots),
        ..Default::default()
    })
}

pub fn downstream(
    DownstreamTls { certificates, client_validation }: &DownstreamTls,
    speaks_http: bool,
    settings: &TlsSettings,
) -> TransportSocket {
    let validation_context_type = client_validation.as_deref().map(validating_clients);
    let common = CommonTlsContext {
        tls_params: Some(parameters(settings)),
        tls_certificate_sds_secret_configs: certificates
            .iter()
            .map(|it| by_sds(&SecretRef::Certificate(it.clone())))
            .collect(),
        alpn_protocols: ["h2", "http/1.1"].into_iter().filter(|_| speaks_http).map(String::from).collect(),
        validation_context_type,
        ..Default::default()
    };
    let context = DownstreamTlsContext {
        common_tls_context: Some(common),
        require_client_certificate: client_validation.as_ref().and_then(|it| flag(it.is_required())),
        ..Default::default()
    };
    transport_socket(any("envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext", &context))
}

pub fn parameters(settings: &TlsSettings) -> TlsParameters {
    let protocol = |version| match version {
        None => TlsProtocol::TlsAuto,
        Some(TlsVersion::V1_0) => TlsProtocol::TlSv10,
        Some(TlsVersion::V1_1) => TlsProtocol::TlSv11,
        Some(TlsVersion::V1_2) => TlsProtocol::TlSv12,
        Some(TlsVersion::V1_3) => TlsProtocol::TlSv13,
    };
    TlsParameters {
        tls_minimum_protocol_version: protocol(settings.min_version).into(),
        tls_maximum_protocol_version: protocol(settings.max_version).into(),
        cipher_suites: settings.ciphers.clone(),
        ..Default::default()
    }
}

pub fn within_depth(mut context: ValidationContextType, max_depth: Option<u32>) -> ValidationContextType {
    if let ValidationContextType::CombinedValidationContext(combined) = &mut context {
        combined.default_validation_context.get_or_insert_default().max_verify_depth = max_depth.and_then(number);
    }
    context
}

pub fn by_sds(secret_ref: &SecretRef) -> SdsSecretConfig {
    SdsSecretConfig { name: secret_ref.sds_name(), sds_config: Some(ads()) }
}

fn validating_clients(
    ClientValidation { roots, mode, allowed_names, max_depth }: &ClientValidation,
) -> ValidationContextType {
    let mut context = within_depth(verifying(roots, allowed_names), *max_depth);
    if let (ValidationContextType::CombinedValidationContext(combined), ClientValidationMode::AllowUntrusted) =
        (&mut context, mode)
    {
        combined.default_validation_context.get_or_insert_default().trust_chain_verification =
            TrustChainVerification::AcceptUntrusted.into();
    }
    context
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;
    use crate::common::Name;

    /// Envoy does not ask again for a secret whose source has changed, and the listener then goes live without it.
    #[test]
    fn the_encoding_of_an_sds_reference_never_changes() {
        let reference = by_sds(&SecretRef::Certificate(Name::new("a", "b")));
        assert_eq!(reference.encode_to_vec(), b"\x0a\x0fcertificate/a/b\x12\x04\x1a\x00\x30\x02");
    }
}
